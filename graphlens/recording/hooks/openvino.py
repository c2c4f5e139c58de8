"""OpenVINO's calls. Every way to run a model ends in an InferRequest, or in an AsyncInferQueue of them."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...backends.runtime import Runtime
from ...formats.source import Source
from ...graph.fresh import made_unique
from ...graph.records import Side
from ...graph.types import Value, numpy_dtype
from ..calls import Rounding, Session
from ..recorder import Recorder, Request, Started, readable, source_of
from .discovery import live_objects, nearby_files, open_files

_PRECISION = "INFERENCE_PRECISION_HINT"
_ROUNDED = {"f16": "float16", "bf16": "bfloat16", "u8": "bfloat16", "i8": "bfloat16"}
"""For each narrow type, a float with as many significant bits. The coarsest comes last."""
_NUMERIC_PROPERTIES = (
    "KV_CACHE_PRECISION",
    "KEY_CACHE_PRECISION",
    "VALUE_CACHE_PRECISION",
    "KEY_CACHE_GROUP_SIZE",
    "VALUE_CACHE_GROUP_SIZE",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE",
)
"""Beside the precision, the settings that change results."""


class OpenVinoHooks:
    def __init__(self, recorder: Recorder, files: Sequence[Any], ov: Any) -> None:
        self._recorder, self._files, self._ov = recorder, files, ov
        self._origins: dict[int, Callable[[], Source | None]] = {}
        """For each model that was compiled while recording, how to get its source."""
        self._file_names: dict[str, str] = {}
        """For each model that was read while recording, by OpenVINO's unique name for it."""
        self._running: dict[Hashable, tuple[Any, Started]] = {}
        """The asynchronous calls whose outputs are yet to be copied. A request holds them until its next call."""
        wrap = recorder.patches.wrap
        wrap(ov.Core, "read_model", self._read)
        wrap(ov.Core, "compile_model", self._compile)
        wrap(ov.InferRequest, "infer", self._infer)
        wrap(ov.InferRequest, "start_async", self._start)
        wrap(ov.InferRequest, "wait", self._wait)
        wrap(ov.InferRequest, "wait_for", self._wait)
        wrap(ov.AsyncInferQueue, "start_async", self._start_in_queue)
        wrap(ov.AsyncInferQueue, "wait_all", self._wait_for_queue)
        recorder.on_close.callback(self._close)

    def _read(self, read: Any, core: Any, /, model: Any, *args: Any, **kwargs: Any) -> Any:
        result = read(core, model, *args, **kwargs)
        if isinstance(model, str | os.PathLike):
            self._file_names[result.get_name()] = os.path.basename(model)
        return result

    def _compile(self, compile: Any, core: Any, /, model: Any, *args: Any, **kwargs: Any) -> Any:
        compiled = compile(core, model, *args, **kwargs)
        with self._recorder.guarded("A model was left out"):
            if isinstance(model, str | os.PathLike):
                source = _file_source(model)
                self._origins[_identity(compiled.outputs)] = lambda: source
            elif isinstance(model, self._ov.Model):  # A clone shares the weights, but not later changes.
                self._origins[_identity(compiled.outputs)] = partial(
                    self._written, model.clone(), self._file_names.get(model.get_name())
                )
        return compiled

    def _infer(self, infer: Any, request: Any, /, inputs: Any = None, *args: Any, **kwargs: Any) -> Any:
        self._collect(id(request))
        return self._recorder.record(
            partial(self._request, request, inputs),
            partial(infer, request, inputs, *args, **kwargs),
            lambda _: _outputs(request),
        )

    def _start(self, start: Any, request: Any, /, inputs: Any = None, *args: Any, **kwargs: Any) -> Any:
        return self._started(id(request), request, inputs, partial(start, request, inputs, *args, **kwargs))

    def _start_in_queue(self, start: Any, queue: Any, /, inputs: Any = None, *args: Any, **kwargs: Any) -> Any:
        place = queue.get_idle_request_id()  # The one that `start` takes.
        return self._started((queue, place), queue[place], inputs, partial(start, queue, inputs, *args, **kwargs))

    def _started(self, key: Hashable, request: Any, inputs: Any, start: Callable[[], Any]) -> Any:
        self._collect(key)
        if started := self._recorder.begin(partial(self._request, request, inputs)):
            self._running[key] = request, started
        try:
            return self._recorder.attempt(started, start)
        except BaseException:
            self._running.pop(key, None)
            raise

    def _wait(self, wait: Any, request: Any, /, *args: Any, **kwargs: Any) -> Any:
        _, started = self._running.get(id(request), (None, None))
        try:
            is_done = self._recorder.attempt(started, partial(wait, request, *args, **kwargs))
        except RuntimeError:
            self._running.pop(id(request), None)
            raise
        if is_done is not False:
            self._collect(id(request))
        return is_done

    def _wait_for_queue(self, wait: Any, queue: Any) -> Any:
        try:
            return wait(queue)
        finally:
            for place in range(len(queue)):
                self._collect((queue, place), waits=True)

    def _collect(self, key: Hashable, waits: bool = False) -> None:
        """Copy the outputs of the last asynchronous call of a request. Only waiting tells whether it failed."""
        request, started = self._running.pop(key, (None, None))
        if request is None:
            return
        with suppress(RuntimeError):
            if waits or isinstance(key, tuple):
                self._recorder.attempt(started, request.wait)
            self._recorder.finish(started, partial(_outputs, request), seconds=request.latency / 1000)

    def _close(self) -> None:
        for key in list(self._running):
            self._collect(key, waits=True)
        self._origins.clear()

    def _request(self, request: Any, given: Any) -> Request:
        identity, ports = _identity(request.model_outputs), request.model_inputs
        session = self._recorder.session(("openvino", identity), partial(self._describe, request, identity))
        values = _by_position(ports, given)

        def read(place: int) -> Value:
            value = values[place] if place in values else request.get_input_tensor(place)
            return _array(value) if isinstance(value, self._ov.Tensor) else _converted(value, ports[place])

        inputs = readable({name: partial(read, place) for place, name in enumerate(_names(ports))})
        return Request(session, inputs, {state.name: _array(state.state) for state in request.query_state()})

    def _describe(self, request: Any, identity: int) -> Session:
        compiled, origin = request.get_compiled_model(), self._origins.pop(identity, None)
        source, candidates = (origin(), None) if origin else (None, self._candidates(compiled))
        name = os.path.basename(source.label) if source else f"<{compiled.get_property('NETWORK_NAME')}>"
        ports: dict[Side, list[str]] = {"input": _names(compiled.inputs), "output": _names(compiled.outputs)}
        device, settings = _settings(compiled)
        rounding = _rounding(device, settings, has_state=bool(request.query_state()))
        return Session(name, self._runtime(device, settings), source, candidates, ports, rounding=rounding)

    def _candidates(self, compiled: Any) -> list[list[Source]]:
        """A compiled model does not know its source. Its .bin may still be open, or its Model or path be in use."""
        beside = [Path(path).with_suffix(".xml") for path in open_files() if path.endswith(".bin")]
        given, opened, named = (
            list(filter(None, map(_file_source, files)))
            for files in (self._files, beside, nearby_files(".xml", ".onnx"))
        )
        live = []
        for model in live_objects(self._ov.Model):
            with suppress(RuntimeError):
                live += [self._written(model.clone())] if _signature(model) == _signature(compiled) else []
        return [given, opened, live, named]

    def _written(self, model: Any, label: str | None = None) -> Source:
        """Written now, since its weights may be mapped from a file that the program goes on to overwrite."""
        folder = self._recorder.log.folder
        path = folder / f"model-{len(os.listdir(folder))}.xml"
        self._ov.serialize(model, path, path.with_suffix(".bin"))
        source = Source(path, params=path.with_suffix(".bin"))
        source.label, source.path = label or f"<{model.get_friendly_name()}>", None
        return source

    def _runtime(self, device: str, settings: Mapping[str, str]) -> Runtime:
        texts, core = dict(settings), self._ov.Core()
        precision = texts.pop(_PRECISION, "f32")
        # A device treats a property that is set differently from its default, even if the value is the same.
        properties = [
            f"{name}={text}" for name, text in texts.items() if text != _text(core.get_property(device, name))
        ]
        precision = precision if precision in ("f16", "bf16") else "f32"
        return Runtime("openvino", device=device, precision=precision, properties=properties)


def _settings(compiled: Any) -> tuple[str, dict[str, str]]:
    """The device that runs a compiled model, and those of its settings that change results."""
    devices = compiled.get_property("EXECUTION_DEVICES")
    device = (devices if isinstance(devices, str) else devices[0]).strip("()")  # AUTO brackets a stopgap.
    wanted, settings = (_PRECISION, *_NUMERIC_PROPERTIES), {}
    supported = compiled.get_property("SUPPORTED_PROPERTIES")
    if "DEVICE_PROPERTIES" in supported:
        settings = compiled.get_property("DEVICE_PROPERTIES").get(device, {})
    settings |= {name: compiled.get_property(name) for name in wanted if name in supported}
    return device, {name: _text(settings[name]) for name in wanted if name in settings}


def _rounding(device: str, settings: Mapping[str, str], *, has_state: bool) -> Rounding | None:
    """Every session has a precision for its KV cache, but only a stateful model can have such a cache."""
    caches = ["KV_CACHE_PRECISION"] * has_state
    if not (narrow := {name: settings[name] for name in (_PRECISION, *caches) if settings.get(name) in _ROUNDED}):
        return None
    coarsest = max(narrow.values(), key=list(_ROUNDED).index)
    without = Runtime("openvino", device=device, properties=[f"{name}=f32" for name in caches if name in settings])
    return Rounding(_ROUNDED[coarsest], ", ".join(map("=".join, narrow.items())), without)


def _file_source(model: Any) -> Source | None:
    """With its .bin, so that a later change to either file is noticed."""
    weights = Path(model).with_suffix(".bin")
    return source_of(model, params=weights if Path(model).suffix == ".xml" and weights.is_file() else None)


def _identity(outputs: Sequence[Any]) -> int:
    """Tells compiled models apart. OpenVINO gives each request a new Python object for its model."""
    return outputs[0].get_node().get_instance_id()


def _signature(model: Any) -> list[tuple[str, str]]:
    return [(str(port.get_element_type()), str(port.get_partial_shape())) for port in (*model.inputs, *model.outputs)]


def _text(setting: Any) -> str:
    return setting.get_type_name() if hasattr(setting, "get_type_name") else str(setting)


def _names(ports: Sequence[Any]) -> list[str]:
    return made_unique([port.get_any_name() if port.get_names() else "" for port in ports], "tensor")


def _by_position(ports: Sequence[Any], given: Any) -> dict[int, Any]:
    """The values that a call passes, in any of the forms that OpenVINO takes."""
    if isinstance(given, Mapping):
        places: dict[Any, Any] = {name: place for place, port in enumerate(ports) for name in port.get_names()}
        places |= {_port_id(port): place for place, port in enumerate(ports)}
        keys = (key if isinstance(key, str | int) else _port_id(key) for key in given)
        return {places.get(key, key): value for key, value in zip(keys, given.values(), strict=True)}
    if isinstance(given, list | tuple):
        is_one_value = len(ports) == 1 and isinstance(given, list) and not any(hasattr(x, "shape") for x in given)
        return {0: given} if is_one_value else dict(enumerate(given))
    return {} if given is None else {0: given}


def _port_id(port: Any) -> tuple[int, int]:
    return port.get_node().get_instance_id(), port.get_index()


def _converted(value: Any, port: Any) -> np.ndarray:
    """OpenVINO converts an array to its input's type, and gives a scalar the input's shape."""
    array, type, shape = np.asarray(value), port.get_element_type(), port.get_partial_shape()
    if type.get_type_name() == "string":
        return array
    if array.ndim == 0 and shape.is_static and np.prod(shape.to_shape()) == 1:
        array = array.reshape(shape.to_shape())
    if type.get_type_name() == "bf16":
        return array.view(numpy_dtype("bfloat16")) if array.itemsize == 2 else array.astype(numpy_dtype("bfloat16"))
    return array.astype(type.to_dtype(), copy=False)


def _array(tensor: Any) -> np.ndarray:
    type = tensor.element_type.get_type_name()
    data = tensor.str_data if type == "string" else tensor.data
    return data.view(numpy_dtype("bfloat16")) if type == "bf16" else data


def _outputs(request: Any) -> dict[str, Value]:
    return {name: _array(request.get_output_tensor(place)) for place, name in enumerate(_names(request.model_outputs))}
