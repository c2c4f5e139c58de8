"""The model that LiteRT gets: with a run's overrides, and without the operators that cannot or need not run."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..tflite.program import Operator, Program


class EditedModel:
    """The user's file if nothing is changed, and otherwise a copy in memory.

    Tensor indices never change. `main` is the program's main graph, with what remains of it. `constants` has the
    values of the overridden constants, by tensor index.
    """

    def __init__(self, program: Program, constants: dict[int, np.ndarray]) -> None:
        self._program, self._constants = program, constants
        self._content: bytes | None = None
        self.main = program.graphs[0]
        self.unsupported: dict[int, str] = {}
        """LiteRT's complaint about each operator code that it lacks, by the code's index."""

    def source(self) -> dict[str, Any]:
        """The argument that gives an Interpreter this model. Raises ValueError if the changes cannot be made."""
        if self.main is self._program.graphs[0] and not (self._program.is_edited or self.unsupported):
            return {"model_path": self._program.model}
        if self._content is None:
            from .rewriting import rewritten  # The schema is slow to import, and most runs do without it.

            self._content = rewritten(self._program, self.main, self._constants, self.unsupported)
        return {"model_content": self._content}

    def replace_unsupported(self, complaint: str) -> bool:
        """Make a custom operator of the builtin one that LiteRT says it lacks. Returns whether there was one.

        An unknown builtin stops the model from loading, whereas an unknown custom operator only fails to prepare.
        """
        lacking = re.search(r"builtin opcode '(\w*)' version '(-?\d+)'|builtin_code out of range: (-?\d+)", complaint)
        known = len(self.unsupported)
        for index, (name, number, version) in enumerate(self._program.operator_codes):
            spellings = (name, str(version), None), (None, None, str(number))
            if lacking and lacking.groups() in spellings and index not in self.unsupported:
                self.unsupported[index], self._content = complaint, None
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
        self.main, self._content = self.main._replace(operators=kept, outputs=outputs, variables=variables), None
        return removed

    def keep_only(self, outputs: Sequence[int]) -> None:
        """Make these tensors the outputs, and take out the operators and inputs that they do not need."""
        needed, kept = set(outputs), []
        for operator in reversed(self.main.operators):
            if needed.intersection(operator.outputs):
                kept.append(operator)
                needed.update(index for index in operator.inputs if index >= 0)
        inputs = [index for index in self.main.inputs if index in needed]
        self.main = self.main._replace(operators=kept[::-1], inputs=inputs, outputs=outputs, variables=[])
        self._content = None
