"""Operators and functions that do not mean, in the model's opset, what their text suggests."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import onnx
from onnx import AttributeProto, NodeProto, helper
from onnx.defs import OpSchema

from ....graph.records import Node
from ....graph.text import counted, listed
from ....naming.findings import Finding, Severity, rule
from ..protos import domain_of, opsets, schema_of
from ..versions import KNOWN
from .context import ORT, RuleContext

_RUNTIME_DOMAINS = ("com.microsoft", "com.microsoft.nchwc", "com.ms.internal.nhwc")
_RUNTIME_OPERATORS = {
    "DisentangledAttention_TRT", "EfficientNMS_TRT", "LayerNormalization", "MeanVarianceNormalization",
    "MemcpyFromHost", "MemcpyToHost", "MultilevelCropAndResize_TRT", "PyramidROIAlign_TRT",
    "SimplifiedLayerNormalization", "ThresholdedRelu",
}  # fmt: skip
"""What onnxruntime adds to every opset of the standard domain that lacks it."""
_RUNTIME_OPERATORS_UP_TO_9 = {
    "Affine", "Crop", "DynamicSlice", "GRUUnit", "GivenTensorFill", "ImageScaler", "ParametricSoftplus", "Scale",
    "ScaledTanh",
}  # fmt: skip


class _Attribute(NamedTuple):
    type: Any
    """An `AttributeProto.AttributeType`."""
    required: bool


@rule("error", title="An operator is not in the model's opset")
def not_in_opset(model: RuleContext, _: object) -> Iterator[Finding]:
    """A node does not fit the model's opset. The operator is newer or was removed, or it has other attributes or
    another number of inputs or outputs there. A tool probably wrote it for another opset. It is a warning if no opset
    has the operator, since a plugin may. Other domains, and opsets newer than the installed onnx, are not checked."""
    network, parsed, versions = model.network, model.parsed, opsets(model.parsed.proto)
    known = {domain for domain, newest in KNOWN.opsets.items() if 0 < versions.get(domain, 0) <= newest}
    faults = defaultdict[tuple[str, str, str], list[Node]](list)
    for node in network.nodes:
        # onnxruntime turns a Constant into an initializer before it checks any node.
        is_checked = node.kind == "op" and node.op != "Constant" and node.id not in parsed.callees
        if is_checked and node.graph in parsed.used_graphs:
            proto = parsed.node_proto(node)
            if (domain := domain_of(proto)) in known and (fault := misfit(proto, versions)):
                faults[domain, node.op, fault].append(node)
    for (domain, op, fault), nodes in faults.items():
        opset = f"{domain} opset {versions[domain]}".strip()
        context = f"{listed((node.title for node in nodes), 3)}: in the model's {opset}, {op} {fault}."
        severity: Severity = "error"
        effect, fix = "refuses the model", "Export or convert the model to an opset that has what the node needs."
        if not onnx.defs.has(op, domain):
            severity, effect = "warning", "refuses the model, unless a custom operator library supplies it"
            fix = "Use a runtime or a plugin that has the operator, or export the model without it."
        refs = network.first_refs(node.id for node in nodes)
        message = f"{context} onnxruntime {effect}."
        yield Finding(op, nodes[0].graph, refs, message, fix, None, ORT if severity == "error" else (), severity)


def misfit(node: NodeProto, versions: dict[str, int]) -> str | None:
    """How a node departs from its operator's definition, as the end of a sentence, or None if it does not."""
    op, domain = node.op_type, domain_of(node)
    if (schema := schema_of(node, versions)) is None:
        if not domain and (op in _RUNTIME_OPERATORS or (op in _RUNTIME_OPERATORS_UP_TO_9 and versions[""] <= 9)):
            return None
        first = next(
            (v for v in range(versions[domain], KNOWN.opsets[domain] + 1) if schema_of(node, {domain: v})), None
        )
        return f"does not exist yet: it came with opset {first}" if first else "does not exist"
    if schema.deprecated and op != "GroupNormalization":  # onnx withdrew that afterwards, and onnxruntime kept it.
        return f"is not allowed: it was withdrawn in opset {schema.since_version}"
    if fault := _attribute_misfit(node, schema):
        return fault
    if not schema.min_input <= len(node.input) <= schema.max_input:
        return f"cannot have {counted(len(node.input), 'input')}"
    if not schema.min_output <= len(node.output) <= schema.max_output:
        return f"cannot have {counted(len(node.output), 'output')}"
    return None


def _attribute_misfit(node: NodeProto, schema: OpSchema) -> str | None:
    declared = _attributes(schema)
    for attribute in node.attribute:
        name = attribute.name
        if attribute.ref_attr_name:  # It disappears if the function's caller does not set it.
            continue
        if name not in declared:
            if name[:2] != "__" and node.op_type != "LayerNormalization":  # onnx lets those pass unchecked.
                return f"has no attribute {name!r}"
        elif attribute.type and attribute.type != declared[name].type:
            wanted, found = map(AttributeProto.AttributeType.Name, (declared[name].type, attribute.type))
            return f"takes {name!r} as {wanted}, not as {found}"
    required = (name for name, definition in declared.items() if definition.required)
    missing = next((name for name in required if all(given.name != name for given in node.attribute)), None)
    return missing and f"needs the attribute {missing!r}"


@cache
def _attributes(schema: OpSchema) -> dict[str, _Attribute]:
    """An operator's attributes by name. Cached, since onnx builds its own dict anew at every access."""
    attributes: dict[str, Any] = schema.attributes
    return {name: _Attribute(int(attribute.type), attribute.required) for name, attribute in attributes.items()}


@rule("warning", title="A function's opset differs from the model's")
def function_opset(model: RuleContext, _: object) -> Iterator[Finding]:
    """A local function imports another opset than the model, and one of its operators changed between the two.
    onnxruntime reads the function with the model's opset, so it may compute something else than the function says."""
    network, parsed, versions = model.network, model.parsed, opsets(model.parsed.proto)
    changed = defaultdict[tuple[int, str], list[Node]](list)
    for graph in network.graphs:
        if (own := parsed.opsets[graph.id]) == versions or graph.id not in parsed.used_graphs:
            continue
        function = graph
        while parent := network.parent(function):
            function = parent
        for node in network.nodes_of(graph):
            if node.kind == "op" and domain_of(proto := parsed.node_proto(node)) in versions:
                meant, used = schema_of(proto, own), schema_of(proto, versions)
                if used and (meant is None or meant.since_version != used.since_version):
                    changed[function.id, domain_of(proto)].append(node)
    for (number, domain), nodes in changed.items():
        function = network.graphs[number]
        yield Finding(
            function.name, number, network.first_refs(node.id for node in nodes),
            f"The {function.title} imports opset {parsed.opsets[number][domain]} and the model {versions[domain]}, "
            f"which define {listed(dict.fromkeys(node.op for node in nodes))} differently. onnxruntime goes by the "
            "model's opset.",
            "Export the model and its functions with one opset.",
        )  # fmt: skip


@rule("note", title="A function is named like an operator")
def function_named_like_operator(model: RuleContext, _: object) -> Iterator[Finding]:
    """A local function is in a domain whose operators onnxruntime implements itself. Where it has an operator of that
    name, it runs that and ignores the function. Some exporters intend this, and add the function for other runtimes."""
    network, parsed = model.network, model.parsed
    for (domain, name, _), graphs in parsed.functions.items():
        if schema_of(helper.make_node(name, [], [], domain=domain), opsets(parsed.proto)):
            effect = "has the name of a standard operator. onnxruntime runs the operator instead"
        elif domain in _RUNTIME_DOMAINS:
            effect = "is in a domain of onnxruntime, which runs its own operator of that name instead, if it has one"
        else:
            continue
        nodes = (node for node in network.nodes if node.op == name and node.file_index is not None)
        if callers := [node.id for node in nodes if parsed.node_proto(node).domain == domain]:
            message = f"The function {f'{domain}:{name}'.removeprefix(':')!r} {effect}."
            fix = "If the function's own body is meant, export it under a domain of your own."
            yield Finding(name, graphs[0], network.first_refs(callers), message, fix)
