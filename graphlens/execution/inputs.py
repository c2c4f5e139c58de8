"""Checking the inputs that a user gives. A value is converted only where no number changes by it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import GraphLensError, UnknownName
from ..graph.network import Network
from ..graph.records import Slot, TensorId, TensorLike
from ..graph.text import listed, shape_text, type_text
from ..graph.types import Value, is_array_type, numpy_dtype, shapes_fit

Inputs = Mapping[Any, Any] | Sequence[Any] | None


def given_inputs(network: Network, inputs: Inputs) -> dict[TensorId, Value]:
    """The user's inputs by tensor. Raises if one is unknown, given twice, or of the wrong dtype or shape."""
    required, inputs = network.required_inputs, network.flatten_inputs(inputs)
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
    feeds: dict[TensorId, Value] = {}
    for ref, value in pairs:
        if ref in feeds:
            raise GraphLensError(f"{network.label}: input {network.key(ref)!r} is given twice, under two names.")
        feeds[ref] = _checked(value, network.slot(ref), f"{network.label}: input {network.key(ref)!r}")
    return feeds


def given_overrides(network: Network, overrides: Mapping[Any, Any]) -> dict[TensorId, Value]:
    """The values that tensors' readers are to get instead, checked as inputs are."""
    values: dict[TensorId, Value] = {}
    for name, value in overrides.items():
        tensor = network.ref(name)
        subject = f"{network.label}: the override of {network.key(tensor)!r}"
        if network.graph_of(tensor) is not network.main:
            raise GraphLensError(f"{subject} lies in {network.graph_of(tensor).title}. Override one of the main graph.")
        if tensor in values:
            raise GraphLensError(f"{subject} is given twice, under two names.")
        values[tensor] = _checked(value, network.slot(tensor), subject)
    return values


def _input_named(network: Network, name: TensorLike) -> TensorId:
    if not isinstance(name, str):
        refs = [network.ref(name)]
    else:
        named = {use.source for use in network.main.inputs if name in use.names}
        refs = [ref for ref in named if ref] or network.names.find(name)
    is_state = isinstance(name, tuple) and name in network.state_tensors  # A recorded call is fed that too.
    if refs := [ref for ref in refs if ref in network.input_positions or is_state]:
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
        return {_plain(key): _plain(item) for key, item in value.items()}
    expects = f"{subject} expects {type_text(dtype, slot.shape)}"
    if isinstance(value, Mapping):
        raise GraphLensError(f"{expects}, not a dict. Pass one dict as the inputs, or several to compare as samples.")
    if value is None or (dtype and not is_array_type(dtype)):
        raise GraphLensError(f"{expects}, not {type(value).__name__}.")
    try:
        array = as_array(value)
        if dtype and not hasattr(value, "dtype") and _convertible(array, dtype):
            array = _converted(array, dtype)
    except (ValueError, OverflowError, TypeError, RuntimeError) as error:
        raise GraphLensError(f"{expects}: {error}") from error
    if array.dtype == object and not all(isinstance(item, str | bytes) for item in array.flat):
        raise GraphLensError(f"{expects}, but got Python objects that are neither numbers nor strings.")
    if dtype and array.dtype.name != dtype:
        raise GraphLensError(f"{expects}, but got {array.dtype.name}. {_conversion(array, slot)}")
    if not shapes_fit(slot.shape, array.shape):
        raise GraphLensError(f"{expects}, but got shape {shape_text(array.shape)}.")
    return array


def as_array(value: Any) -> np.ndarray:
    """Any array-like as a numpy array, with strings as objects. A torch tensor may require grad, or be on a GPU."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        if (name := str(value.dtype).removeprefix("torch.")).startswith(("bfloat", "float8")):  # numpy lacks these.
            return value.float().numpy().astype(numpy_dtype(name))
    array = np.asarray(value)
    # Read again, since numpy's own strings drop trailing NULs, and take numbers beside a string for text.
    return np.array(value, dtype=object) if array.dtype.kind in "SU" else array


def _plain(item: Any) -> Any:
    return item.item() if isinstance(item, np.generic) else item


def _converted(array: np.ndarray, dtype: str) -> np.ndarray:
    """Floats are rounded as a literal would be, but nothing may wrap around or overflow."""
    with np.errstate(all="ignore"):
        result = array.astype(numpy_dtype(dtype))
        if "int" in dtype:
            lost = result.astype(object) != array.astype(object)
        else:
            lost = np.isfinite(array) & ~np.isfinite(result) if array.size else np.False_
    if np.any(lost):
        raise OverflowError(f"{array[lost].flat[0]} is out of bounds for {dtype}.")
    return result


def _conversion(array: np.ndarray, slot: Slot) -> str:
    """How to convert an array. A plain cast would wipe out real numbers that are meant for a quantised input."""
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
    """Lists and plain numbers have no dtype of their own, so they take the input's, unless a fraction would be lost."""
    takes_fractions = "float" in dtype or "complex" in dtype
    kinds = "biuf" if takes_fractions else "biu" if "int" in dtype else "b" if dtype == "bool" else ""
    return array.size == 0 or array.dtype.kind in kinds
