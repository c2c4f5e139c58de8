"""The worker that times each node of a model with onnxruntime's own profiler."""

from __future__ import annotations

import json
import statistics
import time
from itertools import islice
from typing import TYPE_CHECKING, Any

import onnxruntime as ort

from ...execution.job import Job, Refusal
from ...execution.protocol import Profile, TensorId
from ..onnx.feeds import fed_values
from ..onnx.program import Instruction, Program
from .loader import OrtLoader
from .optimized import node_name, optimized_program
from .options import CPU, Options

if TYPE_CHECKING:
    from ...graph.records import Type

_RUNS, _SECONDS = 5, 2.0
"""After one run to warm up, the model is timed this often, or until this much time has passed."""
_MAX_FUSED = 8


def run(program: Program, options: Options, job: Job) -> Profile:
    job.identify(f"onnxruntime {ort.__version__}")
    loader = OrtLoader(program, options, program.weights_folder)
    named = {node_name(node): node for node in program.main.instructions}
    events = _events(program, loader, job, options.optimize, _RUNS)
    owners = {name: node.path[0] for name, node in named.items()}
    if events.keys() - owners.keys() and options.provider_names == [CPU]:
        owners = _owners(program, loader, owners)
    elif unplaced := len(events.keys() - owners.keys()):
        job.note(f"The times of {unplaced:,} nodes that the provider made are left out.")
    seconds: dict[int, float] = {}
    for name in events.keys() & owners.keys():
        median = statistics.median(event["dur"] for event in events[name][1:] or events[name]) / 1e6
        seconds[owners[name]] = seconds.get(owners[name], 0.0) + median
    plain = events if options.optimize == "none" else _events(program, loader, job, "none", 0)
    dtypes = {each.onnx_name: each.numpy_name for each in program.element_types}
    types: dict[TensorId, Type] = {}
    for name in plain.keys() & named.keys():
        slots = [slot for slot, tensor in enumerate(named[name].writes) if tensor]
        outputs = plain[name][0]["args"].get("output_type_shape", [])
        for index, slot in enumerate(slots if len(outputs) == len(slots) else ()):
            for dtype, shape in outputs[index].items():
                types[named[name].path[0], slot] = dtypes.get(dtype.lower()), tuple(shape)
    return Profile(seconds, types)


def _events(program: Program, loader: OrtLoader, job: Job, level: str, runs: int) -> dict[str, list[dict[str, Any]]]:
    """Run the model once, and then up to `runs` times. Returns the profiler's events by the name of their node."""
    assert program.whole
    feeds = {tensor: each.in_memory(job.file) for tensor, each in fed_values(program, job).items()}
    settings = loader.settings(level)
    settings.enable_profiling = True
    ort.set_seed(job.seed)
    try:
        session = loader.session(program.whole, settings)
        loader.run(session, feeds)
        deadline = time.monotonic() + _SECONDS
        for _ in range(runs):
            loader.run(session, feeds)
            if time.monotonic() > deadline:
                break
    except Exception as error:
        raise Refusal(str(error).strip()) from error
    found: dict[str, list[dict[str, Any]]] = {}
    with open(session.end_profiling(), encoding="utf-8", errors="replace") as stream:
        try:
            listed = json.load(stream, strict=False)
        except ValueError as error:  # It writes the names of nodes as they are, quotes included.
            raise Refusal(f"its profiler wrote a file that is not JSON ({error})") from error
    for event in listed:
        if event["name"].endswith("_kernel_time"):
            found.setdefault(event["name"][: -len("_kernel_time")], []).append(event)
    return found


def _owners(program: Program, loader: OrtLoader, named: dict[str, int]) -> dict[str, int]:
    """Map the name of each node that onnxruntime runs to the model's node that gets its time.

    That is the node with its name, or else the one whose output it gives, or else the owner of a neighbour.
    """
    assert program.whole
    nodes = optimized_program(program, loader.optimized(program.whole)).main.instructions
    producers = {tensor: node.path[0] for node in program.main.instructions for tensor in node.writes if tensor}
    owners: dict[Instruction, int] = {}
    for node in nodes:
        tensors = [*node.writes, node_name(node).rpartition("_nchwc")[0]]  # A node in the blocked layout is named so.
        known = [named[name] for name in [node_name(node)] if name in named]
        known += [producers[tensor] for tensor in tensors if tensor in producers]
        owners.update((node, owner) for owner in known[:1])
    makers = {tensor: node for node in program.main.instructions for tensor in node.writes if tensor}
    by_id, taken = {node.path[0]: node for node in program.main.instructions}, set(owners.values())
    for node, owner in owners.items():  # A Conv that took in a Relu gives the Relu's output, but is still the Conv.
        fused = [by_id[owner]]
        for each in islice(fused, _MAX_FUSED):
            if each.op in node.op:
                owners[node] = each.path[0]
                break
            fused += [makers[tensor] for tensor in each.reads if tensor in makers and producers[tensor] not in taken]
    for order, own, others in ((nodes[::-1], "writes", "reads"), (nodes, "reads", "writes")):
        beside: dict[str, int] = {}
        for node in order:
            for owner in [beside[tensor] for tensor in getattr(node, own) if tensor in beside][:1]:
                owners.setdefault(node, owner)
            beside.update((tensor, owners[node]) for tensor in getattr(node, others) if node in owners)
    return {node_name(node): owner for node, owner in owners.items()}
