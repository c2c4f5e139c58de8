"""Giving one model the inputs of the other, in its own layout, quantisation and dtype."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..errors import GraphLensError
from ..execution.generation import generated_inputs
from ..graph.records import Shape, TensorId
from ..graph.text import listed
from ..graph.types import Value, is_array_type, numpy_dtype, shapes_fit
from ..model import LoadedModel
from ..values.quantization import quantize, real_values, resolved
from ..values.run import RunValues
from .interface import Interface
from .pairing import Pairing

Feed = dict[TensorId, Value]


def feed_of(run: RunValues[LoadedModel]) -> Feed:
    """The inputs that a run was given, and the state that it started from."""
    state = (ref for ref in run.network.state_tensors if ref in run.store.overridden)
    return {ref: run.value(ref) for ref in (*run.network.input_positions, *state) if ref in run.store.values}


def feed_for_b(pairing: Pairing, feed: Mapping[TensorId, Value]) -> Feed:
    """Turn a feed of a into one of b. Raises GraphLensError if b reads an input that has no counterpart."""
    return _translated(feed, pairing.a, pairing.b, pairing.tensors("input"), pairing.given)


def feed_for_a(pairing: Pairing, feed: Mapping[TensorId, Value]) -> Feed:
    """The same, the other way round."""
    origins = {left: right for right, left in pairing.tensors("input").items()}
    return _translated(feed, pairing.b, pairing.a, origins, {})


def in_layout(array: np.ndarray, shape: Shape | None) -> np.ndarray:
    """The array with its channels moved first or last, if only then it has the shape."""
    if array.ndim < 3 or shapes_fit(shape, array.shape):
        return array
    moved = (np.moveaxis(array, 1, -1), np.moveaxis(array, -1, 1))
    return next((each for each in moved if shapes_fit(shape, each.shape)), array)


def _translated(
    feed: Mapping[TensorId, Value],
    source: Interface,
    target: Interface,
    origins: Mapping[TensorId, TensorId],
    given: Mapping[TensorId, Value],
) -> Feed:
    network = target.network
    lacking = [port.ref for port in target.used if port.ref and port.ref not in origins and port.ref not in given]
    # A module may be called with no cache or no mask. Its export then takes an empty cache, and a mask of ones.
    masks = [ref for ref in lacking if network.slot(ref).name == "attention_mask" and source.network.caller_names]
    caches = [ref for ref in lacking if network.slot(ref).name.startswith("past_key_values.")]
    caches = [ref for ref in caches if isinstance((None, None, *(network.slot(ref).shape or ()))[-2], str)]
    if lone := [network.key(ref) for ref in lacking if ref not in (*caches, *masks)]:
        raise GraphLensError(
            f"{network.label}: cannot tell which input of {source.network.label} is {listed(map(repr, lone))}. "
            "Run each model yourself, and compare the runs."
        )
    translated, required = dict(given), set(network.required_inputs)
    for ref in network.input_positions:
        if (origin := origins.get(ref)) and origin in feed:
            translated[ref] = converted(feed[origin], source.model, origin, target.model, ref)
        elif origin and ref in required and source.network.nodes[origin[0]].kind == "constant":
            translated[ref] = converted(source.model.constant(origin), source.model, origin, target.model, ref)
    if caches or masks:
        empty = {str((network.slot(ref).shape or ())[-2]): 0 for ref in caches}
        generated = generated_inputs(network, translated, 0, empty)
        translated |= {ref: generated[ref] for ref in (*caches, *masks)}
    return translated


def converted(value: Value, source: LoadedModel, origin: TensorId, target: LoadedModel, ref: TensorId) -> Value:
    """The value of the input `origin` of one model, as the input `ref` of another takes it."""
    slot = target.network.slot(ref)
    if not isinstance(value, np.ndarray) or not slot.dtype or not is_array_type(slot.dtype):
        return value
    dtype = numpy_dtype(slot.dtype)
    # Integers that both take as they are, such as pixels, may be scaled in any way afterwards.
    if dtype == value.dtype and not (slot.quantization or source.network.slot(origin).quantization):
        return in_layout(value, slot.shape)

    def held(tensor: TensorId) -> list[Value]:
        return [value if tensor == origin else source.constant(tensor)]

    real = in_layout(real_values(source.network, source.encodings, origin, held)[0], slot.shape)
    encoding = target.encodings.get(ref)
    quantization = resolved(encoding, len(slot.shape or ()), target.constant) if encoding else slot.quantization
    if quantization and quantization.scale and dtype.kind in "iu":
        return quantize(real, quantization, dtype)
    return real.astype(dtype)
