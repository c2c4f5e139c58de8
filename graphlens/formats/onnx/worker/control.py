"""If, Loop, Scan and function calls, with onnxruntime's semantics. Each gives the values of the node's outputs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ....values.spool import Record, storage_dtype
from .session import Step

if TYPE_CHECKING:
    from .blocks import Block, Place, Runner, Values

MAX_ITERATIONS = 1_000_000


class Missing(Exception):
    """Stands in for a value that could not be computed. Raised, it applies to all outputs of the node."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


def _if(runner: Runner, step: Step, block: Block, arguments: list[Any], values: Values, place: Place) -> list[Any]:
    condition = bool(_array(runner, arguments[0], block).item())
    taken, other = ("then_branch", "else_branch") if condition else ("else_branch", "then_branch")
    runner.job.skipped(step["blocks"][other]["graph"], f"its branch was not taken: {step['title']} ran {taken}")
    return runner.run(step["blocks"][taken], [], values, place)


def _loop(runner: Runner, step: Step, block: Block, arguments: list[Any], values: Values, place: Place) -> list[Any]:
    body, spool = step["blocks"]["body"], runner.job.spool
    trips, condition, *carried = arguments + [None] * (2 - len(arguments))
    limit = np.inf if trips is None else _array(runner, trips, block).item()
    going = condition is None or bool(_array(runner, condition, block).item())
    rows: list[list[Any]] = []
    # onnxruntime obeys the body's condition even when the node has no condition input.
    while going and len(rows) < limit:
        if len(rows) == MAX_ITERATIONS:
            raise ValueError(f"it was stopped after {MAX_ITERATIONS:,} iterations")
        counters = [np.int64(len(rows)), np.True_]
        leading = [spool.write(np.reshape(c, [1] * rank)) for c, rank in zip(counters, body["input_ranks"])]
        condition, *results = _whole(runner.run(body, leading + carried, values, _iteration(place, len(rows))))
        going = bool(_array(runner, condition, block).item())
        rows.append(results[len(carried) :])
        carried = results[: len(carried)]
    return carried + _stacked(runner, step, rows, 1 + len(carried))


def _scan(runner: Runner, step: Step, block: Block, arguments: list[Any], values: Values, place: Place) -> list[Any]:
    body, options, spool = step["blocks"]["body"], step["options"], runner.job.spool
    states = len(arguments) - options["num_scan_inputs"]
    carried, scanned = arguments[:states], []
    for number, held in enumerate(_whole(arguments[states:])):
        record = runner.record(held, block)
        array = np.moveaxis(spool.read(record), _option(step, "scan_input_axes", number), 0)
        scanned.append((array[::-1] if _option(step, "scan_input_directions", number) else array, record["dtype"]))
    if len({len(array) for array, _ in scanned}) != 1:
        raise ValueError(f"its scan inputs differ in length: {[len(array) for array, _ in scanned]}")
    rows: list[list[Any]] = []
    for index in range(len(scanned[0][0])):
        slices = [spool.write(array[index, ...], dtype) for array, dtype in scanned]
        results = _whole(runner.run(body, carried + slices, values, _iteration(place, index)))
        carried = results[:states]
        rows.append(results[states:])
    return carried + _stacked(runner, step, rows, states)


def _call(runner: Runner, step: Step, block: Block, arguments: list[Any], values: Values, place: Place) -> list[Any]:
    return runner.run(step["blocks"]["body"], arguments, values, place.within(f"called by {step['title']}"))


def _undecided(runner: Runner, step: Step, *_: Any) -> list[Any]:
    raise Missing(f"it depends on {step['title']}, and different functions share that name")


def _stacked(runner: Runner, step: Step, rows: list[list[Any]], first: int) -> list[Any]:
    """The scan outputs, which are the body's outputs from `first` on, joined over the iterations."""
    body, spool = step["blocks"]["body"], runner.job.spool
    if not rows:
        runner.job.skipped(body["graph"], f"{step['title']} made no iteration")
    outputs: list[Record | Missing] = []
    for number, (dtype, shape) in enumerate(body["output_types"][first:]):
        axis = _option(step, "scan_output_axes", number)
        if rows:
            records = [runner.record(row[number], body) for row in rows]
            arrays = [spool.read(record) for record in records]
            array = np.stack(arrays[::-1] if _option(step, "scan_output_directions", number) else arrays, axis)
            outputs.append(spool.write(array, records[0]["dtype"]))
        elif dtype:
            sizes = [dim if isinstance(dim, int) else 0 for dim in shape or ()]
            empty = np.empty([0, *sizes], dtype if dtype == "object" else storage_dtype(dtype))
            outputs.append(spool.write(np.moveaxis(empty, 0, axis), dtype))
        else:
            outputs.append(Missing(f"{step['title']} made no iteration, and the type of this output is unknown"))
    return outputs


def _array(runner: Runner, held: Any, block: Block) -> np.ndarray:
    return runner.job.spool.read(runner.record(_whole([held])[0], block))


def _whole(values: list[Any]) -> list[Any]:
    for held in values:
        if isinstance(held, Missing):
            raise Missing(held.reason)
    return values


def _option(step: Step, name: str, number: int) -> int:
    return step["options"][name][number] if name in step["options"] else 0


def _iteration(place: Place, index: int) -> Place:
    return place.within(f"iteration {index}", repeats=True)


CONTROL_FLOW: dict[str, Any] = {"If": _if, "Loop": _loop, "Scan": _scan, "call": _call, "undecided": _undecided}
