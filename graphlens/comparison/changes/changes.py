"""How b's graph and weights differ from a's, given which tensor is which. None of it needs a run."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Any, Literal, NamedTuple

from ...graph.grouping import grouped
from ...graph.records import Node, Side, TensorId
from ...graph.text import element_text, shortened, type_text
from ...ports.pairing import Pairing
from ...values.distance import ROUNDING
from ..compared_model import ComparedModel
from ..matching.by_name import Pair
from ..matching.by_origin import is_export
from ..matching.counterparts import weight_pairs
from ..matching.matching import Matching
from ..matching.parts import changed_settings, part_of
from ..numerics.difference import Difference, difference
from ..numerics.layouts import is_rearranged
from ..numerics.tolerance import Tolerance, own_rtol

_SHOWN_WHOLE = 8
_SMALLEST_HALF = 1.2e-7  # Converters raise a smaller constant, such as an epsilon, to about the least float16.
_REARRANGED = "the same numbers in another order"


class Change(NamedTuple):
    kind: Literal["added", "removed", "renamed", "rewired", "changed", "decomposed", "fused"]
    a: TensorId | None
    b: TensorId | None
    """The tensor, or the first output of the node, on each side. A changed weight is put down to its reader."""
    what: Literal["tensor", "name", "input", "operator", "attribute", "weight"]
    name: str = ""
    """The attribute's name, the weight's key in b, or the input's slot."""
    old: Any = None
    new: Any = None
    """For a large weight, the element that differs most or, with another shape, its type."""
    sources: tuple[TensorId | None, TensorId | None] | None = None
    """For a weight or an input, the tensor on each side."""
    difference: Difference | None = None
    """For a weight."""
    is_rounding: bool = False
    """Whether the same numbers were only cast or quantised."""

    @property
    def position(self) -> tuple[int, ...] | None:
        """Of the element that `old` and `new` are."""
        worst = self.difference and self.difference.worst
        return worst.position if worst and worst.position and isinstance(self.new, float) else None

    def __str__(self) -> str:
        if self.difference and self.difference.note == _REARRANGED:
            return f"weight {self.name!r} holds {_REARRANGED}"
        old, new = (shortened(_value_text(value), 100) for value in (self.old, self.new))
        if self.what == "attribute":
            old, new = (text if value is not None else "not set" for text, value in ((old, self.old), (new, self.new)))
        name = repr(self.name) if self.what in ("weight", "attribute") else self.name
        subject = f"{self.what} {name}".strip() + (f" at {list(self.position)}" if self.position else "")
        return f"{subject} is {new}, and {old} in a"


def _value_text(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_value_text, value))}]"
    return element_text(value, 7) if isinstance(value, float) else repr(value)


def without_weights(text: str, changes: Iterable[Change]) -> str:
    """The text, less the numbers that it quotes from these changes of weights, and from constants."""
    for change in changes:
        if change.what == "weight":
            text = text.replace(str(change), f"weight {change.name!r} has other values than in a")
    return re.sub(r" \(which is [^)]*\)", "", text)


def unmatched(matching: Matching) -> Iterator[tuple[str, str, str]]:
    """The side, key and operator of each tensor without a partner."""
    for name, side, partners in zip("ab", (matching.a, matching.b), matching.partners, strict=True):
        for ref in side.network.refs():
            if ref not in partners:
                yield name, side.network.key(ref), side.node(ref).op


def changes(matching: Matching, known: dict[Pair, Difference] | None = None) -> list[Change]:
    """`known` receives the differences of the weights that are equal or only rounded, which take long to measure."""
    known = {} if known is None else known
    matching = matching.on(matching.a.with_run(None), matching.b.with_run(None))
    a, b, partners = matching.a, matching.b, matching.partners
    found = [Change("removed", ref, None, "tensor") for ref in a.network.refs() if ref not in partners[0]]
    found += [Change("added", None, ref, "tensor") for ref in b.network.refs() if ref not in partners[1]]
    for left, right in matching.how:
        if (old := a.network.slot(left).name) != (new := b.network.slot(right).name):
            found.append(Change("renamed", left, right, "name", "", old, new))
    weights: dict[Pair, Change | None] = {}
    for node, counterpart in sorted(matching.node_pairs.items()):
        mine, theirs = a.network.nodes[counterpart], b.network.nodes[node]
        ends = mine.refs[0], theirs.refs[0]
        edits = list(operator_changes(matching, mine, theirs))
        read = list(_shared_weights(matching, theirs) if matching.across_formats else weight_pairs(a, b, mine, theirs))
        for pair in ((a.unconverted(left), b.unconverted(right)) for left, right in read):
            if pair not in weights:
                weights[pair] = _weight_change(matching, *pair, known)
            found += [change._replace(a=ends[0], b=ends[1])] if (change := weights[pair]) else []
        found += _without_moves(matching, edits, list(_rewirings(matching, mine, theirs, set(read))))
    constants = (pair for pair in matching.how if _are_constants(matching, *pair))
    return [
        *found,
        *filter(None, (_weight_change(matching, *pair, known) for pair in constants if pair not in weights)),
    ]


def _shared_weights(matching: Matching, theirs: Node) -> Iterator[Pair]:
    """Across formats a slot says nothing of a weight's part, so only those count that are matched themselves."""
    for right in part_of(matching.b, theirs, matching.partners[1]).weights:
        if (left := matching.partners[1].get(right)) and _are_constants(matching, left, right):
            yield left, right


def _are_constants(matching: Matching, left: TensorId, right: TensorId) -> bool:
    return matching.a.node(left).kind == matching.b.node(right).kind == "constant"


def _is_folded(side: ComparedModel, weight: TensorId, partners: Mapping[TensorId, TensorId]) -> bool:
    """Whether the other model has folded a batch norm into the weight's reader, which rescales the weight."""
    results = [ref for ref in side.network.first_refs(side.network.consumers(weight)) if ref not in partners]
    later = (each for ref in results for each in side.network.first_refs(side.network.consumers(ref)))
    return any(side.meaning(ref) == "batch norm" for ref in later)


def operator_changes(matching: Matching, mine: Node, theirs: Node) -> Iterator[Change]:
    """How two nodes that do the same work differ in their operator or attributes."""
    a, b, left, right = matching.a, matching.b, mine.refs[0], theirs.refs[0]
    if matching.across_formats and a.meaning(left) == b.meaning(right):
        for name, before, after in changed_settings(a, b, (left, right), matching.partners):
            yield Change("changed", left, right, "attribute", name, before, after)
    if is_export(a, b):
        return  # An exporter writes one call as whichever operators it takes.
    if (a.meaning(left) != b.meaning(right)) if matching.across_formats else (mine.op != theirs.op):
        yield Change("changed", left, right, "operator", "", mine.op, theirs.op)
    elif not matching.across_formats:  # Each format has attributes of its own.
        old_defaults, new_defaults = a.defaults(mine), b.defaults(theirs)
        # One that only a later opset has keeps the earlier behaviour by default.
        old = new_defaults | old_defaults | a.attributes(mine)
        new = old_defaults | new_defaults | b.attributes(theirs)
        for name in dict.fromkeys([*old, *new]):
            values = old.get(name), new.get(name)
            if values[0] != values[1] and len({json.dumps(value, default=str) for value in values}) > 1:  # NaN is NaN.
                dtypes = {a.type(left)[0] or "", b.type(right)[0] or ""}
                narrows = b.meaning(right) == "cast" and len(dtypes) > 1 and all("float" in dtype for dtype in dtypes)
                yield Change("changed", left, right, "attribute", name, *values, is_rounding=narrows)


def _without_moves(matching: Matching, edits: list[Change], rewirings: list[Change]) -> list[Change]:
    """A later opset may take as a constant input what was an attribute. With the same value, that is no change."""
    found = [*edits, *rewirings]
    for edit, rewiring in product((each for each in edits if each.what == "attribute"), rewirings):
        left, right = rewiring.sources or (None, None)
        side, ref, value = (matching.a, left, edit.new) if edit.old is None else (matching.b, right, edit.old)
        is_move = ref and not (left and right) and None in (edit.old, edit.new) and edit in found and rewiring in found
        if ref and is_move and [array.tolist() for array in side.values(ref) or ()] == [value]:
            found.remove(edit)
            found.remove(rewiring)
    return found


def _weight_change(matching: Matching, left: TensorId, right: TensorId, known: dict[Pair, Difference]) -> Change | None:
    a, b = matching.a, matching.b
    mine, theirs = a.values(left), b.values(right)
    if (mine is None or theirs is None) and a.is_quantized(left) and b.is_quantized(right):
        mine, theirs = a.stored(left), b.stored(right)
    if not (mine and theirs) or _is_folded(a, left, matching.partners[0]) or _is_folded(b, right, matching.partners[1]):
        return None
    is_converted = a.type(left)[0] != b.type(right)[0]
    # Twice the tolerance, as weights of four bits are 0.1 off.
    rtol = 2 * max(own_rtol(a, left), own_rtol(b, right)) if is_converted else 0
    if matching.across_formats and not is_converted and own_rtol(a, left):  # Each tool rounds what it folds.
        rtol = ROUNDING
    measured = difference(
        mine, theirs, Tolerance(rtol, is_elementwise=not is_converted), matching.layout_changes(left, right)
    )
    if not measured.max_abs or (is_converted and not measured.diverges):
        known[left, right] = measured._replace(channel=None)
    if not (measured.diverges or (is_converted and measured.max_abs)):
        return None
    old: Any
    new: Any
    if max(mine[0].size, theirs[0].size) <= _SHOWN_WHOLE:
        old, new = mine[0].tolist(), theirs[0].tolist()
    elif measured.worst:
        old, new = measured.worst.a, measured.worst.b
    else:
        old, new = (type_text(each[0].dtype.name, each[0].shape) for each in (mine, theirs))
    is_rounding = is_converted and (not measured.diverges or measured.max_abs <= _SMALLEST_HALF)
    has_same_norm = math.isclose(measured.distance.squares_a, measured.distance.squares_b, rel_tol=ROUNDING)
    if has_same_norm and mine[0].size > _SHOWN_WHOLE and is_rearranged(mine[0], theirs[0]):
        measured = measured._replace(note=_REARRANGED)
    return Change(
        "changed", left, right, "weight", b.network.key(right), old, new, (left, right), measured, is_rounding
    )


def _rewirings(matching: Matching, mine: Node, theirs: Node, weights: set[Pair]) -> Iterator[Change]:
    """Each slot that reads neither the corresponding tensor, nor one computed the same way, nor a weight."""
    a, b, classes = matching.a, matching.b, matching.classes

    def corresponds(left: TensorId | None, right: TensorId | None) -> bool:
        if left is None or right is None or matching.partners[0].get(left) == right:
            return bool(left) == bool(right)
        if a.node(left).kind == b.node(right).kind == "constant":
            return (left, right) in weights or a.digest(left) == b.digest(right)
        return a.node(left).op == b.node(right).op and left in classes[0] and classes[0][left] == classes[1].get(right)

    for slot in dict.fromkeys([*mine.inputs, *theirs.inputs]):
        left, right = (node.inputs[slot].source if slot in node.inputs else None for node in (mine, theirs))
        if not corresponds(left, right):
            keys = left and a.network.key(left), right and b.network.key(right)
            stands_in = right is not None and right not in matching.inserted and matching.counterparts.get(right)
            is_rounding = bool(left and stands_in and a.unconverted(left) == a.unconverted(stands_in))
            ends = mine.refs[0], theirs.refs[0]
            yield Change("rewired", *ends, "input", str(slot), *keys, (left, right), None, is_rounding)


def output_map(matching: Matching) -> list[tuple[int | None, int | None]]:
    """Each output position of a with b's, and then those that only b has."""
    return _port_map(matching, "output")


def paired_ports(matching: Matching) -> Pairing:
    """The ports that the models were matched from, with those that only the match of the whole graphs has placed."""
    ports, outputs = matching.ports, output_map(matching)
    if not ports.reorders_outputs:  # An output that is merely close to another may be a tensor from inside.
        found = ports.partners["output"].items()
        ports = ports.having("output", {at: to for at, to in found if to.evidence == "name" or (at, to[0]) in outputs})
    return ports.completed("input", _port_map(matching, "input")).completed("output", outputs)


def _port_map(matching: Matching, side: Side) -> list[tuple[int | None, int | None]]:
    mine = {at: use.source for at, use in enumerate(matching.a.network.main.ports(side))}
    free = {at: use.source for at, use in enumerate(matching.b.network.main.ports(side))}
    found: dict[int, int | None] = dict.fromkeys(mine)

    def pair_by(labels_a: Mapping[TensorId, object], labels_b: Mapping[TensorId, object]) -> None:
        places = grouped(free, lambda at: (ref := free[at]) and labels_b.get(ref))
        for at, ref in mine.items():
            if found[at] is None and ref and ref in labels_a and (options := places.get(labels_a[ref])):
                found[at] = taken = options.pop(options.index(at) if at in options else 0)
                del free[taken]

    pair_by(matching.partners[0], {ref: ref for ref in free.values() if ref})
    pair_by(*matching.classes)  # An output may come through a node that only one side has, such as an Identity.
    return [*found.items(), *((None, at) for at in free)]
