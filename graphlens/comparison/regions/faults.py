"""What a pair of regions that differ is put down to, and how to say so."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from ...graph.reach import reached
from ...graph.records import Node, TensorId
from ...graph.text import element_text, listed, setting_text, shortened
from ...graph.types import numpy_dtype
from ...values.distance import distance
from ..changes.changes import operator_changes
from ..compared_model import ComparedModel
from ..numerics.difference import least_error
from ..numerics.layouts import UNRELATED, Layout, aligned
from ..numerics.tolerance import own_rtol
from .alignment import RegionPair
from .cuts import SIDES, A, B
from .narrowing import Core, narrowed, whole
from .replay import Replay

FaultKind = Literal["operator", "weight", "activation"]

_NAME_WIDTH = 80


@dataclass(eq=False)
class Fault:
    """One difference between the models."""

    pair: RegionPair
    kind: FaultKind
    refs: tuple[TensorId, TensorId]
    """The tensor of each model that stands for it."""
    nodes: list[Node]
    """The nodes of a that have to be restored for it to go."""
    text: str
    weights: dict[TensorId, tuple[TensorId, Layout]] = field(default_factory=dict)
    """Where b rounds a region's weights as well as its activations: b's tensors for those, by a's."""
    about_weights: str = ""
    is_rounding: bool = False
    """Whether b holds numbers more coarsely there."""


def fault_of(replay: Replay, pair: RegionPair) -> Fault:
    """Narrow a pair that differs by experiment, unless b's coarser numbers account for it."""
    return _Finder(replay, pair).fault()


def rounds_activations(replay: Replay, pair: RegionPair) -> str | None:
    """If b's region holds its activations more coarsely than a's: "integers", or the name of its float type."""

    def formats(side: int) -> set[str | None]:
        model = replay.sides[side]
        results = (ref for node in replay.nodes(pair, side) for ref in node.refs if not model.is_fixed(ref))
        read = (cut.refs[side] for cut in pair.sources[side].values() if cut.converts)
        return {"integers" if model.is_quantized(ref) else model.type(ref)[0] for ref in (*results, *read)}

    mine, theirs = formats(A), formats(B)
    return next((each for each in ("integers", "bfloat16", "float16") if each in theirs - mine), None)


class _Finder:
    def __init__(self, replay: Replay, pair: RegionPair) -> None:
        self._replay, self._pair, self._matching = replay, pair, replay.alignment.matching
        self._a, self._b = replay.sides
        self._measured = replay.errors.get(pair.cut)

    def fault(self) -> Fault:
        pair, b, core = self._pair, self._b, whole(self._replay, self._pair)
        if failed := next((node for node in core.nodes[B] if b.run and node.id in b.run.store.failures), None):
            return self._failure(failed)
        if pair.cut.rounds:
            quantized = next(node for node in core.nodes[B] if not b.is_fixed(node.refs[0])).refs[0]
            dtype = f" to {b.type(quantized)[0]}" if b.quantization(quantized) else ""
            return Fault(
                pair, "activation", (pair.cut.refs[A], quantized), [], f"b rounds it{dtype}.", is_rounding=True
            )
        if coarse := rounds_activations(self._replay, pair):
            return replace(self._coarse(core, coarse), is_rounding=True)
        stored = self._about_rounded_weights(core)
        if stored and self._measured and self._measured.rel_l2 <= 2 * self._replay.rtol(pair):  # 4 bits are 0.1 off.
            return replace(self._at(core, "weight", stored, self._weighted(core)), is_rounding=True)
        core = narrowed(self._replay, pair) if self._measured else core
        if self._a.is_fixed(core.ends[A]) and core.ends != pair.cut.refs:
            return self._constant(core, stored)
        return self._operator(self._less_what_both_have(core))

    def _failure(self, failed: Node) -> Fault:
        a, b, matching = self._a, self._b, self._matching
        assert b.run
        core = narrowed(self._replay, self._pair) if self._measured else whole(self._replay, self._pair)
        module = (origin := b.network.origin(failed)) and origin.module
        near = [node for node in core.nodes[A] if module and (each := a.network.origin(node)) and each.module == module]
        mine = matching.node_in_a(failed.refs[0]) or next(iter(self._steps(A, near or core.nodes[A])), None)
        text = f"b's {failed.title} fails: {shortened(b.run.store.failures[failed.id], 400).rstrip('.')}."
        return self._at(Core(core.ends, ([mine] if mine else [], [failed])), "operator", text)

    def _coarse(self, core: Core, coarse: str) -> Fault:
        a, b, (mine, theirs) = self._a, self._b, (self._steps(side, core.nodes[side]) for side in SIDES)
        if coarse == "integers":
            ops = dict.fromkeys(node.op for node in core.nodes[B] if not b.is_fixed(node.refs[0]))
            sentences = [f"b rounds the activations around it to integers, in {listed(ops) or 'its inputs'}."]
        else:
            sentences = [f"b computes it in {coarse}."]
        if self._measured and self._measured.rel_l2 > self._replay.rtol(self._pair):
            sentences += [f"From the same inputs, the results differ by {self._error_text()}."]
            sentences += self._changed_attributes(core)
            lacking = _meanings(a, mine) - _meanings(b, theirs) - Counter(("relu", "clip", "add"))
            if lacking and not self._matching.across_formats:
                sentences += [f"b has {_ops(theirs) or 'nothing'} where a has {_ops(mine)}."]
        layers = [node for node in mine if a.network.op_info(node).family == "layer"]
        kind: FaultKind = "activation" if coarse == "integers" else "operator"
        fault = self._at(core, kind, " ".join(sentences), layers or mine)
        if len(self._weighted(core)) == 1:  # Otherwise a converter may have folded one weight into another.
            fault.weights = dict(self._rounded_copies(core))
            fault.about_weights = self._about_rounded_weights(core) or ""
        return fault

    def _constant(self, core: Core, stored: str | None) -> Fault:
        """The core ends at a weight, or at a tensor that a computes from weights alone."""
        a, b, (left, right) = self._a, self._b, core.ends
        mine, theirs = (self._steps(side, core.nodes[side], strictly=True) for side in SIDES)
        readers = [
            [node for node in self._replay.nodes(self._pair, side) if not model.is_fixed(node.refs[0]) and
             core.ends[side][0] in model.network.ancestors([node.id]) & self._pair.regions[side].nodes][:1]
            for side, model in enumerate(self._replay.sides)
        ]  # fmt: skip
        if mine and theirs:
            return self._operator(self._less_what_both_have(core))
        if mine:
            text = f"b has the constant {self._name(B, right)} where a computes other values, with {_ops(mine)}."
            return self._at(Core(core.ends, (core.nodes[A], readers[B])), "operator", text, mine, subject=mine[-1])
        weight = next((node.refs[0] for node in core.nodes[A] if node.kind == "constant"), left)
        if stored and least_error(a.values(left) or [], b.values(right) or []) <= 2 * self._replay.rtol(self._pair):
            return replace(self._at(Core(core.ends, (readers[A], readers[B])), "weight", stored), is_rounding=True)
        is_float = "float" in (a.type(weight)[0] or "")
        text = f"b has other values for its {'weight' if is_float else 'constant'} {self._name(A, weight)}"
        text += f", in {self._name(B, right)}" * (b.network.key(right) != a.network.key(weight) or left != right)
        text = f"{text}{self._relation(left, right)}."
        return self._at(Core(core.ends, (readers[A], readers[B])), "weight" if is_float else "operator", text)

    def _operator(self, core: Core) -> Fault:
        a, b = self._a, self._b
        mine, theirs = (self._steps(side, core.nodes[side]) for side in SIDES)
        if theirs and not mine:
            before = a.node(core.ends[A])
            readers = [node for node in self._replay.nodes(self._pair, A) if core.ends[A] in a.network.needs(node)]
            text = f"Only b has the {self._described(B, theirs)} after {self._name(A, core.ends[A])}."
            return self._at(core, "operator", text, readers[:1] or [before], others=[before])
        if mine and not theirs:
            text = f"b lacks the {self._described(A, mine)} that gives {self._name(A, mine[-1].refs[0])} in a."
            return self._at(core, "operator", text)
        sentences = list(self._changed_attributes(core)) or list(self._changed_versions(mine, theirs))
        if self._matching.across_formats:
            subjects = f"b's {self._described(B, theirs)} and a's {self._described(A, mine)}"
            sentences += [f"From the same inputs, {subjects} give results that differ by {self._error_text()}."]
        elif _ops(mine) != _ops(theirs):
            sentences += [f"b has {self._described(B, theirs)} where a has {self._described(A, mine)}."]
        elif changed := [node.refs[0] for node in core.nodes[A] if node.kind == "constant"]:
            sentences += [f"b has other values for {listed((self._name(A, ref) for ref in changed), 3)}."]
        elif not sentences and a.run and b.run and a.run.store.runtime != b.run.store.runtime:
            sentences += [f"Both have the same {_ops(mine)}, but {b.run.store.runtime} is {self._error_text()} off."]
        return self._at(core, "operator", " ".join(sentences) or "b gives it other inputs, or differs inside it.")

    def _at(
        self,
        core: Core,
        kind: FaultKind,
        text: str,
        nodes: list[Node] | None = None,
        *,
        subject: Node | None = None,
        others: list[Node] | None = None,
    ) -> Fault:
        """The fault of some nodes of a, by default those of the core, with the modules and lines that made them."""
        a, b, cut = self._a, self._b, self._pair.cut
        nodes = nodes or self._steps(A, core.nodes[A]) or [a.node(cut.refs[A])]
        theirs = self._steps(B, core.nodes[B])
        mine = subject or _subject(a, nodes, _meanings(b, theirs))
        other = _subject(b, theirs, _meanings(a, nodes)) if theirs else b.node(cut.refs[B])
        refs = [cut.refs[s] if node.id == cut.refs[s][0] else node.refs[0] for s, node in enumerate((mine, other))]
        places = origins(a, [mine, *nodes, *(others or ())]) or origins(b, theirs)
        return Fault(self._pair, kind, (refs[A], refs[B]), nodes, f"{text} {places}".strip())

    def _steps(self, side: int, nodes: list[Node], *, strictly: bool = False) -> list[Node]:
        """The operators that compute something or, if there are none and not `strictly`, that only move numbers."""
        model, ops = self._replay.sides[side], [node for node in nodes if node.kind == "op" and node.outputs]
        varying = ops if strictly else [node for node in ops if not model.is_fixed(node.refs[0])] or ops
        return list(filter(model.computes, varying)) or ([] if strictly else varying)

    def _less_what_both_have(self, core: Core) -> Core:
        """Within one format, a node that the other model has too, with the same constants, is not the difference."""
        if self._matching.across_formats:
            return core

        def description(side: int, node: Node) -> object:
            model = self._replay.sides[side]
            stored = (ref for ref in model.network.needs(node) if model.node(ref).kind == "constant")
            return model.op_signature(node), model.version(node)[:1], *map(model.digest, stored)

        ops = [{node: description(side, node) for node in core.nodes[side] if node.kind == "op"} for side in SIDES]
        shared = set(ops[A].values()) & set(ops[B].values())
        left, right = ([node for node in core.nodes[side] if ops[side].get(node) not in shared] for side in SIDES)
        return Core(core.ends, (left, right)) if any(node.kind == "op" for node in (*left, *right)) else core

    def _changed_attributes(self, core: Core) -> Iterator[str]:
        a, b = self._a, self._b
        mine, theirs = ([node for node in core.nodes[side] if node.kind == "op" and node.outputs] for side in SIDES)
        for meaning in _meanings(a, mine) & _meanings(b, theirs):
            lefts = [node for node in mine if a.meaning(node.refs[0]) == meaning]
            rights = [node for node in theirs if b.meaning(node.refs[0]) == meaning]
            if len(lefts) == len(rights) == 1 and (a.computes(lefts[0]) or len(mine) == 1):
                changes = operator_changes(self._matching, lefts[0], rights[0])
                yield from (f"In b, its {c}." for c in changes if c.what == "attribute" and not c.is_rounding)

    def _changed_versions(self, mine: list[Node], theirs: list[Node]) -> Iterator[str]:
        for left, right in zip(mine, theirs, strict=False):
            old, new = self._a.version(left), self._b.version(right)
            if left.op == right.op and old and new and old[0] != new[0]:
                yield f"b has the {left.op} of {new[1]}, which is defined in another way than in a's {old[1]}."

    def _described(self, side: int, nodes: list[Node]) -> str:
        """A few operators with their attributes and small constants, or else just their names."""
        model = self._replay.sides[side]

        def settings(node: Node) -> Iterator[str]:
            attributes = model.attributes(node).items()
            yield from (f"{name}={setting_text(value, 40)}" for name, value in attributes if name != "opset")
            for ref in filter(model.is_fixed, model.network.needs(node)):
                if _quoted(model, ref):
                    yield self._name(side, ref)

        if len(nodes) > 3:
            return _ops(nodes)
        return listed(f"{node.op} [{text}]" if (text := ", ".join(settings(node))) else node.op for node in nodes)

    def _name(self, side: int, ref: TensorId) -> str:
        model = self._replay.sides[side]
        return repr(shortened(model.network.key(ref), _NAME_WIDTH)) + _quoted(model, ref)

    def _error_text(self) -> str:
        assert self._measured
        return element_text(self._measured.rel_l2, 2) if self._measured.rel_l2 < math.inf else self._measured.note

    def _relation(self, left: TensorId, right: TensorId) -> str:
        """How b's weight follows from a's, if it does in a simple way."""
        mine, theirs = self._a.values(left) or [], self._b.values(right) or []
        if not (mine and theirs and mine[0].size > 1):
            return ""
        for axis in range(mine[0].ndim):
            flipped = aligned(np.flip(mine[0], axis), theirs[0], "permuted")
            if flipped and not distance(flipped.array, theirs[0]).exceeds_rounding:
                return f": its axis {axis} is reversed"
        if not distance(np.sort(mine[0], None), np.sort(theirs[0], None)).exceeds_rounding:
            return ": the same numbers in another order"
        view = aligned(mine[0], theirs[0], "permuted")
        return f", {element_text(distance(view.array, theirs[0]).rel_l2, 2)} off" if view else ""

    def _operands(self, side: int, core: Core) -> list[TensorId]:
        """The weights that the nodes which depend on the inputs read, be they stored or converted."""
        model = self._replay.sides[side]
        read = (
            ref for node in core.nodes[side] if not model.is_fixed(node.refs[0]) for ref in model.network.needs(node)
        )
        return list(dict.fromkeys(filter(model.is_fixed, read)))

    def _weighted(self, core: Core) -> list[Node]:
        a, weights = self._a, {ref for ref in self._operands(A, core) if own_rtol(self._a, ref)}
        ops = [node for node in self._steps(A, core.nodes[A]) if not weights.isdisjoint(a.network.needs(node))]
        return [
            node for node in ops if a.network.op_info(node).family == "layer" or a.meaning(node.refs[0]) != "add"
        ] or ops

    def _about_rounded_weights(self, core: Core) -> str | None:
        """If b's largest constant has a coarser format than a's, a sentence about that."""
        mine, theirs = (_largest_constant(model, core.nodes[side]) for side, model in enumerate(self._replay.sides))
        if not (mine and theirs and own_rtol(self._a, mine)):
            return None
        old, new = (
            numpy_dtype(model.type(ref)[0] or "object").itemsize for model, ref in ((self._a, mine), (self._b, theirs))
        )
        encoding = self._b.model.encodings.get(theirs)
        how = f"in {encoding.packing.bits} bits" if encoding and encoding.packing else f"as {self._b.type(theirs)[0]}"
        return f"b stores its weight {self._name(A, mine)} {how}." if new < old else None

    def _rounded_copies(self, core: Core) -> Iterator[tuple[TensorId, tuple[TensorId, Layout]]]:
        a, b = self._a, self._b
        coarse = [ref for ref in self._operands(B, core) if own_rtol(b, b.unconverted(ref)) or b.is_quantized(ref)]
        for left in (ref for ref in self._operands(A, core) if a.shape(ref) and not a.quantization(ref)):
            for right in coarse:
                if _size(a, left) == _size(b, right) and own_rtol(a, left):
                    mine, theirs = a.values(left), b.values(right)
                    view = aligned(mine[0], theirs[0], "permuted") if mine and theirs else None
                    error = distance(view.array, theirs[0]).rel_l2 if view and theirs else 0
                    if view and view.layout and (0 < error <= UNRELATED or error == math.inf):  # As after an overflow.
                        yield left, (right, view.layout)
                        break


def origins(model: ComparedModel, nodes: list[Node]) -> str:
    """A sentence with the modules and lines that made some nodes, or nothing if the model does not record them."""
    found = (model.network.origin(node) for node in nodes)
    # A module that was only read off the node's name would repeat that name.
    places = dict.fromkeys(str(each) for each in found if each and (each.module_class or each.source))
    return f"From {'; '.join(list(places)[:8])}{'; and more' * (len(places) > 8)}." if places else ""


def _subject(model: ComparedModel, nodes: list[Node], others: Counter[str]) -> Node:
    """The node to call a fault after: a write in place, or else one with which the models part, or that is fused to it.

    A node that the other model lacks goes first, though not an activation, which is often fused without harm.
    """
    network, ids = model.network, {node.id for node in nodes}

    def fused(node: int) -> list[int]:
        readers = (reader for ref in network.nodes[node].refs for reader in network.consumers(ref) if reader in ids)
        infos = ((reader, network.op_info(network.nodes[reader])) for reader in readers)
        return [reader for reader, info in infos if info.fusible and info.family != "activation"]

    writers = {writer for written in network.writes.values() for writer in written}
    first = reached([nodes[0].id], fused)
    return max(nodes, key=lambda node: (
        node.id in first or (node.id in writers and network.op_info(node).family != "activation"),
        network.op_info(node).meaning not in others,
    ))  # fmt: skip


def _meanings(model: ComparedModel, nodes: list[Node]) -> Counter[str]:
    return Counter(model.network.op_info(node).meaning for node in nodes)


def _ops(nodes: list[Node]) -> str:
    return listed(node.op for node in nodes)


def _size(model: ComparedModel, ref: TensorId) -> int:
    return math.prod(dim if isinstance(dim, int) else 0 for dim in model.shape(ref) or ())


def _largest_constant(model: ComparedModel, nodes: list[Node]) -> TensorId | None:
    return max((node.refs[0] for node in nodes if node.kind == "constant"), key=lambda r: _size(model, r), default=None)


def _quoted(model: ComparedModel, ref: TensorId) -> str:
    """One number, or a few integers such as a shape, in the words that `without_weights` takes out."""
    is_small = model.is_fixed(ref) and _size(model, ref) <= (8 if "int" in (model.type(ref)[0] or "") else 1)
    values = model.values(ref) if is_small else None
    return f" (which is {setting_text(values[0].tolist(), 60)})" if values and isinstance(values[0], np.ndarray) else ""
