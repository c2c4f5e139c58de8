"""Matching the arrays of a params file to a symbol's variables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from ...errors import Advice, GraphLensError
from ...files.content import Content
from ...graph.records import Node
from ...graph.text import type_text
from ...graph.types import types_fit
from ..damage import decoding
from ..params import read_weights
from .params import StoredArray, read_params, write_params
from .read import ParsedSymbol

_WIDTHS = {"Convolution": "num_filter", "FullyConnected": "num_hidden"}
"""The attribute that gives the first axis of an operator's weight and bias."""


class Weights:
    """The arrays of a params file, by the id of the variable that takes each.

    Creating it turns those variables into constants of the network. It raises GraphLensError if the arrays do not fit.
    """

    def __init__(self, parsed: ParsedSymbol, params: Content | None) -> None:
        self._network, self._params = parsed.network, params
        self._arrays = read_weights(params, read_params, "MXNet") if params else {}
        self._keys: dict[int, str] = {}
        variables = [node for node in self._network.nodes_of(self._network.main) if node.kind == "input"]
        self.aux_states = _aux_states(parsed) & {node.id for node in variables}
        misfits: dict[str, str] = {}
        for node in variables:
            if (key := self._key_of(node)) is None:
                continue
            if fault := next(self._faults(node, self._arrays[key]), None):
                misfits[key] = f"{key!r} is {type_text(self._arrays[key].dtype, self._arrays[key].shape)}, but {fault}"
            else:
                self._keys[node.id] = key
        # Variables may share a name, and then an array need only fit one of them.
        self.unused = self._arrays.keys() - self._keys.values()
        if fault := next((fault for key, fault in misfits.items() if key in self.unused), None):
            raise self._refusal(fault)
        if self._arrays and not self._keys:
            raise self._refusal(f"none of its arrays, such as {next(iter(self._arrays))!r}, names a variable")
        for number in self._keys:
            node, stored = self._network.nodes[number], self[number]
            node.kind, node.outputs[0].dtype, node.outputs[0].shape = "constant", stored.dtype, stored.shape

    def __getitem__(self, node: int) -> StoredArray:
        return self._arrays[self._keys[node]]

    def array(self, node: int) -> np.ndarray:
        with decoding(self._network, (node, 0)):
            return self[node].array()

    def renamed(self, names: Mapping[int, str]) -> Content | None:
        """The params for variables with these new names. Those that shared a name each get the array."""
        if self._params is None or self._keys.keys().isdisjoint(names):
            return self._params
        arrays = {key: stored for key, stored in self._arrays.items() if key in self.unused}
        for number, key in self._keys.items():
            old = self._network.nodes[number].name
            arrays[key.removesuffix(old) + names.get(number, old)] = self[number]
        return Content(b"".join(write_params(arrays)), self._params.label)

    def _key_of(self, node: Node) -> str | None:
        prefixes = ("aux:", "arg:", "") if node.id in self.aux_states else ("arg:", "aux:", "")
        keys = (prefix + node.name for prefix in prefixes)
        return next((key for key in keys if key in self._arrays and self._arrays[key].blocks), None)

    def _faults(self, node: Node, stored: StoredArray) -> Iterator[str]:
        slot = node.outputs[0]
        if not types_fit((slot.dtype, slot.shape), (stored.dtype, stored.shape)):
            yield f"the symbol declares {type_text(slot.dtype, slot.shape)}"
        for site in self._network.readers.get((node.id, 0), ()):
            if site.node is not None and site.number and (reader := self._network.nodes[site.node]).op in _WIDTHS:
                width = str(reader.attrs().get(_WIDTHS[reader.op]))
                if width.isdecimal() and stored.shape[:1] != (int(width),):
                    yield f"{reader.title} has {_WIDTHS[reader.op]}={width}"

    def _refusal(self, fault: str) -> GraphLensError:
        assert self._params
        return GraphLensError(
            f"{self._network.label}: {self._params.label} belongs to another model: {fault}.",
            Advice.option(
                "params",
                "Pass the right file as {}. From Gluon, that is the one that export() writes; save_parameters() uses "
                "other names.",
            ),
        )


def _aux_states(parsed: ParsedSymbol) -> set[int]:
    """A reference to a tensor that its reader updates has a version above 0."""
    sources = (source for node in parsed.graphs[0]["nodes"] for source in node["inputs"])
    return {source[0] for source in sources if any(source[2:])}
