"""Where b holds a region's activations or weights more coarsely than a."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...graph.records import Node, TensorId
from ...graph.types import numpy_dtype
from ...values.distance import distance
from ..compared_model import ComparedModel
from ..numerics.layouts import UNRELATED, Layout, aligned
from ..numerics.tolerance import own_rtol
from .alignment import RegionPair
from .cuts import SIDES, A, B
from .replay import Replay


class RoundedWeight(NamedTuple):
    """a's largest weight in a region, and how b stores it, such as "in 4 bits"."""

    ref: TensorId
    storage: str
    error: float
    """The relative error that such rounding explains in the region's result."""


def rounded_activations(replay: Replay, pair: RegionPair) -> str | None:
    """If b's region holds them more coarsely than a's: "integers", or the name of its float type."""

    def formats(side: int) -> set[str | None]:
        model = replay.sides[side]
        results = (ref for node in replay.nodes(pair, side) for ref in node.refs if not model.is_fixed(ref))
        read = (cut.refs[side] for cut in pair.sources[side].values() if cut.converts)
        return {"integers" if model.is_quantized(ref) else model.type(ref)[0] for ref in (*results, *read)}

    only_in_b = formats(B) - formats(A)
    return next((each for each in ("integers", "bfloat16", "float16") if each in only_in_b), None)


def rounded_weight(replay: Replay, pair: RegionPair) -> RoundedWeight | None:
    """None unless the largest constant of b's region has narrower elements than that of a's."""
    a, b = replay.sides
    stored = ([node.refs[0] for node in replay.nodes(pair, side) if node.kind == "constant"] for side in SIDES)
    mine, theirs = (max(refs, key=model.size, default=None) for model, refs in zip((a, b), stored, strict=True))
    if not (mine and theirs and own_rtol(a, mine)):
        return None
    old, new = (numpy_dtype(dtype or "object") for dtype in (a.type(mine)[0], b.type(theirs)[0]))
    packing = (encoding := b.model.encodings.get(theirs)) and encoding.packing
    error = replay.rtol(pair) * (0.1 if "float" in new.name else 2)  # Weights of four bits are 0.1 off.
    storage = f"in {packing.bits} bits" if packing else f"as {new.name}"
    return RoundedWeight(mine, storage, error) if new.itemsize < old.itemsize else None


def weighted_nodes(replay: Replay, pair: RegionPair) -> list[Node]:
    """The nodes of a's region that apply a weight. Adding a bias counts only if nothing else does."""
    a, weights = replay.sides[A], set(_weights(replay, pair, A))
    nodes = [n for n in replay.nodes(pair, A) if n.id not in a.flow.fixed and weights.intersection(a.network.needs(n))]
    return [node for node in nodes if a.network.op_info(node).meaning != "add"] or nodes


def rounded_copies(replay: Replay, pair: RegionPair) -> Iterator[tuple[TensorId, tuple[TensorId, Layout]]]:
    """Each of a's weights that b's region reads rounded, with b's tensor and its layout."""
    a, b = replay.sides
    for left in (ref for ref in _weights(replay, pair, A) if a.shape(ref) and not a.quantization(ref)):
        for right in (ref for ref in _weights(replay, pair, B) if a.size(left) == b.size(ref)):
            mine, theirs = a.values(left), b.values(right)
            view = aligned(mine[0], theirs[0], "permuted") if mine and theirs else None
            error = distance(view.array, theirs[0]).rel_l2 if view and theirs else 0
            if view and view.layout and (0 < error <= UNRELATED or error == math.inf):  # As after an overflow.
                yield left, (right, view.layout)
                break


def _weights(replay: Replay, pair: RegionPair, side: int) -> list[TensorId]:
    """The real numbers that the nodes which depend on the inputs read, be they stored or converted."""
    model: ComparedModel = replay.sides[side]
    read = (ref for n in replay.nodes(pair, side) if n.id not in model.flow.fixed for ref in model.network.needs(n))
    return [ref for ref in dict.fromkeys(read) if model.is_fixed(ref) and own_rtol(model, ref)]
