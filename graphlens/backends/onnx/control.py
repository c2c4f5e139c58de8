"""If, Loop, Scan and function calls, with onnxruntime's semantics. Each gives the values of the node's outputs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ...values.tensor_file import storage_dtype
from .program import REPLAY, Block, Instruction
from .values import Held, Missing, Value

if TYPE_CHECKING:
    from .interpreter import Context, Interpreter, Scope

MAX_ITERATIONS = 1_000_000


def _if(
    run: Interpreter, node: Instruction, block: Block, arguments: list[Any], scope: Scope, at: Context
) -> list[Any]:
    condition = bool(_array(run, arguments[0], block).item())
    taken, other = ("then_branch", "else_branch") if condition else ("else_branch", "then_branch")
    run.job.skipped(node.blocks[other].graph, f"its branch was not taken: {node.title} ran {taken}")
    return run.call(node.blocks[taken], [], scope, at)


def _loop(
    run: Interpreter, node: Instruction, block: Block, arguments: list[Any], scope: Scope, at: Context
) -> list[Any]:
    if (outputs := run.run_whole(node, block, scope)) is not None:
        return outputs
    body, rows = node.blocks["body"], _Rows(run, node)
    trips, condition, *carried = arguments + [None] * (2 - len(arguments))
    limit = np.inf if trips is None else _array(run, trips, block).item()
    going = condition is None or bool(_array(run, condition, block).item())
    # onnxruntime obeys the body's condition even when the node has no condition input.
    while going and rows.count < limit:
        if rows.count == MAX_ITERATIONS:
            raise ValueError(f"it was stopped after {MAX_ITERATIONS:,} iterations")
        counters = zip([np.int64(rows.count), np.True_], body.inputs)
        leading = [Value(np.full([1] * len(port.shape or ()), counter)) for counter, port in counters]
        condition, *results = _present(run.call(body, leading + carried, scope, _iteration(at, rows.count)))
        going = bool(_array(run, condition, block).item())
        rows.add(results[len(carried) :])
        carried = results[: len(carried)]
    return carried + rows.stacked(1 + len(carried))


def _scan(
    run: Interpreter, node: Instruction, block: Block, arguments: list[Any], scope: Scope, at: Context
) -> list[Any]:
    states = len(arguments) - node.scan["num_scan_inputs"][0]
    carried, scanned = arguments[:states], []
    for number, held in enumerate(_present(arguments[states:])):
        value = run.parts.value(block.header, held)
        array = np.moveaxis(value.read(run.job.file), _option(node, "scan_input_axes", number), 0)
        scanned.append((array[::-1] if _option(node, "scan_input_directions", number) else array, value.dtype))
    if len({len(array) for array, _ in scanned}) != 1:
        raise ValueError(f"its scan inputs differ in length: {[len(array) for array, _ in scanned]}")
    length, rows = len(scanned[0][0]), _Rows(run, node)
    if length and (outputs := run.run_whole(node, block, scope)) is not None:
        return outputs
    for index in range(length):
        slices = [Value(array[index, ...].copy(), dtype) for array, dtype in scanned]
        results = _present(run.call(node.blocks["body"], carried + slices, scope, _iteration(at, index)))
        carried = results[:states]
        rows.add(results[states:])
    return carried + rows.stacked(states)


def _call(
    run: Interpreter, node: Instruction, block: Block, arguments: list[Any], scope: Scope, at: Context
) -> list[Any]:
    return run.call(node.blocks["body"], arguments, scope, at.within(f"called by {node.title}"))


def _replay(
    run: Interpreter, node: Instruction, block: Block, arguments: list[Any], scope: Scope, at: Context
) -> list[Any]:
    """Run the nodes of a region inside a node that does not run itself, once for each value that they are given."""
    feeds = run.inner_feeds
    for body in node.blocks.values():
        pacing, inside = feeds.pacing(body), at.within(f"inside {node.title}", is_loop=True)
        # A branch runs at most once each time that its If does, so equal counts pair up. Other counts do not.
        if not (node.needs_pacing and pacing) or (node.op == "If" and feeds.count(pacing) == at.outer_values > 1):
            run.call(body, [], scope, inside)
        elif at.outer_values > 1:
            run.job.skipped(body.graph, f"it is not known which values from around {node.title} its own belong to")
        else:
            left = np.inf
            while 0 < feeds.left(pacing) < left:
                left = feeds.left(pacing)
                run.call(body, [], scope, inside)
    return []


def _undecided(run: Interpreter, node: Instruction, *_: Any) -> list[Any]:
    raise Missing(f"it depends on {node.title}, and different functions share that name")


class _Rows:
    """What the iterations of a Loop or Scan give for its scan outputs."""

    def __init__(self, run: Interpreter, node: Instruction) -> None:
        self._run, self._node, self._body = run, node, node.blocks["body"]
        self._rows: list[list[Value]] = []
        self._size = self.count = 0

    def add(self, row: list[Any]) -> None:
        self.count += 1
        if row:
            self._rows.append([self._run.parts.value(self._body.header, held) for held in row])
            self._size += sum(value.size for value in self._rows[-1])
        if self._size > self._run.job.task.loop_disk * 2:
            raise ValueError(f"it was stopped after {self.count:,} iterations, with {self._size:,} bytes of outputs")

    def stacked(self, first: int) -> list[Held]:
        """The body's outputs from `first` on, each joined over the iterations."""
        if not self.count:
            self._run.job.skipped(self._body.graph, f"{self._node.title} made no iteration")
        ports = enumerate(self._body.outputs[first:])
        return [self._joined(number) if self.count else self._empty(number, *port[1:3]) for number, port in ports]

    def _joined(self, number: int) -> Value:
        arrays = [row[number].read(self._run.job.file) for row in self._rows]
        ordered = arrays[::-1] if _option(self._node, "scan_output_directions", number) else arrays
        return Value(np.stack(ordered, _option(self._node, "scan_output_axes", number)), self._rows[0][number].dtype)

    def _empty(self, number: int, dtype: str | None, shape: tuple[Any, ...] | None) -> Held:
        """For a Loop, onnxruntime takes each size that the body does not declare for 0."""
        is_static = shape is not None and all(isinstance(dim, int) for dim in shape)
        if not dtype or not (is_static or self._node.control == "Loop"):
            return Missing(f"{self._node.title} made no iteration, and the type of this output is unknown")
        sizes = [dim if isinstance(dim, int) else 0 for dim in shape or ()]
        empty = np.empty([0, *sizes], dtype if dtype == "object" else storage_dtype(dtype))
        return Value(np.moveaxis(empty, 0, _option(self._node, "scan_output_axes", number)), dtype)


def _array(run: Interpreter, held: Held, block: Block) -> np.ndarray:
    return run.parts.value(block.header, _present([held])[0]).read(run.job.file)


def _present(values: list[Any]) -> list[Any]:
    """The same values. Raises if one is missing."""
    for held in values:
        if isinstance(held, Missing):
            raise Missing(held.reason)
    return values


def _option(node: Instruction, name: str, number: int) -> int:
    return node.scan[name][number] if name in node.scan else 0


def _iteration(context: Context, index: int) -> Context:
    return context.within(f"iteration {index}", is_loop=True)


CONTROL_FLOW: dict[str, Any] = {
    "If": _if,
    "Loop": _loop,
    "Scan": _scan,
    "call": _call,
    "undecided": _undecided,
    REPLAY: _replay,
}
