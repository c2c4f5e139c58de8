"""Slots whose types are inferred when the first of them is asked for."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ....graph.records import Slot


class InferredSlot(Slot):
    """A slot that has no `dtype` and `shape` until they are read. That calls `infer`, which sets those of all slots."""

    __slots__ = ("_infer",)

    def __init__(self, name: str, infer: Callable[[], object]) -> None:
        self.name, self._infer = name, infer
        self.flat_index = self.quantization = None
        self.aliases = ()

    if not TYPE_CHECKING:  # A type checker would take any misspelt attribute for one of these.

        def __getattr__(self, name: str) -> Any:
            if name in ("dtype", "shape"):
                self._infer()
            return object.__getattribute__(self, name)
