"""From a name to the tensors that answer to it, and from a tensor to a key that is its own."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from ..errors import Advice, AmbiguousName, UnknownName
from .bulk import in_bulk
from .grouping import grouped
from .records import Graph, Node, Side, Tensor, TensorId, TensorLike, Use

if TYPE_CHECKING:
    from .network import Network

_NUMBER = "(0|[1-9][0-9]{0,17})"
_EXACT = re.compile(f"(.*)#{_NUMBER}:{_NUMBER}", re.DOTALL)
_NODE_SLOT = re.compile(f"(.+):{_NUMBER}", re.DOTALL)
_SUGGESTION_POOL = 5000
_SEARCH = Advice("Search with model.find(text).", "See graphlens table MODEL.", "Search for a part of it.")


class _Namespace:
    """The tensor and node names of a set of graphs."""

    def __init__(self, network: Network, graphs: list[Graph], ports: Iterable[tuple[str | None, Use]]) -> None:
        self._nodes = [network.nodes[node] for node in sorted(chain.from_iterable(graph.nodes for graph in graphs))]
        self.tensors = dict(network.definitions[graphs[0].id]) if graphs else {}
        """Its lists are shared with the network's, and so are replaced and never changed."""
        more = [item for graph in graphs[1:] for item in network.definitions[graph.id].items()]
        for node in self._nodes:
            for number, slot in node.outputs.items():
                if slot.aliases:
                    more += [(alias, [(node.id, number)]) for alias in slot.aliases]
        for name, items in grouped(more, lambda item: item[0]).items():
            self.tensors[name] = sorted(chain(self.tensors.get(name, ()), *(refs for _, refs in items)))
        for listed, use in ports:
            if listed:
                known = self.tensors.get(listed, [])
                self.tensors[listed] = known + [ref for ref in use.possible_sources if ref not in known]

    @cached_property
    @in_bulk()
    def nodes(self) -> dict[str, list[Node]]:
        return grouped(self._nodes, lambda node: node.name)

    def find(self, text: str) -> list[TensorId]:
        refs = self.tensors.get(text, [])
        if ":" in text and (match := _NODE_SLOT.fullmatch(text)):
            nodes, slot = self.nodes.get(match[1], []), int(match[2])
            if len(nodes) == 1 and slot in nodes[0].outputs and (nodes[0].id, slot) not in refs:
                refs = [*refs, (nodes[0].id, slot)]
        return refs or [ref for node in self.nodes.get(text, ()) for ref in node.refs]


def _port_aliases(graphs: list[Graph]) -> list[tuple[str | None, Use]]:
    uses = (use for graph in graphs for use in graph.inputs + graph.outputs)
    return [(name, use) for use in uses for name in (use.signature_key, *use.aliases)]


class Names:
    """Name resolution as docs/api.md describes it. It never chooses among several answers."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._keys: dict[TensorId, str] = {}
        main = network.main
        ports = [(use.name, use) for use in main.outputs]
        self._main = _Namespace(network, [main], [*ports, *_port_aliases([main])])

    @cached_property
    @in_bulk()
    def _others(self) -> _Namespace:
        graphs = self._network.graphs[1:]
        return _Namespace(self._network, graphs, _port_aliases(graphs))

    def find(self, text: str) -> list[TensorId]:
        """The tensors that answer in the first step that finds any."""
        if not text:
            return []
        return self._exact(text) or self._main.find(text) or self._others.find(text)

    def everywhere(self, text: str) -> list[TensorId]:
        """The tensors that answer in any step."""
        return [*self._exact(text), *self._main.find(text), *self._others.find(text)] if text else []

    def key(self, ref: TensorId) -> str:
        node = self._network.nodes[ref[0]]
        name = node.outputs[ref[1]].name
        if name and ":" not in name and self._main.tensors.get(name) == [ref]:  # The common case, without the steps.
            return name
        if ref not in self._keys:
            for key in (name, f"{node.name}:{ref[1]}"):
                if self.find(key) == [ref]:
                    break
            else:
                key = f"{node.name}#{ref[0]}:{ref[1]}"
            self._keys[ref] = key
        return self._keys[ref]

    def resolve(self, tensor: TensorLike) -> TensorId:
        label = self._network.label
        match tensor:
            case str():
                return self.only(tensor, self.find(tensor))
            case Tensor(node=node, slot=slot):
                if not self._exists(node, slot) or self.key((node, slot)) != tensor.key:
                    raise UnknownName(f"{label}: tensor {tensor.key!r} belongs to another model. Pass its key instead.")
                return node, slot
            case (Integral() as node, Integral() as slot):
                if not self._exists(int(node), int(slot)):
                    raise UnknownName(f"{label}: there is no slot {slot} of node {node}. See model.tensors.")
                return int(node), int(slot)
        raise TypeError(f"A tensor is named by a string, (node, slot) or a Tensor, not by {type(tensor).__name__}.")

    def resolve_all(self, tensors: Any) -> list[TensorId]:
        """One tensor stands for a list of one, so that `only="y"` works."""
        is_pair = isinstance(tensors, tuple) and len(tensors) == 2 and isinstance(tensors[0], Real)
        return list(map(self.resolve, [tensors] if is_pair or isinstance(tensors, str | Tensor) else tensors))

    def node(self, node: int | TensorLike) -> int:
        """A node by its id, by a name that it alone has, or by one of its tensors."""
        if isinstance(node, Integral):
            if not 0 <= int(node) < len(self._network.nodes):
                raise UnknownName(f"{self._network.label}: there is no node {node}. See model.nodes.")
            return int(node)
        named = (self._main.nodes.get(node) or self._others.nodes.get(node)) if isinstance(node, str) and node else None
        if named and len(named) > 1:
            tensors = [self._network.tensor(ref) for other in named for ref in other.refs]
            ids = ", ".join(str(other.id) for other in named)
            raise AmbiguousName(
                f"{self._network.label}: nodes {ids} are all named {node!r}. Give the id of one.", tensors
            )
        return named[0].id if named else self.resolve(node)[0]  # type: ignore[arg-type]

    def only(self, text: str, refs: Sequence[TensorId]) -> TensorId:
        """The one tensor among those that answer to `text`."""
        if len(refs) == 1:
            return refs[0]
        label = self._network.label
        if refs:
            tensors = [self._network.tensor(ref) for ref in sorted(refs)]
            keys = ", ".join(repr(tensor.key) for tensor in tensors)
            raise AmbiguousName(f"{label}: {len(refs)} tensors answer to {text!r}. Use one key of: {keys}.", tensors)
        near = ", ".join(map(repr, self._near(text)))
        hint = f"Did you mean {near}?" if near else _SEARCH
        raise UnknownName(f"{label}: no tensor answers to {text!r}.", hint)

    def position(self, name: str, side: Side) -> int:
        """The place of `name` in the main graph's inputs or outputs, or -1."""
        if not isinstance(name, str):
            raise TypeError(f"The name of an {side} is a string, not {type(name).__name__}.")
        if not name:
            return -1
        ports, nodes = list(enumerate(self._network.main.ports(side))), self._network.nodes
        found = [(at, use) for at, use in ports if name in use.names] or [
            (at, use) for at, use in ports if any(nodes[node].name == name for node, _ in use.possible_sources)
        ]
        if refs := {ref for _, use in found for ref in use.possible_sources}:
            self.only(name, list(refs))
        return found[0][0] if found else -1

    def containing(self, text: str) -> list[TensorId]:
        """The tensors whose key, names, node name, op, scope or origin holds `text`, in any letter case."""
        text = text.casefold()
        return [
            (node.id, number)
            for node, about in zip(self._network.nodes, self._searched, strict=True)
            for number, slot in node.outputs.items()
            if text in about or text in "\0".join((self.key((node.id, number)), *slot.names)).casefold()
        ]

    @cached_property
    def _searched(self) -> list[str]:
        """For each node, the text by which all its tensors are found."""
        origin = self._network.origin
        return [f"{n.name}\0{n.op}\0{'/'.join(n.scope)}\0{origin(n) or ''}".casefold() for n in self._network.nodes]

    def _exact(self, text: str) -> list[TensorId]:
        if "#" in text and (match := _EXACT.fullmatch(text)):
            node, slot = int(match[2]), int(match[3])
            if self._exists(node, slot) and self._network.nodes[node].name == match[1]:
                return [(node, slot)]
        return []

    def _exists(self, node: int, slot: int) -> bool:
        return 0 <= node < len(self._network.nodes) and slot in self._network.nodes[node].outputs

    def _near(self, text: str) -> list[str]:
        if not text:
            return []
        pool = [self.key(ref) for ref in self._network.refs()[:_SUGGESTION_POOL]]
        holding = [self.key(ref) for ref in self.containing(text)[:3]]
        return holding or difflib.get_close_matches(text[:200], pool)
