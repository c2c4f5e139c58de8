"""Drives OpenVINO."""

from __future__ import annotations

import os
import re
import sys
from functools import partial

import numpy as np

# Importing openvino imports its converter, which sends usage statistics. The runtime does without it.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402

from ...execution.job import Job, Refusal  # noqa: E402
from ...execution.second_execution import note_second_execution  # noqa: E402
from ..onnx.interpreter import Interpreter  # noqa: E402
from ..onnx.parts import Session  # noqa: E402
from ..onnx.program import Program  # noqa: E402
from ..onnx.values import Value  # noqa: E402
from ..onnx.whole import run_whole  # noqa: E402
from .options import Options  # noqa: E402

_TOLERANCES = {"f32": 1e-4, "f16": 1e-2, "bf16": 5e-2}
_WHERE_IT_WAS_THROWN = re.compile(r"^(Exception from|Check .* failed at) \S+:\d+:$", re.MULTILINE)


def run(program: Program, options: Options, job: Job) -> None:
    job.identify(f"OpenVINO {ov.__version__.split('-')[0]}")
    loader = job.kept("loader", lambda: _Loader(program, options))

    def load() -> Session:
        assert program.whole
        is_random = any(node.is_random for node in program.main.instructions)
        return loader.load(program.whole) if is_random else job.kept("whole", partial(loader.load, program.whole))

    def inspect(job: Job) -> list:
        return Interpreter(program, loader, job, job.kept("sessions", dict)).run()

    note_second_execution(job, run_whole(program, job, load, inspect, _TOLERANCES[options.precision]))


class _Loader:
    title = "OpenVINO"
    has_loops = True

    def __init__(self, program: Program, options: Options) -> None:
        self._core, self._options, self._weights_folder = ov.Core(), options, program.weights_folder
        devices = self._core.available_devices
        if not re.match("AUTO|HETERO|MULTI", options.device) and not any(d.startswith(options.device) for d in devices):
            raise Refusal(f"it has no device {options.device!r}, only {', '.join(devices)}")

    def load(self, model: bytes, *, seed: int = 0, limit_memory: bool = False) -> Session:
        previous = os.getcwd()
        os.chdir(self._weights_folder or previous)  # A model in memory finds its external data from here.
        try:
            settings = {"INFERENCE_PRECISION_HINT": self._options.precision}
            compiled = self._core.compile_model(self._core.read_model(model=model), self._options.device, settings)
        except RuntimeError as error:
            raise RuntimeError(_cause(error)) from error
        finally:
            os.chdir(previous)
        return partial(_infer, compiled)

    def has_operator(self, header: bytes, domain: str, op: str) -> bool:
        return False


def _infer(compiled: ov.CompiledModel, feeds: dict[str, Value]) -> list[Value]:
    """A new request each time, so that no state passes from one run to the next."""
    request, names = compiled.create_infer_request(), {name for port in compiled.inputs for name in port.get_names()}
    if unread := [wire for wire in feeds if wire not in names]:
        raise RuntimeError(f"it takes no value for {unread[0]!r}, as it makes a constant of an input with a default")
    try:
        request.infer({wire: _native(value) for wire, value in feeds.items()})
    except RuntimeError as error:
        raise RuntimeError(_cause(error)) from error
    return [_value(request.get_output_tensor(index)) for index in range(len(compiled.outputs))]


def _native(value: Value) -> ov.Tensor:
    if value.dtype == "bfloat16":
        return ov.Tensor(value.data.view(np.float16), value.shape, ov.Type.bf16)
    if value.container or value.dtype != value.data.dtype.name:
        raise RuntimeError(f"graphlens cannot hand it a {value.container or value.dtype}")
    return ov.Tensor(value.data.astype(str) if value.dtype == "object" else np.array(value.data, order="C"))


def _value(tensor: ov.Tensor) -> Value:
    if tensor.element_type == ov.Type.string:
        return Value(tensor.str_data.astype(object))
    if tensor.element_type == ov.Type.bf16:
        return Value(tensor.data.view(np.uint16).copy(), "bfloat16")
    if ov.Type(tensor.data.dtype) != tensor.element_type:
        raise RuntimeError(f"graphlens cannot read its {tensor.element_type.get_type_name()} values")
    return Value(tensor.data.copy())


def _cause(error: Exception) -> str:
    return " ".join(_WHERE_IT_WAS_THROWN.sub("", str(error)).split())
