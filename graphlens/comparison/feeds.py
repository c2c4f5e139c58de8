"""Giving one model the inputs of another's run."""

from __future__ import annotations

import numpy as np

from ..errors import GraphLensError
from ..graph.records import Quantization, Slot, TensorId
from ..graph.text import listed
from ..graph.types import Value, is_array_type, numpy_dtype, shapes_fit
from ..values.quantization import quantize
from .compared_model import ComparedModel
from .matching.matcher import match_inputs
from .matching.matching import Matching


def feeds_like(side: ComparedModel, other: ComparedModel, inputs: Matching | None = None) -> dict[TensorId, Value]:
    """The inputs of `other`'s run, for `side`. `inputs` is `match_inputs(other, side)`, if that is at hand."""
    assert other.run
    partners = (inputs or match_inputs(other, side)).partners[1]
    if lone := [side.network.key(ref) for ref in side.inputs if ref not in partners]:
        raise GraphLensError(
            f"{side.network.label}: cannot tell which input of {other.network.label} is {listed(map(repr, lone))}. "
            "Run each model yourself, and compare the runs."
        )
    feeds = {}
    for ref in side.network.input_positions:
        source = partners.get(ref)
        if source and (source in other.run.store.values or (ref in side.inputs and other.is_fixed(source))):
            slot = side.network.slot(ref)
            # Integers that both take as they are, such as pixels, may be scaled in any way afterwards.
            has_scale = slot.quantization or other.network.slot(source).quantization
            is_alike = slot.dtype == other.type(source)[0] and not has_scale
            value = other.run.value(source) if is_alike else other.run.dequantized(source)
            feeds[ref] = _converted(value, slot, None if is_alike else side.quantization(ref))
    return feeds


def _converted(value: Value, slot: Slot, quantization: Quantization | None) -> Value:
    """An input in another model's layout, quantisation and dtype."""
    if not isinstance(value, np.ndarray) or not slot.dtype or not is_array_type(slot.dtype):
        return value
    if not shapes_fit(slot.shape, value.shape) and value.ndim > 2:
        moved = (np.moveaxis(value, 1, -1), np.moveaxis(value, -1, 1))
        value = next((array for array in moved if shapes_fit(slot.shape, array.shape)), value)
    dtype = numpy_dtype(slot.dtype)
    if quantization and quantization.scale and dtype.kind in "iu":
        return quantize(value, quantization, dtype)
    return value.astype(dtype)
