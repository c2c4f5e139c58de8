"""Finding tensors from a few typed words."""

from __future__ import annotations

import re
from functools import cached_property

from .network import Network
from .records import Node, TensorId

_TERM = re.compile(r"""(?<!\S)(["'`])(.+?)\1(?!\S)|(\S+)""")


class Search:
    """Matches tensors by key, name, node name, operator, module, class and source line, in any letter case."""

    def __init__(self, network: Network) -> None:
        self._network = network

    def exact(self, query: str) -> list[TensorId]:
        """Return the tensors that answer to the whole query as a name, with or without quotes around it."""
        find, terms = self._network.names.find, _terms(query)
        return find(query) or (find(terms[0]) if len(terms) == 1 else [])

    def containing(self, query: str) -> list[TensorId]:
        """Return the tensors that match every word or quoted phrase of the query, in the model's order."""
        texts = list(self.texts.items())
        for term in _terms(query.casefold()):
            texts = [(ref, text) for ref, text in texts if term in text]
        return [ref for ref, _ in texts]

    def ranked(self, query: str) -> list[TensorId]:
        """Return the exact answers and then the other matches, best first.

        Operators come before inputs and weights. Among them, those of a kind that a word names come first, and then
        those in which the words stand whole, so that "layer.1 softmax" lists layer.1's Softmax before layer.11's.
        """
        terms, nodes = _terms(query.casefold()), self._network.nodes
        whole = [re.compile(rf"(?<![^\W_]){re.escape(term)}(?![^\W_])") for term in terms]

        def rank(ref: TensorId) -> tuple[bool, bool, int, bool]:
            node, text = nodes[ref[0]], self.texts[ref]
            op = node.op.casefold()
            partial = sum(not pattern.search(text) for pattern in whole)
            return node.kind != "op", not any(term in op for term in terms), partial, op not in terms

        return list(dict.fromkeys([*self.exact(query), *sorted(self.containing(query) if terms else [], key=rank)]))

    @cached_property
    def texts(self) -> dict[TensorId, str]:
        """All that a word can match, for each tensor."""
        return {ref: self._text(node, ref) for node in self._network.nodes for ref in node.refs}

    def _text(self, node: Node, ref: TensorId) -> str:
        words = [self._network.key(ref), *node.outputs[ref[1]].names, node.name, node.op]
        if origin := self._network.origin(node):
            words.append(str(origin))
        return "\0".join(dict.fromkeys(words)).casefold()


def _terms(query: str) -> list[str]:
    return [quoted or word for _, quoted, word in _TERM.findall(query)]
