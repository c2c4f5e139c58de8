"""Checking the inputs that a user gives, and generating the rest."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from ..errors import GraphLensError, UnknownName
from ..graph.network import Network
from ..graph.records import Ref, Slot, TensorLike
from ..graph.text import listed, shape_text, type_text
from ..graph.types import Value, is_array_type, numpy_dtype, shapes_fit

Inputs = Mapping[Any, Any] | Sequence[Any] | None

MAX_GENERATED_ELEMENTS = 1 << 28
_FREE_AXIS = 16
# Zeros in a mask or a length switch most of a model off.
_ALL_ONES = re.compile("mask|length", re.IGNORECASE)


def given_inputs(network: Network, inputs: Inputs) -> dict[Ref, Value]:
    required = network.required_inputs
    if inputs is None:
        return {}
    if isinstance(inputs, Mapping):
        pairs = [(_input_named(network, name), value) for name, value in inputs.items()]
    elif isinstance(inputs, list | tuple) and len(inputs) <= len(required):
        pairs = list(zip(required, inputs, strict=False))
    else:
        raise GraphLensError(
            f"{network.label}: pass inputs as a dict by name, or as a list of at most {len(required)}. "
            f"The model expects {_expected(network)}."
        )
    feeds: dict[Ref, Value] = {}
    for ref, value in pairs:
        if ref in feeds:
            raise GraphLensError(f"{network.label}: input {network.key(ref)!r} is given twice, under two names.")
        feeds[ref] = _checked(value, network.slot(ref), f"{network.label}: input {network.key(ref)!r}")
    return feeds


def generated_inputs(
    network: Network, given: Mapping[Ref, Value], seed: int, dims: Mapping[str, int]
) -> dict[Ref, Value]:
    """Values for the required inputs that are not `given`. A symbol has the size that a given input shows."""
    symbols = {dim for ref in network.input_positions for dim in network.slot(ref).shape or () if isinstance(dim, str)}
    for symbol, size in dims.items():
        if symbol not in symbols:
            known = listed(map(repr, sorted(symbols))) or "none"
            raise GraphLensError(f"{network.label}: no input has an axis {symbol!r}. Its symbolic axes are: {known}.")
        if not isinstance(size, Integral) or size < 0:
            raise GraphLensError(f"{network.label}: the size of {symbol!r} must be a whole number, not {size!r}.")
    sizes: dict[Any, int] = {}
    for ref, value in given.items():
        if isinstance(value, np.ndarray):
            sizes.update(zip(network.slot(ref).shape or (), value.shape, strict=False))
    sizes.update(dims)
    return {
        ref: _generate(network, ref, sizes, np.random.default_rng([seed, place]))
        for place, ref in enumerate(network.required_inputs)
        if ref not in given
    }


def _generate(network: Network, ref: Ref, sizes: dict[Any, int], random: np.random.Generator) -> Value:
    slot, subject = network.slot(ref), f"{network.label}: input {network.key(ref)!r}"
    if slot.dtype and slot.dtype.startswith("optional<"):
        return None
    is_unread = not network.consumers(ref) and ref not in network.possible_readers
    declared = () if slot.shape is None and is_unread else slot.shape  # Then any rank will do.
    if slot.dtype is None or declared is None or not is_array_type(slot.dtype):
        raise GraphLensError(f"{subject} cannot be generated ({type_text(slot.dtype, slot.shape)}). Pass it to run().")
    shape = []
    for axis, dim in enumerate(declared):
        default = 1 if axis == 0 and len(declared) > 1 else _FREE_AXIS
        shape.append(dim if isinstance(dim, int) else sizes.setdefault(dim, default) if dim else default)
    if math.prod(filter(None, shape)) > MAX_GENERATED_ELEMENTS:
        raise GraphLensError(
            f"{subject} would have shape {shape}, over the {MAX_GENERATED_ELEMENTS:,} elements that are generated at "
            "most. Pass it to run(), or give smaller dims."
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


def _input_named(network: Network, name: TensorLike) -> Ref:
    if not isinstance(name, str):
        refs = [network.ref(name)]
    else:
        named = {use.source for use in network.main.inputs if name and name in (use.name, use.signature_key)}
        refs = [ref for ref in named if ref] or network.names.find(name)
    if refs := [ref for ref in refs if ref in network.input_positions]:
        return network.names.only(str(name), refs)
    raise UnknownName(f"{network.label}: {name!r} is not an input. The model expects {_expected(network)}.")


def _expected(network: Network) -> str:
    slots = {network.key(ref): network.slot(ref) for ref in network.required_inputs}
    return listed((f"{key!r} ({type_text(s.dtype, s.shape)})" for key, s in slots.items()), 20) or "no input"


def _checked(value: Any, slot: Slot, subject: str) -> Value:
    dtype = slot.dtype
    if dtype and dtype.startswith("optional<"):
        return None if value is None else _checked(value, Slot("", dtype[len("optional<") : -1]), subject)
    if dtype and dtype.startswith("sequence<") and isinstance(value, list | tuple):
        return [_checked(item, Slot("", dtype[len("sequence<") : -1]), subject) for item in value]
    if dtype and dtype.startswith("map<") and isinstance(value, dict):
        return dict(zip(np.array(list(value)).tolist(), np.array(list(value.values())).tolist(), strict=True))
    expects = f"{subject} expects {type_text(dtype, slot.shape)}"
    if value is None or (dtype and not is_array_type(dtype)):
        raise GraphLensError(f"{expects}, not {type(value).__name__}.")
    try:
        array = np.asarray(value)
        if dtype and not hasattr(value, "dtype") and _convertible(array, dtype):
            array = np.asarray(value, numpy_dtype(dtype))
    except (ValueError, OverflowError, TypeError) as error:
        raise GraphLensError(f"{expects}: {error}") from error
    if array.dtype.kind in "SU":
        array = array.astype(object)
    if array.dtype == object and not all(isinstance(item, str | bytes) for item in array.flat):
        raise GraphLensError(f"{expects}, but got Python objects that are neither numbers nor strings.")
    if dtype and array.dtype.name != dtype:
        raise GraphLensError(f"{expects}, but got {array.dtype.name}. {_conversion(array, slot)}")
    if not shapes_fit(slot.shape, array.shape):
        raise GraphLensError(f"{expects}, but got shape {shape_text(array.shape)}.")
    return array


def _conversion(array: np.ndarray, slot: Slot) -> str:
    """A plain cast would wipe out real numbers that are meant for a quantised input."""
    if not slot.quantization or array.dtype.kind != "f":
        return f"Convert it with .astype({slot.dtype!r})."
    dtype = numpy_dtype(str(slot.dtype))
    if len(slot.quantization.scale) != 1 or dtype.kind not in "iu":
        return "It is quantised, so pass the stored numbers."
    scale, zero_point, limits = slot.quantization.scale[0], slot.quantization.zero_point[0], np.iinfo(dtype)
    return (
        f"It is quantised, so convert it with np.round(x / {scale:.9g} + {zero_point})"
        f".clip({limits.min}, {limits.max}).astype({slot.dtype!r})."
    )


def _convertible(array: np.ndarray, dtype: str) -> bool:
    """Plain Python numbers have no dtype of their own, so they take the input's, unless a fraction would be lost."""
    takes_fractions = "float" in dtype or "complex" in dtype
    kinds = "biuf" if takes_fractions else "biu" if "int" in dtype else "b" if dtype == "bool" else ""
    return array.size == 0 or array.dtype.kind in kinds
