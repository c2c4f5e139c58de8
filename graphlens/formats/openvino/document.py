"""An OpenVINO model, joined from the parts in this folder."""

from __future__ import annotations

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from ...errors import Advice, GraphLensError, ValueUnavailable
from ...files.atomic import Files
from ...files.content import Span
from ...graph.records import TensorId
from ...naming.findings import rules_in
from ...naming.plan import Plan
from ..damage import decoding, reading
from ..source import Source
from . import rules
from .bundle import Bundle, find_bundle
from .constants import decode, element_type
from .edit import edited_xml
from .parsing import integer, parse
from .read import read_network

NO_WEIGHTS = Advice.option("params", "Put it beside the .xml under the same name, or pass it as {}.")


class OpenVinoDocument:
    """A loaded IR. Raises GraphLensError if its version is another than 10 or 11, or its .bin is too short."""

    rules = rules_in(rules)

    def __init__(self, bundle: Bundle, label: str) -> None:
        self.bundle, net = bundle, parse(bundle.xml)
        if net.tag != "net":
            raise ValueError(f"its root element is <{net.tag}>, not <net>")
        if (version := integer(net, "version")) not in (10, 11):
            raise GraphLensError(
                f"{label}: is OpenVINO IR version {version}. graphlens reads 10 and 11, as OpenVINO does. "
                "Convert the original model again."
            )
        self.network = read_network(net, version, label)
        self.spans = {node.id: self._place(node.id) for node in self.network.nodes if node.kind == "constant"}
        """The offset and the size in the .bin of each constant, by node."""
        self.lacks_weights = bool(self.spans) and bundle.weights is None
        self.facts = {"IR version": str(version), **_producer(net)}
        if self.spans:
            self.facts["weights"] = Path(bundle.weights.label).name if bundle.weights else "no .bin file, so no values"

    def constant(self, ref: TensorId) -> np.ndarray:
        network, weights = self.network, self.bundle.weights
        if weights is None:
            raise ValueUnavailable(f"{network.label}: {network.key(ref)!r} lies in a .bin that is missing.", NO_WEIGHTS)
        with decoding(network, ref):
            declared = network.slot(ref).shape
            if (shape := tuple(size for size in declared or () if isinstance(size, int))) != declared:
                raise ValueError("its shape is not fully known")
            type = element_type(network.layers[ref[0]].data.get("element_type", ""))
            return decode(type, shape, Span(weights, *self.spans[ref[0]]))

    def reserved_names(self) -> set[str]:
        return {result.name for results in self.network.results for result in results}

    def edited(self, plan: Plan) -> OpenVinoDocument:
        with reading(self.network.label, "OpenVINO IR"):
            xml = edited_xml(self.network, plan)
            return OpenVinoDocument(self.bundle._replace(xml=xml), self.network.label)

    def files(self, path: Path) -> Files:
        if path.suffix.lower() == ".bin":
            raise GraphLensError(f"{path}: that name is needed for the weights. End it in .xml.")
        weights = {path.with_suffix(".bin"): self.bundle.weights.chunks()} if self.bundle.weights else {}
        return {**weights, path: [edited_xml(self.network, Plan(self.network)).encode()]}

    def _place(self, node: int) -> tuple[int, int]:
        """The offset and the size of a constant in the .bin."""
        layer, weights = self.network.layers[node], self.bundle.weights
        offset, size = integer(layer.data, "offset"), integer(layer.data, "size")
        if offset < 0 or size < 0:
            raise ValueError(f"layer {layer.id} has a negative offset or size")
        if weights and offset + size > weights.size:
            raise GraphLensError(
                f"{self.network.label}: {weights.label} is truncated, or belongs to another model: it has "
                f"{weights.size:,} bytes, but {layer.name!r} ends at byte {offset + size:,}.",
                Advice.option("params", "Copy it again, or pass the right file as {}."),
            )
        return offset, size


def _producer(net: Element) -> dict[str, str]:
    """Each generation of the converter has its own place for its version."""
    places = "rt_info/info[@name='OpenVINO Runtime']", "*/Runtime_version", "*/MO_version"
    versions = (entry.get("value") for place in places for entry in net.iterfind(place))
    return next(({"producer": f"OpenVINO {version.partition('-')[0]}"} for version in versions if version), {})


def open_document(source: Source) -> OpenVinoDocument:
    """Reads an OpenVINO model. Raises ValueError if the file is damaged."""
    source.refuse_signature()
    return OpenVinoDocument(find_bundle(source), source.label)
