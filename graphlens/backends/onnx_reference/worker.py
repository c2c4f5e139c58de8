"""Drives onnx's reference evaluator."""

from __future__ import annotations

import os
import random
import warnings
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data
from onnx.reference import ReferenceEvaluator

from ...execution.job import Job
from ...values.tensor_file import storage_dtype
from ..onnx.interpreter import Interpreter
from ..onnx.parts import Session
from ..onnx.program import Program
from ..onnx.values import Value


def run(program: Program, options: None, job: Job) -> None:
    job.identify(f"onnx-reference {onnx.__version__}")
    warnings.simplefilter("ignore")
    # The evaluator holds every result of a part until its end, so only single nodes keep to a memory budget.
    Interpreter(program, _Loader(program), job, {}, node_by_node=True).run()


class _Loader:
    title = "the reference evaluator"
    has_loops = False  # Its Loop makes no iteration without a condition, and stacks rows along another axis.

    def __init__(self, program: Program) -> None:
        self._weights_folder = program.weights_folder
        self._names = {each.numpy_name: each.onnx_name for each in program.element_types}

    def load(self, model: bytes, *, seed: int = 0, limit_memory: bool = False) -> Session:
        proto = onnx.ModelProto.FromString(model)
        for tensor in filter(uses_external_data, proto.graph.initializer):
            place = ExternalDataInfo(tensor)
            with open(os.path.join(self._weights_folder, place.location), "rb") as stream:
                stream.seek(place.offset or 0)
                tensor.raw_data = stream.read(place.length)
            tensor.ClearField("data_location")
        unseeded = [node for node in proto.graph.node if _lacks_seed(node)]
        if not unseeded:
            return partial(self._evaluate, ReferenceEvaluator(proto))
        generator, attributes = random.Random(seed), [node.attribute.add() for node in unseeded]

        def evaluate(feeds: dict[str, Value]) -> list[Value]:
            """The evaluator starts from a node's seed each time, so each iteration of a loop needs another."""
            for node, attribute in zip(unseeded, attributes):
                number = generator.getrandbits(24)  # As many as a float attribute holds.
                attribute.CopyFrom(
                    onnx.helper.make_attribute("seed", number if node.op_type == "Dropout" else float(number))
                )
            return self._evaluate(ReferenceEvaluator(proto), feeds)

        return evaluate

    def has_operator(self, header: bytes, domain: str, op: str) -> bool:
        return False

    def _evaluate(self, evaluator: ReferenceEvaluator, feeds: dict[str, Value]) -> list[Value]:
        results: Any = evaluator.run(None, {name: _native(value) for name, value in feeds.items()})
        return [self._value(result) for result in results]

    def _value(self, result: Any) -> Value:
        if result is None or isinstance(result, list):
            element = self._names[result[0].dtype.name] if result and isinstance(result[0], np.ndarray) else "float"
            return Value(result, container=f"{'optional' if result is None else 'seq'}(tensor({element}))")
        array = np.asarray(result)
        if array.dtype.kind in "OSU":
            return Value(array.astype(object))
        return Value(array.view(storage_dtype(array.dtype.name)), array.dtype.name)


def _lacks_seed(node: onnx.NodeProto) -> bool:
    is_random = node.op_type.startswith(("Random", "Bernoulli", "Multinomial")) or (
        node.op_type == "Dropout" and len(node.input) > 2
    )
    return is_random and not node.domain and all(attribute.name != "seed" for attribute in node.attribute)


def _native(value: Value) -> Any:
    return value.data if value.dtype in (None, "object") else value.data.view(np.dtype(value.dtype))
