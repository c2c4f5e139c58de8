"""From an exported program to nodes and slots.

The graphs differ from the file's in three ways. Blocks that only switch gradients or autocast off are inlined.
Assertions about a tensor's dtype and device are left out. A tensor that is read after an in-place change to memory that
it shares gets a second node, so that each tensor has one value and the wiring shows what that depends on.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ...graph.network import Network
from ...graph.origin import Module, Origin, module_scope
from ...graph.records import Graph, Kind, Node, Slot, TensorId, Use
from ..torch_metadata import modules, source_line
from . import schema
from .arguments import Variable, decoded, shown
from .calls import MUTATED, Call, Operand, Subgraph, leaves
from .meanings import OPS, base_name, is_in_place, may_alias

_WEIGHTS = {"parameter": "Parameter", "buffer": "Buffer", "tensor_constant": "Constant"}
_ROLES = {"cond": ("true branch", "false branch"), "while_loop": ("condition", "body")}

Names = dict[str, TensorId]


@dataclass
class ParsedProgram:
    """A network, and what running it needs besides."""

    network: Network
    calls: dict[int, Call] = field(default_factory=dict)
    numbers: set[TensorId] = field(default_factory=set)
    """The tensors that are Python numbers to torch, such as sizes."""
    arguments: list[tuple[str, Any]] = field(default_factory=list)
    """The flattened arguments of `forward`, by name: a Variable, or the value that the export fixed."""
    returned: list[int] = field(default_factory=list)
    """For each output, its place among the flattened results of `forward`, which may include None and constants."""
    changed: list[str] = field(default_factory=list)
    """The buffers, parameters and inputs that a call changes."""


@dataclass(eq=False)
class _Memory:
    """What several tensors may share. `writes` lists the results of the in-place operators that have changed it."""

    writes: list[TensorId] = field(default_factory=list)


def read_program(program: schema.Program, label: str) -> ParsedProgram:
    """Damage raises ValueError."""
    reader = _Reader(label)
    reader.read_main(program.graph_module)
    return reader.parsed


class _Reader:
    def __init__(self, label: str) -> None:
        self._network = Network(label, OPS)
        self.parsed = ParsedProgram(self._network)
        self._metadata: dict[int, dict[str, str]] = {}
        self._network.read_origin = partial(_origin, self._metadata)
        self._memory: dict[TensorId, tuple[_Memory, int]] = {}
        """Each tensor's memory, and how many writes to it the tensor's value includes."""
        self._successors: dict[TensorId, TensorId] = {}

    def read_main(self, module: schema.GraphModule) -> None:
        source, signature, parsed = module.graph, module.signature, self.parsed
        if (len(source.inputs), len(source.outputs)) != (len(signature.input_specs), len(signature.output_specs)):
            raise ValueError("its signature does not fit its graph")
        graph, names = self._network.add_graph("forward", "main"), Names()
        for value, (kind, spec) in zip(
            map(decoded, source.inputs), map(schema.alternative, signature.input_specs), strict=True
        ):
            if kind in _WEIGHTS and isinstance(value, Variable):
                names[value.name] = self._add_source(graph, source, "constant", _WEIGHTS[kind], value, spec.target)
            elif kind in ("user_input", "constant_input"):
                parsed.arguments.append((value.name if isinstance(value, Variable) else spec.name, value))
                self._add_input(graph, source, names, value)
        sources = list(names.values())
        self._add_nodes(graph, source, names)
        parsed.changed = [self._network.slot(ref).name for ref in sources if self._memory[ref][0].writes]
        results = []
        for value, (kind, spec) in zip(
            map(decoded, source.outputs), map(schema.alternative, signature.output_specs), strict=True
        ):
            if kind in ("user_output", "loss_output"):
                results.append(value)
            elif kind.endswith("_mutation") and isinstance(value, Variable):
                node = self._network.nodes[_defined(names, value)[0]]
                node.attrs = partial(dict, node.attrs(), written_to=spec.target)
                parsed.changed.append(spec.target)
        parsed.returned = [place for place, value in enumerate(results) if isinstance(value, Variable)]
        graph.outputs = [self._use(graph, _defined(names, results[place])) for place in parsed.returned]

    def _add_source(
        self, graph: Graph, source: schema.Graph, kind: Kind, op: str, value: Variable, name: str
    ) -> TensorId:
        node = self._network.add_node(graph, kind, op, value.name, outputs={0: Slot(name, *value.type(source))})
        self._memory[node.id, 0] = _Memory(), 0
        if value.number:
            self.parsed.numbers.add((node.id, 0))
        return node.id, 0

    def _add_input(self, graph: Graph, source: schema.Graph, names: Names, value: Any) -> None:
        if isinstance(value, Variable):
            names[value.name] = self._add_source(graph, source, "input", "Input", value, value.name)
            graph.inputs.append(Use(value.name, names[value.name]))

    def _add_nodes(self, graph: Graph, source: schema.Graph, names: Names) -> None:
        for index, entry in enumerate(source.nodes):
            op, values = entry.target.removeprefix("torch.ops."), [decoded(each.arg) for each in entry.inputs]
            results = list(leaves([decoded(each) for each in entry.outputs]))
            if block := self._inlined_block(graph, op, values):
                self._inline(graph, names, block, values[values.index(block) + 1 :], results)
            elif base_name(op) != "_assert_tensor_metadata":
                node = self._add_call(graph, names, entry, op, values)
                node.file_index = index
                self._add_results(node, source, names, results)

    def _inlined_block(self, graph: Graph, op: str, values: list[Any]) -> schema.GraphArgument | None:
        match base_name(op), values:
            case "wrap_with_set_grad_enabled", [_, schema.GraphArgument() as block, *_]:
                return block
            case "wrap_with_autocast", [_, _, False, _, schema.GraphArgument() as block, *_] if graph.id == 0:
                return block  # A subgraph may run under autocast, which this block then has to switch off.
        return None

    def _inline(
        self, graph: Graph, names: Names, block: schema.GraphArgument, given: list[Any], results: list[Any]
    ) -> None:
        inner = _rebound(list(map(decoded, block.graph.inputs)), list(leaves(given)), names)
        self._add_nodes(graph, block.graph, inner)
        if block.graph.outputs:
            names.update(_rebound(results, list(map(decoded, block.graph.outputs)), inner))

    def _add_call(self, graph: Graph, names: Names, entry: schema.Node, op: str, values: list[Any]) -> Node:
        uses: list[Use] = []

        def bound(value: Any) -> Any:
            if isinstance(value, Variable):
                uses.append(self._use(graph, _defined(names, value)))
                return Operand(len(uses) - 1)
            return [bound(item) for item in value] if isinstance(value, list) else value

        arguments, attributes = list(map(bound, values)), {}
        scope = module_scope(module.name for module in _modules(entry.metadata))
        node = self._network.add_node(graph, "op", op, entry.name or "", scope, inputs=dict(enumerate(uses)))
        call = self.parsed.calls[node.id] = Call([], {})
        for place, (each, value, argument) in enumerate(zip(entry.inputs, values, arguments, strict=True)):
            if isinstance(value, schema.GraphArgument):
                argument = self._add_body(node, value)
            elif not _is_wiring(value):
                attributes[each.name or f"argument {place}"] = shown(value)
            if each.kind == schema.KEYWORD:
                call.kwargs[each.name] = argument
            else:
                call.args.append(argument)
        node.attrs, self._metadata[node.id] = attributes.copy, entry.metadata
        return node

    def _add_results(self, node: Node, source: schema.Graph, names: Names, results: list[Any]) -> None:
        first = node.inputs[0].source if node.inputs else None
        shared = self._memory[first][0] if first and may_alias(node.op) else None
        for slot, value in enumerate(results):
            if isinstance(value, Variable):
                ref = names[value.name] = node.id, slot
                node.name, node.outputs[slot] = node.name or value.name, Slot(value.name, *value.type(source))
                if shared and is_in_place(node.op) and base_name(node.op) != "detach_":
                    shared.writes.append(ref)
                self._memory[ref] = (shared, len(shared.writes)) if shared else (_Memory(), 0)
                if value.number:
                    self.parsed.numbers.add(ref)

    def _add_body(self, owner: Node, body: schema.GraphArgument) -> Subgraph:
        roles = _ROLES.get(base_name(owner.op), ())[len(owner.bodies) :]
        graph, names = self._network.add_graph(body.name, roles[0] if roles else "body", owner.id), Names()
        for value in map(decoded, body.graph.inputs):
            self._add_input(graph, body.graph, names, value)
        self._add_nodes(graph, body.graph, names)
        results = leaves([decoded(each) for each in body.graph.outputs])
        graph.outputs = [self._use(graph, _defined(names, value)) for value in results if isinstance(value, Variable)]
        return Subgraph(graph.id)

    def _use(self, graph: Graph, ref: TensorId) -> Use:
        """A use of the tensor as it is by now."""
        original, ref = ref, self._successors.get(ref, ref)
        memory, seen = self._memory[ref]
        if writes := memory.writes[seen:]:
            last, old = self._network.nodes[writes[-1][0]], self._network.slot(original)
            name, inputs = f"{old.name}@{last.name}", [Use(self._network.slot(r).name, r) for r in (ref, *writes)]
            node = self._network.add_node(
                graph, "op", MUTATED, name, last.scope, None, dict(enumerate(inputs)), {0: Slot(name, *old.type)}
            )
            ref = self._successors[original] = node.id, 0
            self._memory[ref], self._metadata[node.id] = (memory, len(memory.writes)), self._metadata[last.id]
            self.parsed.calls[node.id] = Call([Operand(0)], {})
        return Use(self._network.slot(ref).name, ref)


def _defined(names: Names, variable: Variable) -> TensorId:
    if variable.name not in names:
        raise ValueError(f"{variable.name!r} is read, but nothing before defines it")
    return names[variable.name]


def _rebound(targets: list[Any], values: list[Any], names: Names) -> Names:
    """The tensors that `values` mean in `names`, under the names of `targets`."""
    pairs = zip(targets, values, strict=True)
    return {
        new.name: _defined(names, old) for new, old in pairs if isinstance(new, Variable) and isinstance(old, Variable)
    }


def _is_wiring(value: Any) -> bool:
    """Whether a node's inputs tell all about this argument."""
    return all(isinstance(leaf, Variable) for leaf in leaves(value))


def _modules(metadata: dict[str, str]) -> tuple[Module, ...]:
    """torch writes "key,dotted name,class" for each enclosing module, and joins them with semicolons."""
    entries = (entry.split(",") for entry in metadata.get("nn_module_stack", "").split(";"))
    return modules((parts[1], parts[2]) for parts in entries if len(parts) == 3)


def _origin(metadata: dict[int, dict[str, str]], node: Node) -> Origin | None:
    if (notes := metadata.get(node.id)) is None:
        return None
    origin = Origin(_modules(notes), source_line(notes.get("stack_trace", "")), node.name, node.op)
    return origin if str(origin) else None
