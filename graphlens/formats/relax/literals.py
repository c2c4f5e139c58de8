"""Types, sizes and attributes, as plain Python values."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import Any

from ...graph.records import Shape, Type
from .objects import Object

Path = tuple[int, ...]
"""The indices that lead into nested tuples."""

FUNCTION = "opaque<function>"

_INFIX = {
    "Add": "+", "Sub": "-", "Mul": "*", "Div": "/", "FloorDiv": "//", "FloorMod": "%",
    "EQ": "==", "NE": "!=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">=", "And": "and", "Or": "or",
}  # fmt: skip
_LONGEST_FORMULA = 80


def leaf_types(ty: Object, path: Path = ()) -> Iterator[tuple[Path, Type]]:
    """The type of each value in nested tuples. A shape counts as a vector of int64, and a number as a scalar."""
    match ty.type:
        case "ir.TupleType":
            for place, item in enumerate(ty["fields"]):
                yield from leaf_types(item, (*path, place))
        case "relax.TensorType":
            yield path, (ty["dtype"].plain("dtype", str) if ty["dtype"] else None, _shape(ty))
        case "relax.ShapeType":
            yield path, ("int64", (rank if (rank := ty.plain("ndim", int)) >= 0 else None,))
        case "ir.PrimType":
            yield path, (ty.plain("dtype", str), ())
        case _:
            yield path, (FUNCTION if ty.type == "relax.FuncType" else None, None)


def _shape(tensor_type: Object) -> Shape | None:
    sizes, rank = tensor_type["shape"], tensor_type.plain("ndim", int)
    if sizes.type == "relax.expr.ShapeExpr":
        return tuple(map(_size, sizes["values"]))
    return (None,) * rank if 0 <= rank <= 64 else None


def _size(expression: Object) -> int | str | None:
    size = shown(expression)
    if isinstance(size, str):
        return size if 0 < len(size) <= _LONGEST_FORMULA else None
    return size if type(size) is int and size >= 0 else None


def shown(value: Any) -> Any:
    """An attribute or a literal argument. What is symbolic becomes a formula, such as "n * 2"."""
    if not isinstance(value, Object):
        return value
    match value.type:
        case "ffi.Array":
            return list(map(shown, value))
        case "ffi.Map":
            return {str(shown(key)): shown(item) for key, item in value.pairs()}
        case "ffi.Tensor":
            return f"tensor {hashlib.sha256(value.text().encode()).hexdigest()[:16]}"
    if not isinstance(value.data, dict):
        return value.text() if isinstance(value.data, str) else value.data
    fields = {name: item for name, item in value.fields().items() if name != "ty"}
    kind = value.type.rpartition(".")[2]
    match value.type:
        case "ir.Var":
            return value["name"].text()
        case "ir.Call":
            return f"{str(shown(value['op'])).rpartition('.')[2]}({', '.join(map(str, map(shown, value['args'])))})"
        case "relax.expr.ExternFunc":
            return value["global_symbol"].text()
    if kind in _INFIX:
        return f"{_operand(value['a'])} {_INFIX[kind]} {_operand(value['b'])}"
    if kind in ("Min", "Max"):
        return f"{kind.lower()}({shown(value['a'])}, {shown(value['b'])})"
    if len(fields) == 1 and not kind.endswith("Attrs"):  # A number, a string, a shape, a tuple or a cast.
        return shown(*fields.values())
    return {name: shown(item) for name, item in fields.items()}


def _operand(expression: Object) -> str:
    return f"({shown(expression)})" if expression.type.rpartition(".")[2] in _INFIX else str(shown(expression))


def kernel_digest(kernel: Object) -> str:
    """A hash of what a TIR function does, whatever its variables and blocks are called."""
    digests: dict[Object, str] = {}
    variables = 0

    def digest(part: Any) -> str:
        nonlocal variables
        if not isinstance(part, Object):
            return repr(part)
        if part not in digests:
            if isinstance(part.data, dict):
                items = [item for name, item in sorted(part.fields().items()) if name not in ("name", "name_hint")]
            else:
                items = list(part) if part.type in ("ffi.Array", "ffi.Map") else [part.data]
            variables += part.type == "ir.Var"
            words = [part.type, str(variables) * (part.type == "ir.Var"), *map(digest, items)]
            digests[part] = hashlib.sha256(ascii(words).encode()).hexdigest()[:16]
        return digests[part]

    return digest(kernel)
