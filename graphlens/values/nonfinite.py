"""Where NaN and Inf come from: which node makes them, which pass them on, and which are a mask on purpose."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from ..errors import ValueUnavailable
from ..graph.grouping import grouped
from ..graph.reach import reached
from ..graph.records import Node, TensorId
from ..graph.text import counted, listed
from .run import RunValues
from .statistics import Statistics, is_real

Role = Literal["makes", "passes on", "mask"]


class Nonfinite(NamedTuple):
    """A tensor with NaN or Inf. `occurrence` is the first of its values that has any."""

    ref: TensorId
    occurrence: int
    role: Role
    explanation: str


def nonfinite(run: RunValues) -> Iterator[Nonfinite]:
    """Each operator output with NaN or Inf, at the first of its occurrences that has any."""
    network, store = run.network, run.store
    first: dict[TensorId, int] = {}
    for ref, index in store.timeline:
        if ref not in first and network.nodes[ref[0]].kind == "op" and _faults(run.summary(ref, index)):
            first[ref] = index
    softened = _leading_to_softmax(run, list(first))
    earlier: dict[TensorId, str] = {}
    for ref, index in first.items():
        node, summary = network.nodes[ref[0]], run.summary(ref, index)
        sources = {source: _summary(run, source) for source in network.needs(node)}
        unknown = [source for source, seen in sources.items() if seen is None]
        # An operator's output counts only if it went bad earlier: in a loop, it may do so later.
        bad = {s: seen for s, seen in sources.items() if seen and _faults(seen) and _is_earlier(run, s, earlier)}
        handed = [s for s in bad if network.nodes[s[0]].kind == "op" or network.nodes[s[0]].graph]
        inherits = any(bad[s].nan if summary.nan else earlier.get(s) != "mask" for s in handed)
        inherits |= any(network.nodes[other[0]].graph in node.bodies for other in earlier) if node.bodies else False
        placed = network.op_info(node).places_mask or any(earlier.get(source) == "mask" for source in bad)
        is_mask = _only_negative_inf(run.summary(ref)) and (ref in softened or (placed and not inherits))
        role: Role = "mask" if is_mask else "passes on" if inherits else "makes"
        context = store.values[ref][index].context
        text = f"{node.title} gives {_faults(summary)}{f' ({context})' if context else ''}"
        if bad:
            kinds = {source: "" if source in handed else f"{network.nodes[source[0]].kind} " for source in bad}
            read = (f"{_faults(seen)} from {kinds[source]}{network.key(source)!r}" for source, seen in bad.items())
            text += f". It reads {listed(read)}"
        elif unknown:
            text += f". The run lacks its input {network.key(unknown[0])!r}, so the cause may lie earlier"
        elif not inherits:
            text += ", from finite inputs"
        earlier[ref] = role
        yield Nonfinite(ref, index, role, f"{text}.{' This looks like a mask on purpose.' * bool(is_mask)}")


def first_nonfinite(run: RunValues) -> Nonfinite | None:
    """Return the first NaN or Inf that is not a mask and may reach an output of the model.

    If none reaches an output, return the first one anyway, with an explanation that says so.
    """
    found = [found for found in nonfinite(run) if found.role != "mask"]
    if not found:
        return None
    reaching = _reaching_outputs(run)
    harmless = found[0]._replace(explanation=f"{found[0].explanation} It reaches no output as NaN or Inf.")
    return next((candidate for candidate in found if candidate.ref in reaching), harmless)


def unchecked(run: RunValues) -> str:
    """Say which operator outputs lack a value, and so could not be searched for NaN. Empty if all have one."""
    network = run.network
    missing = [ref for node in network.nodes if node.kind == "op" for ref in node.refs if not run.has(ref)]
    causes = [
        f"{listed((repr(network.key(ref)) for ref in refs), 3)} ({reason})"
        for reason, refs in grouped(missing, run.reason).items()
    ]
    more = "; ..." if len(causes) > 3 else "."
    return (
        f"Not checked: {counted(len(missing), 'tensor')} with no value: {'; '.join(causes[:3])}{more}"
        if missing
        else ""
    )


def _reaching_outputs(run: RunValues) -> set[TensorId]:
    """Walk back from the model's outputs, through tensors that have NaN or Inf or whose values are unknown."""
    network = run.network
    callers: dict[int, list[Node]] = {}
    for node in network.nodes:
        for body in node.bodies:
            callers.setdefault(body, []).append(node)

    def results(graph: int) -> list[TensorId]:
        return [ref for use in network.graphs[graph].outputs for ref in use.possible_sources]

    def sources(ref: TensorId) -> list[TensorId]:
        node = network.nodes[ref[0]]
        if node.kind == "constant":
            return []
        # Statistics count no elements of a complex tensor or a map, so those may still carry a NaN.
        if (summary := _summary(run, ref)) and summary.size and not _faults(summary):
            return []
        if node.kind == "input":  # A body is given its caller's inputs and, in a loop, its own last results.
            given = [source for caller in callers.get(node.graph, ()) for source in network.needs(caller)]
            return given + results(node.graph) if given else []
        if node.bodies:
            recorded = [body for body in node.bodies if all(map(run.has, results(body)))]
            returned = [result for body in recorded or node.bodies for result in results(body)]
            return returned if recorded else returned + network.needs(node)
        return (
            _selected_operands(run, node)
            if network.op_info(node).meaning in ("where", "where by rows")
            else network.needs(node)
        )

    return reached(results(0), sources)


def _selected_operands(run: RunValues, node: Node) -> list[TensorId]:
    """Return the operands from which a Where takes a NaN or Inf, or all its inputs if the values cannot tell."""
    inputs = run.network.needs(node)
    if len(inputs) != 3 or not all(map(run.has, inputs)):
        return inputs
    condition, *operands = inputs
    by_rows = run.network.op_info(node).meaning == "where by rows"
    count = max(map(run.count, inputs))
    if any(run.count(ref) not in (1, count) for ref in inputs):
        return inputs

    def is_taken(operand: TensorId, when: bool, index: int) -> bool:
        mask, value = (run.occurrence(ref, index % run.count(ref)) for ref in (condition, operand))
        # In the older Select operators, a vector chooses whole rows and does not broadcast.
        if not is_real(value) or (mask.ndim == 1 and value.ndim > 1 and by_rows):
            return True
        return bool(((mask.astype(bool) == when) & ~np.isfinite(value)).any())

    try:
        sides = zip(operands, (True, False), strict=True)
        return [ref for ref, when in sides if any(is_taken(ref, when, index) for index in range(count))]
    except ValueUnavailable:
        return inputs


def _is_earlier(run: RunValues, source: TensorId, earlier: dict[TensorId, str]) -> bool:
    """Constants and the model's inputs come before everything. A body's input is as bad as what it was handed."""
    node = run.network.nodes[source[0]]
    if node.kind == "op":
        return source in earlier
    return node.kind == "constant" or not node.graph or bool(earlier) or bool(_faults(run.summary(source, 0)))


def _leading_to_softmax(run: RunValues, refs: list[TensorId]) -> set[TensorId]:
    """The tensors whose -inf reaches a softmax unchanged, which is how attention masks work."""
    network, found = run.network, set[TensorId]()
    for ref in reversed(refs):
        readers = [network.nodes[node] for node in network.consumers(ref)]
        is_absorbed = any(network.op_info(node).absorbs_mask or found.intersection(node.refs) for node in readers)
        if is_absorbed and _only_negative_inf(run.summary(ref)):
            found.add(ref)
    return found


def _summary(run: RunValues, ref: TensorId) -> Statistics | None:
    try:
        return run.summary(ref)
    except ValueUnavailable:
        return None


def _only_negative_inf(summary: Statistics) -> bool:
    return not summary.nan and summary.inf == summary.negative_inf


def _faults(summary: Statistics) -> str:
    counts = {"NaN": summary.nan, "+inf": summary.inf - summary.negative_inf, "-inf": summary.negative_inf}
    return listed(f"{count:,} {name}" for name, count in counts.items() if count)
