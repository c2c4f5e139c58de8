"""The error that each node of b is handed by its inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from ...graph.records import TensorId
from ..matching.matching import Matching
from ..numerics.difference import Difference

_EXPONENTIAL_OR_PERIODIC = ("softmax", "exp", "sigmoid", "tanh", "sin", "cos")


class InputError(NamedTuple):
    """The worst among a node's inputs, in each respect. Error passes unchanged through what was not measured."""

    error: float = 0.0
    """The relative error."""
    signal_error: float = 0.0
    """The same, where an input that is only noise counts with the error that it was handed itself."""
    has_signal: bool = False
    """Whether an input that is more than noise has an error."""
    channel_error: float = 0.0
    rms_error: float = 0.0
    rms: float = 0.0
    diverges: bool = False
    is_inferred: bool = False
    """Whether an input could not be measured, so that the error may be larger."""
    since: TensorId | None = None
    """Where `error` was measured: at an input itself, or before the nodes that have no counterpart."""

    @classmethod
    def by(cls, ref: TensorId, measured: Difference, signal_before: float = 0.0) -> InputError:
        error, sums = measured.rel_l2, measured.distance
        channel = measured.channel.error if measured.channel else 0.0
        signal, has_signal = (signal_before, False) if measured.is_noise else (error, error > 0)
        return cls(error, signal, has_signal, channel, sums.rms_error, sums.rms, measured.diverges, False, ref)

    def absolute_error_for(self, meaning: str) -> float:
        """The absolute error, if that is what decides such an operator's relative one. Large logits have much of it."""
        return self.rms_error if meaning in _EXPONENTIAL_OR_PERIODIC else 0.0

    @classmethod
    def worst(cls, inputs: list[InputError]) -> InputError:
        if len(inputs) < 2:
            return inputs[0] if inputs else cls()
        since = max(inputs, key=lambda each: (each.error, each.since is not None)).since
        return cls._make([*map(max, zip(*(each[:-1] for each in inputs), strict=True)), since])


def input_errors(
    matching: Matching, differences: Mapping[TensorId, Difference], is_passed_over: Callable[[TensorId], bool]
) -> Iterator[tuple[TensorId, InputError]]:
    """For each of b's tensors, in order. Its entry in `differences` is read only after it was yielded.

    A wrong weight or input is its reader's fault, so those hand on no error.
    """
    b, outgoing = matching.b, dict[TensorId, InputError]()
    for node in b.flow.nodes:
        # Other bodies come later in this order, so what they return and are handed is taken as measured.
        bodies = () if node.id in b.flow.calls else node.bodies
        returned = (use.source for body in bodies for use in b.network.graphs[body].outputs)
        inner = [InputError.by(ref, differences[ref]) for ref in returned if ref and ref in differences]
        for ref in node.refs:
            incoming = InputError.worst([*inner, *(outgoing[each] for each in b.flow.sources(ref) if each in outgoing)])
            yield ref, incoming
            if b.is_given(ref) or is_converted_weight(matching, ref) or (node.kind == "input" and b.is_fixed(ref)):
                if node.kind == "input" and ref in differences and not b.is_fixed(ref):
                    outgoing[ref] = InputError(rms=differences[ref].distance.rms)
            elif ref in differences and not is_passed_over(ref):
                outgoing[ref] = InputError.by(ref, differences[ref], incoming.signal_error)
            elif b.network.op_info(node).reads_shape:
                outgoing[ref] = InputError()
            else:
                computes = node.kind == "op" and not (ref in b.flow.origin or ref in differences or b.is_fixed(ref))
                outgoing[ref] = incoming._replace(is_inferred=computes or incoming.is_inferred)


def is_converted_weight(matching: Matching, ref: TensorId) -> bool:
    """Whether it is a stored weight of b, dequantised or cast, where a has no such node."""
    b = matching.b
    is_own = ref[0] not in matching.node_pairs and ref not in b.network.output_positions
    return is_own and b.node(ref).kind == "op" and b.node(b.unconverted(ref)).kind == "constant"
