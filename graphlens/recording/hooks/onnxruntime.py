"""onnxruntime's calls. A session keeps its model and options, so one that was made earlier is like any other."""

from __future__ import annotations

import ctypes
import math
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ...backends.runtime import Runtime
from ...graph.types import Value
from ..calls import Session
from ..recorder import Recorder, Request, readable, source_of, version_of

_LEVELS = {"ORT_DISABLE_ALL": "none", "ORT_ENABLE_BASIC": "basic", "ORT_ENABLE_EXTENDED": "extended"}
_NUMPY_NAMES = {"float": "float32", "double": "float64", "string": "object"}


class OnnxRuntimeHooks:
    def __init__(self, recorder: Recorder, ort: Any) -> None:
        self._recorder = recorder
        self._sessions: WeakKeyDictionary[Any, tuple[Any, int]] = WeakKeyDictionary()
        self._bindings: WeakKeyDictionary[Any, _Bound] = WeakKeyDictionary()
        wrap = partial(recorder.patches.wrap, ort.InferenceSession)
        wrap("run", self._run)
        wrap("run_with_ort_values", self._run_with_ort_values)
        wrap("run_async", self._run_async)
        wrap("run_with_iobinding", self._run_with_iobinding)
        for name in _BINDERS:
            recorder.patches.wrap(ort.IOBinding, name, partial(self._bind, getattr(_Bound, name)))

    # The hooks name their parameters as onnxruntime does, since callers may pass them by keyword.
    def _run(self, run: Any, session: Any, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
        return self._recorder.record(
            partial(self._request, session, input_feed),
            partial(run, session, output_names, input_feed, run_options),
            partial(_outputs, session, output_names),
        )

    def _run_with_ort_values(
        self, run: Any, session: Any, output_names: Any, input_dict_ort_values: Any, run_options: Any = None
    ) -> Any:
        return self._run(run, session, output_names, input_dict_ort_values, run_options)

    def _run_async(
        self,
        run: Any,
        session: Any,
        output_names: Any,
        input_feed: Any,
        callback: Any,
        user_data: Any,
        run_options: Any = None,
    ) -> Any:
        started = self._recorder.begin(partial(self._request, session, input_feed))

        def finished(results: Any, data: Any, error: str) -> Any:
            self._recorder.finish(started, partial(_outputs, session, output_names, results), error or None)
            return callback(results, data, error)

        start = partial(run, session, output_names, input_feed, finished, user_data, run_options)
        return self._recorder.attempt(started, start)

    def _run_with_iobinding(self, run: Any, session: Any, iobinding: Any, run_options: Any = None) -> Any:
        def request() -> Request:
            return self._request(session, {name: read() for name, read in self._bound(iobinding).inputs.items()})

        def outputs(_: None) -> dict[str, Value]:
            return dict(zip(self._bound(iobinding).outputs, iobinding.copy_outputs_to_cpu(), strict=True))

        return self._recorder.record(request, partial(run, session, iobinding, run_options), outputs)

    def _bind(self, note: Callable[..., None], bind: Any, binding: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = bind(binding, *args, **kwargs)
        with self._recorder.guarded("A binding was left out"):
            note(self._bound(binding), *args, **kwargs)
        return result

    def _bound(self, binding: Any) -> _Bound:
        if binding not in self._bindings:
            self._bindings[binding] = _Bound(binding)
        return self._bindings[binding]

    def _request(self, session: Any, feed: Mapping[str, Any]) -> Request:
        providers, number = self._sessions.get(session, (None, 0))
        if providers != session.get_providers():  # They change when a provider fails.
            number = self._describe(session)
            self._sessions[session] = session.get_providers(), number
        return Request(number, readable({name: partial(_input, session, name, value) for name, value in feed.items()}))

    def _describe(self, session: Any) -> int:
        path, data, runtime = session._model_path, session._model_bytes, _runtime(session)  # noqa: SLF001 (no other way)
        name = os.path.basename(path) if path else session.get_modelmeta().graph_name or "<bytes>"
        key = version_of(path) if path else data, runtime
        return self._recorder.session(key, lambda: Session(name, runtime, source_of(path or data)))


class _Bound:
    """What an IOBinding holds, which onnxruntime does not give back. Each method mirrors the one of its name."""

    def __init__(self, binding: Any) -> None:
        """Starts from what the binding remembers by itself. That lacks the inputs that were bound by address."""
        earlier = vars(binding)
        self.inputs: dict[str, Callable[[], Any]] = {}
        self.outputs = dict.fromkeys(earlier.get("_bound_outputs", ()))
        arrays = earlier.get("_numpy_obj_references", {})
        for name, value in earlier.get("_bound_inputs", dict.fromkeys(arrays)).items():
            if value is not None or name in arrays:
                self.bind_ortvalue_input(name, arrays[name] if value is None else value)

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self.inputs[name] = lambda: arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        self.inputs[name] = lambda: ortvalue

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Any, buffer_ptr: int
    ) -> None:
        self.inputs.pop(name, None)
        if device_type == "cpu":
            self.inputs[name] = partial(_array_at, buffer_ptr, element_type, tuple(shape))

    def bind_output(self, name: str, *_: Any, **__: Any) -> None:
        self.outputs[name] = None

    bind_ortvalue_output = bind_output

    def clear_binding_inputs(self) -> None:
        self.inputs.clear()

    def clear_binding_outputs(self) -> None:
        self.outputs.clear()


_BINDERS = [name for name in vars(_Bound) if not name.startswith("_")]


def _array_at(address: int, element_type: Any, shape: tuple[int, ...]) -> np.ndarray:
    """The memory that the program has told onnxruntime to read."""
    if isinstance(element_type, int):
        from onnx.helper import tensor_dtype_to_np_dtype

        element_type = tensor_dtype_to_np_dtype(element_type)
    dtype = np.dtype(element_type)
    return np.frombuffer(ctypes.string_at(address, math.prod(shape) * dtype.itemsize), dtype).reshape(shape)


def _runtime(session: Any) -> Runtime:
    settings, options = session.get_session_options(), session.get_provider_options()
    return Runtime(
        "onnxruntime",
        optimize=_LEVELS.get(settings.graph_optimization_level.name, "all"),
        providers=[(name, options[name]) if options.get(name) else name for name in session.get_providers()],
        threads=settings.intra_op_num_threads or None,
    )


def _input(session: Any, name: str, value: Any) -> Value:
    """onnxruntime takes a plain list or number for a tensor of the input's own type."""
    if isinstance(value, list | int | float):
        type = next((port.type for port in session.get_inputs() if port.name == name), "")
        if type.startswith("tensor("):
            element = type.removeprefix("tensor(").removesuffix(")")
            return np.array(value, _NUMPY_NAMES.get(element, element))
    return _value(value)


def _value(value: Any) -> Value:
    return value.numpy() if type(value).__name__ == "OrtValue" else value


def _outputs(session: Any, names: Any, results: Any) -> dict[str, Value]:
    return dict(zip(names or [port.name for port in session.get_outputs()], map(_value, results), strict=False))
