"""From a GraphDef to nodes and slots: the main graph as listed, then each function's arguments and nodes.

A `PlaceholderWithDefault` whose default is a `Const` is an input with a default. Handles have the dtypes
`opaque<resource>` and `opaque<variant>`, and quantised types are plain integers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from ...graph.network import Network
from ...graph.records import Graph, Node, Shape, Slot, Use
from ...graph.scopes import scope_of
from .attributes import attribute, attributes
from .bundle import Bundle
from .meanings import OPS
from .ops import Ops, Output, functions_named, require_plausible
from .references import Namespace, control_inputs, data_inputs, node_and_slot, node_named_in
from .tensors import Proto, dtype_of, shape_of

PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
_SCALAR_PLACEHOLDERS_SINCE = 22
_SPARE_SLOTS, _SLOTS_PER_MENTION = 1 << 17, 16


class ParsedGraphDef:
    """A model's network, with the protos that its nodes and graphs were read from.

    Raises ValueError if the nodes claim more outputs than the limits allow.
    """

    def __init__(self, bundle: Bundle, label: str) -> None:
        self.bundle = bundle
        self.network = network = Network(label, OPS, names_follow_nodes=True)
        self.protos: dict[int, Proto] = {}
        """Each node's NodeDef. A function's arguments have none."""
        self.functions: dict[int, Proto] = dict(enumerate(bundle.graph.library.function, start=1))
        self.namespaces: list[Namespace] = []
        self.constants: dict[int, Proto] = {}
        self.control_sources: dict[int, dict[str, list[int]]] = {}
        """For each node, the nodes that answer to each of its control inputs."""
        self.guessed: set[int] = set()
        """The nodes whose outputs no definition gives."""
        carried = bundle.meta.meta_info_def.stripped_op_list.op if bundle.meta else ()
        self.ops = Ops([*carried, *(function.signature for function in self.functions.values())])
        self._callees: dict[str, list[int]] = defaultdict(list)
        for number, function in self.functions.items():
            self._callees[function.signature.name].append(number)
        self._slots_left = _SPARE_SLOTS

        self._add_nodes(network.add_graph("main", "main"), bundle.graph.node, [n for _, _, n in bundle.ports("output")])
        self._add_ports()
        for function in self.functions.values():
            self._add_function(function)

    def _add_function(self, function: Proto) -> None:
        graph = self.network.add_graph(function.signature.name, "function")
        for index, argument in enumerate(function.signature.input_arg):
            shapes = _declared_shapes(function.arg_attr[index]) if index in function.arg_attr else []
            slot = Slot(argument.name, dtype_of(argument.type), next(iter(shapes), None))
            node = self.network.add_node(graph, "input", "Argument", argument.name, outputs={0: slot})
            graph.inputs.append(Use(argument.name, (node.id, 0)))
        returned = [function.ret.get(argument.name, "") for argument in function.signature.output_arg]
        self._add_nodes(graph, function.node_def, returned)
        graph.outputs = [self.namespaces[graph.id].use(text) for text in returned]

    def _add_nodes(self, graph: Graph, protos: Sequence[Proto], returned: list[str]) -> None:
        mentions = defaultdict(set)
        for text in [*returned, *(text for proto in protos for text in data_inputs(proto))]:
            mentions[node_named_in(text, graph.id)].add(text)
        nodes = [self._add_node(graph, index, proto, mentions[proto.name]) for index, proto in enumerate(protos)]
        names = Namespace(self.network.nodes_of(graph), graph.id > 0)
        self.namespaces.append(names)
        for node, proto in zip(nodes, protos, strict=True):
            node.inputs = {slot: names.use(text, node.id) for slot, text in enumerate(data_inputs(proto))}
            self.control_sources[node.id] = {name: names.others(name, node.id) for name in control_inputs(proto)}
            node.control_inputs = control_nodes(self.control_sources[node.id])

    def _add_node(self, graph: Graph, index: int, proto: Proto, mentions: set[str]) -> Node:
        bodies = tuple(dict.fromkeys(body for name in functions_named(proto) for body in self._callees.get(name, ())))
        scope = scope_of(proto.name.removeprefix("Func/"))  # Inlining puts that before a function's own scope.
        node = self.network.add_node(
            graph, "op", proto.op, proto.name,
            scope=scope, file_index=index, bodies=bodies, attrs=partial(attributes, proto),
        )  # fmt: skip
        self.protos[node.id] = proto
        outputs, shapes = self.ops.outputs(proto), _declared_shapes(proto)
        if outputs is None:
            outputs = _guessed_outputs(proto, mentions, graph.id > 0)
            self.guessed.add(node.id)
        # Counts are single numbers in the file, so their sum is held in proportion to the size of the graph.
        self._slots_left += _SLOTS_PER_MENTION * (1 + len(proto.input)) - len(outputs)
        if self._slots_left < 0:
            raise ValueError("its nodes claim more outputs than a graph of this size can have")
        for number, output in enumerate(outputs):
            name = f"{proto.name}:{output.spelling if graph.id else number}"
            shape = shapes[number] if len(shapes) == len(outputs) else None
            node.outputs[number] = Slot(name, dtype_of(output.dtype), shape)
        if len(outputs) == 1:
            self._mark_source(node, proto)
        return node

    def _mark_source(self, node: Node, proto: Proto) -> None:
        slot = node.outputs[0]
        if node.op in ("Const", "HostConst") and (value := attribute(proto, "value")):
            node.kind, self.constants[node.id] = "constant", value.tensor
            slot.dtype, slot.shape = dtype_of(value.tensor.dtype), shape_of(value.tensor.tensor_shape)
        elif node.op in (*PLACEHOLDERS, "PlaceholderWithDefault"):
            node.kind = "input" if node.op in PLACEHOLDERS and node.graph == 0 else "op"
            declared = shape_of(shape.shape) if (shape := attribute(proto, "shape")) else None
            is_old = node.op == "Placeholder" and self.bundle.graph.versions.producer < _SCALAR_PLACEHOLDERS_SINCE
            if declared is not None and not (is_old and declared == ()):  # There, no axes meant any shape.
                slot.shape = declared

    def _add_ports(self) -> None:
        network, main = self.network, self.network.main
        nodes = network.nodes_of(main)
        if self.bundle.signature is not None:
            main.inputs = [self._signature_port(*port) for port in self.bundle.ports("input")]
            main.outputs = [self._signature_port(*port) for port in self.bundle.ports("output")]
            for node in (nodes[use.source[0]] for use in main.inputs if use.source):
                if node.kind == "op" and not self._take_default(node):
                    node.kind = "input"  # A signature may feed any tensor.
            return
        network.outputs_follow_wiring = True
        read = {ref[0] for node in nodes for use in node.inputs.values() for ref in use.possible_sources}
        fed = [node for node in nodes if node.kind == "input" or self._take_default(node)]
        main.inputs = [Use(node.outputs[0].name, (node.id, 0)) for node in fed]
        main.outputs = [Use(network.slot(ref).name, ref) for ref in network.refs(main) if ref[0] not in read]

    def _take_default(self, node: Node) -> bool:
        """Make a placeholder whose default is a Const into an input with a stored value."""
        source = node.inputs[0].source if node.op == "PlaceholderWithDefault" and node.inputs and node.outputs else None
        if source is None or self.network.nodes[source[0]].op != "Const" or source[0] not in self.constants:
            return False
        node.kind, self.constants[node.id] = "constant", self.constants[source[0]]
        return True

    def _signature_port(self, key: str, info: Proto | None, name: str) -> Use:
        use = self.namespaces[0].use(name)
        use.signature_key = key
        slot = use.source and self.network.slot(use.source)
        if slot and slot.shape is None and info and info.HasField("tensor_shape"):
            slot.shape = shape_of(info.tensor_shape)
        return use


def control_nodes(waits: Mapping[str, Iterable[int]]) -> tuple[int, ...]:
    """The ids of all nodes that a node's control inputs may mean, each once."""
    return tuple(dict.fromkeys(node for nodes in waits.values() for node in nodes))


def _declared_shapes(holder: Proto) -> list[Shape | None]:
    value = attribute(holder, "_output_shapes")
    return [shape_of(shape) for shape in value.list.shape] if value else []


def _guessed_outputs(proto: Proto, mentions: set[str], in_function: bool) -> list[Output]:
    """As many as have a declared shape, or else as the uses show."""
    if in_function:
        spellings = sorted({text.partition(":")[2] for text in mentions} - {""}, key=node_and_slot)
        return [Output(spelling) for spelling in spellings]
    count = len(_declared_shapes(proto)) or 1 + max((node_and_slot(text)[1] for text in mentions), default=0)
    require_plausible(proto, count)
    return [Output("")] * count
