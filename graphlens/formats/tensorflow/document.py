"""A TensorFlow model, joined from the parts in this folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format

from ...errors import GraphLensError
from ...files.atomic import Files
from ...graph.records import Ref
from ...graph.text import listed
from ...naming.plan import Plan
from ...values.capture import Request
from ...values.process import Runtime
from ..damage import decoding
from ..source import Source
from .brief import BriefWriter
from .bundle import Bundle, find_bundle, signatures
from .edit import edited_bundle
from .read import Reading
from .references import colocations, node_named_in
from .rules import RULES
from .tensors import array_of

_TEXT_SUFFIXES = (".pbtxt", ".textproto", ".txt")


class TensorFlowDocument:
    runtime = Runtime(
        "TensorFlow",
        f"{__package__}.worker",
        "Run: pip install tensorflow (or tensorflow-cpu, which is smaller, on x86-64 Linux and Windows). Or pass "
        "python= the interpreter of an environment that has it.",
    )
    rules = RULES

    def __init__(self, bundle: Bundle, label: str) -> None:
        self.reading = Reading(bundle, label)
        self.network = self.reading.network
        self.facts = _facts(bundle)

    def constant(self, ref: Ref) -> np.ndarray:
        with decoding(self.network, ref):
            return array_of(self.reading.constants[ref[0]])

    def brief(self, request: Request) -> dict[str, Any]:
        return BriefWriter(self.reading, request).write()

    def reserved_names(self) -> set[str]:
        """A node that took a name which is mentioned but not defined would capture those mentions."""
        names = {node_named_in(use.name, site.graph) for site, use in self.network.dangling}
        names.update(name for waits in self.reading.waits.values() for name in waits)
        names.update(name for node in self.network.main.nodes for name in colocations(self.reading.protos[node]))
        return names - {node.name for node in self.network.nodes}

    def edited(self, plan: Plan) -> TensorFlowDocument:
        self._require_graph_def()
        return TensorFlowDocument(edited_bundle(self.reading, plan), self.network.label)

    def files(self, path: Path) -> Files:
        self._require_graph_def()
        graph = self.reading.bundle.graph
        if path.suffix.lower() in _TEXT_SUFFIXES:
            return {path: [text_format.MessageToString(graph).encode()]}
        return {path: [graph.SerializeToString(deterministic=True)]}

    def _require_graph_def(self) -> None:
        if self.reading.bundle.meta is not None:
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
        "signature": (bundle.signature or "none") + (f" (signature= also takes {listed(others)})" if others else ""),
        "variables": "in variables/, read when it runs" if bundle.has_checkpoint else "no checkpoint found",
    }


def open_document(source: Source) -> TensorFlowDocument:
    bundle = find_bundle(source)
    if not bundle.graph.node:
        raise ValueError("it has no nodes")
    return TensorFlowDocument(bundle, source.label)
