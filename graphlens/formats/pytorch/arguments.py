"""Decoding the arguments and results that a program lists."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from msgspec import convert

from ...graph.records import Type
from . import schema
from .calls import Layout, TorchConstant, Unsupported

_PLAIN = {
    "as_int": int, "as_ints": list[int], "as_int_lists": list[list[int]], "as_bool": bool, "as_bools": list[bool],
    "as_float": float, "as_floats": list[float], "as_float_lists": list[list[float]], "as_string": str,
    "as_strings": list[str],
}  # fmt: skip
_CONSTANTS = {"as_scalar_type": schema.DTYPES, "as_layout": schema.LAYOUTS, "as_memory_format": schema.MEMORY_FORMATS}
_NUMBERS = {"as_sym_int": "int64", "as_sym_bool": "bool", "as_sym_float": "float64"}
_SYMBOL = re.compile(r"Symbol\('(\w+)'[^()]*\)")


@dataclass(frozen=True)
class Variable:
    """A value that the graph computes: a tensor or, with a `number` dtype, a Python number such as a size."""

    name: str
    number: str | None = None

    def type(self, graph: schema.Graph) -> Type:
        if self.number:
            return self.number, ()
        meta = graph.tensor_values.get(self.name)
        return (schema.DTYPES.get(meta.dtype), tuple(map(_dimension, meta.sizes))) if meta else (None, None)


def decoded(argument: schema.Union) -> Any:
    """A plain value, a Variable, a GraphArgument, a TorchConstant or Unsupported, or a list of those."""
    kind, value = schema.alternative(argument)
    if kind == "as_tensor":
        return Variable(convert(value, schema.Named).name)
    if kind in _PLAIN:
        return convert(value, _PLAIN[kind], strict=False)  # Infinity and NaN are written as text.
    if kind in _NUMBERS:
        inner = convert(value, schema.Union)
        return Variable(convert(inner["as_name"], str), _NUMBERS[kind]) if "as_name" in inner else decoded(inner)
    if kind in _CONSTANTS and (name := _CONSTANTS[kind].get(convert(value, int))):
        return TorchConstant(name)
    match kind:
        case "as_none":
            return None
        case "as_tensors" | "as_sym_ints" | "as_sym_bools" | "as_sym_floats" | "as_optional_tensors":
            return [decoded({kind.removesuffix("s"): item}) for item in convert(value, list)]
        case "as_nested_tensors":
            return [decoded({"as_tensors": item}) for item in convert(value, list)]
        case "as_optional_tensor":
            return decoded(convert(value, schema.Union))
        case "as_device":
            return TorchConstant(str(convert(value, schema.Union).get("type")), is_device=True)
        case "as_complex":
            parts = convert(value, dict[str, float], strict=False)
            return complex(parts.get("real", 0), parts.get("imag", 0))
        case "as_graph":
            return convert(value, schema.GraphArgument)
    return Unsupported(kind.removeprefix("as_").replace("_", " "))


def shown(value: Any) -> Any:
    """A decoded argument as a node's attribute shows it."""
    match value:
        case list():
            return [shown(item) for item in value]
        case Variable(name) | TorchConstant(name):
            return name
        case Unsupported(kind):
            return f"<{kind}>"
    return value


def layout(meta: schema.TensorMeta) -> Layout | None:
    """A tensor's layout for the example inputs, or None if that depended on their values."""
    sizes = [*meta.sizes, *meta.strides, meta.storage_offset]
    numbers = [(size.as_expr.hint or {}).get("as_int") if size.as_expr else size.as_int for size in sizes]
    known, rank = [number for number in numbers if isinstance(number, int) and number >= 0], len(meta.sizes)
    return Layout(tuple(known[:rank]), tuple(known[rank:-1]), known[-1]) if len(known) == 2 * rank + 1 else None


def _dimension(size: schema.Size) -> int | str | None:
    """A size is a number or a sympy expression, of which only a lone symbol is kept."""
    if size.as_expr is None:
        if size.as_int is None or size.as_int < 0:
            raise ValueError(f"a tensor has an axis of size {size.as_int}")
        return size.as_int
    symbol = _SYMBOL.fullmatch(size.as_expr.expr_str)
    return symbol[1] if symbol else None
