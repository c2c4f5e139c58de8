"""The worker's brief: which steps of the private copy run, which tensors to fetch, and why not the others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.meta_graph_pb2 import AssetFileDef
from tensorboard.compat.proto.node_def_pb2 import NodeDef

from ...errors import GraphLensError
from ...graph.reach import reached
from ...graph.records import Ref
from ...values.capture import Request
from ..source import refuse_lfs_pointer
from .attributes import attribute
from .bundle import CHECKPOINT, INIT_SIGNATURE
from .effects import VARIABLES, is_never_written, overwrites_input
from .read import Reading
from .references import node_and_slot
from .steps import Step, Steps
from .tensors import Proto

_ENTERS, _EXITS, _BACK_EDGES = (("Enter", "RefEnter"), ("Exit", "RefExit"), ("NextIteration", "RefNextIteration"))
# Stale shapes and other nodes' names would stop the import, and a lowered loop would hide which node failed.
_DROPPED_ATTRIBUTES = ("_class", "_output_shapes", "_lower_using_switch_merge")
_IN_LOOP = "it lies inside a lowered loop, from which TensorFlow fetches nothing"
_NEVER_WRITTEN = "it is scratch space for training, which TensorFlow may leave uninitialised at inference"


class BriefWriter:
    def __init__(self, reading: Reading, request: Request) -> None:
        self._reading, self._request, self._network = reading, request, reading.network
        self._copy = Steps(reading, request.feeds)
        self._steps = steps = self._copy.all
        self._followers: dict[int, list[int]] = defaultdict(list)
        for step in steps:
            for need in step.needs:
                self._followers[need].append(step.id)
        self._depths = self._loop_depths()
        outputs = [self._copy.main[ref[0]] for use in self._network.main.outputs for ref in use.possible_sources]
        if self._network.outputs_follow_wiring:  # There an initialiser is an output too, since nothing reads it.
            outputs = [step for step in outputs if not overwrites_input(step.node.op)]
        self._essential = self._ancestors(step.id for step in outputs)

    def write(self) -> dict[str, Any]:
        for content in self._reading.bundle.files.values():
            refuse_lfs_pointer(content)
        setup, paths = self._setup()
        fetches, reasons = self._fetches(self._obstacles())
        steps = self._steps
        used = self._ancestors([*(step for step, _, _ in fetches), *setup, *paths])
        called = sorted({body for step in used for body in steps[step].calls})
        functions = {self._network.graphs[body].name: self._reading.functions[body] for body in called}
        shell = GraphDef(versions=self._reading.bundle.graph.versions, library={"function": functions.values()})
        return {
            "shell": shell.SerializeToString(),
            "steps": {step: self._described(steps[step]) for step in sorted(used)},
            "files": {name: self._request.lend(content) for name, content in self._reading.bundle.files.items()},
            "setup": setup,
            "paths": paths,
            "feeds": {step.id: self._request.feeds[ref] for ref, step in self._copy.feeds.items()},
            "fetches": fetches,
            "reasons": reasons,
            "functions": list(self._reading.functions),
        }

    def _ancestors(self, steps: Iterable[int]) -> set[int]:
        return reached(steps, lambda step: self._steps[step].needs)

    def _loop_depths(self) -> dict[int, int]:
        """How many lowered loops surround each step's outputs, in an order of execution. Other cycles are left out."""
        steps, depths = self._steps, dict[int, int]()
        forward = {s.id: [need for need in s.needs if steps[need].proto.op not in _BACK_EDGES] for s in steps}
        waiting = {step: len(needs) for step, needs in forward.items()}
        ready = [step for step, count in waiting.items() if not count]
        for step in ready:
            op = steps[step].proto.op
            depths[step] = max((depths[need] for need in forward[step]), default=0) + (op in _ENTERS) - (op in _EXITS)
            for follower in () if op in _BACK_EDGES else self._followers[step]:
                waiting[follower] -= 1
                if not waiting[follower]:
                    ready.append(follower)
        return depths

    def _obstacles(self) -> dict[int, str]:
        """Why each step that must not run does not, which holds for all that follows it too."""
        steps, found = self._steps, dict[int, str]()

        def onward(step: int) -> Iterable[int]:
            return (follower for follower in self._followers[step] if follower not in found)

        assigned = self._ancestors(s for s in self._essential if steps[s].proto.op in ("Assign", "AssignVariableOp"))
        for step in steps:
            title, reason = step.node.title, step.obstacle
            if step.id not in self._depths:
                reason = reason or f"{title} lies on or after a cycle that is no loop"
            elif step.changes_state and step.id not in self._essential:
                reason = reason or f"{title} would change a variable or other state, and no output needs it"
            elif step.proto.op in VARIABLES and not (self._reading.bundle.has_checkpoint or step.id in assigned):
                reason = f"{title} has no stored value. Freeze the graph, or load a SavedModel's whole folder"
            if reason and step.id not in found:
                found |= dict.fromkeys(reached([step.id], onward), reason)
        return found

    def _fetches(self, obstacles: dict[int, str]) -> tuple[list[tuple[int, int, Ref]], list[tuple[Ref, str, bool]]]:
        """Each reason comes with whether a real run computes the tensor there, out of our sight."""
        keep, network = self._request.keep, self._network
        fetches: list[tuple[int, int, Ref]] = []
        reasons: list[tuple[Ref, str, bool]] = []
        order = [*self._depths, *(step.id for step in self._steps if step.id not in self._depths)]
        for step in (self._steps[number] for number in order):
            obstacle = obstacles.get(step.id)
            happens = not obstacle or step.id in self._essential
            for slot, ref in step.shows.items():
                if ref not in keep:
                    continue
                if obstacle:
                    reasons.append((ref, obstacle, happens))
                elif is_never_written(step.proto, slot):
                    reasons.append((ref, _NEVER_WRITTEN, True))
                elif not self._depths[step.id]:
                    fetches.append((step.id, slot, ref))
                elif probe := self._loop_probe(step, slot):
                    fetches.append((probe.id, 0, ref))
                else:
                    reasons.append((ref, _IN_LOOP, True))
            inside = obstacle or f"it lies inside {step.node.title}, whose inner values TensorFlow does not give out"
            refs = (ref for body in step.calls for ref in network.refs(network.graphs[body]))
            reasons += [(ref, inside, happens) for ref in refs if ref in keep]
        return fetches, reasons

    def _loop_probe(self, step: Step, slot: int) -> Step | None:
        """What enters an outermost loop, and what its switches let out, exists once and can be led outside."""
        ops, dtype = [self._steps[source].proto.op for source, _ in step.inputs], attribute(step.proto, "T")
        enters, leaves = step.proto.op == "Enter", step.proto.op == "Switch" and slot == 0 and ops[1:] == ["LoopCond"]
        if self._depths[step.id] != 1 or dtype is None or not (enters or leaves):
            return None
        readers = (self._steps[follower] for follower in self._followers[step.id])
        if leaves and (own := next((r for r in readers if r.proto.op == "Exit" and r.inputs == [(step.id, 0)]), None)):
            return own
        probe = self._copy.add(step.node, "Identity" if enters else "Exit", step.context, T=dtype)
        probe.inputs, probe.after = (step.inputs, step.after) if enters else ([(step.id, 0)], [])
        if enters:  # The loop may overwrite what enters it, so the probe comes first.
            step.after = [probe.id]
        return probe

    def _setup(self) -> tuple[list[int], dict[int, str]]:
        """What loading a SavedModel runs first, and the file that each of its path tensors is fed."""
        bundle, meta = self._reading.bundle, self._reading.bundle.meta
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
        for step in sorted(self._ancestors(setup) - paths.keys()):
            if obstacle := self._steps[step].obstacle:
                raise GraphLensError(f"{self._network.label}: its variables and tables cannot be set up: {obstacle}.")
        return setup, paths

    def _named(self, name: str) -> int:
        nodes = self._reading.namespaces[0].nodes.get(node_and_slot(name)[0], ())
        if len(nodes) != 1:
            raise GraphLensError(
                f"{self._network.label}: loading it takes the node {name!r}, but {len(nodes)} nodes have that name. "
                "Export it again."
            )
        return self._copy.main[nodes[0]].id

    def _described(self, step: Step) -> dict[str, Any]:
        attrs: Proto = {name: value for name, value in step.proto.attr.items() if name not in _DROPPED_ATTRIBUTES}
        inner = (node.op for body in step.calls for node in self._network.nodes_of(self._network.graphs[body]))
        ops = {step.proto.op, *inner}
        return {
            "proto": NodeDef(op=step.proto.op, attr=attrs).SerializeToString(),
            "inputs": step.inputs,
            "after": step.after,
            "ops": ops,
            "overwrites": any(map(overwrites_input, ops)),
            "node": step.node.id,
            "name": step.node.name,
            "title": step.node.title,
            "context": step.context,
        }
