"""The private copy that runs: one flat graph with unique names, in which plain function calls are written out."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from tensorboard.compat.proto.node_def_pb2 import NodeDef

from ...graph.records import Graph, Node, Ref, Site, Use
from .effects import changes_state, why_never_run
from .read import Reading
from .tensors import Proto

Port = tuple[int, int]
"""An output of the private copy: (step, slot)."""

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_MAX_DEPTH, _MAX_STEPS = 32, 200_000


@dataclass(eq=False)
class Step:
    id: int
    node: Node
    """The node that it stands for, or helps."""
    proto: Proto
    """Its op and attributes."""
    context: str = ""
    """The calls that lead to it."""
    inputs: list[Port] = field(default_factory=list)
    after: list[int] = field(default_factory=list)
    shows: dict[int, Ref] = field(default_factory=dict)
    """The model's tensor that each slot holds."""
    calls: list[int] = field(default_factory=list)
    """The functions that run out of sight within it, at any depth."""
    changes_state: bool = False
    obstacle: str | None = None
    """Why it cannot run."""

    @property
    def needs(self) -> list[int]:
        return [step for step, _ in self.inputs] + self.after


class Steps:
    def __init__(self, reading: Reading, fed: Collection[Ref]) -> None:
        self._reading, self._network = reading, reading.network
        self.all: list[Step] = []
        self.feeds: dict[Ref, Step] = {}
        self._faults: dict[int, str | None] = {}
        for ref in fed:
            node = self._network.nodes[ref[0]]
            outputs = reading.ops.outputs(reading.protos[node.id])
            self.feeds[ref] = self.add(node, "Placeholder", dtype={"type": outputs[ref[1]].dtype if outputs else 0})
        self.main = self._add_graph(self._network.main, "", (), None)

    def add(self, node: Node, op: str, context: str = "", **attrs: Proto) -> Step:
        self.all.append(Step(len(self.all), node, NodeDef(op=op, attr=attrs), context))
        return self.all[-1]

    def _add_graph(self, graph: Graph, context: str, callers: tuple[int, ...], entry: Step | None) -> dict[int, Step]:
        nodes = self._network.nodes_of(graph)
        steps = {node.id: self._add_node(node, context) for node in nodes}
        for node in nodes:
            step = steps[node.id]
            if step in self.feeds.values():
                continue
            for slot, use in node.inputs.items():
                self._connect(step, Site(graph.id, node.id, slot), use, steps)
            step.after = [steps[other].id for other in node.after]
            step.obstacle = step.obstacle or self._own_fault(node)
            if entry and not step.inputs:
                step.after.append(entry.id)
            if not step.obstacle and self._can_write_out(node, callers):
                self._write_out(step, callers)
            elif node.bodies:
                self._keep_closed(step)
        return steps

    def _add_node(self, node: Node, context: str) -> Step:
        if len(node.outputs) == 1 and (node.id, 0) in self.feeds:
            return self.feeds[node.id, 0]
        step = self.add(node, "Identity", context)  # Which a function's argument remains.
        step.proto = self._reading.protos.get(node.id, step.proto)
        step.shows = {ref[1]: ref for ref in node.refs}
        step.changes_state = changes_state(node.op)
        return step

    def _connect(self, step: Step, site: Site, use: Use, steps: dict[int, Step]) -> None:
        if use.source in self.feeds:
            step.inputs.append((self.feeds[use.source].id, 0))
        elif use.source:
            step.inputs.append((steps[use.source[0]].id, use.source[1]))
        else:
            step.obstacle = self._unbound(site, use)

    def _unbound(self, site: Site, use: Use) -> str:
        fault = "several tensors answer to" if use.candidates else "does not exist"
        return f"{self._network.describe(site)} is {use.name!r}, which {fault}"

    def _own_fault(self, node: Node) -> str | None:
        reading = self._reading
        if node.id not in reading.protos:
            return None
        if effect := why_never_run(reading.protos[node.id]):
            return f"{node.title} {effect}, so it is never run"
        if node.kind == "input":
            return f"{node.title} is not fed, as it is no input of this signature"
        if node.graph and node.id in reading.guessed:
            return f"the order of the outputs of {node.title} is unknown"
        for name, targets in reading.waits[node.id].items():
            if len(targets) != 1:
                fault = "several nodes answer to" if targets else "is no node"
                return f"{node.title} waits for {name!r}, which {fault}"
        return self._ambiguous_call(node)

    def _ambiguous_call(self, node: Node) -> str | None:
        named: dict[str, Proto] = {}
        for function in (self._reading.functions[body] for body in node.bodies):
            if named.setdefault(function.signature.name, function) is not function and function not in named.values():
                return f"{node.title} calls {function.signature.name!r}, which several functions answer to"
        return None

    def _can_write_out(self, node: Node, callers: tuple[int, ...]) -> bool:
        """Only where the copy is sure to mean the same as the call."""
        is_too_much = len(callers) > _MAX_DEPTH or len(self.all) > _MAX_STEPS
        if len(node.bodies) != 1 or node.bodies[0] in callers or is_too_much:
            return False
        body, function = self._network.graphs[node.bodies[0]], self._reading.functions[node.bodies[0]]
        return (
            node.op in (*_CALLS, body.name)
            and not function.signature.attr
            and (len(node.inputs), len(node.outputs)) == (len(body.inputs), len(body.outputs))
            and not any(inner.op in ("Switch", "RefSwitch") for inner in self._network.nodes_of(body))
        )

    def _write_out(self, call: Step, callers: tuple[int, ...]) -> None:
        """The body starts once all that the call needs is there, and the call ends after the body's side effects."""
        node = call.node
        body, function = self._network.graphs[node.bodies[0]], self._reading.functions[node.bodies[0]]
        entry = self.add(node, "NoOp")
        entry.after, first = call.needs, len(self.all)
        context = " > ".join(filter(None, [call.context, f"{node.name} (node {node.id})"]))
        steps = self._add_graph(body, context, (*callers, body.id), entry)
        for number, port, argument in zip(body.nodes, call.inputs, function.signature.input_arg, strict=False):
            steps[number].inputs = [port]
            steps[number].proto.attr["T"].type = argument.type
        types = {"T": {"list": {"type": [argument.type for argument in function.signature.output_arg]}}}
        call.proto, call.inputs = NodeDef(op="IdentityN", attr=types) if body.outputs else NodeDef(op="NoOp"), []
        for position, use in enumerate(body.outputs):
            self._connect(call, Site(body.id, None, position), use, steps)
        named = self._reading.namespaces[body.id].nodes
        effects = [steps[number] for name in function.control_ret.values() for number in named.get(name, ())]
        effects += [step for step in steps.values() if step.changes_state]
        call.after = sorted({entry.id, *(step.id for step in effects)})
        call.changes_state = any(step.changes_state for step in self.all[first:])

    def _keep_closed(self, step: Step) -> None:
        """TensorFlow runs these functions as the file has them, so a fault anywhere in them stops the node."""
        step.calls = list(step.node.bodies)
        for body in step.calls:
            nodes = self._network.nodes_of(self._network.graphs[body])
            step.calls += [new for new in {inner for node in nodes for inner in node.bodies} if new not in step.calls]
            step.changes_state |= any(changes_state(node.op) for node in nodes)
            if body not in self._faults:
                self._faults[body] = next(filter(None, self._faults_in(self._network.graphs[body])), None)
            step.obstacle = step.obstacle or self._faults[body]

    def _faults_in(self, body: Graph) -> Iterable[str | None]:
        for name, namesakes in self._reading.namespaces[body.id].nodes.items():
            if len(namesakes) > 1:
                yield f"several nodes of {body.title} are named {name!r}"
        for node in self._network.nodes_of(body):
            if node.id not in self._reading.guessed:
                yield self._own_fault(node)
            for slot, use in node.inputs.items():
                yield None if use.source else self._unbound(Site(body.id, node.id, slot), use)
