"""The Outputs and Table tabs: lists of tensors that sort, a page at a time."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from ...graph.network import Network
from ...graph.records import TensorId
from ..base.paging import Pager
from .base import Heading, Tab


class Row(NamedTuple):
    """A place in the model's outputs or tensors, and the tensor there. Only an undefined output has none."""

    position: int
    ref: TensorId | None


class Order(NamedTuple):
    """The column that a list is sorted by."""

    column: str = "position"
    is_descending: bool = False


def output_rows(network: Network) -> list[Row]:
    """Return a row for each output of the model. An undecided output has a row for each candidate."""
    return [Row(at, ref) for at, use in enumerate(network.main.outputs) for ref in use.possible_sources or [None]]


class _Listing(Tab):
    """A list that turns to the page of each newly selected tensor. Its template is named after the tab."""

    _order = Order()

    def own_actions(self) -> dict[str, Callable[[str], object]]:
        return {"page": lambda number: self._pager.turn(number), "sort": self._sort}

    def load(self) -> None:
        self._sorted: list[Row] | None = None
        self._pager = Pager()

    def draw(self) -> None:
        state, selected = self.controller.state, self.controller.selected
        if self._sorted is None:
            self._sorted = sorted(self._rows(), key=self._sort_key, reverse=self._order.is_descending)
            if self._order.column == "data":  # Rows without a value come last, in either order.
                self._sorted.sort(key=lambda row: not self._sort_key(row))
        self._pager.follow(selected, (at for at, row in enumerate(self._sorted) if row.ref == selected))
        page = self._pager.page(self._sorted)
        self.fill(self.kind, page=page, state=state, selected=selected, order=self._order, tab=self)

    def _rows(self) -> list[Row]:
        raise NotImplementedError

    def _sort(self, column: str) -> None:
        """Sort upwards, then downwards, then go back to the model's order."""
        if column != self._order.column:
            self._order = Order(column)
        else:
            self._order = Order() if self._order.is_descending else Order(column, True)
        self._sorted = None
        self._pager.turn(0)

    def _sort_key(self, row: Row) -> tuple[Any, ...]:
        state, column, ref = self.controller.state, self._order.column, row.ref
        if column == "position" or ref is None:
            return (row.position,) if column == "position" else ()
        if column == "type":  # By the number of elements, with the unknown ones first.
            dtype, shape = state.type(ref)
            sizes = [size for size in shape or () if isinstance(size, int)]
            return shape is not None and len(sizes) == len(shape), math.prod(sizes), dtype or ""
        if column == "data":
            datum = state.data and state.data.at(ref)
            return (datum.value,) if datum else ()
        if column == "slot":
            return (ref[1],)
        return _natural(state.network.nodes[ref[0]].op if column == "op" else state.network.key(ref))


class OutputsTab(_Listing):
    """The model's outputs, by position."""

    label = "Outputs"

    @property
    def heading(self) -> Heading:
        return Heading(self.label, len(self.controller.state.network.main.outputs))

    def _rows(self) -> list[Row]:
        return output_rows(self.controller.state.network)


class TableTab(_Listing):
    """All tensors, or those that match `query`."""

    label = "Table"
    query = ""

    def own_actions(self) -> dict[str, Callable[[str], object]]:
        return super().own_actions() | {"filter": self.filter}

    def filter(self, query: str) -> None:
        """List only the tensors that the search box would find for this text."""
        self.query, self._sorted = query, None
        self._pager.turn(0)

    def _rows(self) -> list[Row]:
        search, network = self.controller.search, self.controller.state.network
        refs = sorted({*search.exact(self.query), *search.containing(self.query)}) if self.query else network.refs()
        return [Row(at, ref) for at, ref in enumerate(refs)]


def _natural(text: str) -> tuple[Any, ...]:
    """Return a sort key by which layer.2 comes before layer.10."""
    return tuple((len(part), part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", text.casefold())))
