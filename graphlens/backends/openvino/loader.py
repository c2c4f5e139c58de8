"""Compiling and running models with OpenVINO. Only this module imports it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial

import numpy as np

# Importing openvino imports its converter, which sends usage statistics. The runtime does without it.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402

from ...execution.job import Refusal  # noqa: E402
from ..onnx.parts import Session  # noqa: E402
from ..onnx.values import Value  # noqa: E402
from .options import Options  # noqa: E402
from .program import Weights  # noqa: E402

RUNTIME = f"OpenVINO {ov.__version__.split('-')[0]}"
_LEVELS_OF_FLOAT32 = 1 << 23
_FLOAT32 = {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}
_WHERE_IT_WAS_THROWN = re.compile(r"^(Exception from|Check .* failed at) \S+:\d+:$", re.MULTILINE)


class OnnxLoader:
    title = "OpenVINO"
    has_loops = True

    def __init__(self, weights_folder: str | None, options: Options) -> None:
        self._device, self._weights_folder = _Device(options), weights_folder

    def load(self, model: bytes, *, seed: int = 0, limit_memory: bool = False) -> Session:
        previous = os.getcwd()
        os.chdir(self._weights_folder or previous)  # A model in memory finds its external data from here.
        try:
            with _plain_errors():
                return partial(_infer_by_name, self._device.compile(self._device.core.read_model(model=model)))
        finally:
            os.chdir(previous)

    def has_operator(self, header: bytes, domain: str, op: str) -> bool:
        return False


class IrLoader:
    """Runs models that share one .bin, and keeps them compiled. Failure raises RuntimeError."""

    def __init__(self, weights: Weights, options: Options) -> None:
        self._device, self._data = _Device(options), _read(weights)
        self._weights = ov.Tensor(self._data, shared_memory=True)
        self._compiled: dict[tuple, ov.CompiledModel] = {}

    def run(
        self,
        xml: bytes,
        inputs: list[Value],
        constants: Collection[int] = (),
        state: dict[str, Value] | None = None,
        rounds: bool = True,
    ) -> list[Value]:
        """The model's outputs.

        Inputs at the places in `constants` are compiled in, as weights are. `state` has values for variables, by id.
        Unless it `rounds`, all is float32: neither FakeQuantize layers nor the device quantise an activation.
        """
        key = xml, tuple(value.data.ndim for value in inputs), rounds
        with _plain_errors():
            compiled = self._compiled.pop(key, None) or self._compile(xml, inputs, constants, rounds)
            fed = [value for place, value in enumerate(inputs) if place not in constants]
            outputs = _infer(compiled, dict(enumerate(fed)), state)
        # Only after a success: in OpenVINO 2026.5, a model that failed on one input can go on to fail on sound ones.
        if not constants:
            self._compiled[key] = compiled
        return outputs

    def load(self, xml: bytes) -> None:
        """Compile a model, only to see whether that works."""
        with _plain_errors():
            self._device.compile(self._device.core.read_model(model=xml, weights=self._weights))

    def _compile(self, xml: bytes, inputs: list[Value], constants: Collection[int], rounds: bool) -> ov.CompiledModel:
        model = self._device.core.read_model(model=xml, weights=self._weights)
        for place, (parameter, value) in enumerate(zip(model.get_parameters(), inputs)):
            if place in constants:
                parameter.output(0).replace(_constant(value, parameter.element_type).output(0))
                model.remove_parameter(parameter)
            elif parameter.partial_shape.rank.is_dynamic:  # No device compiles that.
                parameter.partial_shape = ov.PartialShape([-1] * value.data.ndim)
        for layer in () if rounds else model.get_ops():
            if layer.get_type_name() == "FakeQuantize":
                layer.set_attribute("levels", _LEVELS_OF_FLOAT32)
        model.validate_nodes_and_infer_types()
        return self._device.compile(model, None if rounds else _FLOAT32)


def model_loader(options: Options) -> Callable[[str | bytes], object]:
    """Gives a function that compiles a model's file or bytes, as a user of OpenVINO would."""
    device = _Device(options)

    def load(model: str | bytes) -> object:
        with _plain_errors():
            return device.compile(device.core.read_model(model=model))

    return load


def _read(weights: Weights) -> np.ndarray:
    """The .bin, with only the spans filled in; the rest takes no memory.

    It is not mapped, since the worker outlives the run, and Windows lets nobody overwrite a mapped file.
    """
    if isinstance(weights.source, bytes):
        return np.array(bytearray(weights.source))
    data = np.zeros(max((offset + size for offset, size in weights.spans), default=0), np.uint8)
    with open(weights.source, "rb") as stream:
        for offset, size in weights.spans:
            stream.seek(offset)
            stream.readinto(data[offset : offset + size].data)
    return data


def _constant(value: Value, type: ov.Type) -> ov.op.Constant:
    if value.dtype in ("int4", "uint4", "uint2"):  # These come one to a byte.
        spare_bits = 8 - int(value.dtype[-1])
        numbers = (value.data << spare_bits).view(np.int8 if value.dtype == "int4" else np.uint8) >> spare_bits
        return ov.op.Constant(type, ov.Shape(value.shape), numbers.ravel().tolist())
    tensor = _native(value)
    if tensor.element_type != type:
        raise RuntimeError(f"a constant of type {type.get_type_name()} cannot take {value.dtype} values")
    return ov.op.Constant(tensor)


_core = lru_cache(maxsize=None)(ov.Core)
"""One for the process, since loading a device's plugin takes longer than compiling a region."""


class _Device:
    def __init__(self, options: Options) -> None:
        self.core, self._options = _core(), options
        devices = self.core.available_devices
        if not re.match("AUTO|HETERO|MULTI", options.device) and not any(d.startswith(options.device) for d in devices):
            raise Refusal(f"it has no device {options.device!r}, only {', '.join(devices)}")

    def compile(self, model: ov.Model, settings: dict[str, str] | None = None) -> ov.CompiledModel:
        if settings is None:
            properties = dict(each.split("=", 1) for each in self._options.properties)
            settings = {"INFERENCE_PRECISION_HINT": self._options.precision, **properties}
        return self.core.compile_model(model, self._options.device, settings)


def _infer_by_name(compiled: ov.CompiledModel, feeds: dict[str, Value]) -> list[Value]:
    names = {name for port in compiled.inputs for name in port.get_names()}
    if unread := [name for name in feeds if name not in names]:
        raise RuntimeError(f"it takes no value for {unread[0]!r}, as it makes a constant of an input with a default")
    with _plain_errors():
        return _infer(compiled, feeds)


def _infer(
    compiled: ov.CompiledModel, feeds: dict[str, Value] | dict[int, Value], state: dict[str, Value] | None = None
) -> list[Value]:
    """A new request each time, so that no state passes from one run to the next."""
    request = compiled.create_infer_request()
    variables = {variable.name: variable for variable in request.query_state()}
    for name, value in (state or {}).items():
        if name not in variables:
            raise RuntimeError(f"it has no variable {name!r} to set")
        variables[name].state = _native(value)
    request.infer({port: _native(value) for port, value in feeds.items()}, share_outputs=True)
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


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Leaves the lines of OpenVINO's own source out of its messages."""
    try:
        yield
    except RuntimeError as error:
        raise RuntimeError(" ".join(_WHERE_IT_WAS_THROWN.sub("", str(error)).split())) from error
