"""Writes a copy of a model with another main graph, using the schema that comes with LiteRT.

Only the operators, tensors and weights that can run are unpacked, so a small region of a large model is cheap.
Tensors and subgraphs keep their indices, with blanks for those that are left out.
"""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from ...graph.reach import reached
from ..tflite.program import Program, Subgraph

_ALIGNMENT = 64
_ABOUT_ALL_OPERATORS = b"model_control_dependencies"
"""The metadata that goes by the operators' places, and so does not fit the copy."""


def rewritten(
    program: Program, main: Subgraph, constants: dict[int, np.ndarray], unsupported: Collection[int]
) -> bytes:
    """The model file with the operators, inputs and outputs of `main`.

    `constants` has new values for constants of the main graph, by tensor index. The operator codes in `unsupported`
    become a custom operator that nobody registers.
    """
    writer = _Writer(program.model)
    model = writer.model
    bodies = reached(
        (body for operator in main.operators for body in operator.bodies),
        lambda graph: (body for operator in program.graphs[graph].operators for body in operator.bodies),
    )
    if 0 in bodies:
        raise ValueError("the main graph calls itself, so it cannot be changed")
    for body in bodies:
        model.subgraphs[program.graphs[body].number] = writer.subgraph(program.graphs[body], {})
    model.subgraphs[main.number] = subgraph = writer.subgraph(main, program.spares)
    for index, array in constants.items():
        if subgraph.tensors[index] is not _BLANK:
            writer.store(subgraph.tensors[index], array)
    for code in unsupported:
        model.operatorCodes[code] = custom = schema.OperatorCodeT()
        custom.builtinCode = custom.deprecatedBuiltinCode = schema.BuiltinOperator.CUSTOM
        custom.customCode = "unsupported"
    return writer.packed()


_BLANK = schema.TensorT()


class _Writer:
    """Fills `model` with parts of a file. Weights go after the flatbuffer, where they are aligned and may pass 2 GB."""

    def __init__(self, path: str) -> None:
        self._data = np.memmap(Path(path), np.uint8, "r")
        self._file = file = schema.Model.GetRootAs(self._data.data)
        self._appended: list[tuple[Any, str, np.ndarray]] = []
        """Each piece of data, after the record and the field that must hold its offset."""
        self._buffers = {0: 0}
        self.model = model = schema.ModelT()
        model.version, model.buffers = file.Version(), [schema.BufferT()]
        model.operatorCodes = _unpacked(schema.OperatorCodeT, file.OperatorCodes, file.OperatorCodesLength())
        model.subgraphs = [self._empty_subgraph() for _ in range(file.SubgraphsLength())]
        entries = _unpacked(schema.MetadataT, file.Metadata, file.MetadataLength())
        model.metadata = [entry for entry in entries if entry.name != _ABOUT_ALL_OPERATORS]
        for entry in model.metadata:
            entry.buffer = self._buffer(entry.buffer)

    def subgraph(self, graph: Subgraph, spares: dict[int, int]) -> Any:
        """The file's subgraph, with the operators and ports of `graph`, and a copy of a tensor for each spare."""
        stored, subgraph = self._file.Subgraphs(graph.number), self._empty_subgraph()
        subgraph.name, subgraph.inputs, subgraph.outputs = stored.Name(), list(graph.inputs), list(graph.outputs)
        used = {*graph.inputs, *graph.outputs, *graph.variables}
        for operator in graph.operators:
            subgraph.operators.append(record := schema.OperatorT.InitFromObj(stored.Operators(operator.place)))
            record.outputs = list(operator.outputs)
            used.update(operator.inputs, operator.outputs, () if record.intermediates is None else record.intermediates)
            if record.largeCustomOptionsOffset > 1:
                options = self._data[record.largeCustomOptionsOffset :][: record.largeCustomOptionsSize]
                self._appended.append((record, "largeCustomOptionsOffset", options))
        subgraph.tensors = [_BLANK] * (stored.TensorsLength() + len(spares))
        originals = {spare: index for index, spare in spares.items()}

        def copy(index: int) -> list[int]:
            """Copy a tensor, and return those that hold its scales, as with quantisation by blocks."""
            if not 0 <= index < len(subgraph.tensors):
                return []
            subgraph.tensors[index] = tensor = schema.TensorT.InitFromObj(stored.Tensors(originals.get(index, index)))
            tensor.buffer = self._buffer(tensor.buffer)
            details = tensor.quantization and tensor.quantization.details
            return [getattr(details, field, -1) for field in ("scales", "zeroPoints")]

        reached(used, copy)
        return subgraph

    def store(self, tensor: Any, array: np.ndarray) -> None:
        """Give a constant another value. It stays a constant, since kernels treat other weights differently."""
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8) if array.dtype != object else None
        if data is not None and tensor.type == schema.TensorType.INT4:
            low, high = (np.pad(data & 15, (0, data.size % 2))).reshape(-1, 2).T
            data = low | high << 4
        if data is None or tensor.sparsity or data.size != self.model.buffers[tensor.buffer].size:
            raise ValueError(f"the value for {tensor.name.decode(errors='replace')!r} does not fit how it is stored")
        tensor.buffer = self._add_buffer(data)

    def packed(self) -> bytes:
        size = len(self._flatbuffer())  # The offsets have a fixed width, so their values do not change the size.
        pieces: list[Any] = []
        for record, field, data in self._appended:
            padding = -size % _ALIGNMENT
            setattr(record, field, size + padding)
            pieces += [bytes(padding), data.data]
            size += padding + data.size
        return b"".join([self._flatbuffer(), *pieces, bytes(_ALIGNMENT)])  # XNNPACK reads beyond the end of weights.

    def _flatbuffer(self) -> bytearray:
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return builder.Output()

    def _buffer(self, number: int) -> int:
        """The copy's number for one of the file's buffers."""
        if number not in self._buffers:
            stored = self._file.Buffers(number)
            if stored.Offset() > 1:
                self._buffers[number] = self._add_buffer(self._data[stored.Offset() :][: stored.Size()])
            else:
                self._buffers[number] = self._add_buffer(stored.DataAsNumpy()) if stored.DataLength() else 0
        return self._buffers[number]

    def _add_buffer(self, data: np.ndarray) -> int:
        self.model.buffers.append(buffer := schema.BufferT())
        buffer.offset, buffer.size = 1, data.size
        self._appended.append((buffer, "offset", data))
        return len(self.model.buffers) - 1

    @staticmethod
    def _empty_subgraph() -> Any:
        subgraph = schema.SubGraphT()
        subgraph.tensors, subgraph.operators, subgraph.inputs, subgraph.outputs = [], [], [], []
        return subgraph


def _unpacked(kind: Any, item: Any, count: int) -> list[Any]:
    return [kind.InitFromObj(item(index)) for index in range(count)]
