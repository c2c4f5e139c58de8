"""From an exported program to nodes and slots.

The graphs differ from the file's in three ways. Blocks that only switch gradients or autocast off are inlined.
Assertions about a tensor's dtype and device are left out, and so are the tokens that order side effects. A tensor that
is read after an in-place change to memory that it shares gets a second node, so that each tensor has one value and the
wiring shows what that depends on.

Computed sizes are scalar tensors, and results that are None or constant are left out. A buffer's new value has the
attribute `written_to`, and is no output.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

from msgspec import convert, structs

from ...graph.network import Network
from ...graph.origin import Module, Origin, module_scope
from ...graph.records import Graph, Kind, Node, Slot, TensorId, Use
from ..torch_metadata import modules, source_line
from . import schema
from .arguments import Variable, decoded, shown
from .calls import MUTATED, Alias, Call, Operand, Subgraph, leaves
from .effects import Effects, effects
from .meanings import OPS, base_name
from .memory import Memory, Write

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
    memory: Memory = field(default_factory=Memory)
    metas: dict[TensorId, schema.TensorMeta] = field(default_factory=dict)
    written: dict[int, list[int]] = field(default_factory=dict)
    """For each node that changes tensors in place, their input slots."""
    unreturned: dict[TensorId, int] = field(default_factory=dict)
    """Outputs that graphlens adds, for an operand that its node changes but does not return: the operand's slot."""
    signatures: dict[int, tuple[list[Any], list[Any]]] = field(default_factory=dict)
    """Each subgraph's arguments and results, constants included. A tensor is an Operand, which numbers its port."""

    def is_static(self, ref: TensorId) -> bool:
        """Whether the tensor has the same layout for all inputs."""
        meta = self.metas.get(ref)
        return meta is not None and not any(size.as_expr for size in (*meta.sizes, *meta.strides, meta.storage_offset))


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
        self._memory = self.parsed.memory
        self._successors: dict[TensorId, TensorId] = {}
        self._written_values: dict[Write, TensorId] = {}
        self._result_counts: dict[int, int] = {}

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
        parsed.changed = [self._network.slot(ref).name for ref in sources if self._memory.missed(ref)]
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
        self._memory.allocate((node.id, 0))
        self._describe((node.id, 0), source, value)
        return node.id, 0

    def _describe(self, ref: TensorId, source: schema.Graph, value: Variable) -> None:
        if value.number:
            self.parsed.numbers.add(ref)
        elif value.name in source.tensor_values:
            self.parsed.metas[ref] = source.tensor_values[value.name]

    def _add_input(self, graph: Graph, source: schema.Graph, names: Names, value: Any) -> None:
        if isinstance(value, Variable):
            names[value.name] = self._add_source(graph, source, "input", "Input", value, value.name)
            graph.inputs.append(Use(value.name, names[value.name]))

    def _add_nodes(self, graph: Graph, source: schema.Graph, names: Names) -> None:
        for index, entry in enumerate(map(_without_token, source.nodes)):
            op, values = entry.target.removeprefix("torch.ops."), [decoded(each.arg) for each in entry.inputs]
            results = list(leaves([decoded(each) for each in entry.outputs]))
            if block := self._inlined_block(graph, op, values):
                self._inline(graph, names, block, values[values.index(block) + 1 :], results)
            elif base_name(op) != "_assert_tensor_metadata":
                node, done = self._add_call(graph, names, entry, op, values)
                node.file_index = index
                self._add_results(node, source, names, results, done)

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

    def _add_call(
        self, graph: Graph, names: Names, entry: schema.Node, op: str, values: list[Any]
    ) -> tuple[Node, Effects]:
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
        written = set[int]()
        for place, (each, value, argument) in enumerate(zip(entry.inputs, values, arguments, strict=True)):
            if isinstance(value, schema.GraphArgument):
                with self._memory.subgraph(_operands(node), written):
                    argument = self._add_body(node, value, list(leaves(arguments)))
            elif not _is_wiring(value):
                attributes[each.name or f"argument {place}"] = shown(value)
            if each.kind == schema.KEYWORD:
                call.kwargs[each.name] = argument
            else:
                call.args.append(argument)
        node.attrs, self._metadata[node.id] = attributes.copy, entry.metadata
        named = {each.name or str(place): arguments[place] for place, each in enumerate(entry.inputs)}
        if node.bodies:
            return node, Effects(sorted(written), [])
        return node, effects(op, named, [decoded(each) for each in entry.outputs])

    def _add_results(self, node: Node, source: schema.Graph, names: Names, results: list[Any], done: Effects) -> None:
        operands, self._result_counts[node.id] = _operands(node), len(results)
        if written := [slot for slot in done.written if operands[slot] not in self.parsed.numbers]:
            self.parsed.written[node.id] = written
        for slot in written:
            self._memory.write(operands[slot], Write(node.id, slot))
        for slot, value in enumerate(results):
            if isinstance(value, Variable):
                ref = names[value.name] = node.id, slot
                node.name, node.outputs[slot] = node.name or value.name, Slot(value.name, *value.type(source))
                self._describe(ref, source, value)
                if node.bodies:
                    self._share_with_body(node, slot)
                elif (shared := done.shared[slot]) is None:
                    self._memory.allocate(ref)
                else:
                    is_same = shared in written and not done.reshapes
                    self._memory.share(ref, Alias(operands[shared], "same" if is_same else "view"))
                    if shared in written:
                        self._written_values[Write(node.id, shared)] = ref

    def _share_with_body(self, owner: Node, slot: int) -> None:
        """An autocast block can return a view of an operand, or of another result. torch forbids that elsewhere."""
        results = self.parsed.signatures[owner.bodies[0]][1]
        if (
            base_name(owner.op) != "wrap_with_autocast"
            or slot >= len(results)
            or not isinstance(results[slot], Operand)
        ):
            return self._memory.allocate((owner.id, slot))
        inner = self._network.graphs[owner.bodies[0]].outputs[results[slot].slot].source
        assert inner
        return self._memory.share((owner.id, slot), Alias(inner, "subgraph"))

    def _add_body(self, owner: Node, body: schema.GraphArgument, given: list[Any]) -> Subgraph:
        """Every operator with subgraphs takes their arguments last, so `given` ends with those."""
        roles = _ROLES.get(base_name(owner.op), ())[len(owner.bodies) :]
        graph, names = self._network.add_graph(body.name, roles[0] if roles else "body", owner.id), Names()
        arguments, operands = list(map(decoded, body.graph.inputs)), _operands(owner)
        for value in arguments:
            self._add_input(graph, body.graph, names, value)
        for value, outer in zip(reversed(arguments), reversed(given), strict=False):
            if isinstance(value, Variable) and isinstance(outer, Operand):
                self._memory.share(names[value.name], Alias(operands[outer.slot], "subgraph"))
        self._add_nodes(graph, body.graph, names)
        results = list(leaves([decoded(each) for each in body.graph.outputs]))
        graph.outputs = [self._use(graph, _defined(names, value)) for value in results if isinstance(value, Variable)]
        self.parsed.signatures[graph.id] = _numbered(arguments), _numbered(results)
        return Subgraph(graph.id)

    def _use(self, graph: Graph, ref: TensorId) -> Use:
        """A use of the tensor as it is by now."""
        original, ref = ref, self._successors.get(ref, ref)
        if writes := self._memory.missed(ref):
            last, old = self._network.nodes[writes[-1].node], self._network.slot(original)
            name, values = f"{old.name}@{last.name}", [ref, *map(self._written_value, writes)]
            inputs = {slot: Use(self._network.slot(each).name, each) for slot, each in enumerate(values)}
            node = self._network.add_node(
                graph, "op", MUTATED, name, last.scope, None, inputs, {0: Slot(name, *old.type)}
            )
            self._memory.share((node.id, 0), Alias(ref, "same"))
            self._copy_meta(ref, (node.id, 0))
            self._network.writes[node.id] = tuple(dict.fromkeys(write.node for write in writes))
            self._metadata[node.id], self.parsed.calls[node.id] = self._metadata[last.id], Call([Operand(0)], {})
            ref = self._successors[original] = node.id, 0
            self._require_layouts(node, values)
        return Use(self._network.slot(ref).name, ref)

    def _written_value(self, write: Write) -> TensorId:
        """The operand as the write left it. If the node does not return that, it gets another output."""
        if write not in self._written_values:
            node = self._network.nodes[write.node]
            operand, ref = _operands(node)[write.operand], (node.id, self._result_counts[node.id] + write.operand)
            node.name = node.name or base_name(node.op)
            node.outputs[ref[1]] = Slot(f"{node.name}.{write.operand}", *self._network.slot(operand).type)
            self._memory.share_as_of(ref, operand, write)
            self._copy_meta(operand, ref)
            self._written_values[write], self.parsed.unreturned[ref] = ref, write.operand
        return self._written_values[write]

    def _copy_meta(self, source: TensorId, ref: TensorId) -> None:
        if source in self.parsed.metas:
            self.parsed.metas[ref] = self.parsed.metas[source]

    def _require_layouts(self, node: Node, values: list[TensorId]) -> None:
        """To apply writes to given values, a replay makes their views again. That may take computed sizes."""
        needs: list[TensorId] = []
        for *views, owner in map(self._memory.path, values):
            for view in views:
                if (alias := self._memory.aliases[view]).kind == "view":
                    needs += [ref for ref in _operands(self._network.nodes[view[0]]).values() if ref != alias.source]
            if not self.parsed.is_static(owner):
                needs.append(owner)
        if needs := [ref for ref in dict.fromkeys(needs) if self._network.nodes[ref[0]].graph == node.graph]:
            self._network.layout_needs[node.id] = tuple(needs)


def _without_token(entry: schema.Node) -> schema.Node:
    """`with_effects(token, op, *arguments)` is `op(*arguments)`, since nodes run in order anyway."""
    if entry.target != "torch.ops.higher_order.with_effects" or len(entry.inputs) < 2:
        return entry
    target = convert(entry.inputs[1].arg.get("as_operator"), str)
    return structs.replace(entry, target=target, inputs=entry.inputs[2:], outputs=entry.outputs[1:])


def _operands(node: Node) -> dict[int, TensorId]:
    return {slot: use.source for slot, use in node.inputs.items() if use.source}


def _numbered(values: list[Any]) -> list[Any]:
    ports = count()
    return [Operand(next(ports)) if isinstance(value, Variable) else value for value in values]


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
