"""Drives a TensorFlow session. All the values that it reports come from one execution."""

from __future__ import annotations

import os
import re
import shutil
from collections import defaultdict
from typing import Any, Iterable

import numpy as np
import tensorflow.compat.v1 as tf

from ...execution.job import Job, Refusal
from ...formats.runtime_errors import without_folders
from ...graph.reach import reached
from .program import Fetch, Program, Unfetched
from .snapshots import are_identical, is_reference, snapshot, written_references

_OPERATION = re.compile(r"graphlens_(\d+)_")
_BLAMED = re.compile(r"(?:\{\{node |\[\[|[Nn]ode:? ')graphlens_(\d+)_")
_UNKNOWN_OP = re.compile(r"Op type not registered '([^']+)'")
_DEAD = "it lies on the side of a Switch that was not taken"
_OVERWRITTEN = "its memory is overwritten during the run, by an op that updates a tensor in place"
_UNCOPYABLE = "an op updates a tensor in place, and TensorFlow cannot copy this dtype to tell whether it is this one"


def run(program: Program, options: None, job: Job) -> None:
    """Reports a value or a reason for each wanted tensor. A node that fails costs only what depends on it."""
    job.identify(f"TensorFlow {tf.__version__}")
    for name, path in program.files.items():
        _place(path, name)
    lost: dict[int, str] = {}
    while True:  # A failure ends the whole execution, so it starts afresh without that node and what follows it.
        fetches = [fetch for fetch in program.fetches if fetch.operation not in lost]
        try:
            results = _execute(program, job, fetches)
            break
        except (tf.errors.OpError, ValueError, TypeError) as error:
            _drop_failed(program, job, without_folders(getattr(error, "message", str(error))), lost)
    reasons = [Unfetched(ref, lost[operation], True) for operation, _, ref in program.fetches if operation in lost]
    reasons += program.unfetched
    computed = set()
    for (operation, _, ref), result in zip(fetches, results):
        if isinstance(result, str):
            reasons.append(Unfetched(ref, result, False))
        else:
            job.value(ref, result, context=program.operations[operation].context)
            computed.add(ref)
    for ref, reason, happens in sorted(reasons, key=lambda entry: not entry.is_computed):
        if happens or ref not in computed:
            job.unavailable(ref, reason)
    for graph in program.functions:
        job.skipped(graph, "nothing calls its function")


def _place(path: str, name: str) -> None:
    os.makedirs(os.path.dirname(name), exist_ok=True)
    try:
        os.symlink(path, name)
    except OSError:
        shutil.copy(path, name)


def _name(operation: int) -> str:
    return f"graphlens_{operation}_"


def _needs(program: Program) -> dict[int, list[int]]:
    return {
        number: [source for source, _ in operation.inputs] + operation.control_inputs
        for number, operation in program.operations.items()
    }


def _followers(program: Program) -> dict[int, list[int]]:
    followers = defaultdict(list)
    for operation, needs in _needs(program).items():
        for need in needs:
            followers[need].append(operation)
    return followers


def _descendants(program: Program, operations: Iterable[int]) -> set[int]:
    return reached(operations, _followers(program).__getitem__)


def _import(program: Program, operations: set[int]) -> None:
    graph = tf.GraphDef.FromString(program.shell)
    for number in sorted(operations):
        operation, node = program.operations[number], graph.node.add()
        node.MergeFromString(operation.proto)
        node.name = _name(number)
        node.input.extend(f"{_name(source)}:{slot}" for source, slot in operation.inputs)
        node.input.extend(f"^{_name(source)}" for source in dict.fromkeys(operation.control_inputs))
    tf.import_graph_def(graph, name="")


def _config() -> tf.ConfigProto:
    """The optimisers fuse nodes away, and leave other values than the graph's own in those that stay."""
    config = tf.ConfigProto(allow_soft_placement=True, device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    return config


def _execute(program: Program, job: Job, fetches: list[Fetch]) -> list[np.ndarray | str]:
    """For each fetch its value, or the reason why it has none."""
    if not fetches:  # TensorFlow refuses to run an empty graph.
        return []
    needs = _needs(program).__getitem__
    computing = reached((operation for operation, _, _ in fetches), needs)
    operations = computing | reached([*program.setup, *program.paths], needs)
    switched = _descendants(
        program,
        (operation for operation in operations if program.operations[operation].ops & {"Switch", "RefSwitch"}),
    )
    with tf.Graph().as_default() as graph:
        _import(program, operations)
        ops = {operation: graph.get_operation_by_name(_name(operation)) for operation in operations}
        reasons = [_why_unfetchable(ops[operation], slot) for operation, slot, _ in fetches]
        writers = [ops[operation] for operation in computing if program.operations[operation].overwrites]
        snapshots = _add_snapshots(program, fetches, ops, writers, reasons) if writers else {}
        wanted = {
            place: _guarded(ops[operation].outputs[slot]) if operation in switched else [ops[operation].outputs[slot]]
            for place, (operation, slot, _) in enumerate(fetches)
            if not reasons[place]
        }
        paths = {ops[operation].outputs[0]: os.path.abspath(path) for operation, path in program.paths.items()}
        feeds = {ops[s].outputs[0]: job.feed(tensor) for s, tensor in program.feeds.items() if s in operations}
        feeds = {tensor: value.view(tensor.dtype.as_numpy_dtype) for tensor, value in feeds.items()}
        with tf.Session(config=_config()) as session:
            for operation in program.setup:
                session.run(ops[operation], paths)
            values, copies = session.run([wanted, snapshots], {**paths, **feeds})
    results = [reason or _plain(*values[place]) for place, reason in enumerate(reasons)]
    for place, fetched in copies.items():
        early, late = _plain(*fetched), results[place]
        if not isinstance(early, str) and not isinstance(late, str) and not are_identical(early, late):
            results[place] = _OVERWRITTEN
    return results


def _add_snapshots(
    program: Program,
    fetches: list[Fetch],
    ops: dict[int, tf.Operation],
    writers: list[tf.Operation],
    reasons: list[str | None],
) -> dict[int, list[tf.Tensor]]:
    """Copies each fetched tensor before anything that follows it runs, and returns the copies by place in `fetches`.

    A tensor that cannot be checked in this way gets its reason in `reasons`.
    """
    written, followers = written_references(writers, writers[0].graph), _followers(program)
    snapshots = {}
    for place, (operation, slot, _) in enumerate(fetches):
        if reasons[place]:
            continue
        tensor = ops[operation].outputs[slot]
        if is_reference(tensor):  # It may have no value yet, and then a copy would fail.
            reasons[place] = _OVERWRITTEN if tensor.op in written else None
        elif (copy := snapshot(tensor)) is None:
            reasons[place] = _UNCOPYABLE
        else:
            snapshots[place] = _guarded(copy)  # The guard is never dead, so waiting for it stops no follower.
            for follower in ops.keys() & followers[operation]:
                ops[follower]._add_control_input(snapshots[place][0].op)  # noqa: SLF001 (no public way)
    return snapshots


def _why_unfetchable(op: tf.Operation, slot: int) -> str | None:
    if slot >= len(op.outputs):
        return "its op has no such output"
    dtype = op.outputs[slot].dtype.base_dtype
    return f"it is a {dtype.name} handle, not an array" if dtype in (tf.resource, tf.variant) else None


def _guarded(tensor: tf.Tensor) -> list[tf.Tensor]:
    """Fetching a dead tensor fails the whole run. This gives the tensor and 0 if it is alive, and else a blank and 1.

    A Merge waits for its control inputs but does not die with them, so the blank always arrives second.
    """
    with tf.name_scope(f"{tensor.op.name}/guard"):
        blank = tf.constant(np.empty(0, tensor.dtype.as_numpy_dtype), tensor.dtype.base_dtype)
        with tf.control_dependencies([tensor.op]):
            late = tf.raw_ops.Merge(inputs=[blank]).output
        return list(tf.raw_ops.Merge(inputs=[tensor, late]))


def _plain(value: Any, is_dead: int = 0) -> np.ndarray | str:
    if is_dead:
        return _DEAD
    array = np.asarray(value, object if isinstance(value, bytes) else None)  # numpy's own bytes drop trailing zeros.
    return array[array.dtype.names[0]] if array.dtype.names else array  # Quantised types are records of one field.


def _drop_failed(program: Program, job: Job, message: str, lost: dict[int, str]) -> None:
    """Adds the operations that an error names, and their descendants, to `lost`. Raises Refusal if it names none."""
    operations = program.operations
    unknown, blamed = _UNKNOWN_OP.search(message), _BLAMED.search(message) or _OPERATION.search(message)
    if unknown:
        culprits = [number for number, operation in operations.items() if unknown[1] in operation.ops]
        message = f"this TensorFlow has no op {unknown[1]!r}"
    else:
        culprits = [int(blamed[1])] if blamed else []
        names = {number: operation.name for number, operation in operations.items()}
        message = _OPERATION.sub(lambda match: names.get(int(match[1]), match[0]), _without_traces(message))
    culprits = [operation for operation in culprits if operation in operations and operation not in lost]
    if not culprits or not _descendants(program, culprits).isdisjoint([*program.setup, *program.paths]):
        raise Refusal(message)
    for culprit in culprits:
        job.failed(operations[culprit].node, message)
        for operation in _descendants(program, [culprit]):
            lost.setdefault(operation, f"{operations[culprit].title} failed: {message}")


def _without_traces(message: str) -> str:
    """Without the stack traces, which are this worker's and not the model's."""
    message = message.split("Original stack trace")[0]
    noise = ("Graph execution error", "Detected at node", "Node: '", " ", "\t")
    return " ".join(line for line in message.splitlines() if line and not line.startswith(noise)) or message.strip()
