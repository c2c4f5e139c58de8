"""The lists of outputs and of all tensors, a page at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..diagram.overlay import Types
from ..graph.network import Network
from ..graph.records import TensorId
from ..graph.text import parse_ref
from .panel import Panel

Row = tuple[int | None, TensorId | None]
"""An output position, if the row is about one, and a tensor, if it has one."""

_PAGE_SIZE = 8


class Page(NamedTuple):
    """One page of a list: its items, its number, the position of its first item, and the length of the whole list."""

    items: Sequence[Any]
    number: int
    first: int
    total: int

    @classmethod
    def of(cls, items: Sequence[Any], number: int, size: int) -> Page:
        """Return page `number` of the items, or the nearest page that exists."""
        number = min(max(number, 0), max(len(items) - 1, 0) // size)
        return cls(items[number * size : (number + 1) * size], number, number * size, len(items))


def output_rows(network: Network) -> list[Row]:
    """Return a row for each output of the model. An undecided output has a row for each candidate."""
    return [(at, ref) for at, use in enumerate(network.main.outputs) for ref in use.possible_sources or [None]]


class Listing(Panel):
    """The Outputs and Table tabs. `on_pick` gets the tensor of each row that the user clicks."""

    def __init__(self, on_pick: Callable[[TensorId], None]) -> None:
        super().__init__("listing", pick=lambda ref: on_pick(parse_ref(ref)), page=self._turn, filter=self._filter)
        self._mode, self._text, self._page = "", "", 0

    def show(self, mode: str, network: Network, types: Types, selected: TensorId | None) -> None:
        """Show the "outputs" or the "table", at the page of the selected tensor. Any other `mode` shows nothing."""
        if mode != self._mode:
            self._text, self._page = "", 0
        self._mode, self._network, self._types, self._selected = mode, network, types, selected
        if mode not in ("outputs", "table"):
            self.html = ""
            return
        rows = self._rows()
        held = [ref for _, ref in rows]
        if selected and selected in held and selected not in Page.of(held, self._page, _PAGE_SIZE).items:
            self._page = held.index(selected) // _PAGE_SIZE
        self._refresh(rows)

    def _rows(self) -> list[Row]:
        network = self._network
        if self._mode == "outputs":
            return output_rows(network)
        return [(None, ref) for ref in (network.names.containing(self._text) if self._text else network.refs())]

    def _turn(self, page: str) -> None:
        self._page = int(page)
        self._refresh(self._rows())

    def _filter(self, text: str) -> None:
        self._text = text
        self._turn("0")

    def _refresh(self, rows: list[Row]) -> None:
        page = Page.of(rows, self._page, _PAGE_SIZE)
        self.fill(
            self._mode, page=page, network=self._network, types=self._types, selected=self._selected, text=self._text
        )
