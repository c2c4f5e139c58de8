"""Finding tensors from a few typed words."""

from __future__ import annotations

import re
from functools import cached_property
from itertools import repeat
from operator import contains
from typing import NamedTuple

import numpy as np

from .bulk import in_bulk
from .network import Network
from .records import TensorId

_TERM = re.compile(r"""(?<!\S)(["'`])(.+?)\1(?!\S)|(\S+)""")


class _Index(NamedTuple):
    """Each tensor's id, text and kind, in arrays in the model's order, so that a query needs no loop in Python."""

    refs: np.ndarray
    texts: np.ndarray
    kinds: np.ndarray
    """Places in `operators`."""
    operators: list[tuple[bool, str]]
    """Whether a node is an operator, and its op in lower case."""


class Search:
    """Matches tensors by key, name, node name and operator, in any letter case.

    With `origins`, it also matches modules, classes and source lines, which take several times as long to index.
    """

    def __init__(self, network: Network, *, origins: bool = True) -> None:
        self._network, self.has_origins = network, origins

    def exact(self, query: str) -> list[TensorId]:
        """Return the tensors that answer to the whole query as a name, with or without quotes around it."""
        find, terms = self._network.names.find, _terms(query)
        return find(query) or (find(terms[0]) if len(terms) == 1 else [])

    def containing(self, query: str) -> list[TensorId]:
        """Return the tensors that match every word or quoted phrase of the query, in the model's order."""
        return self._index.refs[self._matches(_terms(query.casefold()))].tolist()

    def ranked(self, query: str) -> list[TensorId]:
        """Return the exact answers and then the other matches, best first.

        Operators come before inputs and weights. Among them, those of a kind that a word names come first, and then
        those in which the words stand whole, so that "layer.1 softmax" lists layer.1's Softmax before layer.11's.
        """
        if not (terms := _terms(query.casefold())):
            return self.exact(query)
        index, places = self._index, self._matches(terms)
        texts, partial = index.texts[places].tolist(), np.zeros(len(places), int)
        for term in map(re.escape, terms):  # With the word first, the pattern is searched for far faster.
            whole = re.compile(rf"{term}(?<![^\W_]{term})(?![^\W_])")
            partial += ~np.fromiter(map(bool, map(whole.search, texts)), bool, len(texts))
        traits = [(not is_op, not any(term in op for term in terms), op not in terms) for is_op, op in index.operators]
        is_source, is_unnamed, is_inexact = np.array(traits, bool).reshape(-1, 3)[index.kinds[places]].T
        found = index.refs[places[np.lexsort((is_inexact, partial, is_unnamed, is_source))]].tolist()
        return list(dict.fromkeys([*exact, *found])) if (exact := self.exact(query)) else found

    def prepare(self) -> None:
        """Build the index now, which the first query would otherwise wait for."""
        self.ranked("?")

    @cached_property
    @in_bulk()
    def texts(self) -> dict[TensorId, str]:
        """All that a word can match, for each tensor."""
        texts, key = {}, self._network.names.key
        for node in self._network.nodes:
            origin = self._network.origin(node) if self.has_origins else None
            shared = (node.name, node.op, str(origin)) if origin else (node.name, node.op)
            for number, slot in node.outputs.items():
                words = key(ref := (node.id, number)), *slot.names, *shared
                texts[ref] = "\0".join(dict.fromkeys(words)).casefold()
        return texts

    @cached_property
    @in_bulk()
    def _index(self) -> _Index:
        texts, numbers = self.texts, dict[tuple[bool, str], int]()
        nodes = (self._network.nodes[node] for node, _ in texts)
        kinds = [numbers.setdefault((node.kind == "op", node.op.casefold()), len(numbers)) for node in nodes]
        refs, words = (np.fromiter(items, object, len(texts)) for items in (texts.keys(), texts.values()))
        return _Index(refs, words, np.array(kinds, int), list(numbers))

    def _matches(self, terms: list[str]) -> np.ndarray:
        """Return the places in the index of the texts that hold every term."""
        places = np.arange(len(texts := self._index.texts))
        for term in terms:
            places = places[np.fromiter(map(contains, texts[places].tolist(), repeat(term)), bool, len(places))]
        return places


def _terms(query: str) -> list[str]:
    return [quoted or word for _, quoted, word in _TERM.findall(query)]
