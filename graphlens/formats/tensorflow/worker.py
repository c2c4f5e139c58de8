"""Drives a TensorFlow session. All the values that it reports come from one execution."""

from __future__ import annotations

import os
import re
import shutil
from collections import defaultdict
from typing import Any, Iterable

import numpy as np
import tensorflow.compat.v1 as tf

from ...graph.reach import reached
from ...values.job import Job, Refusal

_STEP = re.compile(r"graphlens_(\d+)_")
_BLAMED = re.compile(r"(?:\{\{node |\[\[|[Nn]ode:? ')graphlens_(\d+)_")
_UNKNOWN_OP = re.compile(r"Op type not registered '([^']+)'")
_DEAD = "it lies on the side of a Switch that was not taken"


def work(job: Job) -> None:
    brief = job.brief
    job.runtime(f"TensorFlow {tf.__version__}")
    for name, path in brief["files"].items():
        _place(path, name)
    lost: dict[int, str] = {}
    while True:  # A failure ends the whole execution, so it starts afresh without that node and what follows it.
        fetches = [fetch for fetch in brief["fetches"] if fetch[0] not in lost]
        try:
            results = _execute(job, fetches)
            break
        except (tf.errors.OpError, ValueError, TypeError) as error:
            _give_up_culprits(job, getattr(error, "message", str(error)), lost)
    reasons = [(ref, lost[step], True) for step, _, ref in brief["fetches"] if step in lost] + brief["reasons"]
    computed = set()
    for (step, _, ref), result in zip(fetches, results):
        if isinstance(result, str):
            reasons.append((ref, result, False))
        else:
            job.value(ref, result, context=brief["steps"][step]["context"])
            computed.add(ref)
    for ref, reason, happens in sorted(reasons, key=lambda entry: not entry[2]):
        if happens or ref not in computed:
            job.unavailable(ref, reason)
    for graph in brief["functions"]:
        job.skipped(graph, "nothing calls its function")


def _place(path: str, name: str) -> None:
    os.makedirs(os.path.dirname(name), exist_ok=True)
    try:
        os.symlink(path, name)
    except OSError:
        shutil.copy(path, name)


def _name(step: int) -> str:
    return f"graphlens_{step}_"


def _needs(brief: dict[str, Any]) -> dict[int, list[int]]:
    return {number: [source for source, _ in step["inputs"]] + step["after"] for number, step in brief["steps"].items()}


def _descendants(brief: dict[str, Any], steps: Iterable[int]) -> set[int]:
    followers = defaultdict(list)
    for step, needs in _needs(brief).items():
        for need in needs:
            followers[need].append(step)
    return reached(steps, followers.__getitem__)


def _import(brief: dict[str, Any], steps: set[int]) -> None:
    graph = tf.GraphDef.FromString(brief["shell"])
    for number in sorted(steps):
        step, node = brief["steps"][number], graph.node.add()
        node.MergeFromString(step["proto"])
        node.name = _name(number)
        node.input.extend(f"{_name(source)}:{slot}" for source, slot in step["inputs"])
        node.input.extend(f"^{_name(source)}" for source in dict.fromkeys(step["after"]))
    tf.import_graph_def(graph, name="")


def _config() -> tf.ConfigProto:
    """The optimisers fuse nodes away, and leave other values than the graph's own in those that stay."""
    config = tf.ConfigProto(allow_soft_placement=True, device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    return config


def _execute(job: Job, fetches: list[tuple[int, int, Any]]) -> list[np.ndarray | str]:
    """For each fetch its value, or the reason why it has none."""
    brief = job.brief
    steps = reached([*(step for step, _, _ in fetches), *brief["setup"], *brief["paths"]], _needs(brief).__getitem__)
    switched = _descendants(brief, (step for step in steps if brief["steps"][step]["ops"] & {"Switch", "RefSwitch"}))
    with tf.Graph().as_default() as graph:
        _import(brief, steps)
        ops = {step: graph.get_operation_by_name(_name(step)) for step in steps}
        reasons = [_why_unfetchable(ops[step], slot) for step, slot, _ in fetches]
        wanted = {
            place: _guarded(ops[step].outputs[slot]) if step in switched else [ops[step].outputs[slot]]
            for place, (step, slot, _) in enumerate(fetches)
            if not reasons[place]
        }
        paths = {ops[step].outputs[0]: os.path.abspath(path) for step, path in brief["paths"].items()}
        feeds = {ops[s].outputs[0]: job.spool.read(record) for s, record in brief["feeds"].items() if s in steps}
        feeds = {tensor: value.view(tensor.dtype.as_numpy_dtype) for tensor, value in feeds.items()}
        with tf.Session(config=_config()) as session:
            for step in brief["setup"]:
                session.run(ops[step], paths)
            values = session.run(wanted, {**paths, **feeds})
    return [reason or _plain(*values[place]) for place, reason in enumerate(reasons)]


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


def _give_up_culprits(job: Job, message: str, lost: dict[int, str]) -> None:
    steps = job.brief["steps"]
    unknown, blamed = _UNKNOWN_OP.search(message), _BLAMED.search(message) or _STEP.search(message)
    if unknown:
        culprits = [number for number, step in steps.items() if unknown[1] in step["ops"]]
        message = f"this TensorFlow has no op {unknown[1]!r}"
    else:
        culprits = [int(blamed[1])] if blamed else []
        message = _STEP.sub(lambda match: steps.get(int(match[1]), {}).get("name", match[0]), _gist(message))
    culprits = [step for step in culprits if step in steps and step not in lost]
    if not culprits or not _descendants(job.brief, culprits).isdisjoint([*job.brief["setup"], *job.brief["paths"]]):
        raise Refusal(message)
    for culprit in culprits:
        job.failed(steps[culprit]["node"], message)
        for step in _descendants(job.brief, [culprit]):
            lost.setdefault(step, f"{steps[culprit]['title']} failed: {message}")


def _gist(message: str) -> str:
    """Without the stack traces, which are this worker's and not the model's."""
    message = message.split("Original stack trace")[0]
    noise = ("Graph execution error", "Detected at node", "Node: '", " ", "\t")
    return " ".join(line for line in message.splitlines() if line and not line.startswith(noise)) or message.strip()
