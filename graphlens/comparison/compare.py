"""From two models or runs to a Comparison, running the models if asked to."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from ..backends.runtime import Python, RuntimeLike
from ..errors import GraphLensError
from ..execution.capture import RunArguments
from ..execution.inputs import Inputs
from ..graph.records import Slot
from ..graph.text import listed
from ..graph.types import Value, is_array_type, numpy_dtype, shapes_fit
from ..values.quantization import quantize
from .blame import Blame
from .matching import Matching
from .measures import Measures
from .result import ComparisonResult
from .side import Side


def compared(
    left: Side,
    right: Side,
    inputs: Inputs,
    run: bool,
    rtol: float | None,
    atol: float | None,
    dims: Mapping[str, int] | None,
    pythons: tuple[Python, Python],
    runtimes: tuple[RuntimeLike, RuntimeLike],
) -> ComparisonResult:
    """The work of `gl.compare`, which describes the arguments."""
    if any(tolerance is not None and not tolerance >= 0 for tolerance in (rtol, atol)):
        raise GraphLensError(f"{right.network.label}: rtol and atol cannot be negative.")
    if inputs is not None and (left.run or right.run):
        raise GraphLensError(f"{right.network.label}: a run has its inputs already. Leave inputs= out, or pass models.")
    was_fed = not (left.run and right.run)
    if run:
        if right.run and not left.run:
            left = _run_like(left, right, runtimes[0], pythons[0])
        left = (
            left
            if left.run
            else Side(left.model, left.model.run(RunArguments(inputs, dims=dims), runtimes[0], pythons[0]))
        )
        right = right if right.run else _run_like(right, left, runtimes[1], pythons[1])
    elif bool(left.run) != bool(right.run):
        raise GraphLensError(
            f"{right.network.label}: one side is a run and the other a model. Pass run=True to run it."
        )
    matching = Matching(left, right)
    matching.match()
    blame = Blame(Measures(matching, rtol, atol)) if left.run else None
    doubts = list(_doubts(matching, blame, was_fed)) if blame else []
    return ComparisonResult(matching, blame, doubts)


def _input_matching(a: Side, b: Side) -> Matching:
    matching = Matching(Side(a.model, None), Side(b.model, None))
    matching.match_inputs()
    return matching


def _run_like(side: Side, other: Side, runtime: RuntimeLike, python: Python) -> Side:
    """Run a model on the inputs of another's run."""
    assert other.run
    partners = _input_matching(other, side).partners[1]
    if lone := [side.network.key(ref) for ref in side.inputs if ref not in partners]:
        raise GraphLensError(
            f"{side.network.label}: cannot tell which input of {other.network.label} is {listed(map(repr, lone))}. "
            "Run each model yourself, and compare the runs."
        )
    fed = [ref for ref in side.network.input_positions if partners.get(ref) in other.run.store.values]
    feeds = {ref: _converted(other.run.dequantized(partners[ref]), side.network.slot(ref)) for ref in fed}
    return Side(side.model, side.model.run(RunArguments(feeds), runtime, python))


def _converted(value: Value, slot: Slot) -> Value:
    """An input in another model's layout, quantisation and dtype."""
    if not isinstance(value, np.ndarray) or not slot.dtype or not is_array_type(slot.dtype):
        return value
    if not shapes_fit(slot.shape, value.shape) and value.ndim > 2:
        moved = (np.moveaxis(value, 1, -1), np.moveaxis(value, -1, 1))
        value = next((array for array in moved if shapes_fit(slot.shape, array.shape)), value)
    dtype = numpy_dtype(slot.dtype)
    if slot.quantization and slot.quantization.scale and dtype.kind in "iu":
        return quantize(value, slot.quantization, dtype)
    return value.astype(dtype)


def _doubts(matching: Matching, blame: Blame, was_fed: bool) -> Iterator[str]:
    """Reasons why a difference may not be the model's fault."""
    b = matching.b
    differences = blame.measures.differences
    unlike = [ref for ref in b.inputs if ref not in differences or differences[ref].diverges]
    if unlike:
        yield f"The runs had different inputs, or one lacks them: {listed(repr(b.network.key(ref)) for ref in unlike)}."
    if was_fed and blame.first_divergence and _input_matching(matching.a, b).inputs_by_position:
        yield "Only their positions told which input is which. If b has them in another order, run it yourself."
    sides = matching.a, b
    if random := dict.fromkeys(node.op for side in sides for node in side.nodes if side.network.op_info(node).random):
        yield f"There are random operators ({listed(random)}), so what follows them may differ from run to run."
