"""Runs a program one operator at a time, and stores each result before anything can change it in place."""

from __future__ import annotations

import importlib
from functools import partial
from typing import Any, NamedTuple

import torch

from ...execution.job import Job, Refusal
from ...execution.protocol import TensorId
from ...formats.pytorch.calls import MUTATED, Operand, Subgraph, TorchConstant, Unsupported, leaves
from ...values.tensor_file import FileTooLarge
from .operators import function
from .options import Options
from .program import Program, Step
from .values import Weights, from_array, to_array


class Missing(NamedTuple):
    """Stands for a value that could not be computed."""

    reason: str


class Context(NamedTuple):
    """Which execution of a graph this is, such as "iteration 2". It is empty outside loops."""

    text: str = ""

    def within(self, iteration: int | None) -> Context:
        return self if iteration is None else Context(", ".join(filter(None, [self.text, f"iteration {iteration}"])))


def run(program: Program, options: Options, job: Job) -> None:
    job.identify(f"torch {torch.__version__}")
    for module in options.imports:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise Refusal(f"{module} cannot be imported ({error})") from error
    _require_sizes(program, job)
    for note in program.notes:
        job.note(note)
    torch.manual_seed(job.task.seed)
    with torch.no_grad():
        Interpreter(program, options, job).run_main()


def _require_sizes(program: Program, job: Job) -> None:
    """Outside the sizes that it was exported for, a program may compute something else than its module."""
    sizes: dict[str, int] = {}
    for tensor, number, symbol, least, most in program.axes:
        size = job.task.feeds[tensor]["shape"][number]
        if sizes.setdefault(symbol, size) != size:
            raise Refusal(f"axis {symbol} has size {sizes[symbol]} in one place, and {size} in another")
        if size < least or (most is not None and size > most):
            raise Refusal(f"axis {symbol} has size {size}, and was exported for {least} to {most or 'any size'}")


class Interpreter:
    def __init__(self, program: Program, options: Options, job: Job) -> None:
        self._program, self._options, self._job = program, options, job
        self._loop_disk = job.task.loop_disk
        self._entered: set[int] = set()
        self._cut_off: list[torch.Tensor] = []
        """The overrides of views. A write to one does not reach the tensor that it was a view of."""

    def run_main(self) -> None:
        weights, feeds = Weights(self._program.archive), self._job.task.feeds
        values: dict[TensorId, Any] = {
            tensor: Missing(weight) if isinstance(weight, str) else weights.tensor(weight)
            for tensor, weight in self._program.weights.items()
        }
        values.update({tensor: self._fed(tensor) for tensor in feeds})
        self._run_steps(0, values, Context())
        for graph in set(range(len(self._program.blocks))) - self._entered:
            self._job.skipped(graph, "its graph was not entered with these inputs")

    def _run_body(self, graph: int, outer: Context, given: list[Any], iteration: int | None = None) -> list[Any]:
        block, context = self._program.blocks[graph], outer.within(iteration)
        if len(given) != len(block.inputs):
            raise ValueError(f"a subgraph with {len(block.inputs)} variable inputs gets {len(given)} values")
        values = dict(zip(block.inputs, given))
        for tensor, value in values.items():
            self._report(tensor, value, context)
        self._run_steps(graph, values, context)
        results = [values[tensor] for tensor in block.outputs]
        for result in results:
            if isinstance(result, Missing):
                raise ValueError(result.reason)
        return results

    def _run_steps(self, graph: int, values: dict[TensorId, Any], context: Context) -> None:
        self._entered.add(graph)
        block = self._program.blocks[graph]
        last_reader = {tensor: step.node for step in block.steps for tensor in step.reads}
        last_reader.update(dict.fromkeys(block.outputs, -1))
        for step in block.steps:
            operands = [values[tensor] for tensor in step.reads]
            for slot, value in zip(step.slots, self._results(step, operands, context)):
                tensor = step.node, slot
                if tensor in self._job.task.feeds:
                    value = self._override(tensor, value, operands)
                self._report(tensor, value, context)
                if tensor in last_reader:
                    values[tensor] = value
            for tensor in step.reads:
                if last_reader[tensor] == step.node:
                    values.pop(tensor, None)

    def _results(self, step: Step, operands: list[Any], context: Context) -> list[Any]:
        """A value for each of the step's slots."""
        missing = next((value for value in operands if isinstance(value, Missing)), None)
        if missing:
            return [missing] * len(step.slots)
        if step.op == MUTATED and any(view._version for view in self._cut_off):  # noqa: SLF001
            raise Refusal("an overridden tensor is a view that is written to. Override the tensor that it changes")
        bound = partial(self._argument, operands, context)
        try:
            call = function(step.op, any_namespace=bool(self._options.imports))
            results = list(leaves(call(*bound(step.call.args), **{k: bound(v) for k, v in step.call.kwargs.items()})))
            return [results[slot] for slot in step.slots]
        except (FileTooLarge, Refusal):
            raise
        except Exception as error:  # torch raises many kinds.
            message = str(error).strip().partition("\n")[0] or type(error).__name__
            if not step.slots:  # An assertion, or an effect that later nodes may rely on.
                raise Refusal(f"{step.title} failed: {message}") from error
            self._job.failed(step.node, message)
            return [Missing(f"{step.title} failed: {message}")] * len(step.slots)

    def _argument(self, operands: list[Any], context: Context, value: Any) -> Any:
        if isinstance(value, Operand):
            return operands[value.slot]
        if isinstance(value, list):
            return [self._argument(operands, context, item) for item in value]
        if isinstance(value, TorchConstant):
            return torch.device("cpu") if value.is_device else getattr(torch, value.name)
        if isinstance(value, Subgraph):
            return partial(self._run_body, value.id, context)
        if isinstance(value, Unsupported):
            raise ValueError(f"graphlens cannot pass an argument of the kind {value.kind!r}")
        return value

    def _fed(self, tensor: TensorId) -> Any:
        array = self._job.feed(tensor)
        return (
            array.item()
            if tensor in self._program.numbers
            else from_array(array, self._job.task.feeds[tensor]["dtype"])
        )

    def _override(self, tensor: TensorId, computed: Any, operands: list[Any]) -> Any:
        """The given value, laid out in memory like the computed one, since a later `view` may rely on that."""
        given = self._fed(tensor)
        if not isinstance(computed, torch.Tensor) or computed.shape != given.shape:
            return given
        given = torch.empty_like(computed).copy_(given).data  # `data` starts a new count of writes.
        if computed._is_view() or any(computed is operand for operand in operands):  # noqa: SLF001
            self._cut_off.append(given)
        return given

    def _report(self, tensor: TensorId, value: Any, context: Context) -> None:
        if tensor not in self._program.keep:
            return None
        if value is None or isinstance(value, Missing):
            return self._job.unavailable(tensor, value.reason if value else "the operator left this result out")
        try:
            array, dtype = to_array(value)
        except (TypeError, RuntimeError) as error:
            return self._job.unavailable(tensor, str(error))
        if context.text:
            self._loop_disk -= max(array.nbytes, 1024)
            if self._loop_disk < 0:
                return self._job.unavailable(tensor, "the iterations of loops took all the disk that they may")
        return self._job.value(tensor, array, dtype, context.text)
