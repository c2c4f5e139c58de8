"""All the graphs of a model, and what follows from their wiring."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

from .bulk import in_bulk
from .grouping import grouped
from .names import Names
from .operators import OpInfo, OpTable
from .origin import Origin
from .reach import reached
from .records import Graph, Kind, Node, Side, Slot, Tensor, TensorId, TensorLike, Use, UseSite
from .short_keys import ShortKeys


class Network:
    """A reader adds graphs and nodes, and binds their uses. Derived facts are cached, so ask only after that."""

    def __init__(self, label: str, ops: OpTable, *, names_follow_nodes: bool = False, copyable: bool = False) -> None:
        self.label, self.ops = label, ops
        self.identity = object()
        """Stands for this network in a cache that must not keep it alive."""
        self.names_follow_nodes = names_follow_nodes
        """Whether a tensor's name is made from its node's, so that only nodes can be renamed."""
        self.copyable = copyable
        """Whether a repair can add a node that passes an output through."""
        self.copy_suffix = ""
        """What follows that node's name in the name of its result."""
        self.inputs_follow_wiring = False
        """Whether the runtime lists the inputs as a depth-first walk from the outputs meets them."""
        self.outputs_follow_wiring = False
        """Whether the file lists no outputs, so that the main graph's are whatever nothing reads."""
        self.indices_are_ports = False
        """Whether a `flat_index` is the id of a port, which tells a tensor only from the others of its node."""
        self.dialect: list[str] = []
        """Whatever else in the file decides what its operators mean, such as versions. Only compared."""
        self.lowering = 0
        """How far a compiler has replaced operators with kernels, if the format holds several such stages."""
        self.read_origin: Callable[[Node], Origin | None] = lambda _: None
        """Decodes what `origin` returns. A reader sets it if its format records that."""
        self.flatten_inputs: Callable[[Any], Any] = lambda inputs: inputs
        """From a run's inputs as a user may give them, to a flat dict or list. PyTorch's may be nested."""
        self.expect_types: Callable[[], None] = lambda: None
        """Says that the slots' types will soon be read. A format that infers them begins, in the background."""
        self.numbered: set[TensorId] = set()
        """The tensors whose names, such as `lv3`, each pass hands out anew, so that they mean nothing elsewhere."""
        self.imported_names: Callable[[Iterable[str]], Iterable[str]] | None = None
        """What the format's importer makes of another model's input names, if it changes them but not their order."""
        self.caller_names: dict[Side, list[str | None]] | None = None
        """Set if an export makes up some ports' names: by position, the name that callers use for each, or None."""
        self.writes: dict[int, tuple[int, ...]] = {}
        """For each node that gives its first input as writes in place have left it, the nodes that wrote, in order.
        Its other inputs are what they wrote."""
        self.layout_needs: dict[int, tuple[TensorId, ...]] = {}
        """The tensors, besides its inputs, from which a replay of such a node works out where the writes landed."""
        self.state_tensors: list[TensorId] = []
        """The tensors of the main graph that hold what an earlier call left in a variable."""
        self._origins: dict[int, Origin | None] = {}
        self._sorted_graphs: set[int] = set()
        self._is_all_bound = False
        self.graphs: list[Graph] = []
        self.nodes: list[Node] = []

    def add_graph(self, name: str, role: str, owner: int | None = None) -> Graph:
        graph = Graph(len(self.graphs), name, role, owner)
        self.graphs.append(graph)
        if owner is not None:
            self.nodes[owner].bodies += (graph.id,)
        return graph

    def add_node(self, graph: Graph, kind: Kind, op: str, name: str, *rest: Any, **fields: Any) -> Node:
        node = Node(len(self.nodes), graph.id, kind, op, name, *rest, **fields)
        self.nodes.append(node)
        graph.nodes.append(node.id)
        return node

    @property
    def main(self) -> Graph:
        return self.graphs[0]

    def op_info(self, node: Node) -> OpInfo:
        return self.ops[node.op]

    def origin(self, node: Node) -> Origin | None:
        """The module and line of source that made a node, if the file tells."""
        if node.id not in self._origins:
            self._origins[node.id] = self.read_origin(node)
        return self._origins[node.id]

    @cached_property
    def module_scopes(self) -> dict[str, tuple[str, ...]]:
        """The scope that each module's dotted name stands for: that of its first call."""
        scopes: dict[str, tuple[str, ...]] = {}
        for scope, node in {node.scope: node for node in self.nodes}.items():
            names = dict.fromkeys(module.name for module in (self.origin(node) or Origin()).modules if module.name)
            for depth, name in enumerate(names, 1):
                scopes.setdefault(name, scope[:depth])
        return scopes

    def slot(self, ref: TensorId) -> Slot:
        return self.nodes[ref[0]].outputs[ref[1]]

    def use(self, site: UseSite) -> Use:
        uses = self.graphs[site.graph].outputs if site.node is None else self.nodes[site.node].inputs
        return uses[site.number]

    def graph_of(self, ref: TensorId) -> Graph:
        return self.graphs[self.nodes[ref[0]].graph]

    def parent(self, graph: Graph) -> Graph | None:
        return None if graph.owner is None else self.graphs[self.nodes[graph.owner].graph]

    def nodes_of(self, graph: Graph) -> list[Node]:
        return [self.nodes[node] for node in graph.nodes]

    def refs(self, graph: Graph | None = None) -> list[TensorId]:
        nodes = self.nodes if graph is None else self.nodes_of(graph)
        return [(node.id, slot) for node in nodes for slot in node.outputs]

    def first_refs(self, nodes: Iterable[int | None]) -> list[TensorId]:
        """A tensor to stand for each node that has one."""
        return [ref for node in dict.fromkeys(nodes) if node is not None for ref in self.nodes[node].refs[:1]]

    def uses(self) -> Iterator[tuple[UseSite, Use]]:
        """Every node input and graph output."""
        for node in self.nodes:
            for slot, use in node.inputs.items():
                yield UseSite(node.graph, node.id, slot), use
        for graph in self.graphs:
            for position, use in enumerate(graph.outputs):
                yield UseSite(graph.id, None, position), use

    def unbound(self) -> list[tuple[UseSite, Use]]:
        """The uses that have no source. Most models have none, which is quick to see."""
        if not self._is_all_bound:  # Only this answer is kept, since a reader may yet settle an undecided use.
            self._is_all_bound = all(use.source for node in self.nodes for use in node.inputs.values()) and all(
                use.source for graph in self.graphs for use in graph.outputs
            )
        return [] if self._is_all_bound else [(site, use) for site, use in self.uses() if use.source is None]

    def describe(self, site: UseSite) -> str:
        if site.node is None:
            return f"output {site.number} of {self.graphs[site.graph].title}"
        return f"input {site.number} of {self.nodes[site.node].title}"

    @cached_property
    @in_bulk()
    def definitions(self) -> list[dict[str, list[TensorId]]]:
        """For each graph, the tensors of each name, in file order. Empty and repeated names are included."""
        found: list[dict[str, list[TensorId]]] = [{} for _ in self.graphs]
        for node in self.nodes:
            names = found[node.graph]
            for number, slot in node.outputs.items():
                if slot.name in names:
                    names[slot.name].append((node.id, number))
                else:
                    names[slot.name] = [(node.id, number)]
        return found

    @cached_property
    def names(self) -> Names:
        return Names(self)

    @cached_property
    def short_keys(self) -> ShortKeys:
        return ShortKeys(self)

    def ref(self, tensor: TensorLike) -> TensorId:
        return self.names.resolve(tensor)

    def key(self, ref: TensorId) -> str:
        return self.names.key(ref)

    def tensor(self, ref: TensorId, explanation: str = "") -> Tensor:
        slot = self.slot(ref)
        positions = self.output_positions.get(ref, ())
        return Tensor(self.key(ref), *ref, slot.name, slot.dtype, slot.shape, slot.flat_index, positions, explanation)

    @cached_property
    @in_bulk()
    def readers(self) -> dict[TensorId, list[UseSite]]:
        """Where each tensor is used for certain, graph outputs included."""
        readers = defaultdict(list)
        for site, use in self.uses():
            if use.source:
                readers[use.source].append(site)
        return dict(readers)

    def readers_of(self, ref: TensorId) -> list[UseSite]:
        """One tensor's entry in `readers`, without the wait for all the others."""
        nodes = (self.nodes[node] for node in self.consumers(ref))
        sites = [UseSite(n.graph, n.id, slot) for n in nodes for slot, use in n.inputs.items() if use.source == ref]
        return sites + self._returns.get(ref, [])

    @cached_property
    def _returns(self) -> dict[TensorId | None, list[UseSite]]:
        sites = (UseSite(graph.id, None, at) for graph in self.graphs for at in range(len(graph.outputs)))
        return grouped(sites, lambda site: self.use(site).source)

    @cached_property
    def possible_readers(self) -> dict[TensorId, list[UseSite]]:
        """The undecided uses of which each tensor is a candidate."""
        readers = defaultdict(list)
        for site, use in self.unbound():
            for ref in use.candidates:
                readers[ref].append(site)
        return dict(readers)

    def undecided_uses(self, refs: Iterable[TensorId]) -> list[UseSite]:
        return list(dict.fromkeys(site for ref in refs for site in self.possible_readers.get(ref, ())))

    @cached_property
    def dangling(self) -> list[tuple[UseSite, Use]]:
        return [(site, use) for site, use in self.unbound() if not use.candidates]

    def consumers(self, ref: TensorId) -> tuple[int, ...]:
        return self._consumers.get(ref, ())

    @cached_property
    @in_bulk()
    def _consumers(self) -> dict[TensorId, tuple[int, ...]]:
        found: dict[TensorId, tuple[int, ...]] = {}
        later = defaultdict[TensorId, list[int]](list)  # Most tensors have one reader, and need no list.
        for node in self.nodes:
            for use in node.inputs.values():
                if use.source in found:
                    later[use.source].append(node.id)
                elif use.source:
                    found[use.source] = (node.id,)
        for ref, readers in later.items():
            found[ref] = tuple(dict.fromkeys((*found[ref], *readers)))
        return found

    @cached_property
    def input_positions(self) -> dict[TensorId, tuple[int, ...]]:
        return positions(self.main.inputs)

    @cached_property
    def required_inputs(self) -> list[TensorId]:
        """The main graph's inputs that have no default."""
        return [ref for ref in self.input_positions if self.nodes[ref[0]].kind == "input"]

    @cached_property
    def output_positions(self) -> dict[TensorId, tuple[int, ...]]:
        return positions(self.main.outputs)

    def needs(self, node: Node) -> list[TensorId]:
        """What a node may read: its inputs, and the outer values that its subgraphs capture."""
        refs: list[TensorId] = []
        for use in node.inputs.values():
            if use.source:
                refs.append(use.source)
            else:
                refs += use.candidates
        return refs + self.captures(node) if node.bodies else refs

    def captures(self, node: Node) -> list[TensorId]:
        captured: list[TensorId] = []
        for body in (self.graphs[body] for body in node.bodies if self.graphs[body].owner == node.id):
            read = [ref for inner in self.nodes_of(body) for ref in self.needs(inner)]
            read += [ref for use in body.outputs for ref in use.possible_sources]
            captured += [ref for ref in read if self.nodes[ref[0]].graph != body.id]
        return list(dict.fromkeys(captured))

    def ancestors(self, nodes: Iterable[int]) -> set[int]:
        """These nodes and all that they depend on."""
        return reached(nodes, lambda node: (producer for producer, _ in self.needs(self.nodes[node])))

    def is_sorted(self, graph: Graph) -> bool:
        """Whether each node comes after all that it may read."""
        if graph.id in self._sorted_graphs:  # Settling an undecided use cannot undo that.
            return True
        for node in map(self.nodes.__getitem__, graph.nodes):
            for producer, _ in self.needs(node):
                if producer >= node.id and self.nodes[producer].graph == graph.id:
                    return False
            if node.control_inputs and max(node.control_inputs) >= node.id:
                return False
        self._sorted_graphs.add(graph.id)
        return True

    def all_in_order(self) -> list[Node]:
        return [node for graph in self.graphs for node in self.in_order(graph)]

    def in_order(self, graph: Graph) -> list[Node]:
        """Producers before consumers, otherwise as in the file. A cycle is entered at its first node."""
        if self.is_sorted(graph):
            return self.nodes_of(graph)
        members = set(graph.nodes)
        waits = {
            n.id: ({ref[0] for ref in self.needs(n)} | set(n.control_inputs)) & members for n in self.nodes_of(graph)
        }
        followers = defaultdict(list)
        for node, producers in waits.items():
            for producer in producers:
                followers[producer].append(node)
        ready = [node for node, producers in waits.items() if not producers]
        order: dict[int, Node] = {}
        unplaced = (node for node in graph.nodes if node not in order)
        while len(order) < len(waits):
            node = heapq.heappop(ready) if ready else next(unplaced)
            order[node] = self.nodes[node]
            for follower in followers[node]:
                waits[follower].discard(node)
                if not waits[follower] and follower not in order:
                    heapq.heappush(ready, follower)
        return list(order.values())


def positions(ports: list[Use]) -> dict[TensorId, tuple[int, ...]]:
    """The places that each tensor holds in a graph's input or output list."""
    found: dict[TensorId, tuple[int, ...]] = {}
    for position, use in enumerate(ports):
        if use.source:
            found[use.source] = (*found.get(use.source, ()), position)
    return found
