"""The graph that onnxruntime's optimiser made, as a program that shows which of the model's tensors it still has."""

from __future__ import annotations

import dataclasses
import io
from typing import Iterator

from ...execution.job import Job
from ...formats.wire import encode, fields, read_varint
from ..onnx.program import Block, Instruction, Port, Program


def optimized_program(original: Program, model: bytes) -> Program:
    """The optimiser keeps the name of each tensor that it keeps, so the original's names apply."""
    graph = _all(model, 7)[0]
    header = b"".join(encode(8, opset) for opset in _all(model, 8))
    ir_version = original.main.header[: next(fields(io.BytesIO(original.main.header), 0, 20)).end]
    nodes = [_instruction(node) for node in _all(graph, 1)]
    constants = {_text(tensor, 8): tensor for tensor in _all(graph, 5)}
    defined = {*constants, *original.feeds, *(name for node in nodes for name in node.writes)}
    for node in nodes:
        node.reads = [name for name in dict.fromkeys(node.reads) if name in defined]
    outputs = [Port(_text(port, 1)) for port in _all(graph, 12)]
    main = Block(0, ir_version + header, original.main.inputs, outputs, nodes)
    functions = b"".join(encode(25, function) for function in _all(model, 25))
    return dataclasses.replace(original, main=main, constants=constants, functions=functions, function_graphs=[])


def report_lost(original: Program, optimized: Program, job: Job) -> None:
    """Say what became of each tensor that the optimised graph does not compute."""
    producers = {name: node for node in optimized.main.instructions for name in node.writes}
    heirs: dict[str, str] = {}  # For a name that is gone, the nearest that is computed from it and still there.
    for node in reversed(original.main.instructions):
        heir = next((w if w in producers else heirs[w] for w in node.writes if w in producers or w in heirs), None)
        for name in node.reads if heir else ():
            heirs[name] = heir or ""
        for graph in node.bodies:
            job.skipped(graph, f"an optimised run does not show what happens inside {node.title}")
    for name in (name for node in original.main.instructions for name in node.writes):
        if name in original.keep and name not in producers:
            job.unavailable(original.keep[name].tensor, _why_lost(name, heirs.get(name), producers, optimized))


def node_name(node: Instruction) -> str:
    return _text(node.proto, 3)


def integer_attribute(node: Instruction, name: str) -> int:
    """It is 0 if the node does not have it."""
    return next((_number(attribute, 3) for attribute in _all(node.proto, 5) if _text(attribute, 1) == name), 0)


def first_size(tensor: bytes) -> int:
    """The size of a stored tensor's first axis, or 0 for a scalar."""
    return _number(tensor, 1)


def _why_lost(name: str, heir: str | None, producers: dict[str, Instruction], optimized: Program) -> str:
    if name in optimized.constants:
        return "the optimiser folded it into a constant"
    if heir is None:
        return "the optimiser removed it, as no output needs it while the model runs"
    key = optimized.keep[heir].key if heir in optimized.keep else heir
    if producers[heir].op == "ReorderOutput":
        return f"the optimiser keeps it in a blocked layout, or fused it away, in the nodes that lead to {key!r}"
    return f"the optimiser fused it into {producers[heir].title}, which gives {key!r}"


def _instruction(node: bytes) -> Instruction:
    op, arguments = _text(node, 4), _texts(node, 1)
    title = f"{op} {_text(node, 3)!r}"
    return Instruction((-1,), title, _text(node, 7), op, arguments, list(_mentions(node)), _texts(node, 2), node)


def _mentions(node: bytes) -> Iterator[str]:
    """The names that a node reads, and all that its subgraphs read or return."""
    yield from _texts(node, 1)
    for graph in (graph for attribute in _all(node, 5) for graph in _all(attribute, 6)):
        yield from (_text(port, 1) for port in _all(graph, 12))
        for inner in _all(graph, 1):
            yield from _mentions(inner)


def _all(message: bytes, number: int) -> list[bytes]:
    return [message[f.payload : f.end] for f in fields(io.BytesIO(message), 0, len(message)) if f.number == number]


def _number(message: bytes, number: int) -> int:
    return read_varint([*_all(message, number), b"\0"][0], 0)[0]


def _texts(message: bytes, number: int) -> list[str]:
    return [text.decode() for text in _all(message, number)]


def _text(message: bytes, number: int) -> str:
    return ["", *_texts(message, number)][-1]
