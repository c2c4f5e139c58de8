"""The <layer> and <edge> elements of one graph, as typed records."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from ...graph.grouping import repeats
from ...graph.records import Shape
from .constants import element_type
from .parsing import integer, required, split_names, to_integer, typed

BODIES = {"then_body": "then_port_map", "else_body": "else_port_map", "body": "port_map"}
"""The elements that hold a layer's subgraphs, each with the one that connects it to the layer's ports."""

_BOUNDS = re.compile(r"[0-9]*\.\.[0-9]*")


class Port(NamedTuple):
    """An output port. It has no `dims` if it is a scalar, and also if its rank is unknown."""

    id: int
    type: str
    dims: Shape
    names: tuple[str, ...]
    element: Element


class Edge(NamedTuple):
    """Where an input port's value comes from."""

    layer: int
    port: int


@dataclass(eq=False)
class Layer:
    """A slot is a port's place among the inputs or among the outputs. Port ids usually count through both."""

    id: int
    type: str
    name: str
    """The friendly name."""
    inputs: dict[int, Edge | None]
    """By port id, in the order of slots."""
    outputs: list[Port]
    element: Element

    @property
    def data(self) -> Element:
        data = self.element.find("data")
        return Element("data") if data is None else data

    @property
    def output_names(self) -> tuple[str, ...]:
        """The names that a Result has of its own."""
        return split_names(self.element.get("output_names", ""))

    @property
    def bodies(self) -> list[Element]:
        return [body for tag in BODIES if (body := self.element.find(tag)) is not None]

    def declared_shape(self) -> Shape | None:
        """A Parameter's or Const's shape. An axis with bounds is a symbol, such as `1..8`."""
        text = required(self.data, "shape").strip("[] ")
        return None if text == "..." else tuple(_dimension(part.strip()) for part in text.split(",") if text)

    def attributes(self) -> dict[str, Any]:
        """All that decides what the layer computes: its <data>, its opset and the wiring of its subgraphs."""
        attributes = {name: typed(text) for name, text in self.data.items()}
        for tag in (*BODIES.values(), "back_edges"):
            if entries := [entry for entry in self.element.iterfind(f"{tag}/*") if entry.attrib]:
                attributes[tag] = [{e.tag: {name: typed(text) for name, text in e.items()}} for e in entries]
        return attributes | {"opset": self.element.get("version", "")}


def read_layers(graph: Element) -> list[Layer]:
    """Return the layers of a <net> or a body in the file's order. Raises ValueError if an id is not unique."""
    layers = [_layer(element) for element in graph.iterfind("layers/layer")]
    if repeated := repeats(layers, lambda layer: layer.id):
        raise ValueError(f"several layers have the id {min(repeated)}")
    by_id = {layer.id: layer for layer in layers}
    for edge in graph.iterfind("edges/edge"):
        source = Edge(integer(edge, "from-layer"), integer(edge, "from-port"))
        reader, port = by_id.get(integer(edge, "to-layer")), integer(edge, "to-port")
        if reader is None:  # OpenVINO ignores it too.
            continue
        if port not in reader.inputs:
            raise ValueError(f"an edge leads to input port {port} of layer {reader.id}, which has no such port")
        if reader.inputs[port]:
            raise ValueError(f"several edges lead to port {port} of layer {reader.id}")
        reader.inputs[port] = source
    return layers


def _layer(element: Element) -> Layer:
    id, type = integer(element, "id"), required(element, "type")
    inputs = [integer(port, "id") for port in element.iterfind("input/port")]
    outputs = [_port(port) for port in element.iterfind("output/port")]
    if len(set(inputs)) < len(inputs) or len({port.id for port in outputs}) < len(outputs):
        raise ValueError(f"several ports of layer {id} have the same id")
    expected = {"Parameter": (0, 1), "Const": (0, 1), "Result": (1, 0)}.get(type)
    if expected not in (None, (len(inputs), len(outputs))):
        raise ValueError(f"layer {id} is a {type} with {len(inputs)} input and {len(outputs)} output ports")
    return Layer(id, type, element.get("name", ""), dict.fromkeys(inputs), outputs, element)


def _port(element: Element) -> Port:
    dims = tuple(_dimension((dim.text or "").strip()) for dim in element.findall("dim"))
    type, names = element_type(element.get("precision", "")), split_names(element.get("names", ""))
    return Port(integer(element, "id"), type, dims, names, element)


def _dimension(text: str) -> int | str | None:
    if text in ("?", "-1", ".."):
        return None
    if _BOUNDS.fullmatch(text):
        return text
    if (size := to_integer(text, "the size of an axis")) < 0:
        raise ValueError(f"an axis has size {size}")
    return size
