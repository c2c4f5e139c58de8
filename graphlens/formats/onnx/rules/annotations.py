"""Type and shape annotations that have come loose from their tensors."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from onnx import GraphProto, ValueInfoProto

from ....graph.grouping import repeats
from ....graph.records import SIDES, Graph, Shape, TensorId, Type
from ....graph.text import listed, type_text
from ....graph.types import is_array_type, shapes_fit, types_fit
from ....naming.check import Observed
from ....naming.findings import Finding, keys, rule
from ....naming.plan import Plan
from ..dtypes import described, tensor_type
from ..inference.types import described_bytes
from ..protos import Body, delete
from ..renaming import annotated
from .context import ORT, RuleContext


class Annotation(NamedTuple):
    """A declared type that describes one tensor for certain: entry `place` of a graph's `field`."""

    graph: int
    field: str
    place: int
    info: ValueInfoProto
    ref: TensorId


class Axis(NamedTuple):
    """One axis of an annotation's shape."""

    annotation: Annotation
    number: int


def _annotations(model: RuleContext, graph: Graph) -> Iterator[Annotation]:
    proto = model.parsed.bodies[graph.id].proto
    for side in SIDES if isinstance(proto, GraphProto) else ():
        for position, use in enumerate(graph.ports(side)):
            if use.source:
                yield Annotation(graph.id, side, position, getattr(proto, side)[position], use.source)
    for place, info in enumerate(proto.value_info):
        if len(refs := _described_by(model, graph, info.name)) == 1:
            yield Annotation(graph.id, "value_info", place, info, refs[0])


def _described_by(model: RuleContext, graph: Graph, name: str) -> list[TensorId]:
    return annotated(model.parsed, model.defined, graph, name)


def _drop(graph: int, name: str, ref: TensorId | None, spared: int, plan: Plan) -> None:
    """Drop the value_info entries of a name, but for the first `spared`."""

    def edit(bodies: list[Body]) -> None:
        entries = bodies[graph].proto.value_info
        delete(entries, [index for index, info in enumerate(entries) if info.name == name][spared:])

    plan.patch(edit, "drop annotation", graph, ref, name)


def _redeclare(output: Annotation, type: Type, plan: Plan) -> None:
    def edit(bodies: list[Body]) -> None:
        bodies[output.graph].proto.output[output.place].type.CopyFrom(tensor_type(*type))  # type: ignore[union-attr]

    old, new = type_text(*described(output.info.type)), type_text(*type)
    plan.patch(edit, f"declare output {output.place}", output.graph, output.ref, old, new)


@rule("error", title="A tensor is annotated several times")
def dup_value_info(model: RuleContext, _: object) -> Iterator[Finding]:
    """One tensor has several annotations. Tools read only the last."""
    for graph, body in zip(model.network.graphs, model.parsed.bodies, strict=True):
        for name, infos in repeats(body.proto.value_info, lambda info: info.name).items():
            # With several definitions, that is the cause, and its repair drops the annotations.
            if len(refs := _described_by(model, graph, name)) < 2:
                equal = all(info == infos[0] for info in infos)
                message = f"{name!r} has {len(infos)} value_info entries. onnxruntime believes only the last."
                fix = "Drop the copies." if equal else "They differ, so drop them all. Inference makes the right one."
                mend = partial(_drop, graph.id, name, next(iter(refs), None), 1 if equal else 0)
                yield Finding(name, graph.id, refs, message, fix, mend)


@rule("warning", title="An annotation is out of date")
def stale_value_info(model: RuleContext, observed: Observed | None) -> Iterator[Finding]:
    """An annotation outlived what it described. It is an error if inference contradicts it, a warning if only a run
    does, and a note if its tensor is gone."""
    network = model.network
    awaited = {use.name for _, use in network.dangling}
    for graph, body in zip(network.graphs, model.parsed.bodies, strict=True):
        entries = Counter(info.name for info in body.proto.value_info)
        if gone := [name for name in entries if name not in awaited and not _described_by(model, graph, name)]:
            names = listed(map(repr, gone))
            message = f"value_info describes {names}, which {graph.title} does not have. Runtimes ignore it."
            yield Finding(gone[0], graph.id, [], message, "Nothing needs doing.", severity="note")
        for each in _annotations(model, graph):
            if each.field == "output" or (each.field == "value_info" and entries[each.info.name] == 1):
                declared = described_bytes(each.info.type.SerializeToString())
                actual = _actual_type(model, each, declared)
                if observed or not types_fit(declared, actual):
                    yield from _contradiction(model, each, actual, observed(each.ref) if observed else None)


def _actual_type(model: RuleContext, annotation: Annotation, declared: Type) -> Type:
    """The tensor's type without any annotation, or a more exact one that fits the declared type and so that too."""
    ref, node, types = annotation.ref, model.network.nodes[annotation.ref[0]], model.types.annotated()
    if node.kind == "constant":
        return model.network.slot(ref).type
    if types.confirm_annotations and node.graph == annotation.graph and types_fit(declared, types.described(ref)):
        return types.described(ref)
    return model.types.unannotated().described(ref)


@rule("warning", title="Shape inference did not finish")
def inference_failed(model: RuleContext, _: object) -> Iterator[Finding]:
    """onnx's shape inference crashed on the model, or ran out of time or memory. Types may be missing, and the
    annotations are unchecked."""
    if model.types.was_cut_short:
        message = (
            "onnx's shape inference crashed, or ran out of time or memory, so the annotations are unchecked and types "
            "may be missing. A runtime may fail in the same way."
        )
        yield Finding("", 0, [], message, "Run the model, to see its types and whether a node fails.")


def _contradiction(model: RuleContext, annotation: Annotation, actual: Type, seen: Shape | None) -> Iterator[Finding]:
    """`actual` is what inference gives, and `seen` the shape in a run."""
    graph, field, _, info, ref = annotation
    declared = described(info.type)
    certain = is_array_type(declared[0]) and is_array_type(actual[0]) and not types_fit(declared, actual)
    # onnxruntime checks what operators compute and what a subgraph takes from outside, but not its own sources.
    node = model.network.nodes[ref[0]]
    is_mistyped = certain and declared[0] != actual[0]
    refused = is_mistyped and (node.kind == "op" or node.graph != graph)
    if certain:
        effect = "ignores the declared type" if is_mistyped else "may compute with the wrong shape"
        effect = "refuses the model" if refused else effect
        fault = f"is {type_text(*actual)}. onnxruntime {effect}."
    elif seen is not None and not shapes_fit(declared[1], seen):
        effect = "With optimisation on, onnxruntime may silently compute with the declared shape."
        fault, actual = f"has shape {list(seen)} in the run. {effect}", (declared[0], (None,) * len(seen))
    else:
        return
    message = f"{model.network.key(ref)!r} is declared {type_text(*declared)}, but {fault}"
    if field == "output":
        fix, mend = "Correct the declared type.", partial(_redeclare, annotation, actual)
    else:
        fix, mend = "Drop the annotation.", partial(_drop, graph, info.name, ref, 0)
    yield Finding(info.name, graph, [ref], message, fix, mend, ORT if refused else (), "error" if certain else None)


@rule("warning", title="One symbol stands for different sizes")
def dim_param_clash(model: RuleContext, observed: Observed | None) -> Iterator[Finding]:
    """Axes that share a symbol have different sizes. Only a run shows this."""
    if observed is None:
        return
    axes: dict[str, dict[int, list[Axis]]] = defaultdict(lambda: defaultdict(list))
    for annotation in (each for graph in model.network.graphs for each in _annotations(model, graph)):
        declared, shape = described(annotation.info.type)[1], observed(annotation.ref)
        if declared and shape and len(declared) == len(shape):
            for number, (symbol, size) in enumerate(zip(declared, shape, strict=True)):
                if isinstance(symbol, str) and isinstance(size, int):
                    axes[symbol][size].append(Axis(annotation, number))
    for symbol, sizes in axes.items():
        if len(sizes) > 1:
            holders = {size: dict.fromkeys(axis.annotation.ref for axis in group) for size, group in sizes.items()}
            seen = "; ".join(f"{size} in {keys(model.network, refs)}" for size, refs in holders.items())
            yield Finding(
                symbol, 0, list(dict.fromkeys(ref for refs in holders.values() for ref in refs)),
                f"The symbol {symbol!r} is {seen}. onnxruntime may fail with 'Shape mismatch attempting to re-use "
                "buffer'.",
                "Give the axes of each size a symbol of their own.",
                partial(_split_symbol, symbol, list(sizes.values())[1:], set(axes)),
            )  # fmt: skip


def _split_symbol(symbol: str, groups: list[list[Axis]], symbols: set[str], plan: Plan) -> None:
    def edit(axis: Axis, new: str, bodies: list[Body]) -> None:
        graph, field, _, old, _ = axis.annotation
        for info in getattr(bodies[graph].proto, field):  # By name, since another patch may have dropped entries.
            if info.name == old.name and axis.number < len(dims := info.type.tensor_type.shape.dim):
                dims[axis.number].dim_param = new

    for group in groups:
        while (new := plan.fresh(symbol)) in symbols:
            pass
        for axis in group:
            graph, ref = axis.annotation.graph, axis.annotation.ref
            plan.patch(partial(edit, axis, new), f"rename axis {axis.number}", graph, ref, symbol, new)
