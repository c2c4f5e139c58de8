"""What keeps onnxruntime from loading a model although its names are sound."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from onnx import ModelProto

from ....errors import ValueUnavailable
from ....graph.dtype_origins import origin_text
from ....graph.grouping import grouped
from ....graph.text import counted, listed
from ....naming.findings import Finding, rule
from ....naming.plan import Plan
from ..edit import ModelPatch
from ..operand_types import OperandTypes
from ..protos import opsets, schema_of, stored_tensors
from ..versions import KNOWN, exceeded_limits, has_allowed_dtypes, redefined_nodes, uses_only_known_fields
from ..weights import entries, is_external
from .context import ORT, RuleContext
from .operators import misfit


@rule("error", title="The IR version or an opset is too new")
def version_too_new(model: RuleContext, _: object) -> Iterator[Finding]:
    """The model's IR version or opset is newer than onnxruntime reads. The repair lowers it if nothing in the model
    needs it. Nodes whose operators changed in between must give the same values in a run.

    It leaves alone an opset that the installed onnx does not know.
    """
    parsed, versions = model.parsed, opsets(model.parsed.proto)
    if (limits := exceeded_limits(parsed.proto.ir_version, versions)) is None:
        return
    if (ir_version := parsed.proto.ir_version) > limits.ir_version:
        message = f"The model has IR version {ir_version}, and {limits.reader} reads up to {limits.ir_version}."
        advice, fix = f"Lower it to {limits.ir_version}.", partial(_lower_ir_version, ir_version, limits.ir_version)
        if uses_only_known_fields(parsed):
            yield Finding("ir_version", 0, [], message, advice, fix, ORT)
        else:
            advice = f"It holds data that {KNOWN.reader} does not know. Upgrade onnxruntime, or export it again."
            yield Finding("ir_version", 0, [], message, advice, None, ORT)
    for domain, newest in limits.opsets.items():
        if versions.get(domain, 0) > newest:
            yield _opset_too_new(model, domain, versions[domain], newest, limits.reader)


def _opset_too_new(model: RuleContext, domain: str, version: int, newest: int, reader: str) -> Finding:
    parsed, name = model.parsed, f"{domain} opset".strip()
    message = f"The model has {name} {version}, and {reader} reads up to {newest}."
    instead = f"Export the model with {name} {newest} or lower, or upgrade onnxruntime."
    if version > KNOWN.opsets[domain]:
        message += f" {KNOWN.reader} does not know what operators mean in it."
        return Finding(name, 0, [], message, instead, None, ORT)
    changed, older = redefined_nodes(parsed, domain, newest), {domain: newest}
    needing = [
        node
        for node in changed
        if misfit(proto := parsed.node_proto(node), older)
        or not ((schema := schema_of(proto, older)) and has_allowed_dtypes(parsed, node, schema))
    ]
    if needing:
        message += f" {listed((node.title for node in needing), 3)} would not fit {name} {newest}."
        return Finding(name, 0, model.network.first_refs(node.id for node in needing), message, instead, None, ORT)
    refs, advice = [ref for node in changed for ref in node.refs], f"Lower it to {newest}."
    if changed:
        ops = listed(dict.fromkeys(node.op for node in changed))
        advice = (
            f"Lower it to {newest} if a run shows that its {ops} nodes give the same values there. If not: {instead}"
        )
    fix = partial(_lower_opset, domain, version, newest)
    return Finding(name, 0, refs, message, advice, fix, ORT, fix_may_change_values=bool(changed))


def _lower_ir_version(old: int, new: int, plan: Plan) -> None:
    def edit(proto: ModelProto) -> None:
        proto.ir_version = new

    plan.patch(ModelPatch(edit), "lower IR version", 0, None, str(old), str(new))


def _lower_opset(domain: str, old: int, new: int, plan: Plan) -> None:
    def edit(proto: ModelProto) -> None:
        for entry in (*proto.opset_import, *(each for function in proto.functions for each in function.opset_import)):
            if (entry.domain or "ai.onnx") == (domain or "ai.onnx"):
                entry.version = min(entry.version, new)

    plan.patch(ModelPatch(edit), f"lower {f'{domain} opset'.strip()}", 0, None, str(old), str(new))


@rule("error", title="Operands have different types")
def mixed_types(model: RuleContext, _: object) -> Iterator[Finding]:
    """A node gets two dtypes where its operator needs one. A conversion to float16 can leave such a Cast behind. The
    finding names where the odd one enters. Either could be meant, so there is no repair."""
    network, types = model.network, OperandTypes(model.parsed, model.types)
    for node, usual, odd in types.mismatches:
        origin, wanted, found = types.origin(odd), types.dtype(usual), types.dtype(odd)
        message = (
            f"{node.title} needs operands of one type, but {network.key(usual)!r} is {wanted} and "
            f"{network.key(odd)!r} is {found}, which comes from {origin_text(network, origin)}. onnxruntime refuses "
            "the model."
        )
        if origin.op == "Cast":
            advice = f"Make {origin.title} cast to {wanted}."
        elif origin.kind == "constant":
            advice = f"Store {network.key(origin.refs[0])!r} as {wanted}."
        else:
            advice = f"Cast {network.key(odd)!r} to {wanted}."
        refs = network.first_refs([node.id, origin.id])
        yield Finding(node.name or node.op, node.graph, refs, message, advice, None, ORT)


@rule("error", title="A data file is missing or short")
def missing_data(model: RuleContext, _: object) -> Iterator[Finding]:
    """A file of external weights is missing, too short, or outside the model's folder.

    Another model's file of that name may have replaced it. A model that was not loaded from a path is not checked.
    """
    parsed, weights = model.parsed, model.parsed.weights
    if weights.path is None or not weights.has_external_files:
        return
    nodes = {id(tensor): node for node, tensor in parsed.constants.items()}
    external = filter(is_external, stored_tensors(parsed.bodies))
    for location, tensors in grouped(external, lambda tensor: entries(tensor).get("location", "")).items():
        lost = []
        for tensor in tensors:
            try:
                weights.span(tensor)
            except ValueUnavailable:
                lost.append(tensor)
        if lost:
            names = listed((repr(tensor.name) for tensor in lost), 3)
            message = (
                f"The model lacks {counted(len(lost), 'weight')} ({names}): {weights.why_unreadable(location)}. "
                "onnxruntime refuses the model."
            )
            refs = model.network.first_refs(nodes.get(id(tensor)) for tensor in lost)
            advice = "Put the data file that was saved with this model beside it."
            yield Finding(location, 0, refs, message, advice, None, ORT)
