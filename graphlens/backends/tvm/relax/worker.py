"""Compiles a Relax module for the CPU, and runs it on TVM's virtual machine. That runs the module's own code."""

from __future__ import annotations

import json
import traceback
from collections import Counter
from pathlib import Path
from typing import Any, Iterator

import numpy as np
import tvm

from ....execution.job import Job, Refusal
from ....values.tensor_file import FileTooLarge
from .program import Program


def run(program: Program, job: Job) -> None:
    """An error while it runs keeps the values up to there. Any other error of TVM's refuses the run."""
    if not tvm.__version__.startswith(f"{program.release}."):  # Another release would misread some of its numbers.
        raise Refusal(f"it was saved by TVM {program.release}, and this environment has TVM {tvm.__version__}")
    from .probing import ENTER, LEAVE, VALUE

    recorder = _Recorder(program, job)
    for name, callback in {ENTER: recorder.enter, LEAVE: recorder.leave, VALUE: recorder.value}.items():
        tvm.register_global_func(name, callback, override=True)
    try:
        function, executable, name = job.kept("compiled", lambda: _compiled(program))
        machine = tvm.relax.VirtualMachine(executable, tvm.cpu())  # It looks the callbacks up when it is made.
        machine[name](*_arguments(function, program, job))
    except FileTooLarge:
        raise
    except Exception as error:  # TVM raises many kinds.
        message = _message(error)
        if not recorder.entries:
            raise Refusal(message) from error
        job.note(f"TVM stopped before the end: {message}")
        for graph in range(len(program.blocks)):
            job.skipped(graph, f"TVM stopped without reaching it: {message}")
    for graph in range(len(program.blocks)):
        if graph not in recorder.entries:
            job.skipped(graph, "its graph was not entered with these inputs")


def _message(error: Exception) -> str:
    """TVM's own checks in Python often have no text."""
    where = traceback.extract_tb(error.__traceback__)[-1].name
    return str(error).strip().partition("\n")[0] or f"{type(error).__name__} in {where}"


def _compiled(program: Program) -> tuple[Any, Any, str]:
    from .probing import with_probes

    data = program.module if isinstance(program.module, bytes) else Path(program.module).read_bytes()
    module = tvm.ir.load_json(data.decode(json.detect_encoding(data)))
    probed, name = with_probes(module, program)
    return module[program.entry], tvm.compile(probed, target="llvm").jit(), name


def _arguments(function: Any, program: Program, job: Job) -> list[Any]:
    weights, tensors = list(function.attrs.get("params", ())), iter(program.inputs)
    stored = [None] * (len(function.params) - len(weights)) + weights
    return [_argument(parameter.ty, weight, tensors, job) for parameter, weight in zip(function.params, stored)]


def _argument(ty: Any, weight: Any, tensors: Iterator[Any], job: Job) -> Any:
    if isinstance(ty, tvm.ir.TupleType):
        return [_argument(item, None, tensors, job) for item in ty.fields]
    if (tensor := next(tensors)) not in job.task.feeds:
        return tvm.runtime.tensor(weight.numpy())  # A copy, since a kernel may write to it in place.
    array = job.feed(tensor).view(job.task.feeds[tensor]["dtype"])  # TVM has taught numpy bfloat16 and float8.
    if isinstance(ty, tvm.relax.ShapeType):
        return tvm.runtime.ShapeTuple(array.tolist())
    return array.item() if isinstance(ty, tvm.ir.PrimType) else tvm.runtime.tensor(array)


class _Recorder:
    """Receives the calls of a probed module."""

    def __init__(self, program: Program, job: Job) -> None:
        self._job, self._blocks = job, program.blocks
        self._dtypes = {p.tensor: p.dtype for block in program.blocks for each in block.probes.values() for p in each}
        self.entries: Counter[int] = Counter()
        self._contexts = [""]

    def enter(self, graph: int) -> tuple[()]:
        self.entries[graph] += 1
        is_call = self._blocks[graph].is_called
        self._contexts.append(f"call {self.entries[graph]}" if is_call else self._contexts[-1])
        return ()

    def leave(self, graph: int) -> tuple[()]:
        self._contexts.pop()
        return ()

    def value(self, node: int, slot: int, value: Any) -> tuple[()]:
        if isinstance(value, tvm.runtime.Tensor):
            self._job.value((node, slot), value.numpy(), context=self._contexts[-1])
        elif isinstance(value, (int, float, tvm.runtime.ShapeTuple)):
            array = np.array(value, self._dtypes.get((node, slot)))
            self._job.value((node, slot), array, context=self._contexts[-1])
        else:
            self._job.unavailable((node, slot), f"it is TVM's {type(value).__name__}, not a tensor")
        return ()
