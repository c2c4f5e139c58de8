"""Across formats, one node may be several, and a slot says nothing of a weight's role. So parts are compared."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from ...graph.records import Node, TensorId
from ...values.statistics import is_real
from ..compared_model import ComparedModel
from ..numerics.difference import difference, least_error
from ..numerics.layouts import SAMPLE, aligned, is_rearranged
from ..numerics.tolerance import own_rtol
from .by_name import Pair, unique_pairs
from .counterparts import Partners

_MAX_NODES = 8
_FOLDED = ("mul", "div", "sub", "batch norm")
"""What a converter may work into the weight of another node."""
_EPSILON, _OPERANDS = ("eps", "epsilon"), ("other", "exponent")
_SLOPE = ("negative_slope", "alpha")
_RELATED = 0.8
"""The cosine from which two matrices are in the same layout."""
_JUMP = 10


class Part(NamedTuple):
    """A node, with those before it whose results have no partner."""

    nodes: list[Node]
    """The last first."""
    weights: list[TensorId]
    """The constants that they read, perhaps transposed or cast."""
    inputs: list[TensorId]
    """The other tensors that they read."""


def part_of(side: ComparedModel, last: Node, paired: Container[TensorId]) -> Part:
    nodes, weights, inputs = {last.id: last}, dict[TensorId, None](), dict[TensorId, None]()
    pending = [*side.network.needs(last)]
    for ref in pending:
        node = side.node(ref)
        if side.is_fixed(ref):
            weights |= dict.fromkeys(filter(None, [_stored(side, ref)]))
        elif ref in side.flow.origin and ref not in paired:
            pending.append(side.flow.origin[ref])
        elif ref in paired or node.kind != "op" or len(nodes) == _MAX_NODES:
            inputs[ref] = None
        elif node.id not in nodes:
            nodes[node.id] = node
            pending += side.network.needs(node)
    return Part(list(nodes.values()), list(weights), list(inputs))


def _stored(side: ComparedModel, ref: TensorId) -> TensorId | None:
    """The constant whose numbers a tensor holds."""
    for _ in range(_MAX_NODES):
        node = side.node(ref)
        if node.kind == "constant":
            return ref
        if not (sources := side.flow.sources(ref)):
            break
        if ref not in side.flow.origin and not side.network.op_info(node).passes_through:
            break
        ref = sources[0]
    return None


def part_weight_pairs(a: ComparedModel, b: ComparedModel, pair: Pair, partners: Partners) -> Iterator[Pair]:
    """The weights without a partner in the parts that give a pair of results. Each must be accepted before the next.

    Weights that differ throughout may have had a scale folded in. They pair only if the part's result is wrong too.
    """
    sides = a, b
    parts = [part_of(side, side.node(ref), known) for side, ref, known in zip(sides, pair, partners, strict=True)]

    def free(which: int) -> dict[TensorId, np.ndarray]:
        weights = ((ref, sides[which].values(ref)) for ref in parts[which].weights if ref not in partners[which])
        return {ref: each[0] for ref, each in weights if each and is_real(each[0]) and own_rtol(sides[which], ref)}

    if not ((mine := free(0)) and (theirs := free(1))):
        return
    for left, right in product(mine, theirs):
        rtol = 0 if mine[left].dtype == theirs[right].dtype else max(own_rtol(a, left), own_rtol(b, right)) / 5
        if left not in partners[0] and _is_mostly_equal(mine[left], theirs[right], rtol):
            yield left, right
    folded = [
        sorted(meaning for node in part.nodes if (meaning := side.network.op_info(node).meaning) in _FOLDED)
        for side, part in zip(sides, parts, strict=True)
    ]
    sizes = (
        [(array.size, ref) for ref, array in arrays.items() if ref not in known]
        for arrays, known in zip((mine, theirs), partners, strict=True)
    )
    is_one_node = len(parts[0].nodes) == len(parts[1].nodes) == 1 and a.meaning(pair[0]) == b.meaning(pair[1])
    for left, right in unique_pairs(*sizes) if folded[0] == folded[1] else ():
        if mine[left].squeeze().ndim > 1:
            cosine = difference([mine[left]], [theirs[right]], None, "permuted").distance.cosine
            is_related = cosine > _RELATED or is_rearranged(mine[left], theirs[right])
        else:
            is_related = mine[left].size > 1 or is_one_node
        if is_related and _adds_error(a, b, pair, [(partners[1].get(ref), ref) for ref in parts[1].inputs]):
            yield left, right


def changed_settings(
    a: ComparedModel, b: ComparedModel, pair: Pair, partners: Partners
) -> Iterator[tuple[str, float, float]]:
    """The name and both values of an epsilon, a slope or a PyTorch scalar operand that differs.

    The nodes have the same meaning. Other attributes have another sense in each format.
    """
    sides = a, b
    attributes = [
        side.defaults(side.node(ref)) | side.attributes(side.node(ref)) for side, ref in zip(sides, pair, strict=True)
    ]
    for old, new in (*product(_EPSILON, repeat=2), *permutations(_SLOPE)):
        before, after = attributes[0].get(old), attributes[1].get(new)
        if isinstance(before, float) and isinstance(after, float) and not math.isclose(before, after, rel_tol=1e-3):
            yield new, before, after
    for which, name in product((0, 1), _OPERANDS):
        number, other = attributes[which].get(name), sides[1 - which]
        if not isinstance(number, int | float) or attributes[which].get("alpha", 1) != 1:
            continue
        parts = [part_of(side, side.node(ref), known) for side, ref, known in zip(sides, pair, partners, strict=True)]
        reads_the_same = [partners[0].get(ref) for ref in parts[0].inputs] == parts[1].inputs
        stored = [array for ref in parts[1 - which].weights for array in other.values(ref) or ()]
        if reads_the_same and all(len(part.nodes) == 1 for part in parts) and [each.size for each in stored] == [1]:
            with np.errstate(over="ignore"):
                differs = stored[0].dtype.kind == "f" and not np.isclose(
                    stored[0], stored[0].dtype.type(number), 1e-3, 0
                )
            if differs:
                yield (name, stored[0].item(), number) if which else (name, number, stored[0].item())


def _is_mostly_equal(mine: np.ndarray, theirs: np.ndarray, rtol: float) -> bool:
    """Zeros do not count, since a folded scale leaves them as they are."""
    if mine.size != theirs.size or not (view := aligned(mine, theirs, "permuted")):
        return False
    left, right = (array.flat[:: max(mine.size // SAMPLE, 1) | 1].astype(np.float64) for array in (view.array, theirs))
    counts = (left != 0) | (right != 0)
    return not counts.any() or bool(np.isclose(left, right, rtol, 0)[counts].mean() > 0.5)


def _adds_error(a: ComparedModel, b: ComparedModel, pair: Pair, inputs: list[tuple[TensorId | None, TensorId]]) -> bool:
    def error(left: TensorId | None, right: TensorId) -> float:
        mine, theirs = left and a.values(left), b.values(right)
        return least_error(mine, theirs) if mine and theirs else np.nan

    rounding = max(own_rtol(a, pair[0]), own_rtol(b, pair[1])) / _JUMP
    return bool(error(*pair) > np.max([rounding, *(_JUMP * error(*each) for each in inputs)]))
