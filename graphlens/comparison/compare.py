"""From two models or runs to a Comparison, running the models if asked to."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..errors import GraphLensError
from ..graph.operators import is_random
from ..graph.records import Slot
from ..graph.text import listed
from ..graph.types import Value, is_array_type, numpy_dtype, shapes_fit
from ..model import as_model
from ..values.inputs import Inputs
from ..values.quantization import quantize
from ..values.run import Run
from .blame import Blame
from .matching import Matching
from .measures import Measures
from .result import Comparison
from .side import Side

Python = str | os.PathLike[str] | None


def compare(
    a: Any,
    b: Any,
    *,
    inputs: Inputs = None,
    run: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    dims: Mapping[str, int] | None = None,
    python: Python | tuple[Python, Python] = None,
) -> Comparison:
    """Match the tensors of two runs or two models, and find where b parts from a.

    Models are run only given `inputs` (named as in a) or `run=True`; b then gets a's inputs. Elements agree if
    |a - b| <= atol + rtol * |a|, with defaults that suit each dtype. `python` is one interpreter, or one for each.
    """
    left, right = _side(a), _side(b)
    if any(tolerance is not None and not tolerance >= 0 for tolerance in (rtol, atol)):
        raise GraphLensError(f"{right.network.label}: rtol and atol cannot be negative.")
    if inputs is not None and (left.run or right.run):
        raise GraphLensError(f"{right.network.label}: a run has its inputs already. Leave inputs= out, or pass models.")
    was_fed = not (left.run and right.run)
    if run or inputs is not None:
        first, second = python if isinstance(python, tuple) else (python, python)
        if right.run and not left.run:
            left = _run_like(left, right, first)
        left = left if left.run else Side(left.model, left.model.run(inputs, dims=dims, python=first))
        right = right if right.run else _run_like(right, left, second)
    elif bool(left.run) != bool(right.run):
        raise GraphLensError(
            f"{right.network.label}: one side is a run and the other a model. Pass run=True to run it."
        )
    matching = Matching(left, right)
    matching.match()
    blame = Blame(Measures(matching, rtol, atol)) if left.run else None
    doubts = list(_doubts(matching, blame, was_fed)) if blame else []
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=2)
    return Comparison(matching, blame, doubts)


def _side(given: Any) -> Side:
    if isinstance(given, Run):
        return Side(as_model(given._model), given)
    return Side(as_model(given), None)


def _input_matching(a: Side, b: Side) -> Matching:
    matching = Matching(Side(a.model, None), Side(b.model, None))
    matching.match_inputs()
    return matching


def _run_like(side: Side, other: Side, python: Python) -> Side:
    """Run a model on the inputs of another's run."""
    assert other.run
    partners = _input_matching(other, side).partners[1]
    if lone := [side.network.key(ref) for ref in side.inputs if ref not in partners]:
        raise GraphLensError(
            f"{side.network.label}: cannot tell which input of {other.network.label} is {listed(map(repr, lone))}. "
            "Run each model yourself, and compare the runs."
        )
    fed = [ref for ref in side.network.input_positions if partners.get(ref) in other.run._store.values]
    feeds = {ref: _converted(other.run.dequantized(partners[ref]), side.network.slot(ref)) for ref in fed}
    return Side(side.model, side.model.run(feeds, python=python))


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
    if random := dict.fromkeys(node.op for side in (matching.a, b) for node in side.nodes if is_random(node.op)):
        yield f"There are random operators ({listed(random)}), so what follows them may differ from run to run."
