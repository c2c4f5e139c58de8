"""What a pair of regions that differ is put down to: a rounding, a weight, or some operators."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Literal

from ...graph.reach import reached
from ...graph.records import Node, TensorId
from ...graph.text import clause, element_text, listed
from ..changes.changes import operator_changes
from ..compared_model import ComparedModel
from ..numerics.difference import difference, least_error
from ..numerics.layouts import Layout
from .alignment import RegionPair
from .cuts import SIDES, A, B, Cut
from .narrowing import Core, narrowed, whole
from .replay import Replay
from .rounding import rounded_activations, rounded_copies, rounded_weight, weighted_nodes
from .wording import described, have_same_numbers, name, ops, origins, relation, settings

FaultKind = Literal["operator", "weight", "activation"]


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
    is_wide: bool = False
    """Whether it could not be narrowed, and takes several steps or a call in both models."""
    is_added: bool = False
    """Whether it is a step that only b has, so that a's nodes are only its neighbours."""


def fault_of(replay: Replay, pair: RegionPair) -> Fault:
    """Narrow a pair that has a local error by experiment, unless b's coarser numbers account for that."""
    return _Finder(replay, pair).fault()


class _Finder:
    def __init__(self, replay: Replay, pair: RegionPair) -> None:
        self._replay, self._pair, self._matching = replay, pair, replay.alignment.matching
        self._a, self._b = replay.sides
        self._measured, self._rounded = replay.errors[pair.cut], rounded_weight(replay, pair)

    def fault(self) -> Fault:
        pair, b, core = self._pair, self._b, whole(self._replay, self._pair)
        if failed := next((node for node in core.nodes[B] if b.run and node.id in b.run.store.failures), None):
            return self._failure(failed)
        if pair.cut.rounds:
            return self._quantizer(core, pair.cut.rounds)
        if coarse := rounded_activations(self._replay, pair):
            return self._coarse(core, coarse)
        if self._rounded and self._measured.rel_l2 <= self._rounded.error:
            return self._rounding(core, weighted_nodes(self._replay, pair))
        narrow = narrowed(self._replay, pair) if b.runtime else core  # Values that were only read have gaps.
        if not self._a.is_fixed(narrow.ends[A]) or narrow.ends == pair.cut.refs:
            return self._operator(narrow)
        # A folded weight stands for those of both nodes, even if one of a's can be made to give its result.
        is_folded = "batch norm" in _meanings(self._a, core.nodes[A]) - _meanings(b, core.nodes[B])
        return self._operator(core) if is_folded else self._constant(narrow)

    def _failure(self, failed: Node) -> Fault:
        a, b, core = self._a, self._b, narrowed(self._replay, self._pair)
        assert b.run
        module = (origin := b.network.origin(failed)) and origin.module
        near = [node for node in core.nodes[A] if module and (each := a.network.origin(node)) and each.module == module]
        mine = self._matching.node_in_a(failed.refs[0]) or next(iter(_steps(a, near or core.nodes[A])), None)
        text = f"b's {failed.title} fails: {clause(b.run.store.failures[failed.id])}."
        findings = (each for each in b.model.findings if each.severity == "error" and failed.refs[0] in each.refs)
        text += "".join(f" {each.message}" for each in findings)
        return self._at(Core(core.ends, ([mine] if mine else [], [failed])), "operator", text)

    def _quantizer(self, core: Core, before: Cut) -> Fault:
        """b quantises and dequantises `before`. Its range has to do the work of any Relu or Clip that a has there."""
        a, b, pair = self._a, self._b, self._pair
        if folded := _steps(a, core.nodes[A]):
            rounding = difference(self._replay.recorded(before, B), self._replay.recorded(pair.cut, B), None, "port")
            if self._measured.rel_l2 > max(self._replay.rtol(pair), 2 * rounding.rel_l2):
                text = f"b lacks the {described(a, folded)} that gives {name(a, pair.cut.refs[A])} in a"
                return self._at(core, "operator", f"{text}, and its quantiser's range does not stand in for it.")
        quantized = next(node for node in core.nodes[B] if node.id not in b.flow.fixed).refs[0]
        text = f"b rounds it to {b.type(quantized)[0]}." if b.quantization(quantized) else "b rounds it."
        return Fault(pair, "activation", (pair.cut.refs[A], quantized), [], text, is_rounding=True)

    def _coarse(self, core: Core, coarse: str) -> Fault:
        a, b = self._a, self._b
        mine, theirs = _steps(a, core.nodes[A]), _steps(b, core.nodes[B])
        kernels = listed(dict.fromkeys(node.op for node in core.nodes[B] if node.id not in b.flow.fixed))
        integers = f"b rounds the activations around it to integers, in {kernels or 'its inputs'}."
        sentences = [integers if coarse == "integers" else f"b computes it in {coarse}."]
        if self._measured.rel_l2 > self._replay.rtol(self._pair):
            sentences += [f"From the same inputs, the results {self._differ()}.", *self._changed_attributes(core)]
            lacking = _meanings(a, mine) - _meanings(b, theirs) - Counter(("relu", "clip", "add"))  # Those are fused.
            if lacking and not self._matching.across_formats:
                sentences += [f"b has {ops(theirs) or 'nothing'} where a has {ops(mine)}."]
        layers = [node for node in mine if a.network.op_info(node).family == "layer"]
        fault = self._at(core, "activation" if coarse == "integers" else "operator", " ".join(sentences), layers)
        # Where there are several, a converter may have folded one weight into another.
        if self._rounded and len(weighted_nodes(self._replay, self._pair)) == 1:
            fault.weights, fault.about_weights = dict(rounded_copies(self._replay, self._pair)), self._about_storage()
        return replace(fault, is_rounding=True)

    def _rounding(self, core: Core, nodes: list[Node]) -> Fault:
        return replace(self._at(core, "weight", self._about_storage(), nodes), is_rounding=True)

    def _about_storage(self) -> str:
        assert self._rounded
        return f"b stores its weight {name(self._a, self._rounded.ref)} {self._rounded.storage}."

    def _constant(self, core: Core) -> Fault:
        """The core ends at a weight, or at a tensor that a computes from weights alone."""
        a, b, (left, right) = self._a, self._b, core.ends
        mine, theirs = list(filter(a.computes, core.nodes[A])), list(filter(b.computes, core.nodes[B]))
        if mine and theirs:
            return self._operator(core)
        readers = Core(core.ends, (self._reader(A, left), self._reader(B, right)))
        if mine:
            text = f"b has the constant {name(b, right)} where a computes other values, with {ops(mine)}."
            return self._at(readers, "operator", text, mine, subject=mine[-1])
        values = a.values(left) or [], b.values(right) or []
        if self._rounded and least_error(*values) <= self._rounded.error:
            return self._rounding(readers, readers.nodes[A])
        weight = next((node.refs[0] for node in core.nodes[A] if node.kind == "constant"), left)
        is_float = "float" in (a.type(weight)[0] or "")
        what, in_b = f"{'weight' if is_float else 'constant'} {name(a, weight)}", name(b, right)
        text = (
            f"b has other values for its {what}" if in_b == name(a, weight) else f"a's {what} differs from b's {in_b}"
        )
        return self._at(readers, "weight" if is_float else "operator", f"{text}{relation(values[A][0], values[B][0])}.")

    def _operator(self, core: Core) -> Fault:
        a, b, core = self._a, self._b, self._less_what_both_have(core)
        mine, theirs = _steps(a, core.nodes[A]), _steps(b, core.nodes[B])
        in_a, in_b = _meanings(a, core.nodes[A]), _meanings(b, core.nodes[B])
        both_have = _meanings(a, mine) <= in_b or _meanings(b, theirs) <= in_a
        if (self._matching.across_formats or both_have) and any(map(a.computes, mine)) != any(map(b.computes, theirs)):
            # Against a real step, views count for nothing if both have them, or if each format has its own.
            start = a.network.needs(mine[0])[0] if mine and not a.computes(mine[0]) else core.ends[A]
            core = Core((start, core.ends[B]), core.nodes)
            mine, theirs = list(filter(a.computes, mine)), list(filter(b.computes, theirs))
        if theirs and not mine:
            return self._added(core, theirs)
        if mine and not theirs:
            text = f"b lacks the {described(a, mine)} that gives {name(a, mine[-1].refs[0])} in a."
            return self._at(core, "operator", text)
        is_alike = not self._matching.across_formats and ops(mine) == ops(theirs)
        weights = listed((name(a, ref) for ref in self._changed_weights(core)), 3)
        if changes := list(self._changed_attributes(core)) or list(self._changed_versions(mine, theirs)):
            if weights:
                changes.append(f"b also has other values for its weight {weights}.")
            elif min(len(mine), len(theirs)) > 1:
                changes.append(f"That may not be all: {ops(mine)} could be measured only together.")
            return self._at(core, "operator", " ".join(changes))
        if weights and (is_alike or len(mine) == 1):
            text = f"b has other values for its weight {weights}."
            # A converter folds an added scale into the weight, but cannot fold the offset before it.
            before = list(takewhile(lambda node: b.network.op_info(node).fusible, theirs))
            if before and before != theirs and not a.network.op_info(mine[0]).fusible:
                return self._at(core, "operator", f"Only b has the {described(b, before)} before it, and {text}")
            return self._at(core, "weight", text)
        old, new = described(a, mine, settings(b, theirs)), described(b, theirs, settings(a, mine))
        if self._matching.across_formats:
            text = f"From the same inputs, b's {new} and a's {old} {self._differ()}."
            text += " Their weights may differ too: b has them in another form, as after folding." * bool(weights)
        elif not is_alike:
            text = f"b has {new} where a has {old}."
        elif a.run and b.run and a.run.store.runtime != b.run.store.runtime:
            text = f"The {ops(mine)} is the same in both, but on {b.run.store.runtime} its results {self._differ()}."
        else:
            text = "b gives it other inputs, or differs inside it."
        is_call = any(node.bodies for node in (*mine, *theirs))
        return replace(self._at(core, "operator", text), is_wide=is_call or min(len(mine), len(theirs)) > 1)

    def _added(self, core: Core, steps: list[Node]) -> Fault:
        """It is called after its reader in a or, to give the module that it is in, the node that it follows."""
        a, last = self._a, self._a.node(self._a.unconverted(core.ends[A]))
        readers = self._reader(A, core.ends[A]) or [last]
        subject = last if last.kind == "op" and a.network.origin(last) and self._matching.across_formats else readers[0]
        text = f"Only b has the {described(self._b, steps)} after {name(a, core.ends[A])}."
        return replace(self._at(core, "operator", text, readers, subject), is_added=True)

    def _at(
        self, core: Core, kind: FaultKind, text: str, nodes: list[Node] | None = None, subject: Node | None = None
    ) -> Fault:
        """The fault of some nodes of a, by default those of the core, with the modules and lines that made them."""
        a, b, cut = self._a, self._b, self._pair.cut
        nodes, theirs = nodes or _steps(a, core.nodes[A]) or [a.node(cut.refs[A])], _steps(b, core.nodes[B])
        mine = subject or _subject(a, nodes, _meanings(b, theirs))
        other = _subject(b, theirs, _meanings(a, nodes)) if theirs else b.node(cut.refs[B])
        left, right = (cut.refs[s] if n.id == cut.refs[s][0] else n.refs[0] for s, n in enumerate((mine, other)))
        places = origins(a, [mine, *nodes] if mine in nodes else [mine]) or origins(b, theirs)
        return Fault(self._pair, kind, (left, right), nodes, f"{text} {places}".strip())

    def _reader(self, side: int, ref: TensorId) -> list[Node]:
        """The first node of a region that depends on the inputs and on this tensor, if there is one."""
        model, tainted = self._replay.sides[side], {ref}
        for node in self._replay.nodes(self._pair, side):
            if not (tainted.isdisjoint(model.network.needs(node)) or model.network.op_info(node).reads_shape):
                if node.id not in model.flow.fixed:
                    return [node]
                tainted.update(node.refs)
        return []

    def _less_what_both_have(self, core: Core) -> Core:
        """Within one format, a node that the other model has too, with the same constants, is not the difference."""

        def description(model: ComparedModel, node: Node) -> object:
            stored = (ref for ref in model.network.needs(node) if model.node(ref).kind == "constant")
            return model.op_signature(node), model.version(node)[:1], *map(model.digest, stored)

        if self._matching.across_formats:
            return core
        sides = zip(self._replay.sides, core.nodes, strict=True)
        found = [{node: description(model, node) for node in nodes if node.kind == "op"} for model, nodes in sides]
        shared = set(found[A].values()) & set(found[B].values())
        left, right = ([node for node in core.nodes[side] if found[side].get(node) not in shared] for side in SIDES)
        return Core(core.ends, (left, right)) if any(node.kind == "op" for node in (*left, *right)) else core

    def _changed_weights(self, core: Core) -> Iterator[TensorId]:
        """Those of a's core whose numbers, in any order, are in none of b's of their size.

        If b has fewer of that size, a converter may have added some up, as it does an LSTM's two biases.
        """
        mine, theirs = (
            {n.refs[0]: values[0] for n in nodes if n.kind == "constant" and (values := model.values(n.refs[0]))}
            for model, nodes in zip(self._replay.sides, core.nodes, strict=True)
        )
        for ref, weight in mine.items():
            if weight.dtype.kind != "f":
                continue
            alike = [other for other in theirs.values() if other.size == weight.size and other.dtype == weight.dtype]
            is_merged = len(alike) < sum(own.size == weight.size for own in mine.values())
            if not (is_merged or any(have_same_numbers(weight, other) for other in alike)):
                yield ref

    def _changed_attributes(self, core: Core) -> Iterator[str]:
        a, b = self._a, self._b
        mine, theirs = ([node for node in nodes if node.kind == "op"] for nodes in core.nodes)
        for meaning in _meanings(a, mine) & _meanings(b, theirs):
            lefts = [node for node in mine if a.network.op_info(node).meaning == meaning]
            rights = [node for node in theirs if b.network.op_info(node).meaning == meaning]
            if len(lefts) == len(rights) == 1 and (a.computes(lefts[0]) or len(mine) == 1):
                changes = operator_changes(self._matching, lefts[0], rights[0])
                yield from (f"In b, its {c}." for c in changes if c.what == "attribute" and not c.is_rounding)

    def _changed_versions(self, mine: list[Node], theirs: list[Node]) -> Iterator[str]:
        for left, right in zip(mine, theirs, strict=False):
            old, new = self._a.version(left), self._b.version(right)
            if left.op == right.op and old and new and old[0] != new[0]:
                yield f"b has the {left.op} of {new[1]}, which is defined in another way than in a's {old[1]}."

    def _differ(self) -> str:
        error = self._measured.rel_l2
        return f"differ by {element_text(error, 2)}" if error < math.inf else f"differ ({self._measured.note})"


def _steps(model: ComparedModel, nodes: list[Node]) -> list[Node]:
    """The operators that compute something from the inputs or, if there are none, those that come closest."""
    operators = [node for node in nodes if node.kind == "op"]
    varying = [node for node in operators if node.id not in model.flow.fixed] or operators
    return list(filter(model.computes, varying)) or varying


def _subject(model: ComparedModel, nodes: list[Node], others: Counter[str]) -> Node:
    """The node to call a fault after: the first, one that may be fused to it, or a write in place.

    Of those, one whose meaning the `others` lack goes first. Activations and paddings, often fused, do not.
    """
    network = model.network
    nodes = [node for node in nodes if network.op_info(node).meaning != "pad" or "pad" in others] or nodes
    infos = {node.id: info for node in nodes if (info := network.op_info(node)).family != "activation"}

    def fused(node: int) -> list[int]:
        readers = (reader for ref in network.nodes[node].refs for reader in network.consumers(ref))
        return [reader for reader in readers if reader in infos and infos[reader].fusible]

    first = reached([nodes[0].id], fused) | (infos.keys() & set().union(*network.writes.values()))
    return max(nodes, key=lambda node: (node.id in first, network.op_info(node).meaning not in others))


def _meanings(model: ComparedModel, nodes: list[Node]) -> Counter[str]:
    return Counter(model.network.op_info(node).meaning for node in nodes)
