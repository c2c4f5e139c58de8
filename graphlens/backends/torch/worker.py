"""Runs a program one operator at a time, and stores each result before anything can change it in place."""

from __future__ import annotations

import importlib
from functools import partial
from typing import Any, Container, NamedTuple

import torch

from ...execution.job import Job, Refusal
from ...execution.protocol import TensorId
from ...formats.pytorch.calls import MUTATED, Operand, Subgraph, TorchConstant, Unsupported, leaves
from ...values.tensor_file import FileTooLarge
from .operators import TRACE_AGAIN, function
from .options import Options
from .program import Program, Sharing, Step
from .values import Weights, from_array, is_dense, laid_out, to_array
from .writes import after_writes, copy_of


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
    for module in (*options.imports, *program.imports):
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
    if program.sizes:
        given = {tensor: tuple(job.task.feeds[tensor]["shape"]) for tensor in program.sizes[0]}
        if given not in program.sizes:
            raise Refusal("the module was loaded for samples of other shapes. Load it with these inputs")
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
        self._parts: dict[int, torch.Tensor] = {}
        """Fed values that stand for parts of larger tensors, whose other elements are unknown, by address."""

    def run_main(self) -> None:
        program, weights = self._program, list(map(Weights, self._program.archives))
        values: dict[TensorId, Any] = {
            tensor: Missing(weight) if isinstance(weight, str) else weights[weight.archive].tensor(weight)
            for tensor, weight in program.weights.items()
        }
        for tensor, value in values.items():
            self._report(tensor, value, Context())
        values.update({tensor: self._fed(tensor) for tensor in self._job.task.feeds})
        if program.sharing:
            self._run_steps(0, values, Context(), program.sharing)
        else:
            # The outputs are taken last, as a caller gets them, even if a custom operator wrote to one unannounced.
            late = set(program.blocks[0].outputs) - set(values)
            self._run_steps(0, values, Context(), unreported=late)
            for tensor in sorted(late):
                self._report(tensor, values[tensor], Context())
        for graph in set(range(len(program.blocks))) - self._entered:
            self._job.skipped(graph, "its graph was not entered with these inputs")

    def _run_body(self, graph: int, outer: Context, given: list[Any], iteration: int | None = None) -> list[Any]:
        block, context = self._program.blocks[graph], outer.within(iteration)
        arguments, returned = block.signature
        if len(given) != len(arguments):
            raise ValueError(f"a subgraph with {len(arguments)} inputs gets {len(given)} values")
        values = {block.inputs[each.slot]: value for each, value in zip(arguments, given) if isinstance(each, Operand)}
        for tensor, value in values.items():
            self._report(tensor, value, context)
        self._run_steps(graph, values, context)
        results = self._argument([values[tensor] for tensor in block.outputs], context, returned)
        for result in results:
            if isinstance(result, Missing):
                raise ValueError(result.reason)
        return results

    def _run_steps(
        self,
        graph: int,
        values: dict[TensorId, Any],
        context: Context,
        sharing: Sharing | None = None,
        unreported: Container[TensorId] = (),
    ) -> None:
        self._entered.add(graph)
        block, fed = self._program.blocks[graph], self._job.task.feeds
        last_reader = {tensor: step.node for step in block.steps for tensor in (*step.reads, *step.layout_needs)}
        last_reader.update(dict.fromkeys(block.outputs, -1))
        for step in block.steps:
            for slot, value in zip(step.slots, self._results(step, values, context, sharing)):
                tensor = step.node, slot
                if isinstance(value, torch.Tensor) and self._program.shapes.get(tensor, value.shape) != value.shape:
                    raise Refusal(f"{step.title} now gives shape {list(value.shape)}, {TRACE_AGAIN}")
                if tensor not in unreported:
                    self._report(tensor, value, context)
                if tensor in last_reader and tensor not in fed:
                    values[tensor] = value
            for tensor in (*step.reads, *step.layout_needs):
                if last_reader[tensor] == step.node:
                    values.pop(tensor, None)

    def _results(self, step: Step, values: dict[TensorId, Any], context: Context, sharing: Sharing | None) -> list[Any]:
        """A value for each of the step's slots. With `sharing`, no value in `values` is changed."""
        operands = [values[tensor] for tensor in step.reads]
        missing = next((value for value in operands if isinstance(value, Missing)), None)
        if missing:
            return [missing] * len(step.slots)
        call = partial(self._call, context=context)
        try:
            if sharing is None:
                return call(step, operands)
            if step.op == MUTATED:
                return [after_writes(step, sharing, values, call)]
            if step.node in sharing.entangled:
                raise ValueError("its subgraph writes to memory that two operands share, which cannot be replayed")
            if "as_strided" in step.op and operands[0].untyped_storage().data_ptr() in self._parts:
                raise ValueError("it reads the memory around a tensor that was fed")
            copies = {step.reads[slot]: copy_of(operands[slot]) for slot in step.written}
            return call(step, [copies.get(tensor, value) for tensor, value in zip(step.reads, operands)])
        except (FileTooLarge, Refusal):
            raise
        except Exception as error:  # torch raises many kinds.
            message = str(error).strip().partition("\n")[0] or type(error).__name__
            if not step.slots and not self._program.is_region:  # An assertion, or an effect that others may rely on.
                raise Refusal(f"{step.title} failed: {message}") from error
            self._job.failed(step.node, message)
            return [Missing(f"{step.title} failed: {message}")] * len(step.slots)

    def _call(self, step: Step, operands: list[Any], context: Context) -> list[Any]:
        bound = partial(self._argument, operands, context)
        call = function(step.op, any_namespace=bool(self._options.imports or self._program.imports))
        results = list(leaves(call(*bound(step.call.args), **{k: bound(v) for k, v in step.call.kwargs.items()})))
        return [operands[step.unreturned[slot]] if slot in step.unreturned else results[slot] for slot in step.slots]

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
        if tensor in self._program.numbers:
            return array.item()
        layout = self._program.layouts.get(tensor)
        value = laid_out(from_array(array, self._job.task.feeds[tensor]["dtype"]), layout)
        if tensor not in self._program.blocks[0].inputs and layout and not is_dense(layout):
            self._parts[value.untyped_storage().data_ptr()] = value
        return value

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
