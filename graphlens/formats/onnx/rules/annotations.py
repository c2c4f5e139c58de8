"""Type and shape annotations that have come loose from their tensors."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

from onnx import GraphProto, TypeProto, ValueInfoProto

from ....graph.records import Graph, Ref
from ....graph.text import listed, type_text
from ....graph.types import is_array_type, shapes_fit, types_fit
from ....naming.check import Observed
from ....naming.findings import Finding, keys, rule
from ....naming.plan import Plan
from ..dtypes import described, tensor_type
from ..inference import infer_types
from ..protos import Body, delete
from ..renaming import annotated
from .subject import ORT, Subject


def _annotations(model: Subject, graph: Graph) -> Iterator[tuple[str, int, ValueInfoProto, Ref]]:
    """Each annotation that describes one tensor for certain: its list, its index there, itself and the tensor."""
    proto = model.reading.bodies[graph.id].proto
    for field, uses in (("input", graph.inputs), ("output", graph.outputs)) if isinstance(proto, GraphProto) else ():
        yield from ((field, at, getattr(proto, field)[at], use.source) for at, use in enumerate(uses) if use.source)
    for index, info in enumerate(proto.value_info):
        if len(refs := annotated(model.reading, model.defined, graph, info.name)) == 1:
            yield "value_info", index, info, refs[0]


def _drop(graph: int, name: str, ref: Ref | None, spared: int, plan: Plan) -> None:
    """Drop the value_info entries of a name, but for the first `spared`."""

    def edit(bodies: list[Body]) -> None:
        entries = bodies[graph].proto.value_info
        delete(entries, [index for index, info in enumerate(entries) if info.name == name][spared:])

    plan.patch(edit, "drop annotation", graph, ref, name)


def _redeclare(graph: int, position: int, ref: Ref, old: TypeProto, new: TypeProto, plan: Plan) -> None:
    def edit(bodies: list[Body]) -> None:
        bodies[graph].proto.output[position].type.CopyFrom(new)  # type: ignore[union-attr]

    plan.patch(edit, f"declare output {position}", graph, ref, type_text(*described(old)), type_text(*described(new)))


@rule("error")
def dup_value_info(model: Subject, _: object) -> Iterator[Finding]:
    """One tensor has several annotations. Tools read only the last."""
    for graph, body in zip(model.network.graphs, model.reading.bodies, strict=True):
        named = defaultdict(list)
        for info in body.proto.value_info:
            named[info.name].append(info)
        for name, infos in named.items():
            # With several definitions, that is the cause, and its repair drops the annotations.
            if len(infos) > 1 and len(refs := annotated(model.reading, model.defined, graph, name)) < 2:
                equal = all(info == infos[0] for info in infos)
                message = f"{name!r} has {len(infos)} value_info entries. onnxruntime believes only the last."
                fix = "Drop the copies." if equal else "They differ, so drop them all. Inference makes the right one."
                yield Finding(
                    name, graph.id, refs, message, fix, partial(_drop, graph.id, name, next(iter(refs), None), equal)
                )


@rule("warning")
def stale_value_info(model: Subject, observed: Observed | None) -> Iterator[Finding]:
    """An annotation outlived what it described. It is an error if inference contradicts it, a warning if only a run
    does, and a note if its tensor is gone."""
    network = model.network
    inner = any(body.proto.value_info for body in model.reading.bodies)
    inferred = infer_types(model.reading, model.defined, annotations=False, inner=inner)
    awaited = {use.name for _, use in network.dangling}
    for graph, body in zip(network.graphs, model.reading.bodies, strict=True):
        names = [info.name for info in body.proto.value_info]
        gone = [
            name for name in names if name not in awaited and not annotated(model.reading, model.defined, graph, name)
        ]
        if gone:
            message = (
                f"value_info describes {listed(map(repr, gone))}, which {graph.title} does not have. Runtimes ignore "
                "it."
            )
            yield Finding(gone[0], graph.id, [], message, "Nothing needs doing.", severity="note")
        entries = Counter(names)
        for field, index, info, ref in _annotations(model, graph):
            if field == "input" or (field == "value_info" and entries[info.name] > 1):
                continue
            declared, slot = described(info.type), network.slot(ref)
            actual = (
                (slot.dtype, slot.shape)
                if ref[0] in model.reading.constants
                else described(inferred.get(ref, TypeProto()))
            )
            says = f"{network.key(ref)!r} is declared {type_text(*declared)}"
            if is_array_type(declared[0]) and is_array_type(actual[0]) and not types_fit(declared, actual):
                refused = declared[0] != actual[0]
                effect = "refuses the model" if refused else "may compute with the wrong shape"
                message, certain = f"{says}, but is {type_text(*actual)}. onnxruntime {effect}.", True
            elif observed and not shapes_fit(declared[1], shape := observed(ref)):
                effect = "With optimisation on, onnxruntime may silently compute with the declared shape."
                message, certain, refused = (
                    f"{says}, but has shape {list(shape or ())} in the run. {effect}",
                    False,
                    False,
                )
                actual = declared[0], (None,) * len(shape or ())
            else:
                continue
            if field == "output":
                fix, mend = (
                    "Correct the declared type.",
                    partial(_redeclare, graph.id, index, ref, info.type, tensor_type(*actual)),
                )
            else:
                fix, mend = "Drop the annotation.", partial(_drop, graph.id, info.name, ref, 0)
            yield Finding(
                info.name, graph.id, [ref], message, fix, mend, ORT if refused else (), "error" if certain else None
            )


@rule("warning")
def dim_param_clash(model: Subject, observed: Observed | None) -> Iterator[Finding]:
    """Axes that share a symbol have different sizes. Only a run shows this."""
    axes: dict[str, dict[int, list[tuple[int, str, str, int, Ref]]]] = defaultdict(lambda: defaultdict(list))
    for graph in model.network.graphs if observed else ():
        for field, _, info, ref in _annotations(model, graph):
            declared, shape = described(info.type)[1], observed(ref) if observed else None
            if declared and shape and len(declared) == len(shape):
                for axis, (symbol, size) in enumerate(zip(declared, shape, strict=True)):
                    if isinstance(symbol, str) and isinstance(size, int):
                        axes[symbol][size].append((graph.id, field, info.name, axis, ref))
    for symbol, sizes in axes.items():
        if len(sizes) > 1:
            holders = {size: list(dict.fromkeys(place[-1] for place in places)) for size, places in sizes.items()}
            seen = "; ".join(f"{size} in {keys(model.network, refs)}" for size, refs in holders.items())
            message = (
                f"The symbol {symbol!r} is {seen}. onnxruntime may fail with 'Shape mismatch attempting to re-use "
                "buffer'."
            )
            refs = list(dict.fromkeys(ref for refs in holders.values() for ref in refs))
            fix = "Give the axes of each size a symbol of their own."
            yield Finding(
                symbol, 0, refs, message, fix, partial(_split_symbol, symbol, list(sizes.values())[1:], set(axes))
            )


def _split_symbol(
    symbol: str, groups: list[list[tuple[int, str, str, int, Ref]]], symbols: set[str], plan: Plan
) -> None:
    def edit(graph: int, field: str, name: str, axis: int, new: str, bodies: list[Body]) -> None:
        for info in getattr(bodies[graph].proto, field):
            if info.name == name and axis < len(dims := info.type.tensor_type.shape.dim):
                dims[axis].dim_param = new

    for places in groups:
        while (new := plan.fresh(symbol)) in symbols:
            pass
        for graph, field, name, axis, ref in places:
            plan.patch(partial(edit, graph, field, name, axis, new), f"rename axis {axis}", graph, ref, symbol, new)
