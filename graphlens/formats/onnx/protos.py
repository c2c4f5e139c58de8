"""Walking a ModelProto."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto


class Body(NamedTuple):
    """A graph or a function. `owner` is the number of the enclosing body and the node's index there."""

    proto: GraphProto | FunctionProto
    role: str
    owner: tuple[int, int] | None = None

    def port_names(self, side: str) -> list[str]:
        ports = getattr(self.proto, side)
        return list(ports) if isinstance(self.proto, FunctionProto) else [port.name for port in ports]

    def set_port_name(self, side: str, position: int, name: str) -> None:
        ports = getattr(self.proto, side)
        if isinstance(self.proto, FunctionProto):
            ports[position] = name
        else:
            ports[position].name = name

    @property
    def opsets(self) -> dict[str, int]:
        """The imported version of each domain. The standard domain is the empty string, however the file spells it."""
        return opsets(self.proto) if isinstance(self.proto, FunctionProto) else {}


def bodies(model: ModelProto) -> list[Body]:
    """Every graph and function, by graph id: the main graph, then each function, each followed by its subgraphs."""
    return _with_subgraphs([Body(model.graph, "main"), *(Body(function, "function") for function in model.functions)])


def training_bodies(model: ModelProto) -> list[Body]:
    """The training graphs and their subgraphs. They have no graph ids, since the network leaves them out."""
    roles = ("initialization", "algorithm")
    return _with_subgraphs(Body(getattr(info, role), role) for info in model.training_info for role in roles)


def _with_subgraphs(roots: Iterable[Body]) -> list[Body]:
    found: list[Body] = []

    def visit(body: Body) -> None:
        number = len(found)
        found.append(body)
        for index, node in enumerate(body.proto.node):
            for role, graph in subgraphs(node) if node.attribute else ():
                visit(Body(graph, role, (number, index)))

    for root in roots:
        visit(root)
    return found


def bodies_of_copy(copy: ModelProto, originals: list[Body]) -> list[Body]:
    """The same as `bodies(copy)` for a copy whose nodes are still in place, without visiting them all."""
    roots = iter([copy.graph, *copy.functions])
    held: dict[tuple[int, int], Iterator[tuple[str, GraphProto]]] = {}
    found: list[Body] = []
    for body in originals:
        if body.owner and body.owner not in held:
            held[body.owner] = subgraphs(found[body.owner[0]].proto.node[body.owner[1]])
        found.append(body._replace(proto=next(held[body.owner])[1] if body.owner else next(roots)))  # type: ignore[arg-type]
    return found


def subgraphs(node: NodeProto) -> Iterator[tuple[str, GraphProto]]:
    """The graphs in a node's attributes, each with the attribute's name."""
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.name, attribute.g
        elif attribute.type == AttributeProto.GRAPHS:
            yield from ((attribute.name, graph) for graph in attribute.graphs)


def stored_tensors(all_bodies: Iterable[Body]) -> Iterator[TensorProto]:
    """Every TensorProto in these bodies: initializers, attribute values, and the parts of sparse tensors."""
    for body in all_bodies:
        attributes = [attribute for node in body.proto.node for attribute in node.attribute]
        sparse: list[onnx.SparseTensorProto] = []
        if isinstance(body.proto, GraphProto):
            yield from body.proto.initializer
            sparse += body.proto.sparse_initializer
        else:
            attributes += body.proto.attribute_proto
        for attribute in attributes:
            if attribute.HasField("t"):
                yield attribute.t
            elif attribute.HasField("sparse_tensor"):
                sparse.append(attribute.sparse_tensor)
            elif attribute.type == AttributeProto.TENSORS:
                yield from attribute.tensors
            elif attribute.type == AttributeProto.SPARSE_TENSORS:
                sparse += attribute.sparse_tensors
        for tensor in sparse:
            yield from (tensor.values, tensor.indices)


def opsets(proto: ModelProto | FunctionProto) -> dict[str, int]:
    return {"" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in proto.opset_import}


def is_standard(node: NodeProto) -> bool:
    return node.domain in ("", "ai.onnx")


def domain_of(node: NodeProto) -> str:
    """The node's domain as `opsets` spells it: the standard one is the empty string."""
    return "" if is_standard(node) else node.domain


def schema_of(node: NodeProto, versions: dict[str, int]) -> onnx.defs.OpSchema | None:
    """The definition of the node's operator in these opsets, or None if onnx has none."""
    domain = domain_of(node)
    return _schema(node.op_type, domain, versions.get(domain, onnx.defs.onnx_opset_version()))


@cache
def _schema(op: str, domain: str, version: int) -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(op, version, domain)
    except (onnx.defs.SchemaError, TypeError):
        return None


def function_id(function: FunctionProto) -> tuple[str, str, str]:
    """The domain, name and overload, which together identify a local function."""
    return function.domain, function.name, function.overload


def copied(proto: Any) -> Any:
    copy = type(proto)()
    copy.CopyFrom(proto)
    return copy


def delete(repeated: Any, dropped: Iterable[int]) -> None:
    """Delete entries of a repeated field by their indices."""
    for index in sorted(set(dropped), reverse=True):
        del repeated[index]
