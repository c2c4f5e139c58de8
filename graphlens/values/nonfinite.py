"""Where NaN and Inf come from: which node makes them, which pass them on, and which are a mask on purpose."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..errors import ValueUnavailable
from ..graph.records import Ref
from ..graph.text import listed
from .statistics import Statistics

if TYPE_CHECKING:
    from .run import Run

Role = Literal["makes", "passes on", "mask"]

_ABSORBS_MASK = re.compile("softmax|attention|logsumexp", re.IGNORECASE)
_PLACES_MASK = re.compile("where|select|fill|constantofshape|pad", re.IGNORECASE)


class Nonfinite(NamedTuple):
    ref: Ref
    role: Role
    explanation: str


def nonfinite(run: Run) -> Iterator[Nonfinite]:
    """Each operator output with NaN or Inf, at the first of its occurrences that has any."""
    network, store = run._network, run._store
    first: dict[Ref, int] = {}
    for ref, index in store.timeline:
        if ref not in first and network.nodes[ref[0]].kind == "op" and _faults(run._summary(ref, index)):
            first[ref] = index
    softened = _leading_to_softmax(run, list(first))
    earlier: dict[Ref, str] = {}
    for ref, index in first.items():
        node, summary = network.nodes[ref[0]], run._summary(ref, index)
        sources = {source: _summary(run, source) for source in network.needs(node)}
        unknown = [source for source, seen in sources.items() if seen is None]
        # An operator's output counts only if it went bad earlier: in a loop, it may do so later.
        bad = {s: seen for s, seen in sources.items() if seen and _faults(seen) and _is_earlier(run, s, earlier)}
        handed = [s for s in bad if network.nodes[s[0]].kind == "op" or network.nodes[s[0]].graph]
        inherits = any(bad[s].nan if summary.nan else earlier.get(s) != "mask" for s in handed)
        inherits |= any(network.nodes[other[0]].graph in node.bodies for other in earlier) if node.bodies else False
        placed = _PLACES_MASK.search(node.op) or any(earlier.get(source) == "mask" for source in bad)
        is_mask = _only_negative_inf(run._summary(ref)) and (ref in softened or (placed and not inherits))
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
        yield Nonfinite(ref, role, f"{text}.{' This looks like a mask on purpose.' * bool(is_mask)}")


def _is_earlier(run: Run, source: Ref, earlier: dict[Ref, str]) -> bool:
    """Constants and the model's inputs come before everything. A body's input is as bad as what it was handed."""
    node = run._network.nodes[source[0]]
    if node.kind == "op":
        return source in earlier
    return node.kind == "constant" or not node.graph or bool(earlier) or bool(_faults(run._summary(source, 0)))


def _leading_to_softmax(run: Run, refs: list[Ref]) -> set[Ref]:
    """The tensors whose -inf reaches a softmax unchanged, which is how attention masks work."""
    network, found = run._network, set[Ref]()
    for ref in reversed(refs):
        readers = [network.nodes[node] for node in network.consumers(ref)]
        is_absorbed = any(_ABSORBS_MASK.search(node.op) or found.intersection(node.refs) for node in readers)
        if is_absorbed and _only_negative_inf(run._summary(ref)):
            found.add(ref)
    return found


def _summary(run: Run, ref: Ref) -> Statistics | None:
    try:
        return run._summary(ref)
    except ValueUnavailable:
        return None


def _only_negative_inf(summary: Statistics) -> bool:
    return not summary.nan and summary.inf == summary.negative_inf


def _faults(summary: Statistics) -> str:
    counts = {"NaN": summary.nan, "+inf": summary.inf - summary.negative_inf, "-inf": summary.negative_inf}
    return listed(f"{count:,} {name}" for name, count in counts.items() if count)
