"""From an IR to a program. A tensor is exposed by a Result on its layer and port, so no name plays a part."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import count
from xml.etree.ElementTree import Element, SubElement, tostring

from ...errors import GraphLensError
from ...execution.backend import RunRequest
from ...formats.damage import reading
from ...formats.openvino.document import NO_WEIGHTS, OpenVinoDocument
from ...formats.openvino.layers import BODIES, Edge
from ...formats.openvino.network import IrNetwork
from ...formats.openvino.parsing import integer
from ...graph.reach import reached
from ...graph.records import Graph, Node, TensorId, Use
from ...graph.region import Region, region_of
from .program import Body, Control, Counter, IrProgram, Layer, Link, Net, RegionProgram, Slices, Weights

_READABLE = {"boolean", "string", "bf16", "f16", "f32", "f64"} | {f"{s}{n}" for s in "iu" for n in (8, 16, 32, 64)}


def prepare(document: OpenVinoDocument, request: RunRequest) -> IrProgram | RegionProgram:
    network = document.network
    if document.lacks_weights:
        raise GraphLensError(f"{network.label}: running it needs its .bin file.", NO_WEIGHTS)
    with reading(network.label, "OpenVINO IR"):
        if request.region:
            return _region_program(document, request, request.region)
        folded = request.keep.intersection(ref for node in network.constant_nodes for ref in network.nodes[node].refs)
        folded = folded.difference(network.output_positions)
        readers = [ref for ref in request.overridden if network.nodes[ref[0]].op == "ReadValue"]
        variables = {network.layers[ref[0]].data.get("variable_id", ""): ref for ref in readers}
        builder = _Builder(network, request.keep - folded, request.overridden.difference(readers))
        constants = _region_program(document, request, region_of(network, sorted(folded), request.overridden))
        controls = builder.controls(network.main)
        whole, exposed = builder.net(network.main, []), builder.exposing(network.main, controls)
    return IrProgram(
        _weights(document, request, None),
        whole,
        exposed if exposed.outputs != whole.outputs else None,
        constants if folded else None,
        variables,
        controls,
        list(builder.keep),
        builder.unavailable,
        builder.skipped,
        any(network.op_info(node).random for node in network.nodes),
    )


def _weights(document: OpenVinoDocument, request: RunRequest, nodes: list[Node] | None) -> Weights:
    """What the worker needs to read the constants among these nodes or, with None, the whole .bin."""
    content = document.bundle.weights
    source = b"" if content is None else content.read() if content.is_in_memory else request.lend(content)
    if nodes is None:
        return Weights(source, [(0, content.size if content else 0)])
    return Weights(source, sorted({document.spans[node.id] for node in nodes if node.kind == "constant"}))


def _region_program(document: OpenVinoDocument, request: RunRequest, region: Region) -> RegionProgram:
    network = document.network
    if request.region and network.elements[0].find("pre-process") is not None:
        raise GraphLensError(f"{network.label}: its <pre-process> is no layer, so its parts cannot run by themselves.")
    ids, layers = _unused_ids(network.elements[0]), dict[int, Layer]()

    def add(element: Element, sources: dict[int, Edge]) -> int:
        id = integer(element, "id")
        edges = b"".join(tostring(_edge_element(source, Edge(id, port))) for port, source in sources.items())
        layers[id] = Layer(tostring(element, "utf-8"), edges, [source.layer for source in sources.values()])
        return id

    parameters = {ref: add(_parameter(network, next(ids), ref), {}) for ref in region.inputs}
    nodes = [network.nodes[node] for node in region.nodes]
    for node in nodes:
        layer, sources = network.layers[node.id], _sources(node.inputs.values())
        edges = [Edge(parameters[ref], 0) if ref in parameters else _edge(network, ref) for ref in sources]
        add(layer.element, dict(zip(layer.inputs, edges, strict=True)))
    unavailable = {ref: reason for ref in region.outputs if (reason := _why_unreadable(network, ref))}
    outputs = [ref for ref in region.outputs if ref not in unavailable and network.nodes[ref[0]].kind == "op"]
    results = {ref: add(_result(next(ids)), {0: _edge(network, ref)}) for ref in outputs}

    def inside(graph: int) -> list[Node]:
        return network.nodes_of(network.graphs[graph])

    bodies = reached((b for node in nodes for b in node.bodies), lambda at: (b for n in inside(at) for b in n.bodies))
    nodes += [node for body in bodies for node in inside(body)]
    return RegionProgram(
        _weights(document, request, nodes),
        layers,
        parameters,
        results,
        {ref for ref in region.inputs if ref[0] in network.constant_nodes},
        b"".join(tostring(element, "utf-8") for element in network.elements[0].iterfind("rt_info")),
        unavailable,
        any(network.op_info(node).random for node in nodes),
    )


class _Builder:
    def __init__(self, network: IrNetwork, keep: frozenset[TensorId], overridden: frozenset[TensorId]) -> None:
        self._network, self._overridden = network, sorted(overridden)
        wanted = [ref for node in network.all_in_order() for ref in node.refs if ref in keep]
        self.unavailable = {ref: reason for ref in wanted if (reason := _why_unreadable(network, ref))}
        self.keep = dict.fromkeys(ref for ref in wanted if ref not in self.unavailable)
        self.skipped: dict[int, str] = {}
        self._graphs_with_kept = {network.graph_of(ref).id for ref in self.keep}

    def exposing(self, graph: Graph, controls: list[Control]) -> Net:
        """The graph with a Result for each tensor that is kept, or that one of these controls reads or gives."""
        network = self._network
        extra = [ref for ref in network.refs(graph) if ref in self.keep]
        for control in controls:
            extra += [*control.reads, *(link.outer for body in control.bodies for link in body.outputs)]
        known = {use.source for use in graph.inputs + graph.outputs}.difference(self._overridden)
        return self.net(graph, [ref for ref in dict.fromkeys(extra) if ref not in known])

    def net(self, graph: Graph, extra: list[TensorId]) -> Net:
        """The graph as a model. It is of version 11, since OpenVINO gives the ports of version 10 other dtypes."""
        network, overridden = self._network, self._overridden if graph.id == 0 else []
        net, source = Element("net", name=graph.name, version="11"), network.elements[graph.id]
        layers, edges = SubElement(net, "layers"), SubElement(net, "edges")
        layers.extend(source.iterfind("layers/layer"))
        # Devices take settings from <rt_info>, such as a cache's dtype, and <pre-process> subtracts a mean.
        net.extend(network.elements[0].iterfind("rt_info"))
        net.extend(source.iterfind("pre-process"))
        ids, stand_ins = _unused_ids(source), {}
        for ref, id in zip(overridden, ids, strict=False):
            layers.append(_parameter(network, id, ref))
            stand_ins[_edge(network, ref)] = Edge(id, 0)
        for edge in source.iterfind("edges/edge"):
            start, end = (
                Edge(integer(edge, f"{side}-layer"), integer(edge, f"{side}-port")) for side in ("from", "to")
            )
            edges.append(_edge_element(stand_ins.get(start, start), end))
        for ref, id in zip(extra, ids, strict=False):
            layers.append(_result(id))
            edges.append(_edge_element(_edge(network, ref), Edge(id, 0)))
        return Net(tostring(net, "utf-8"), [*_sources(graph.inputs), *overridden], [*_sources(graph.outputs), *extra])

    def controls(self, graph: Graph) -> list[Control]:
        network, controls = self._network, []
        for node in network.nodes_of(graph):
            bodies = [self._body(node, network.graphs[body]) for body in node.bodies]
            if not any(body.controls or body.graph in self._graphs_with_kept for body in bodies):
                continue
            reads = _sources(node.inputs.values())
            if reason := next(filter(None, (_why_unreadable(network, ref) for ref in [*reads, *node.refs])), None):
                self.skipped |= dict.fromkeys(node.bodies, reason)
            else:
                controls.append(Control(node.op, node.title, reads, bodies))
        return controls

    def _body(self, node: Node, graph: Graph) -> Body:
        """As in OpenVINO, an input's external port id is its slot, and outputs go in the order of theirs."""
        network, element = self._network, self._network.layers[node.id].element
        inner = {network.layers[ref[0]].id: ref for ref in _sources(graph.inputs)}
        inner |= zip((result.id for result in network.results[graph.id]), _sources(graph.outputs), strict=True)

        def inside(entry: Element, attribute: str = "internal_layer_id") -> TensorId:
            if (id := integer(entry, attribute)) not in inner:
                raise ValueError(f"{node.title} refers to layer {id}, which is no Parameter or Result of its body")
            return inner[id]

        def links(side: str) -> list[tuple[int, Element]]:
            entries = ((integer(e, "external_port_id"), e) for e in element.iterfind(f"{BODIES[graph.role]}/{side}"))
            return sorted((entry for entry in entries if entry[0] >= 0), key=lambda entry: entry[0])

        def special(purpose: str) -> TensorId | None:
            return next(map(inside, element.iterfind(f"port_map/*[@purpose='{purpose}']")), None)

        reads, controls, counter = _sources(node.inputs.values()), self.controls(graph), special("current_iteration")
        if any(slot >= len(reads) for slot, _ in links("input")):
            raise ValueError(f"the port map of {node.title} has an input that the layer lacks")
        return Body(
            graph.id,
            graph.role,
            self.exposing(graph, controls),
            [Link(reads[slot], inside(entry), _slices(entry)) for slot, entry in links("input")],
            [Link(ref, inside(e), _slices(e)) for ref, (_, e) in zip(node.refs, links("output"), strict=False)],
            {inside(edge, "to-layer"): inside(edge, "from-layer") for edge in element.iterfind("back_edges/edge")},
            counter and self._counter(counter),
            special("execution_condition"),
            controls,
        )

    def _counter(self, ref: TensorId) -> Counter:
        slot = self._network.slot(ref)
        return Counter(ref, slot.dtype or "int64", (1,) * len(slot.shape or ()))


def _why_unreadable(network: IrNetwork, ref: TensorId) -> str | None:
    type = network.port(ref).type
    if network.nodes[ref[0]].op == "Assign":
        return "an Assign stores its input for the next inference, and gives no value"
    if type not in _READABLE and network.slot(ref).dtype:
        return f"graphlens cannot read {type} values from OpenVINO"
    return None


def _unused_ids(graph: Element) -> Iterator[int]:
    mentioned = [integer(edge, end) for edge in graph.iterfind("edges/edge") for end in ("from-layer", "to-layer")]
    return count(max([*mentioned, *(integer(layer, "id") for layer in graph.iterfind("layers/layer"))], default=0) + 1)


def _edge(network: IrNetwork, ref: TensorId) -> Edge:
    return Edge(network.layers[ref[0]].id, network.port(ref).id)


def _edge_element(start: Edge, end: Edge) -> Element:
    ends = {"from-layer": start.layer, "from-port": start.port, "to-layer": end.layer, "to-port": end.port}
    return Element("edge", {name: str(number) for name, number in ends.items()})


def _parameter(network: IrNetwork, id: int, ref: TensorId) -> Element:
    """A Parameter layer that can stand in for a tensor."""
    source, shape = network.layers[ref[0]], network.slot(ref).shape
    type = source.data.get("element_type", "") if network.nodes[ref[0]].kind != "op" else network.port(ref).type
    text = "..." if shape is None else ",".join("?" if size is None else str(size) for size in shape)
    layer = _layer(id, "Parameter")
    SubElement(layer, "data", shape=text, element_type=type)
    SubElement(SubElement(layer, "output"), "port", id="0", precision=type)
    return layer


def _result(id: int) -> Element:
    SubElement(SubElement(layer := _layer(id, "Result"), "input"), "port", id="0")
    return layer


def _layer(id: int, type: str) -> Element:
    return Element("layer", id=str(id), name=f"graphlens_{id}", type=type, version="opset1")


def _slices(entry: Element) -> Slices | None:
    if "axis" not in entry.attrib:
        return None
    defaults = {"axis": 0, "start": 0, "end": -1, "stride": 1, "part_size": 1}
    return Slices(*(integer(entry, name, default) for name, default in defaults.items()))


def _sources(uses: Iterable[Use]) -> list[TensorId]:
    sources = []
    for use in uses:
        if use.source is None:
            raise ValueError(f"there is no {use.name}")
        sources.append(use.source)
    return sources
