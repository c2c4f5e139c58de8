"""Drives TICO's reference runtime, which computes each Circle operator with numpy or torch."""

from __future__ import annotations

from importlib.metadata import version
from typing import Any

import numpy as np
from tico.circle.runtime import CircleReferenceRuntime, CircleRuntimeError, ExecutionMode
from tico.circle.runtime.quantization import dequantize_array, quantize_array

from ...execution.job import Job
from ..tflite.program import Program
from ..tflite.results import ResultBuffer, one_line


class Tracer(CircleReferenceRuntime):
    """Reports each result as it is computed, and carries on past an operator that TICO cannot run."""

    def __init__(self, program: Program, job: Job, results: ResultBuffer) -> None:
        self._job, self._results, self._graph = job, results, program.graphs[0]
        self._feeds = program.feeds
        self._lost: dict[int, str] = {}
        with open(program.model, "rb") as stream:
            super().__init__(stream.read(), subgraph_index=self._graph.number)

    def prepare(self) -> None:
        """Do nothing, because TICO's own check refuses the whole model for the sake of one operator."""

    def trace(self) -> None:
        """Run the main graph on the job's feeds."""
        job = self._job
        # TICO has no integer kernels. It computes in float, and rounds each result to its tensor's grid.
        simulated = any(tensor.is_quantized_integer for tensor in self.program.tensors)
        if simulated:
            job.identify(f"TICO {version('tico')}, which simulates quantised operators in float")
        inputs = []
        for tensor in self.input_tensors:
            array = job.feed(self._feeds[tensor.index])
            inputs.append(dequantize_array(array, tensor) if tensor.is_quantized_integer else array)
        self.run(inputs, mode=ExecutionMode.FAKE_QUANTIZE if simulated else ExecutionMode.NATIVE)

    def _execute_operator(self, operator: Any, values: dict[int, np.ndarray], mode: Any) -> None:
        description = self._graph.operators[operator.index]
        reason = next((self._lost[index] for index in operator.inputs if index in self._lost), None)
        if reason is None:
            try:
                if description.bodies:
                    raise CircleRuntimeError("it runs no model with several subgraphs")
                super()._execute_operator(operator, values, mode)
            except CircleRuntimeError as error:
                message = str(error).splitlines()[0].rstrip(".")
                reason = f"TICO cannot run {description.title}: {message}"
                self._job.failed(description.node, message)
        for index in (index for index in operator.outputs if index >= 0):
            if reason:
                self._lost[index] = reason
                self._results.unavailable(self._graph, index, reason)
            elif index in description.results:
                tensor, array = self.program.tensor(index), values[index]
                stored = quantize_array(array, tensor) if tensor.is_quantized_integer else array
                self._results.value(self._graph, index, stored)


def run(program: Program, options: None, job: Job) -> None:
    """The worker's entry point."""
    job.identify(f"TICO {version('tico')}")
    results = ResultBuffer(program, job)
    try:
        Tracer(program, job, results).trace()
    except Exception as error:  # Its parser, verifier and kernels have no common base class.
        job.skipped(0, f"TICO cannot run the model: {one_line(error)}")
    results.send()
    for graph in program.graphs[1:]:
        job.skipped(graph.id, "TICO runs only the main graph of a model with several subgraphs")
