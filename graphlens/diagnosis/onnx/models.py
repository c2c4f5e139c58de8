"""Models made from the regions of a and b: with a choice for each cut, or with a switch that chooses in each run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from ...comparison.regions.cuts import SIDES, A, B, Cut
from ...formats.onnx.origins import strip_sources
from ...model import LoadedModel
from ..differences import ChangedRegion
from ..subjects import Subjects
from .graph import CannotJoin
from .writer import Writer


def restored_model(subjects: Subjects, restored: set[Cut]) -> LoadedModel | None:
    """b with a's regions for some cuts, or None if the two cannot be joined.

    Its inputs and outputs are b's, as are its names wherever b has the tensor. A function is restored as a whole.
    """
    alignment = subjects.alignment
    with suppress(CannotJoin):
        writer = Writer(subjects, SIDES)
        called = set(filter(writer.is_in_function, restored))
        restored |= {cut for cut, pair in alignment.pairs.items() if not called.isdisjoint(alignment.inside(pair))}
        writer.choose = lambda cut: writer.compute(cut, A if cut in restored else B)
        inputs = writer.take_inputs(B)
        writer.write_graph(0)
        b = writer.graphs[B]
        names = [b.names[ref] for ref in subjects.outputs[B]]
        for cut, ref, name in zip(alignment.outputs, subjects.outputs[B], names, strict=True):
            if (value := writer.read(cut, B, ref)) != name:
                writer.node("Identity", [value], name)
        outputs = [port for port in b.proto.graph.output if port.name in names]
        return writer.model(inputs, outputs, f"restored {b.network.label}")
    return None


def part(
    subjects: Subjects, cuts: Sequence[Cut], inputs: list[Cut], outputs: list[Cut], side: int, like: int
) -> LoadedModel:
    """One model's regions for some cuts, with nothing that tells of the user's code. Raises CannotJoin.

    Its inputs and outputs have the dtypes of the model that it is to be `like`.
    """
    writer = Writer(subjects, {side, like}, is_strict=bool(subjects.runtimes[side].options.get("strict")))
    writer.choose = lambda cut: writer.compute(cut, side)
    for number, cut in enumerate(inputs):
        writer.scope.values[cut, like] = writer.names.take(f"input_{number}")
    ports = [writer.port(cut, like, is_ranked=True) for cut in inputs]
    for cut in cuts:
        writer.choose(cut)
    results = [writer.port(cut, like, is_ranked=True) for cut in outputs]
    return writer.model(ports, results, f"part of {subjects.models[side].network.label}", strip_sources)


def switched_model(subjects: Subjects, differences: list[ChangedRegion], is_strict: bool) -> LoadedModel:
    """A model that takes a's inputs and then a boolean for each difference, and is a when all of those are false.

    If `is_strict`, float16 values are really rounded on their way into and out of b's regions. Raises CannotJoin.
    """
    writer = Writer(subjects, SIDES, is_strict)
    flags = writer.names.take("switches")
    numbers = {each: number for number, each in enumerate(differences)}
    switches = {cut: each for each in differences for cut in each.cuts}  # Of a cut's two, the later one stands.
    layouts = (layout for each in differences for _, layout in each.weights.values())
    if any(map(writer.is_in_function, switches)) or any(layout.shapes for layout in layouts):
        raise CannotJoin("a difference is in a function, or a weight has another shape")

    def choice(difference: ChangedRegion, cut: Cut, on: Callable[[], object], off: Callable[[], object]) -> None:
        flag = writer.node("Gather", [flags, writer.constant(np.array(numbers[difference], np.int64))])
        branches: dict[str, Any] = {"then_branch": writer.branch(cut, on), "else_branch": writer.branch(cut, off)}
        writer.scope.values[cut, A] = writer.node("If", [flag], **branches)

    def choose(cut: Cut) -> None:
        def of_a() -> None:
            if cut in switches and (under := switches[cut].on_top_of):
                choice(under, cut, lambda: writer.compute(cut, A, under.weights), lambda: writer.compute(cut, A))
            else:
                writer.compute(cut, A)

        choice(switches[cut], cut, lambda: writer.compute(cut, B), of_a) if cut in switches else of_a()

    writer.choose = choose
    inputs = [*writer.take_inputs(A), helper.make_tensor_value_info(flags, TensorProto.BOOL, [None])]
    writer.write_graph(0)
    outputs = [writer.port(cut, A, is_copied=True) for cut in subjects.alignment.outputs]
    return writer.model(inputs, outputs, f"experiment on {subjects.models[B].network.label}")
