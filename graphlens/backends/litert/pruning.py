"""A copy of a model without the operators that LiteRT cannot prepare, so that the others can still run.

The worker has no flatbuffer reader. The program gives it the file offsets of the few lists that change.
"""

from __future__ import annotations

import re
import struct
from typing import Any

from ..tflite.program import Operator, Program

# An OperatorCode of a custom operator that nobody registers: vtable, table and name. The table is 8 bytes in.
_UNRESOLVED_CODE = struct.pack("<4H iIb3x I12s", 8, 12, 8, 4, 8, 8, 32, 11, b"unsupported")


class PrunedModel:
    """The model that LiteRT gets. It is the user's file until the first change, and then a copy in memory.

    Tensor indices never change. `main` is the program's main graph, with what remains of it.
    """

    def __init__(self, program: Program) -> None:
        self._path, self._codes = program.model, list(program.operator_codes)
        self._data: bytearray | None = None
        self.main = program.graphs[0]
        self.unsupported: dict[int, str] = {}
        """LiteRT's complaint about each operator code that it lacks, by the code's index."""

    def source(self) -> dict[str, Any]:
        """The argument that gives an Interpreter this model."""
        return {"model_path": self._path} if self._data is None else {"model_content": bytes(self._data)}

    def replace_unsupported(self, complaint: str) -> bool:
        """Make a custom operator of the builtin one that LiteRT says it lacks. Returns whether there was one.

        An unknown builtin stops the model from loading, whereas an unknown custom operator only fails to prepare.
        """
        lacking = re.search(r"builtin opcode '(\w*)' version '(-?\d+)'|builtin_code out of range: (-?\d+)", complaint)
        known = len(self.unsupported)
        for index, (pointer, name, number, version) in enumerate(self._codes):
            spellings = (name, str(version), None), (None, None, str(number))
            if lacking and lacking.groups() in spellings and index not in self.unsupported:
                data = self._copy()
                data += bytes(-len(data) % 4) + _UNRESOLVED_CODE
                struct.pack_into("<I", data, pointer, len(data) - len(_UNRESOLVED_CODE) + 8 - pointer)
                self.unsupported[index] = complaint
        return len(self.unsupported) > known

    def remove(self, failed: Operator) -> list[Operator]:
        """Take out an operator and those that depend on it, through a tensor or through state. Returns them all."""
        kept: list[Operator] = []
        removed: list[Operator] = []
        lost: set[int] = set()
        is_state_lost = False
        for operator in self.main.operators:
            if operator is failed or lost.intersection(operator.inputs) or (is_state_lost and operator.is_stateful):
                removed.append(operator)
                lost.update(index for index in operator.outputs if index >= 0)
                is_state_lost = is_state_lost or operator.is_stateful
            else:
                kept.append(operator)
        outputs = [index for index in self.main.outputs if index not in lost]
        variables = [index for index in self.main.variables if all(index not in each.inputs for each in removed)]
        self.main = self.main._replace(operators=kept, outputs=outputs, variables=variables)
        at = self.main.operators_at
        self._write_list(at, [operator.table_at - (at + 4 * place) for place, operator in enumerate(kept)])
        self._write_list(self.main.outputs_at, outputs)
        return removed

    def _write_list(self, at: int, items: list[int]) -> None:
        """Overwrite the vector whose first item is at `at`, or 0 if it is absent, with one that is no longer."""
        if at:
            struct.pack_into(f"<I{len(items)}i", self._copy(), at - 4, len(items), *items)

    def _copy(self) -> bytearray:
        if self._data is None:
            with open(self._path, "rb") as stream:
                self._data = bytearray(stream.read())
        return self._data
