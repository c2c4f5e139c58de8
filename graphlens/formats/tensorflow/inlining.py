"""Builds the graph that the worker runs: a copy of the model in which plain function calls are inlined.

Inlining makes the tensors inside functions fetchable. The copy refers to nodes by number, so repeated names do no harm.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from tensorboard.compat.proto.node_def_pb2 import NodeDef

from ...graph.records import Graph, Node, TensorId, Use, UseSite
from .effects import changes_state, why_never_run
from .read import ParsedGraphDef
from .tensors import Proto

Port = tuple[int, int]
"""An output in the inlined graph: (operation, slot)."""

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_MAX_DEPTH, _MAX_OPERATIONS = 32, 200_000


@dataclass(eq=False)
class Operation:
    """One node of the inlined graph. A node of the model has one for each call that reaches it."""

    id: int
    node: Node
    """The node that it stands for, or helps."""
    proto: Proto
    """Its op and attributes."""
    context: str = ""
    """The calls that lead to it."""
    inputs: list[Port] = field(default_factory=list)
    control_inputs: list[int] = field(default_factory=list)
    tensors: dict[int, TensorId] = field(default_factory=dict)
    """The model's tensor that each slot holds."""
    calls: list[int] = field(default_factory=list)
    """The functions that run out of sight within it, at any depth."""
    changes_state: bool = False
    obstacle: str | None = None
    """Why it cannot run."""

    @property
    def needs(self) -> list[int]:
        """The ids of the operations that must finish before this one starts."""
        return [operation for operation, _ in self.inputs] + self.control_inputs


class InlinedGraph:
    """The operations that stand for a model, with a placeholder for each tensor that is fed.

    `all` lists them by id, `main` maps the main graph's node ids to them, and `feeds` has the placeholders.
    """

    def __init__(self, parsed: ParsedGraphDef, fed: Collection[TensorId]) -> None:
        self._parsed, self._network = parsed, parsed.network
        self.all: list[Operation] = []
        self.feeds: dict[TensorId, Operation] = {}
        self._faults: dict[int, str | None] = {}
        for ref in fed:
            node = self._network.nodes[ref[0]]
            outputs = parsed.ops.outputs(parsed.protos[node.id])
            self.feeds[ref] = self.add(node, "Placeholder", dtype={"type": outputs[ref[1]].dtype if outputs else 0})
        self.main = self._add_graph(self._network.main, "", (), None)

    def add(self, node: Node, op: str, context: str = "", **attrs: Proto) -> Operation:
        """Appends an operation that has no inputs yet, and returns it."""
        self.all.append(Operation(len(self.all), node, NodeDef(op=op, attr=attrs), context))
        return self.all[-1]

    def _add_graph(
        self, graph: Graph, context: str, callers: tuple[int, ...], start: Operation | None
    ) -> dict[int, Operation]:
        nodes = self._network.nodes_of(graph)
        operations = {node.id: self._add_node(node, context) for node in nodes}
        for node in nodes:
            operation = operations[node.id]
            if operation in self.feeds.values():
                continue
            for slot, use in node.inputs.items():
                self._connect(operation, UseSite(graph.id, node.id, slot), use, operations)
            operation.control_inputs = [operations[other].id for other in node.control_inputs]
            operation.obstacle = operation.obstacle or self._own_fault(node) or self._unordered_outputs(node)
            if start and not operation.inputs:
                operation.control_inputs.append(start.id)
            if not operation.obstacle and self._can_inline(node, callers):
                self._inline(operation, callers)
            elif node.bodies:
                self._keep_as_call(operation)
        return operations

    def _add_node(self, node: Node, context: str) -> Operation:
        if len(node.outputs) == 1 and (node.id, 0) in self.feeds:
            return self.feeds[node.id, 0]
        operation = self.add(node, "Identity", context)  # Which a function's argument remains.
        operation.proto = self._parsed.protos.get(node.id, operation.proto)
        operation.tensors = {ref[1]: ref for ref in node.refs}
        operation.changes_state = changes_state(node.op)
        return operation

    def _connect(self, operation: Operation, site: UseSite, use: Use, operations: dict[int, Operation]) -> None:
        if use.source in self.feeds:
            operation.inputs.append((self.feeds[use.source].id, 0))
        elif use.source:
            operation.inputs.append((operations[use.source[0]].id, use.source[1]))
        else:
            operation.obstacle = self._unbound(site, use)

    def _unbound(self, site: UseSite, use: Use) -> str:
        fault = "several tensors answer to" if use.candidates else "does not exist"
        return f"{self._network.describe(site)} is {use.name!r}, which {fault}"

    def _own_fault(self, node: Node) -> str | None:
        parsed = self._parsed
        if node.id not in parsed.protos:
            return None
        if effect := why_never_run(parsed.protos[node.id]):
            return f"{node.title} {effect}, so it is never run"
        if node.kind == "input":
            return f"{node.title} is not fed, as it is no input of this signature"
        for name, targets in parsed.control_sources[node.id].items():
            if len(targets) != 1:
                fault = "several nodes answer to" if targets else "is no node"
                return f"{node.title} waits for {name!r}, which {fault}"
        return self._ambiguous_call(node)

    def _unordered_outputs(self, node: Node) -> str | None:
        """A function refers to outputs by name and the copy by slot, so inlining needs the op's definition."""
        is_unknown = node.graph and node.id in self._parsed.guessed
        return f"the order of the outputs of {node.title} is unknown" if is_unknown else None

    def _ambiguous_call(self, node: Node) -> str | None:
        named: dict[str, Proto] = {}
        for function in (self._parsed.functions[body] for body in node.bodies):
            if named.setdefault(function.signature.name, function) is not function and function not in named.values():
                return f"{node.title} calls {function.signature.name!r}, which several functions answer to"
        return None

    def _can_inline(self, node: Node, callers: tuple[int, ...]) -> bool:
        """Whether inlining is sure to mean the same as the call, and stays within the size limits."""
        is_too_much = len(callers) > _MAX_DEPTH or len(self.all) > _MAX_OPERATIONS
        if len(node.bodies) != 1 or node.bodies[0] in callers or is_too_much:
            return False
        body, function = self._network.graphs[node.bodies[0]], self._parsed.functions[node.bodies[0]]
        return (
            node.op in (*_CALLS, body.name)
            and not function.signature.attr
            and (len(node.inputs), len(node.outputs)) == (len(body.inputs), len(body.outputs))
            and not any(inner.op in ("Switch", "RefSwitch") for inner in self._network.nodes_of(body))
        )

    def _inline(self, call: Operation, callers: tuple[int, ...]) -> None:
        """The body starts once all that the call needs is there, and the call ends after the body's side effects."""
        node = call.node
        body, function = self._network.graphs[node.bodies[0]], self._parsed.functions[node.bodies[0]]
        start = self.add(node, "NoOp")
        start.control_inputs, first = call.needs, len(self.all)
        context = " > ".join(filter(None, [call.context, f"{node.name} (node {node.id})"]))
        operations = self._add_graph(body, context, (*callers, body.id), start)
        for number, port, argument in zip(body.nodes, call.inputs, function.signature.input_arg, strict=False):
            operations[number].inputs = [port]
            operations[number].proto.attr["T"].type = argument.type
        types = {"T": {"list": {"type": [argument.type for argument in function.signature.output_arg]}}}
        call.proto, call.inputs = NodeDef(op="IdentityN", attr=types) if body.outputs else NodeDef(op="NoOp"), []
        for position, use in enumerate(body.outputs):
            self._connect(call, UseSite(body.id, None, position), use, operations)
        named = self._parsed.namespaces[body.id].nodes
        effects = [operations[number] for name in function.control_ret.values() for number in named.get(name, ())]
        effects += [operation for operation in operations.values() if operation.changes_state]
        call.control_inputs = sorted({start.id, *(operation.id for operation in effects)})
        call.changes_state = any(operation.changes_state for operation in self.all[first:])

    def _keep_as_call(self, operation: Operation) -> None:
        """TensorFlow runs these functions as the file has them, so a fault anywhere in them stops the node."""
        operation.calls = list(operation.node.bodies)
        for body in operation.calls:
            nodes = self._network.nodes_of(self._network.graphs[body])
            operation.calls += [
                new for new in {inner for node in nodes for inner in node.bodies} if new not in operation.calls
            ]
            operation.changes_state |= any(changes_state(node.op) for node in nodes)
            if body not in self._faults:
                self._faults[body] = next(filter(None, self._faults_in(self._network.graphs[body])), None)
            operation.obstacle = operation.obstacle or self._faults[body]

    def _faults_in(self, body: Graph) -> Iterable[str | None]:
        for name, namesakes in self._parsed.namespaces[body.id].nodes.items():
            if len(namesakes) > 1:
                yield f"several nodes of {body.title} are named {name!r}"
        for node in self._network.nodes_of(body):
            yield self._own_fault(node)
            for slot, use in node.inputs.items():
                yield None if use.source else self._unbound(UseSite(body.id, node.id, slot), use)
