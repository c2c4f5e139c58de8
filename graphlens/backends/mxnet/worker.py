"""Drives MXNet. Node i of the private copy is named `n<i>`, so no two names meet."""

from __future__ import annotations

import json
import math
import os
import re
from collections import Counter
from itertools import zip_longest
from typing import Any, Iterable

import mxnet as mx
import numpy as np

from ...execution.job import Job, Refusal
from ...execution.protocol import TensorId
from ...formats.runtime_errors import without_folders
from ...graph.reach import reached
from ...values.tensor_file import TensorFile, TensorLocation
from .program import NodeEntry, Program

_BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
_DTYPES = {"bfloat16", "bool", "float16", "float32", "float64", "int8", "int32", "int64", "uint8"}
_BLAMED = re.compile(r'(?:Error in operator |Failed loading Op |\(name=")n(\d+)\b')
_TRACE = re.compile(r"^(Traceback|Stack trace|  File |  \[bt\]).*|MXNetError: ", re.MULTILINE)
_HIDDEN = "MXNet hides this slot, which serves training; at inference it is unwritten, or not what its name says"


def run(program: Program, options: None, job: Job) -> None:
    """Reports a value or a reason for each wanted tensor. A value does not depend on which others are wanted."""
    os.environ["MXNET_SUBGRAPH_BACKEND"] = "NONE"  # Otherwise bind fuses operators, and changes their values.
    job.identify(f"MXNet {mx.__version__}")
    if program.numpy_shapes:
        mx.set_np_shape(True)
    for graph, reason in program.skipped:
        job.skipped(graph, reason)
    wanted: list[tuple[TensorId | None, NodeEntry]] = list(program.wanted)
    # Random nodes draw from shared generators, so those before a needed one run too, although nobody asked for them.
    needed = _ancestors(program.nodes, (index for _, (index, _) in wanted))
    last = max(needed.intersection(program.random), default=-1)
    wanted += [(None, (index, 0)) for index in program.random if index <= last]
    while wanted:
        try:
            values = _compute(program, job, {entry for _, entry in wanted})
        except mx.MXNetError as error:
            wanted = _without_failure(program, job, wanted, str(error))
            continue
        kept = [(ref, entry) for ref, entry in wanted if ref]
        locations = {entry: _write(job, values[entry]) for entry in sorted(values.keys() & {e for _, e in kept})}
        for ref, entry in kept:
            if entry in locations:
                job.stored(ref, locations[entry])
            else:
                job.unavailable(ref, _HIDDEN)
        return


def _ancestors(nodes: list[dict[str, Any]], indices: Iterable[int]) -> set[int]:
    return reached(indices, lambda index: [source for source, _ in nodes[index]["inputs"]])


def _compute(program: Program, job: Job, entries: set[NodeEntry]) -> dict[NodeEntry, np.ndarray]:
    """The values of those entries that MXNet shows. As outputs, they have memory that nothing else reuses."""
    nodes = program.nodes
    needed = sorted(_ancestors(nodes, (index for index, _ in entries)))
    variables = {f"n{index}": _variable(program, job, index) for index in needed if nodes[index]["op"] == "null"}
    shapes = _visible_shapes(_symbol(program, needed, [(index, 0) for index in needed]), variables)
    _refuse_overreads(nodes, shapes)
    # LeakyReLU shows its mask, but fills it only in training.
    shown = [entry for entry in shapes if (nodes[entry[0]]["op"], entry[1]) != ("LeakyReLU", 1)]
    # An operator may skip all its work when one of its outputs is unread, as LayerNorm does, so all of them are read.
    heads = sorted(entry for entry in shown if entry in entries or (entry[0], 1) in shapes)
    if not heads:
        return {}
    mx.random.seed(job.task.seed % 2**31)
    executor = _symbol(program, needed, heads).bind(mx.cpu(), variables, aux_states=variables, grad_req="null")
    outputs = zip(heads, executor.forward(is_train=False))
    return {entry: output.asnumpy() for entry, output in outputs if entry in entries}


def _visible_shapes(symbol: mx.sym.Symbol, variables: dict[str, mx.nd.NDArray]) -> dict[NodeEntry, Any]:
    """MXNet itself says which slots are visible: it lists the first few of each node, in order."""
    internals = symbol.get_internals()
    inferred = internals.infer_shape_partial(**{name: array.shape for name, array in variables.items()})[1]
    shapes = {}
    slots: Counter[int] = Counter()
    for name, shape in zip_longest(internals.list_outputs(), inferred or ()):
        index = int(name[1:].partition("_")[0])
        shapes[index, slots[index]] = shape
        slots[index] += 1
    return shapes


def _refuse_overreads(nodes: list[dict[str, Any]], shapes: dict[NodeEntry, Any]) -> None:
    """MXNet lets a Reshape grow its input, and fills the rest with whatever lies behind it in memory."""
    for (index, _), shape in shapes.items():
        source = shapes.get(nodes[index]["inputs"][0]) if nodes[index]["op"] == "Reshape" else None
        if source and shape and min(source + shape) > 0 and math.prod(shape) > math.prod(source):
            raise mx.MXNetError(f"Error in operator n{index}: shape {source} has too few elements for {shape}")


def _symbol(program: Program, indices: list[int], heads: list[NodeEntry]) -> mx.sym.Symbol:
    places = {index: place for place, index in enumerate(indices)}

    def renumbered(entries: list[NodeEntry]) -> list[list[int]]:
        return [[places[index], slot, 0] for index, slot in entries]

    nodes = [dict(program.nodes[i], name=f"n{i}", inputs=renumbered(program.nodes[i]["inputs"])) for i in indices]
    variables = [place for place, node in enumerate(nodes) if node["op"] == "null"]
    graph = {"nodes": nodes, "arg_nodes": variables, "heads": renumbered(heads), "attrs": program.attrs}
    return mx.sym.load_json(json.dumps(graph, ensure_ascii=False))


def _variable(program: Program, job: Job, index: int) -> mx.nd.NDArray:
    weights = program.weights
    location, storage = weights.get(index) or (job.task.feeds[program.feeds[index]], "default")
    array = (TensorFile(program.weights_file) if index in weights else job.file).read(location)
    if location["dtype"] not in _DTYPES:
        raise Refusal(f"it has no {location['dtype']}, which {program.origins[index][1]} is given.")
    dtype = _BFLOAT16 if location["dtype"] == "bfloat16" else array.dtype
    variable = mx.nd.array(array.view(dtype), dtype=dtype)
    return variable if storage == "default" else variable.tostype(storage)


def _write(job: Job, value: np.ndarray) -> TensorLocation:
    return job.file.write(value.view(np.uint16), "bfloat16") if value.dtype == _BFLOAT16 else job.file.write(value)


def _without_failure(program: Program, job: Job, wanted: list[Any], error: str) -> list[Any]:
    """Reports the node that the error names, and returns the wanted tensors that do not depend on it."""
    nodes, origins = program.nodes, program.origins
    message = without_folders(" ".join(_TRACE.sub("", error).split()))
    blamed = _BLAMED.search(message)
    lost = {int(blamed[1])} if blamed and int(blamed[1]) < len(nodes) else set()
    for index, node in enumerate(nodes):
        if any(source in lost for source, _ in node["inputs"]):
            lost.add(index)
    left = [(ref, entry) for ref, entry in wanted if entry[0] not in lost]
    if len(left) == len(wanted):
        raise Refusal(message)
    culprit = min(lost)
    origin, title = origins[culprit]
    message = re.sub(rf"\bn{culprit}\b", lambda _: nodes[culprit]["name"], message)
    job.failed(origin, message)
    for ref, (index, _) in wanted:
        if ref and index in lost:
            job.unavailable(ref, f"{title} failed: {message}")
    return left
