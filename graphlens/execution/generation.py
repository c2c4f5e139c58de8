"""Making up the inputs that the user does not give."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from numbers import Integral

import numpy as np

from ..errors import Advice, GraphLensError
from ..graph.network import Network
from ..graph.records import TensorId
from ..graph.text import listed, type_text
from ..graph.types import Value, is_array_type, numpy_dtype
from ..values.store import GIVE_INPUTS
from .sizes import default_size, input_symbols, resolved_sizes

MAX_GENERATED_ELEMENTS = 1 << 28
# Zeros in a mask or a length switch most of a model off.
_ALL_ONES = re.compile("mask|length", re.IGNORECASE)
_LENGTH = re.compile(r"(?!max|min|past|total)(?:(?P<stem>.*?)[_. ]|seq)?len(?:gth)?s?", re.IGNORECASE)
_GIVE_IT = Advice("Pass it to run().", shell="Pass it with --inputs.", screen="Choose a file for it under Inputs.")


def generated_inputs(
    network: Network, given: Mapping[TensorId, Value], seed: int, dims: Mapping[str, int]
) -> dict[TensorId, Value]:
    """Values for the required inputs that are not `given`. A symbol has the size that a given input shows."""
    symbols = input_symbols(network)
    for symbol, size in dims.items():
        if symbol not in symbols:
            known = listed(map(repr, sorted(symbols))) or "none"
            raise GraphLensError(f"{network.label}: no input has an axis {symbol!r}. Its symbolic axes are: {known}.")
        if not isinstance(size, Integral) or size < 0:
            raise GraphLensError(f"{network.label}: the size of {symbol!r} must be a whole number, not {size!r}.")
    if all(tensor in given for tensor in network.required_inputs):
        return {}
    seen: dict[str, int] = {}
    for tensor, value in given.items():
        axes = zip(network.slot(tensor).shape or (), getattr(value, "shape", ()), strict=False)
        seen.update((dim, size) for dim, size in axes if isinstance(dim, str))
    sizes = resolved_sizes(network, {**seen, **dims})
    generated = {
        tensor: _generate(network, tensor, sizes, np.random.default_rng([seed, place]))
        for place, tensor in enumerate(network.required_inputs)
        if tensor not in given
    }
    inputs = {**given, **generated}
    return generated | _beam_indices(network, generated, inputs) | _lengths(network, generated, inputs)


def _lengths(
    network: Network, generated: Mapping[TensorId, Value], inputs: Mapping[TensorId, Value]
) -> dict[TensorId, Value]:
    """An input such as `input_lengths` says how much of each padded sequence counts: here, all of it.

    It measures the input that it is named after, or else any other. Among several axes the shortest is always valid.
    """
    arrays = {tensor: value for tensor, value in inputs.items() if isinstance(value, np.ndarray)}
    lengths = {}
    for tensor in generated.keys() & arrays.keys():
        value, named = arrays[tensor], _LENGTH.fullmatch(network.slot(tensor).name)
        if not named or value.dtype.kind not in "iu" or value.ndim > 1:
            continue
        padded = [other for other, array in arrays.items() if array.ndim > value.ndim]
        padded = [other for other in padded if network.slot(other).name == named["stem"]] or padded
        axes = [axis for other in padded for axis in _sequence_axes(network, other, arrays[other].shape, tensor, value)]
        sizes = [size for size, is_free in axes if is_free] or [size for size, _ in axes if size > 1]
        lengths[tensor] = np.full_like(value, min(*sizes, np.iinfo(value.dtype).max) if sizes else 1)
    return lengths


def _sequence_axes(
    network: Network, padded: TensorId, sizes: tuple[int, ...], length: TensorId, lengths: np.ndarray
) -> list[tuple[int, bool]]:
    """The size of each axis other than the batch, and whether the model leaves it free."""
    declared = network.slot(padded).shape or (None,) * len(sizes)
    batch = (network.slot(length).shape or (None,))[0]
    place = declared.index(batch) if isinstance(batch, str) and batch in declared else None
    if place is None and len(sizes) > 1:
        place = sizes.index(lengths.size) if lengths.size in sizes else 0
    axes = enumerate(zip(sizes, declared, strict=False))
    return [(size, not isinstance(dim, int)) for axis, (size, dim) in axes if axis != place]


def _beam_indices(
    network: Network, generated: Mapping[TensorId, Value], inputs: Mapping[TensorId, Value]
) -> dict[TensorId, Value]:
    """A stateful language model's `beam_idx` says which row of its cache each sequence continues: here, its own."""
    batch = next((np.shape(value)[0] for value in inputs.values() if getattr(value, "ndim", 0) > 1), 1)
    slots = {tensor: network.slot(tensor) for tensor in generated}
    return {
        tensor: np.arange(slot.shape[0] if isinstance(slot.shape[0], int) else batch, dtype=slot.dtype)
        for tensor, slot in slots.items()
        if "beam_idx" in slot.names and slot.dtype in ("int32", "int64") and slot.shape and len(slot.shape) == 1
    }


def _generate(network: Network, tensor: TensorId, sizes: Mapping[str, int], random: np.random.Generator) -> Value:
    slot, subject = network.slot(tensor), f"{network.label}: input {network.key(tensor)!r}"
    if slot.dtype and slot.dtype.startswith("optional<"):
        return None
    is_unread = not network.consumers(tensor) and tensor not in network.possible_readers
    declared = () if slot.shape is None and is_unread else slot.shape  # Then any rank will do.
    if slot.dtype is None or declared is None or not is_array_type(slot.dtype):
        raise GraphLensError(f"{subject} cannot be generated ({type_text(slot.dtype, slot.shape)}).", _GIVE_IT)
    shape = [
        dim if isinstance(dim, int) else sizes[dim] if dim else default_size(axis, len(declared))
        for axis, dim in enumerate(declared)
    ]
    if math.prod(filter(None, shape)) > MAX_GENERATED_ELEMENTS:
        raise GraphLensError(
            f"{subject} would have shape {shape}, over the {MAX_GENERATED_ELEMENTS:,} elements that are generated at "
            "most.",
            GIVE_INPUTS,
        )
    dtype = numpy_dtype(slot.dtype)
    if slot.dtype == "object":
        return np.asarray(random.choice(["a", "b", "c"], shape)).astype(object)
    if _ALL_ONES.search(slot.name):
        return np.ones(shape, dtype)
    if slot.quantization and dtype.kind in "iu":
        return np.asarray(random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))
    if "int" in slot.dtype or slot.dtype == "bool":  # 0 and 1 are valid as an index into almost anything.
        return np.asarray(random.integers(0, 2, shape, np.int8)).astype(dtype)
    return np.asarray(random.random(shape, np.float32)).astype(dtype, copy=False)
