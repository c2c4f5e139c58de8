"""The newest versions of ONNX that onnxruntime reads, and whether a model would mean the same in an older one."""

from __future__ import annotations

import importlib.metadata
from functools import cache
from typing import NamedTuple

import onnx

from ...graph.records import Node
from .dtypes import NUMPY_NAMES, element_name
from .protos import copied, domain_of, schema_of
from .read import ParsedModel


class Limits(NamedTuple):
    reader: str
    ir_version: int
    opsets: dict[str, int]


KNOWN = Limits(
    f"onnx {onnx.__version__}",
    onnx.IR_VERSION,
    {"": onnx.defs.onnx_opset_version(), "ai.onnx.ml": onnx.defs.onnx_ml_opset_version()},
)
"""What the installed onnx defines."""
_TESTED_RUNTIME = (1, 32)
_TESTED = Limits("onnxruntime 1.32", 14, {"": 28, "ai.onnx.ml": 5})


def exceeded_limits(ir_version: int, opsets: dict[str, int]) -> Limits | None:
    """The limits that these versions exceed. An onnxruntime newer than the tested one is taken to have onnx's."""

    def exceeds(limits: Limits) -> bool:
        return ir_version > limits.ir_version or any(opsets.get(name, 0) > n for name, n in limits.opsets.items())

    if not exceeds(_TESTED):
        return None
    limits = KNOWN if _has_newer_runtime() else _TESTED
    return limits if exceeds(limits) else None


@cache
def _has_newer_runtime() -> bool:
    versions = map(importlib.metadata.version, importlib.metadata.packages_distributions().get("onnxruntime", ()))
    return any(tuple(map(int, version.split(".")[:2])) > _TESTED_RUNTIME for version in versions)


def uses_only_known_fields(parsed: ParsedModel) -> bool:
    """Whether the installed onnx understands all that the file holds, whatever IR version it claims."""
    known = copied(parsed.proto)
    known.DiscardUnknownFields()
    return known.ByteSize() == parsed.proto.ByteSize() and all(
        parsed.network.slot((node, 0)).dtype for node in parsed.constants
    )


def redefined_nodes(parsed: ParsedModel, domain: str, version: int) -> list[Node]:
    """The nodes of a domain whose operators have another definition in that older opset, or none."""
    nodes = []
    for node in parsed.network.nodes:
        if node.file_index is not None and domain_of(proto := parsed.node_proto(node)) == domain:
            now, then = schema_of(proto, parsed.opsets[node.graph]), schema_of(proto, {domain: version})
            if now and parsed.opsets[node.graph][domain] > version and (not then or now.since_version > version):
                nodes.append(node)
    return nodes


def has_allowed_dtypes(parsed: ParsedModel, node: Node, schema: onnx.defs.OpSchema) -> bool:
    """Whether that definition of the node's operator takes the dtypes of its inputs, as far as they are known."""
    spelled = {name: f"tensor({element_name(code)})" for code, name in NUMPY_NAMES.items()}
    dtypes = {slot: parsed.network.slot(use.source).dtype for slot, use in node.inputs.items() if use.source}
    last = len(schema.inputs) - 1
    return all(spelled[d] in schema.inputs[min(slot, last)].types for slot, d in dtypes.items() if d in spelled)
