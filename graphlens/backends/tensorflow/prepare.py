"""The worker's program: which operations of the private copy run, which tensors to fetch, and why not the others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.meta_graph_pb2 import AssetFileDef
from tensorboard.compat.proto.node_def_pb2 import NodeDef

from ...errors import GraphLensError
from ...execution.backend import RunRequest
from ...formats.source import refuse_lfs_pointer
from ...formats.tensorflow.attributes import attribute
from ...formats.tensorflow.bundle import CHECKPOINT, INIT_SIGNATURE
from ...formats.tensorflow.effects import VARIABLES, is_never_written, overwrites_input
from ...formats.tensorflow.inlining import InlinedGraph, Operation
from ...formats.tensorflow.read import ParsedGraphDef
from ...formats.tensorflow.references import node_and_slot
from ...formats.tensorflow.tensors import Proto
from ...graph.reach import reached
from .program import Fetch, PlannedOperation, Program, Unfetched

_ENTERS, _EXITS, _BACK_EDGES = (("Enter", "RefEnter"), ("Exit", "RefExit"), ("NextIteration", "RefNextIteration"))
# Stale shapes and other nodes' names would stop the import, and a lowered loop would hide which node failed.
_DROPPED_ATTRIBUTES = ("_class", "_output_shapes", "_lower_using_switch_merge")
_IN_LOOP = "it lies inside a lowered loop, from which TensorFlow fetches nothing"
_NEVER_WRITTEN = "it is scratch space for training, which TensorFlow may leave uninitialised at inference"


class RunPlanner:
    """Decides which operations run and which tensors are fetched, and gives a reason for each tensor that is not."""

    def __init__(self, parsed: ParsedGraphDef, request: RunRequest) -> None:
        self._parsed, self._request, self._network = parsed, request, parsed.network
        self._inlined = InlinedGraph(parsed, request.fed)
        self._operations = operations = self._inlined.all
        self._followers: dict[int, list[int]] = defaultdict(list)
        for operation in operations:
            for need in operation.needs:
                self._followers[need].append(operation.id)
        self._depths = self._loop_depths()
        outputs = [self._inlined.main[ref[0]] for use in self._network.main.outputs for ref in use.possible_sources]
        if self._network.outputs_follow_wiring:  # There an initialiser is an output too, since nothing reads it.
            outputs = [operation for operation in outputs if not overwrites_input(operation.node.op)]
        self._essential = self._ancestors(operation.id for operation in outputs)

    def program(self) -> Program:
        for content in self._parsed.bundle.files.values():
            refuse_lfs_pointer(content)
        setup, paths = self._setup()
        fetches, reasons = self._fetches(self._obstacles())
        operations = self._operations
        used = self._ancestors([*(operation for operation, _, _ in fetches), *setup, *paths])
        called = sorted({body for operation in used for body in operations[operation].calls})
        functions = {self._network.graphs[body].name: self._parsed.functions[body] for body in called}
        shell = GraphDef(versions=self._parsed.bundle.graph.versions, library={"function": functions.values()})
        return Program(
            shell=shell.SerializeToString(),
            operations={operation: self._described(operations[operation]) for operation in sorted(used)},
            files={name: self._request.lend(content) for name, content in self._parsed.bundle.files.items()},
            setup=setup,
            paths=paths,
            feeds={operation.id: ref for ref, operation in self._inlined.feeds.items()},
            fetches=fetches,
            unfetched=reasons,
            functions=list(self._parsed.functions),
        )

    def _ancestors(self, operations: Iterable[int]) -> set[int]:
        return reached(operations, lambda operation: self._operations[operation].needs)

    def _loop_depths(self) -> dict[int, int]:
        """Maps operations, in execution order, to how many lowered loops surround them. Other cycles are left out."""
        operations, depths = self._operations, dict[int, int]()
        forward = {s.id: [need for need in s.needs if operations[need].proto.op not in _BACK_EDGES] for s in operations}
        waiting = {operation: len(needs) for operation, needs in forward.items()}
        ready = [operation for operation, count in waiting.items() if not count]
        for operation in ready:
            op = operations[operation].proto.op
            depths[operation] = (
                max((depths[need] for need in forward[operation]), default=0) + (op in _ENTERS) - (op in _EXITS)
            )
            for follower in () if op in _BACK_EDGES else self._followers[operation]:
                waiting[follower] -= 1
                if not waiting[follower]:
                    ready.append(follower)
        return depths

    def _obstacles(self) -> dict[int, str]:
        """Maps each operation that must not run, and everything that follows it, to the reason."""
        operations, found = self._operations, dict[int, str]()

        def onward(operation: int) -> Iterable[int]:
            return (follower for follower in self._followers[operation] if follower not in found)

        assigned = self._ancestors(
            s for s in self._essential if operations[s].proto.op in ("Assign", "AssignVariableOp")
        )
        for operation in operations:
            title, reason = operation.node.title, operation.obstacle
            if operation.id not in self._depths:
                reason = reason or f"{title} lies on or after a cycle that is no loop"
            elif operation.changes_state and operation.id not in self._essential:
                reason = reason or f"{title} would change a variable or other state, and no output needs it"
            elif operation.proto.op in VARIABLES and not (
                self._parsed.bundle.has_checkpoint or operation.id in assigned
            ):
                reason = f"{title} has no stored value. Freeze the graph, or load a SavedModel's whole folder"
            if reason and operation.id not in found:
                found |= dict.fromkeys(reached([operation.id], onward), reason)
        return found

    def _fetches(self, obstacles: dict[int, str]) -> tuple[list[Fetch], list[Unfetched]]:
        """Returns what to fetch, and the reasons for the other wanted tensors."""
        keep, network = self._request.keep, self._network
        fetches: list[Fetch] = []
        reasons: list[Unfetched] = []
        order = [*self._depths, *(operation.id for operation in self._operations if operation.id not in self._depths)]
        for operation in (self._operations[number] for number in order):
            obstacle = obstacles.get(operation.id)
            happens = not obstacle or operation.id in self._essential
            for slot, ref in operation.tensors.items():
                if ref not in keep:
                    continue
                if obstacle:
                    reasons.append(Unfetched(ref, obstacle, happens))
                elif is_never_written(operation.proto, slot):
                    reasons.append(Unfetched(ref, _NEVER_WRITTEN, True))
                elif not self._depths[operation.id]:
                    fetches.append(Fetch(operation.id, slot, ref))
                elif probe := self._loop_probe(operation, slot):
                    fetches.append(Fetch(probe.id, 0, ref))
                else:
                    reasons.append(Unfetched(ref, _IN_LOOP, True))
            inside = (
                obstacle or f"it lies inside {operation.node.title}, whose inner values TensorFlow does not give out"
            )
            refs = (ref for body in operation.calls for ref in network.refs(network.graphs[body]))
            reasons += [Unfetched(ref, inside, happens) for ref in refs if ref in keep]
        return fetches, reasons

    def _loop_probe(self, operation: Operation, slot: int) -> Operation | None:
        """Returns an operation outside the loop that has the tensor's value, or None if there can be none.

        Only what enters an outermost loop, and what its switches let out, has a single value.
        """
        ops, dtype = (
            [self._operations[source].proto.op for source, _ in operation.inputs],
            attribute(operation.proto, "T"),
        )
        enters, leaves = (
            operation.proto.op == "Enter",
            operation.proto.op == "Switch" and slot == 0 and ops[1:] == ["LoopCond"],
        )
        if self._depths[operation.id] != 1 or dtype is None or not (enters or leaves):
            return None
        readers = (self._operations[follower] for follower in self._followers[operation.id])
        if leaves and (
            own := next((r for r in readers if r.proto.op == "Exit" and r.inputs == [(operation.id, 0)]), None)
        ):
            return own
        probe = self._inlined.add(operation.node, "Identity" if enters else "Exit", operation.context, T=dtype)
        probe.inputs, probe.control_inputs = (
            (operation.inputs, operation.control_inputs) if enters else ([(operation.id, 0)], [])
        )
        if enters:  # The loop may overwrite what enters it, so the probe comes first.
            operation.control_inputs = [probe.id]
        return probe

    def _setup(self) -> tuple[list[int], dict[int, str]]:
        """Returns the operations that restore a SavedModel's variables and tables, and the file to feed each path
        input.
        """
        bundle, meta = self._parsed.bundle, self._parsed.bundle.meta
        if meta is None:
            return [], {}
        collections = dict(meta.collection_def)
        packed = collections["saved_model_assets"].any_list.value if "saved_model_assets" in collections else ()
        assets = meta.asset_file_def or [AssetFileDef.FromString(entry.value) for entry in packed]
        paths = {self._named(asset.tensor_info.name): f"assets/{asset.filename}" for asset in assets}
        names = []
        if bundle.has_checkpoint and meta.saver_def.restore_op_name:
            names.append(meta.saver_def.restore_op_name)
            paths[self._named(meta.saver_def.filename_tensor_name)] = CHECKPOINT
        if INIT_SIGNATURE in meta.signature_def:
            names += [info.name for info in meta.signature_def[INIT_SIGNATURE].outputs.values()]
        elif key := next((key for key in ("saved_model_main_op", "legacy_init_op") if key in collections), None):
            names += collections[key].node_list.value
        setup = [self._named(name) for name in names]
        for operation in sorted(self._ancestors(setup) - paths.keys()):
            if obstacle := self._operations[operation].obstacle:
                raise GraphLensError(f"{self._network.label}: its variables and tables cannot be set up: {obstacle}.")
        return setup, paths

    def _named(self, name: str) -> int:
        nodes = self._parsed.namespaces[0].nodes.get(node_and_slot(name)[0], ())
        if len(nodes) != 1:
            raise GraphLensError(
                f"{self._network.label}: loading it takes the node {name!r}, but {len(nodes)} nodes have that name. "
                "Export it again."
            )
        return self._inlined.main[nodes[0]].id

    def _described(self, operation: Operation) -> PlannedOperation:
        attrs: Proto = {name: value for name, value in operation.proto.attr.items() if name not in _DROPPED_ATTRIBUTES}
        inner = (node.op for body in operation.calls for node in self._network.nodes_of(self._network.graphs[body]))
        ops = {operation.proto.op, *inner}
        return PlannedOperation(
            proto=NodeDef(op=operation.proto.op, attr=attrs).SerializeToString(),
            inputs=operation.inputs,
            control_inputs=operation.control_inputs,
            ops=ops,
            overwrites=any(map(overwrites_input, ops)),
            node=operation.node.id,
            name=operation.node.name,
            title=operation.node.title,
            context=operation.context,
        )
