"""Inputs like a given sample, in which one symbolic axis has another size and the related axes follow it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..execution.sizes import Sum, within_bounds
from ..graph.grouping import grouped
from ..graph.records import Shape, TensorId
from ..graph.text import listed
from ..graph.types import Value
from ..ports.feeds import Feed

Place = tuple[TensorId, int]
"""An input and one of its axes."""

# A graph does not say what its integers mean, so these go by the names that exporters and tokenisers use.
_MASK, _CACHE, _POSITIONS, _LENGTHS = (
    re.compile(words, re.IGNORECASE) for words in ("mask", "past|cache(?!_position)", "position", "len(gth)?s?$")
)


class Declared(NamedTuple):
    """An input's name, and its shape with a symbol or None for each axis that may have another size."""

    name: str
    shape: Shape


class Axis(NamedTuple):
    """A free size of a model's inputs, and the places that must all have it."""

    symbols: tuple[str, ...]
    """Empty if the model leaves it without a name."""
    size: int
    places: tuple[Place, ...]
    title: str


class Resizer:
    """The free axes of one feed of a model. The length of a mask over a cache is not free: it is a sum of two."""

    def __init__(
        self, feed: Mapping[TensorId, Value], declared: Mapping[TensorId, Declared], sums: Sequence[Sum]
    ) -> None:
        self._feed, self._declared = feed, declared
        places = [
            (ref, at) for ref in declared for at, dim in enumerate(declared[ref].shape) if not isinstance(dim, int)
        ]
        self._totals = dict(self._sums(places, sums))
        """For each place whose size is a sum, the places that it adds up. That of a cache is first."""
        free = [place for place in places if place not in self._totals]
        self.axes = self._tied([self._axis(group) for group in grouped(free, self._identity).values()])

    def other_sizes(self, axis: Axis) -> list[list[int]]:
        """A larger and a smaller size, each with what to try if the reference does not take it."""
        size, is_batch = axis.size, all(at == 0 and self._feed[ref].ndim > 1 for ref, at in axis.places)
        choices = [[size + 3, size * 2], [1 if is_batch else size // 2]]
        for symbol in axis.symbols:
            choices = [[within_bounds(symbol, each) for each in sizes] for sizes in choices]
        return [kept for sizes in choices if (kept := [each for each in sizes if each not in (0, size)])]

    def with_equals(self, axis: Axis) -> Axis:
        """The axis with all others of its size. A model may need two to be equal that it calls by different names."""
        return self._axis([place for each in self.axes if each.size == axis.size for place in each.places])

    def resized(self, axis: Axis, size: int) -> Feed:
        sizes = dict.fromkeys(axis.places, size)
        growths = {total: sum(size - axis.size for t in terms if t in sizes) for total, terms in self._totals.items()}
        sizes |= {total: self._size(total) + growth for total, growth in growths.items() if growth}
        is_past = any(terms[0] in axis.places for terms in self._totals.values() if len(terms) > 1)
        feed, random = dict(self._feed), np.random.default_rng(0)
        for (ref, at), length in sizes.items():
            feed[ref] = _stretched(feed[ref], at, length, self._name(ref), random)
        for ref in self._declared:
            if (value := feed[ref]).dtype.kind in "iu":
                if _POSITIONS.search(self._name(ref)) and is_past:
                    feed[ref] = np.maximum(value.astype(np.int64) + size - axis.size, 0).astype(value.dtype)
                elif _LENGTHS.search(self._name(ref)) and value.ndim < 2 and any(at for _, at in axis.places):
                    is_measure = value.size and value.max() <= axis.size
                    fitted = np.where(value == axis.size, size, np.minimum(value, size)).astype(value.dtype)
                    feed[ref] = fitted if is_measure else value
        return feed

    def _name(self, ref: TensorId) -> str:
        return self._declared[ref].name

    def _size(self, place: Place) -> int:
        return self._feed[place[0]].shape[place[1]]

    def _symbol(self, place: Place) -> str | None:
        return str(self._declared[place[0]].shape[place[1]] or "") or None

    def _identity(self, place: Place) -> tuple[str | int, int]:
        """Axes without a name are taken to be one if they have the same size and the same number."""
        return self._symbol(place) or place[1], self._size(place)

    def _axis(self, places: list[Place]) -> Axis:
        symbols, (ref, at) = tuple(dict.fromkeys(filter(None, map(self._symbol, places)))), places[0]
        title = f"axis {at} of {self._name(ref)!r}"
        title = f"{listed(map(repr, symbols), 3)} ({title})" if symbols else title
        return Axis(symbols, self._size(places[0]), tuple(places), title)

    def _tied(self, axes: list[Axis]) -> list[Axis]:
        """Join the axes of tokens, masks and positions that line up. An exporter may give each a symbol of its own."""

        def line(axis: Axis) -> object:
            numbers = [at for ref, at in axis.places if self._feed[ref].dtype.kind in "biu"]
            return (axis.size, numbers[0]) if numbers else axis

        groups = grouped(axes, line).values()
        return [self._axis([place for axis in group for place in axis.places]) for group in groups]

    def _sums(self, places: list[Place], sums: Sequence[Sum]) -> Iterator[tuple[Place, list[Place]]]:
        """By what the graph and its symbols say, or else a mask that is as long as a cache and another input."""
        by_symbol = grouped(places, self._symbol)
        for total, terms in sums:
            parts = [by_symbol[term][0] for term in terms if isinstance(term, str) and term in by_symbol]
            yield from ((place, parts) for place in by_symbol.get(total, ()))
        known = {each.total for each in sums}
        inner = [(ref, at) for ref, at in places if at and not _MASK.search(self._name(ref))]
        pasts = [(ref, at) for ref, at in inner if _CACHE.search(self._name(ref)) and "encoder" not in self._name(ref)]
        news = [(ref, at) for ref, at in inner if at == 1 and not _CACHE.search(self._name(ref))]
        for ref, at in places:
            is_mask = _MASK.search(self._name(ref)) and 0 < at == self._feed[ref].ndim - 1
            if is_mask and self._symbol((ref, at)) not in known:
                fitting = (
                    [p, n] for p in pasts for n in news if self._size(p) + self._size(n) == self._size((ref, at))
                )
                if parts := next(fitting, []):
                    yield (ref, at), parts


def _stretched(array: np.ndarray, axis: int, size: int, name: str, random: np.random.Generator) -> np.ndarray:
    """An array with another size on one axis, whose values are as valid as the array's own."""
    shape, old = (*array.shape[:axis], size, *array.shape[axis + 1 :]), array.shape[axis]
    is_integer, is_mask = array.dtype.kind in "biu", bool(_MASK.search(name))
    if not array.size:
        return (np.full(shape, is_mask) if is_integer or is_mask else random.standard_normal(shape)).astype(array.dtype)
    # Both ends stay, so that a row with padding on either side keeps a token.
    picks = np.linspace(0, old - 1, size).round().astype(int)
    if is_mask and size == 1:
        picks[0] = np.moveaxis(array, axis, 0).reshape(old, -1).sum(1).argmax()
    stretched = array.take(picks, axis)
    if is_integer and _POSITIONS.search(name):
        return (array[..., :1] + np.arange(size)).astype(array.dtype) if axis == array.ndim - 1 else stretched
    if not (is_mask or (is_integer and _LENGTHS.search(name))):
        # Copies of one row would hide a model that mixes rows up.
        copies = np.moveaxis(stretched, axis, 0)[1:]
        is_copy = np.diff(picks) == 0
        copies[is_copy] = random.choice(array.ravel(), copies[is_copy].shape)
    return stretched
