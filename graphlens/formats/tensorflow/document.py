"""A TensorFlow model, joined from the parts in this folder."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from google.protobuf import text_format

from ...errors import GraphLensError
from ...files.atomic import Files
from ...graph.records import TensorId
from ...graph.text import listed
from ...naming.plan import Plan
from ..damage import decoding
from ..source import Source
from .bundle import Bundle, find_bundle, signatures
from .edit import edited_bundle
from .read import ParsedGraphDef
from .references import colocations, node_named_in
from .rules import RULES
from .tensors import array_of

_TEXT_SUFFIXES = (".pbtxt", ".textproto", ".txt")


class TensorFlowDocument:
    """A loaded GraphDef or SavedModel. Both can be checked and run, but only a GraphDef can be edited and saved."""

    rules = RULES

    def __init__(self, bundle: Bundle, label: str) -> None:
        self.parsed = ParsedGraphDef(bundle, label)
        self.network = self.parsed.network
        self.facts = _facts(bundle)

    def constant(self, ref: TensorId) -> np.ndarray:
        with decoding(self.network, ref):
            return array_of(self.parsed.constants[ref[0]])

    def reserved_names(self) -> set[str]:
        """A node that took a name which is mentioned but not defined would capture those mentions."""
        names = {node_named_in(use.name, site.graph) for site, use in self.network.dangling}
        names.update(name for waits in self.parsed.control_sources.values() for name in waits)
        names.update(name for node in self.network.main.nodes for name in colocations(self.parsed.protos[node]))
        return names - {node.name for node in self.network.nodes}

    def edited(self, plan: Plan) -> TensorFlowDocument:
        self._require_graph_def()
        return TensorFlowDocument(edited_bundle(self.parsed, plan), self.network.label)

    def files(self, path: Path) -> Files:
        self._require_graph_def()
        graph = self.parsed.bundle.graph
        if path.suffix.lower() in _TEXT_SUFFIXES:
            return {path: [text_format.MessageToString(graph).encode()]}
        return {path: [graph.SerializeToString(deterministic=True)]}

    def _require_graph_def(self) -> None:
        if self.parsed.bundle.meta is not None:
            raise GraphLensError(
                f"{self.network.label}: graphlens does not edit or write a SavedModel, whose checkpoint and object "
                "graph refer to its names too. Change the names in the code that exports it, or edit one signature "
                "as a GraphDef: gl.load(tf.saved_model.load(folder).signatures[key])."
            )


def _facts(bundle: Bundle) -> dict[str, str]:
    if bundle.meta is None:
        return {"container": f"GraphDef, version {bundle.graph.versions.producer}"}
    info, others = bundle.meta.meta_info_def, [key for key in signatures(bundle.meta) if key != bundle.signature]
    return {
        "container": f"SavedModel from TensorFlow {info.tensorflow_version}, tagged {listed(info.tags) or 'nothing'}",
        "signature": (bundle.signature or "none") + (f" (it also has {listed(others)})" if others else ""),
        "variables": "in variables/, read when it runs" if bundle.has_checkpoint else "no checkpoint found",
    }


def open_document(source: Source) -> TensorFlowDocument:
    """Reads a TensorFlow model. Raises ValueError if the file is damaged."""
    bundle = find_bundle(source)
    if not bundle.graph.node:
        raise ValueError("it has no nodes")
    return TensorFlowDocument(bundle, source.label)
