"""Operators' names and options, from Circle's schema, which has TFLite's under the same numbers."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from circle_schema import circle
from flatbuffers import flexbuffers

from ...files.content import Content
from .dialects import Dialect
from .flatbuffer import Extent, Table, text

_LONG_CODE_FOLLOWS = 127
_UNIONS = (("BuiltinOptions", 3), ("BuiltinOptions2", 11))
"""Each with the operator's field that holds its tag. The options are in the next."""
_ENUMS: dict[str | tuple[str, str], str] = {
    "combiner": "CombinerType",
    "compare_type": "StablehloComparisonType",
    "comparison_direction": "StablehloComparisonDirection",
    "fused_activation_function": "ActivationFunctionType",
    "kernel_type": "LSTMKernelType",
    "padding": "Padding",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
    ("LSHProjectionOptions", "type"): "LSHProjectionType",
    ("MirrorPadOptions", "mode"): "MirrorPadMode",
    ("RoPEOptions", "mode"): "RoPEMode",
}
_DTYPE_OPTION = re.compile("(data|out|output|bias)_type$|_dtype$")
_MAX_CUSTOM_BYTES = 4096


@cache
def _members(enum: str) -> dict[int, str]:
    """The name of each value of one of the schema's enums."""
    members = vars(getattr(getattr(circle, enum), enum))
    return {value: name for name, value in members.items() if name[0] != "_"}


def operator_number(code: Table) -> int:
    """The BuiltinOperator number of an OperatorCode table."""
    # Old files have the one-byte code alone, and Circle's are negative, so the larger of the two will not do.
    short, long = code.number(0, "b"), code.number(3, "i")
    return long if short in (0, _LONG_CODE_FOLLOWS) else short


def operator_name(code: Table) -> str:
    """The schema's name for a builtin operator, or a custom operator's own."""
    number = operator_number(code)
    name = _members("BuiltinOperator").get(number, f"BUILTIN_{number}")
    return text(code.string(1)) or name if name == "CUSTOM" else name


def builtin_options(operator: Table, dialect: Dialect) -> dict[str, Any]:
    """An Operator table's options by their names in snake case, with enums and types by name too."""
    options = {}
    for union, field in _UNIONS:
        tag = operator.number(field, "B")
        if tag and (kind := _members(union).get(tag)) and (table := operator.table(field + 1)):
            module = getattr(circle, kind)
            accessor = getattr(module, kind)()
            accessor._tab = _CheckedTable(table)  # noqa: SLF001 (flatbuffers has no public way)
            for field_name, value in vars(getattr(module, f"{kind}T").InitFromObj(accessor)).items():
                if value is not None:
                    name = re.sub("(?=[A-Z])", "_", field_name).lower()
                    options[dialect.renamed_options.get(name, name)] = _option_value(kind, name, value, dialect)
    return options


def custom_options(content: Content, extent: Extent) -> dict[str, Any]:
    """A custom operator's options: the entries if they are a flat flexbuffer map, else the bytes or their count."""
    if extent.length > _MAX_CUSTOM_BYTES:
        return {"custom_options": f"{extent.length:,} bytes"}
    if not extent.length:
        return {}
    data = content.read(*extent)
    with suppress(Exception):  # Other bytes trip the parser in any number of ways.
        entries = flexbuffers.GetRoot(data).AsMap
        if 0 < len(entries) <= len(data):
            values = [entries[index] for index in range(len(entries))]
            if all(value.IsNumeric or value.IsBool or value.IsString for value in values):
                return {entries.Keys[index].AsKey: value.Value for index, value in enumerate(values)}
    return {"custom_options": data}


def called_subgraphs(options: dict[str, Any]) -> list[tuple[str, int]]:
    """The role and the index of each subgraph that the options mention."""
    called = []
    for name, value in options.items():
        if match := re.fullmatch("(.+)_subgraph_ind(?:ex|ices)|subgraph|called_computations", name):
            called += [(match[1] or "function", index) for index in (value if isinstance(value, tuple) else [value])]
    return called


def _option_value(kind: str, name: str, value: Any, dialect: Dialect) -> Any:
    """An option as a plain Python value. `kind` is the name of its options table."""
    if isinstance(value, np.ndarray):
        return value.tobytes() if value.dtype == np.uint8 else tuple(value.tolist())
    if isinstance(value, bytes):
        return text(value)
    if _DTYPE_OPTION.search(name):
        return dialect.dtypes.get(value, value)
    enum = _ENUMS.get(name) or _ENUMS.get((kind, name))
    return _members(enum).get(value, value) if enum else value


class _CheckedTable:
    """As much of `flatbuffers.Table` as the generated option classes call, on top of our reader."""

    def __init__(self, table: Table) -> None:
        self._table, self.Pos = table, table.position

    def Offset(self, slot: int) -> int:
        address = self._table.address(slot // 2 - 2)
        return address and address - self.Pos

    def Get(self, flags: Any, address: int) -> Any:
        return flags.packer_type.unpack(self._table.reader.read(address, flags.bytewidth))[0]

    def String(self, address: int) -> bytes:
        return self._table.string(self._table.fields.index(address - self.Pos))

    def GetVectorAsNumpy(self, flags: Any, offset: int) -> np.ndarray:
        extent = self._table.extent(self._table.fields.index(offset), flags.bytewidth)
        return np.frombuffer(self._table.reader.read(*extent), flags.name)
