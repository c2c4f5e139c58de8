"""From a module's functions to graphs, nodes and slots.

A binding that computes something is a node, named after its variable, with a slot for each tensor in its result. Tuples
are only wiring: making one adds no node, and the variable that first takes an item out of a result names that slot.

A tuple parameter gives inputs like `pair[0]`, and constants are `const[0]` and so on. Shapes and numbers are int64
vectors and scalars or, as an operator's arguments, attributes like `argument 1`. A `call_tir` has its kernel as `op`,
and a `kernel_hash` of what that does. A call of a Relax function has the op `@name`.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from typing import Any, Literal, NamedTuple

from ...errors import GraphLensError
from ...graph.network import Network
from ...graph.records import Graph, Node, Slot, TensorId, Use
from ...naming import spelling
from .literals import Path, kernel_digest, leaf_types, shown
from .meanings import OPS
from .objects import Object

FUNCTION = "relax.expr.Function"
MAX_TUPLE = 100_000

_CALLS_BY_NAME = {
    "relax.call_tir", "relax.call_tir_inplace", "relax.call_tir_with_grad",
    "relax.call_dps_packed", "relax.call_pure_packed", "relax.call_inplace_packed",
}  # fmt: skip
"""Operators whose first argument is the kernel or the packed function to call."""

Operand = TensorId | Object | list["Operand"]
"""What an expression stands for: a tensor, a literal such as a shape, or a tuple of such."""
Variables = ChainMap[Object, Operand]


class Site(NamedTuple):
    """Where in its function or branch a tensor's value can be read."""

    part: Literal["parameters", "variable", "arguments", "result"]
    binding: int | None = None
    """Whose variable or arguments, counting through all blocks."""
    path: Path = ()


@dataclass
class ParsedModule:
    """A network, and what running it needs besides."""

    network: Network
    functions: dict[str, int] = field(default_factory=dict)
    """The graph of each function that is called."""
    constants: dict[TensorId, Object] = field(default_factory=dict)
    sites: dict[TensorId, Site] = field(default_factory=dict)
    """For every other tensor."""


def read_module(functions: dict[str, Object], entry: str, label: str) -> ParsedModule:
    """Reads the function `entry`, and those that it calls. Damage raises ValueError."""
    reader = _Reader(functions, label)
    reader.read_from(entry)
    return reader.parsed


def attributes_of(function: Object) -> dict[str, Object]:
    attrs = function["attrs"]
    return {key.text(): value for key, value in attrs["__dict__"].pairs()} if attrs else {}


class _Reader:
    def __init__(self, functions: dict[str, Object], label: str) -> None:
        self._functions, self._network = functions, Network(label, OPS)
        self.parsed = ParsedModule(self._network)
        self._unread: list[Graph] = []
        self._constants: dict[tuple[int, Object], TensorId] = {}
        self._unlabelled: set[TensorId] = set()
        """The constants, and the items of tuple results, that no variable has named yet."""
        self._digest = cache(kernel_digest)

    def read_from(self, entry: str) -> None:
        self._unread.append(self._network.add_graph(entry, "main"))
        for graph in self._unread:  # It grows meanwhile.
            self._read_function(graph, self._functions[graph.name], ChainMap())
        self._network.numbered = set(self._network.refs()).difference(self._network.input_positions)
        self._network.imported_names = spelling.relax
        kernels = {node.op for node in self._network.nodes if node.op in self._functions}
        self._network.lowering = bool(kernels) + any(name.startswith("fused_") for name in kernels)

    def _read_function(self, graph: Graph, function: Object, variables: Variables) -> None:
        parameters = list(function["params"])
        weights = _stored_parameters(function, len(parameters)) if graph.id == 0 else {}
        for place, parameter in enumerate(parameters):
            refs = []
            for path, type in leaf_types(parameter["ty"]):
                name, weight = _item_name(parameter["name"].text(), path), None if path else weights.get(place)
                node = self._network.add_node(graph, "constant" if weight else "input", "Parameter", name)
                node.outputs[0] = Slot(name, *type)
                refs.append(ref := (node.id, 0))
                graph.inputs.append(Use(name, ref))
                if weight:
                    self.parsed.constants[ref] = weight
                else:
                    self.parsed.sites[ref] = Site("parameters", None, (place, *path))
            variables[parameter] = _nested(parameter["ty"], iter(refs))
        self._read_sequence(graph, function["body"], variables)

    def _read_sequence(self, graph: Graph, sequence: Object, variables: Variables) -> None:
        bindings = (binding for block in sequence["blocks"] for binding in block["bindings"])
        for number, binding in enumerate(bindings):
            self._read_binding(graph, binding, number, variables)
        result = self._operand(graph, sequence["body"], variables)
        graph.outputs = self._uses(self._computed(graph, result, "result", Site("result")))

    def _read_binding(self, graph: Graph, binding: Object, number: int, variables: Variables) -> None:
        variable, value = binding["var"], binding["value"]
        name, site = variable["name"].text(), Site("variable", number)

        def add(op: str, operands: Operand, attrs: dict[str, Any] | None = None) -> Node:
            node = self._add_node(graph, op, name, variable["ty"], site, operands, attrs or {})
            variables[variable] = _nested(variable["ty"], iter(node.refs))
            return node

        operand = partial(self._operand, graph, variables=variables)
        if binding.type == "relax.expr.MatchCast":
            add("match_cast", operand(value))
        elif value.type == "relax.expr.If":
            node = add("If", operand(value["cond"]))
            for role, part in (("then_branch", "true_branch"), ("else_branch", "false_branch")):
                self._read_sequence(self._network.add_graph(name, role, node.id), value[part], variables.new_child())
        elif value.type == FUNCTION:
            body = self._network.add_graph(name, "body", add("Function", []).id)
            self._read_function(body, value, variables.new_child())
        elif value.type == "ir.Call" and not _is_arithmetic(value):
            op, operands, attrs = self._call(graph, value, number, variables)
            called = filter(None, map(self._called_graph, [value["op"], *value["args"]]))
            add(op, operands, attrs).bodies = tuple(dict.fromkeys(called))
        elif value.type == "ir.TupleGetItem" and not isinstance(whole := operand(value["tuple_value"]), list):
            add("TupleGetItem", whole, {"index": value.plain("index", int)})  # Of a value whose type is unknown.
        elif isinstance(same := operand(value), tuple) and not self._takes_name(graph, same, name):
            add("Alias", same)
        else:
            variables[variable] = self._computed(graph, same, name, site)

    def _takes_name(self, graph: Graph, ref: TensorId, name: str) -> bool:
        """Gives the tensor a variable's name, unless it has one or belongs to another graph."""
        if ref not in self._unlabelled or self._network.graph_of(ref) is not graph:
            return False
        self._unlabelled.remove(ref)
        self._network.slot(ref).name = name
        return True

    def _call(
        self, graph: Graph, call: Object, number: int, variables: Variables
    ) -> tuple[str, Operand, dict[str, Any]]:
        """A call's operator, operands and attributes."""
        callee, arguments = call["op"], list(call["args"])
        attrs = {name: shown(value) for name, value in call["attrs"].fields().items()} if call["attrs"] else {}
        if callee.type == "ir.Op" and callee.text() in _CALLS_BY_NAME and arguments:
            attrs["called_by"], callee = callee.text(), arguments.pop(0)
        operands: list[Operand] = [self._operand(graph, argument, variables) for argument in arguments]
        if callee.type == "ir.Var":
            return "Call", [self._operand(graph, callee, variables), operands], attrs
        if (op := _global_name(callee)).endswith(".alloc_tensor"):
            raise GraphLensError(
                f"{self._network.label}: is lowered so far that kernels write into allocated memory, and its variables "
                "no longer tell what flows where. Save it before relax.transform.CallTIRRewrite."
            )
        if self._called_graph(callee):  # Each parameter gets a tensor, so that the two lists pair up.
            return f"@{op}", self._computed(graph, operands, "", Site("arguments", number)), attrs
        if callee.type == "ir.GlobalVar" and op in self._functions:
            attrs["kernel_hash"] = self._digest(self._functions[op])
        for place, (argument, operand) in enumerate(zip(arguments, operands, strict=True)):
            if any(isinstance(leaf, Object) for leaf in _leaves(operand)):
                attrs[f"argument {place}"] = shown(argument)
        return op, operands, attrs

    def _called_graph(self, expression: Object) -> int | None:
        """The graph of the Relax function that an expression names, if it names one."""
        name = _global_name(expression) if expression.type == "ir.GlobalVar" else ""
        if name not in self._functions or self._functions[name].type != FUNCTION:
            return None
        if name not in self.parsed.functions:
            self._unread.append(self._network.add_graph(name, "function"))
            self.parsed.functions[name] = self._unread[-1].id
        return self.parsed.functions[name]

    def _operand(self, graph: Graph, expression: Object, variables: Variables) -> Operand:
        match expression.type:
            case "ir.Var" if expression in variables:
                return variables[expression]
            case "ir.Var" if expression["ty"].type != "ir.PrimType":  # That would be a symbol of some shape.
                raise ValueError(f"{expression['name'].text()!r} is read, but nothing before defines it")
            case "ir.Tuple":
                return [self._operand(graph, item, variables) for item in expression["fields"]]
            case "ir.TupleGetItem":
                whole, place = (
                    self._operand(graph, expression["tuple_value"], variables),
                    expression.plain("index", int),
                )
                if not isinstance(whole, list) or not 0 <= place < len(whole):
                    raise ValueError(f"{expression} takes an item that its tuple does not have")
                return whole[place]
            case "ir.GenericConst" if (data := _constant_data(expression)).type == "ffi.Tensor":
                if (graph.id, expression) not in self._constants:
                    self._constants[graph.id, expression] = self._add_constant(graph, expression["ty"], data)
                return self._constants[graph.id, expression]
            case "ir.Call" | "relax.expr.If" | "relax.expr.SeqExpr" | "relax.expr.Function":
                if not _is_arithmetic(expression):
                    raise GraphLensError(
                        f"{self._network.label}: has nested expressions. Apply relax.transform.Normalize() to it first."
                    )
        return expression

    def _computed(self, graph: Graph, operand: Operand, name: str, site: Site) -> Operand:
        """The operand with a node for each literal in it, where every item must be a tensor of the network."""
        if isinstance(operand, list):
            if not any(isinstance(leaf, Object) for leaf in _leaves(operand)):
                return operand
            return [
                self._computed(graph, item, name, site._replace(path=(*site.path, place)))
                for place, item in enumerate(operand)
            ]
        if not isinstance(operand, Object):
            return operand
        name = name and _item_name(name, site.path)
        node = self._add_node(graph, "Literal", name, operand["ty"], site, [], {"value": shown(operand)})
        node.bodies = tuple(filter(None, [self._called_graph(operand)]))
        return _nested(operand["ty"], iter(node.refs))

    def _add_constant(self, graph: Graph, ty: Object, data: Object) -> TensorId:
        name = f"const[{len(self._constants)}]"
        type = dict(leaf_types(ty)).get((), (None, None))
        ref = self._network.add_node(graph, "constant", "Constant", name, outputs={0: Slot(name, *type)}).id, 0
        self.parsed.constants[ref] = data
        self._unlabelled.add(ref)
        return ref

    def _add_node(
        self, graph: Graph, op: str, name: str, ty: Object, site: Site, operands: Operand, attrs: dict[str, Any]
    ) -> Node:
        inputs = dict(enumerate(self._uses(operands)))
        node = self._network.add_node(graph, "op", op, name, (), site.binding, inputs, attrs=attrs.copy)
        for slot, (path, type) in enumerate(leaf_types(ty)):
            node.outputs[slot] = Slot(_item_name(name, path), *type)
            self.parsed.sites[node.id, slot] = site._replace(path=(*site.path, *path))
            if path:
                self._unlabelled.add((node.id, slot))
        return node

    def _uses(self, operand: Operand) -> list[Use]:
        """A tensor keeps the name under which it is first read."""
        refs = [leaf for leaf in _leaves(operand) if isinstance(leaf, tuple)]
        self._unlabelled.difference_update(refs)
        return [Use(self._network.slot(ref).name, ref) for ref in refs]


def _stored_parameters(function: Object, count: int) -> dict[int, Object]:
    """By place, the weights that an importer keeps in the attribute `params`, for the parameters after the inputs."""
    attrs = attributes_of(function)
    weights = list(attrs["params"]) if "params" in attrs else []
    first = shown(attrs.get("num_input"))
    if first != count - len(weights) or any(weight.type != "ffi.Tensor" for weight in weights):
        return {}
    return dict(enumerate(weights, count - len(weights)))


def _constant_data(constant: Object) -> Object:
    return constant["data" if constant.table.release == "0.26" else "value"]


def _global_name(callee: Object) -> str:
    if callee.type == "ir.Op":
        return callee.text()
    return callee["name_hint" if callee.type == "ir.GlobalVar" else "global_symbol"].text()


def _is_arithmetic(expression: Object) -> bool:
    """Whether it is a call within a formula of sizes, such as `if_then_else`."""
    if expression.type != "ir.Call" or expression["op"].type != "ir.Op":
        return False
    return expression["ty"].type == "ir.PrimType" and not expression["op"].text().startswith("relax.")


def _item_name(name: str, path: Path) -> str:
    return name + "".join(f"[{place}]" for place in path)


def _nested(ty: Object, refs: Iterator[TensorId]) -> Operand:
    """The tensors, arranged as the type's tuples are."""
    return [_nested(item, refs) for item in ty["fields"]] if ty.type == "ir.TupleType" else next(refs)


def _leaves(operand: Operand) -> list[TensorId | Object]:
    def parts(operand: Operand) -> Iterator[Operand]:
        yield operand
        for item in operand if isinstance(operand, list) else ():
            yield from parts(item)

    found = list(islice(parts(operand), MAX_TUPLE + 1))
    if len(found) > MAX_TUPLE:
        raise ValueError(f"a tuple has more than {MAX_TUPLE:,} items")
    return [part for part in found if not isinstance(part, list)]
