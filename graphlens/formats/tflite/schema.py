"""What a model file says, as plain records. Weights stay in the file; only their places are noted.

A `pointer` is the address of the offset that leads to a record's table, by which the writer finds it again.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...files.content import Content
from ...graph.records import SIDES, Quantization, Side
from .dialects import Dialect
from .flatbuffer import Extent, Reader, Table, text
from .options import builtin_options, called_subgraphs, custom_options, operator_name, operator_number

_SCALE, _ZERO_POINT, _QUANTIZED_AXIS = 2, 3, 6
_CUSTOM = 32

# The numbers of the fields that are needed again after parsing.
TENSOR_NAME, TENSOR_SPARSITY, KEY_NAME, SIGNATURE_NAME = 3, 6, 0, 2
SUBGRAPH_PORTS: dict[Side, int] = {"input": 1, "output": 2}


class ZeroScale(Quantization):
    """Parameters whose scale is 0, which is how TFLite says that a tensor is not quantised.

    They are false, like None. They are not None because the fingerprint of a saved run includes their numbers.
    """

    def __bool__(self) -> bool:
        return False


class OperatorCode(NamedTuple):
    """An entry of the model's list of operator kinds, to which operators refer by index."""

    name: str
    number: int
    version: int


@dataclass(slots=True)
class StoredTensor:
    """A tensor's record. `data` is empty unless it is a constant.

    `stored_otherwise` means that the data is compressed (Circle) or in another file (TFLite).
    """

    pointer: int
    name: bytes
    dtype: str | None
    shape: tuple[int, ...]
    shape_signature: tuple[int, ...]
    has_rank: bool
    is_variable: bool
    quantization: Quantization | None
    data: Extent
    stored_otherwise: bool


@dataclass(slots=True)
class Operator:
    """An operator, with its tensors by index.

    `code` is the index of its OperatorCode. `calls` has the role and index of each subgraph that it runs.
    """

    code: int
    op: str
    is_custom: bool
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    intermediates: tuple[int, ...]
    options: dict[str, Any]
    calls: list[tuple[str, int]]


@dataclass(slots=True)
class Subgraph:
    """A subgraph. `ports` has the tensor indices of its inputs and outputs."""

    pointer: int
    name: str
    tensors: list[StoredTensor]
    operators: list[Operator]
    ports: dict[Side, tuple[int, ...]]


@dataclass(slots=True)
class SignatureKey:
    """The name by which a signature knows the tensor with this index."""

    pointer: int
    name: str
    tensor: int


@dataclass(slots=True)
class Signature:
    """A named entry point: the index of a subgraph, and keys for its inputs and outputs."""

    pointer: int
    name: str
    subgraph: int
    keys: dict[Side, list[SignatureKey]]


class ModelFile:
    """The parsed records of one file. A damaged file raises ValueError or struct.error."""

    def __init__(self, content: Content, dialect: Dialect) -> None:
        self.content, self.dialect = content, dialect
        self.external_offsets: dict[int, int] = {}
        """The file offset of each piece of data outside the flatbuffer, by the address at which it is written."""
        self.invalid_axes: list[int] = []
        """Where a vector names a quantised axis other than its only one, as older converters wrote for a bias."""
        self.zero_scales: list[int] = []
        """The file offsets of the vectors of scales and zero points, for each tensor whose scale is 0."""
        with content.open() as stream:
            reader = Reader(stream, content.size)
            model = Table(reader, 0)
            self.description = text(model.string(3))
            self.codes = [
                OperatorCode(operator_name(code), operator_number(code), code.number(2, "i", 1))
                for code in model.tables(1)
            ]
            self.buffers = [self._data(buffer, 0, 1) for buffer in model.tables(4)]
            self.subgraphs = [self._subgraph(subgraph) for subgraph in model.tables(2)]
            self.signatures = [self._signature(signature) for signature in model.tables(7)]
            self.parsed_end = reader.parsed_end
        if not self.subgraphs:
            raise ValueError("it has no subgraph")

    def _data(self, table: Table, inline: int, offset_field: int) -> Extent:
        """Where a table's data is: in the vector `inline` or, in a large model, at an offset above 1 outside the
        flatbuffer."""
        offset = table.number(offset_field, "Q")
        if offset <= 1:
            return table.extent(inline)
        extent = Extent(offset, table.number(offset_field + 1, "Q"))
        self.content.require(*extent)
        self.external_offsets[table.address(offset_field)] = offset
        return extent

    def _subgraph(self, table: Table) -> Subgraph:
        return Subgraph(
            table.pointer,
            name=text(table.string(4)),
            tensors=[self._tensor(tensor) for tensor in table.tables(0)],
            operators=[self._operator(operator) for operator in table.tables(3)],
            ports={side: table.numbers(field, "i") for side, field in SUBGRAPH_PORTS.items()},
        )

    def _tensor(self, table: Table) -> StoredTensor:
        dtype, shape = self.dialect.dtypes.get(table.number(1, "b")), table.numbers(0, "i")
        if buffer := table.number(2, "I"):
            require_index(buffer, self.buffers, "buffer")
        parameters = table.table(4)
        if parameters and len(shape) == 1 and parameters.number(_QUANTIZED_AXIS, "i"):
            self.invalid_axes.append(parameters.address(_QUANTIZED_AXIS))
        quantization = _quantization(parameters, dtype or "", shape) if parameters else None
        if parameters and isinstance(quantization, ZeroScale):
            self.zero_scales += [table.reader.follow(at) for at in map(parameters.address, (_SCALE, _ZERO_POINT)) if at]
        return StoredTensor(
            table.pointer,
            name=table.string(TENSOR_NAME),
            dtype=dtype,
            shape=shape,
            shape_signature=table.numbers(7, "i"),
            has_rank=bool(table.number(8, "B")),
            is_variable=bool(table.number(5, "B")),
            quantization=quantization,
            data=self.buffers[buffer] if buffer else Extent(0, 0),
            stored_otherwise=bool(table.number(10, self.dialect.storage_code)),
        )

    def _operator(self, table: Table) -> Operator:
        code = require_index(table.number(0, "I"), self.codes, "operator code")
        options = builtin_options(table, self.dialect)
        return Operator(
            code,
            op=self.codes[code].name,
            is_custom=self.codes[code].number == _CUSTOM,
            inputs=table.numbers(1, "i"),
            outputs=table.numbers(2, "i"),
            intermediates=table.numbers(8, "i"),
            options=options | custom_options(self.content, self._data(table, 5, 9)),
            calls=called_subgraphs(options),
        )

    def _signature(self, table: Table) -> Signature:
        subgraph = require_index(table.number(4, "I"), self.subgraphs, "subgraph")
        tensors = self.subgraphs[subgraph].tensors
        keys = {
            side: [
                SignatureKey(
                    key.pointer, text(key.string(KEY_NAME)), require_index(key.number(1, "I"), tensors, "tensor")
                )
                for key in table.tables(field)
            ]
            for field, side in enumerate(SIDES)
        }
        return Signature(table.pointer, text(table.string(SIGNATURE_NAME)), subgraph, keys)


def _quantization(table: Table, dtype: str, shape: tuple[int, ...]) -> Quantization | None:
    """None if the tensor is not quantised, and empty parameters if one scale per tensor or channel does not describe
    it."""
    scale, zero_point, axis = (
        table.numbers(_SCALE, "f"),
        table.numbers(_ZERO_POINT, "q"),
        table.number(_QUANTIZED_AXIS, "i"),
    )
    has_details = table.number(4, "B")  # Blockwise, multi-axis and custom schemes, which override the scale.
    if not has_details and not (scale and re.match("u?int|float8", dtype)):
        return None
    axis = 0 if len(scale) == 1 or len(shape) == 1 else axis
    fits = len(scale) == 1 or (0 <= axis < len(shape) and shape[axis] == len(scale))
    if has_details or not fits or len(zero_point) not in (0, 1, len(scale)):
        return Quantization((), ())
    return (Quantization if any(scale) else ZeroScale)(scale, zero_point or (0,), axis)


def require_index(index: int, items: list[Any], noun: str) -> int:
    """Return `index` if `items` has it, and otherwise raise ValueError."""
    if not 0 <= index < len(items):
        raise ValueError(f"it refers to {noun} {index}, but has {len(items)}")
    return index
