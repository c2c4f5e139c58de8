"""LiteRT's calls, and those of TensorFlow's older copy of its interpreter."""

from __future__ import annotations

import math
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ...backends.runtime import Runtime
from ...errors import GraphLensError
from ...formats import registry
from ...graph.fresh import made_unique
from ...graph.records import Side
from ...graph.types import Value, numpy_dtype
from ..calls import Session
from ..ports import variables
from ..recorder import Recorder, Request, readable, source_of, version_of
from .discovery import open_files

_XNNPACK, _OWN_KERNELS = (Runtime("litert", delegate=delegate) for delegate in ("xnnpack", "none"))
_NO_SIGNATURE = "<placeholder signature>"

Origin = str | bytes | None
"""A model's absolute path or its content, if either is known."""


class InterpreterHooks:
    def __init__(self, recorder: Recorder, files: Sequence[Any], module: Any) -> None:
        self._recorder, self._files = recorder, files
        self._paths: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
        self._sessions: WeakKeyDictionary[Any, dict[str | None, int]] = WeakKeyDictionary()
        """For each interpreter, by signature."""
        self._variables: dict[int, dict[str, int]] = {}
        """For each session, the tensor index of each variable."""
        recorder.patches.wrap(module.Interpreter, "__init__", self._create)
        recorder.patches.wrap(module.Interpreter, "invoke", self._invoke)
        recorder.patches.wrap(module.SignatureRunner, "__call__", self._call_signature)

    def _create(self, create: Any, interpreter: Any, /, model_path: Any = None, *args: Any, **kwargs: Any) -> None:
        create(interpreter, model_path, *args, **kwargs)
        if model_path:
            self._paths[interpreter] = os.path.abspath(model_path)

    def _invoke(self, invoke: Any, interpreter: Any) -> Any:
        return self._recorder.record(
            lambda: self._request(interpreter, None, 0, _read(interpreter, interpreter.get_input_details())),
            partial(invoke, interpreter),
            lambda _: _read(interpreter, interpreter.get_output_details()),
        )

    def _call_signature(self, call: Any, runner: Any, /, **inputs: Any) -> Any:
        def request() -> Request:
            arrays = {name: np.asarray(value) for name, value in inputs.items()}
            called = runner._interpreter, runner._signature_key, runner._subgraph_index  # noqa: SLF001 (no other way)
            return self._request(*called, arrays)

        return self._recorder.record(request, partial(call, runner, **inputs), dict)

    def _request(self, interpreter: Any, signature: str | None, subgraph: int, inputs: dict[str, Value]) -> Request:
        known = self._sessions.setdefault(interpreter, {})
        if signature not in known:
            origin = self._paths.get(interpreter) or vars(interpreter).get("_model_content")
            runtime = _runtime(interpreter, signature)

            def describe() -> Session:
                session = _session("<Interpreter>", origin, self._files, signature, runtime)
                session.ports = None if signature else _ports(interpreter)
                return session

            known[signature] = self._recorder.session(("Interpreter", _version(origin), signature, runtime), describe)
        if (number := known[signature]) not in self._variables:
            self._variables[number] = _variables(self._recorder.log.sessions[number], interpreter, subgraph)
        state = {name: partial(interpreter.get_tensor, at, subgraph) for name, at in self._variables[number].items()}
        return Request(number, inputs, readable(state))


class CompiledModelHooks:
    """LiteRT's newer interface, whose values lie in buffers."""

    def __init__(self, recorder: Recorder, files: Sequence[Any], module: Any) -> None:
        self._recorder, self._files = recorder, files
        self._origins: WeakKeyDictionary[Any, Origin] = WeakKeyDictionary()
        self._sessions: WeakKeyDictionary[Any, dict[str, int]] = WeakKeyDictionary()
        wrap = partial(recorder.patches.wrap, module.CompiledModel)
        wrap("from_file", self._from_file)
        wrap("from_buffer", self._from_buffer)
        wrap("run_by_name", self._run_by_name)
        wrap("run_by_index", self._run_by_index)

    # The hooks name their parameters as LiteRT does, since callers may pass them by keyword.
    def _from_file(self, create: Any, kind: type, /, model_path: Any, *args: Any, **kwargs: Any) -> Any:
        self._origins[model := create(kind, model_path, *args, **kwargs)] = os.path.abspath(model_path)
        return model

    def _from_buffer(self, create: Any, kind: type, /, model_data: Any, *args: Any, **kwargs: Any) -> Any:
        self._origins[model := create(kind, model_data, *args, **kwargs)] = bytes(model_data)
        return model

    def _run_by_name(self, run: Any, model: Any, signature_key: str, input_map: Any, output_map: Any) -> Any:
        return self._recorder.record(
            lambda: Request(self._session(model, signature_key), _buffered(input_map.items())),
            partial(run, model, signature_key, input_map, output_map),
            lambda _: _buffered(output_map.items()),
        )

    def _run_by_index(self, run: Any, model: Any, signature_index: int, input_buffers: Any, output_buffers: Any) -> Any:
        signature = partial(model.get_signature_by_index, signature_index)

        def values(side: str, buffers: Any) -> dict[str, Value]:
            return _buffered(zip(made_unique(signature()[side], "tensor"), buffers, strict=False))

        return self._recorder.record(
            lambda: Request(self._session(model, signature()["key"]), values("inputs", input_buffers)),
            partial(run, model, signature_index, input_buffers, output_buffers),
            lambda _: values("outputs", output_buffers),
        )

    def _session(self, model: Any, key: str) -> int:
        known = self._sessions.setdefault(model, {})
        if key not in known:
            origin, signature = self._origins.get(model), None if key == _NO_SIGNATURE else key
            describe = partial(_session, "<CompiledModel>", origin, self._files, signature, _XNNPACK)
            known[key] = self._recorder.session(("CompiledModel", _version(origin), signature), describe)
        return known[key]


def _version(origin: Origin) -> Hashable:
    """A key that the sessions of one model share."""
    return version_of(origin) if isinstance(origin, str) else origin or object()


def _session(kind: str, origin: Origin, files: Sequence[Any], signature: str | None, runtime: Runtime) -> Session:
    """LiteRT does not keep a model's path, but it keeps the file open."""
    source = partial(source_of, signature=signature)
    groups = [] if origin else [files, filter(_is_tflite, open_files())]
    candidates = [list(filter(None, map(source, group))) for group in groups]
    name = os.path.basename(origin) if isinstance(origin, str) else kind
    return Session(name, runtime, source(origin), candidates or None)


def _variables(session: Session, interpreter: Any, subgraph: int) -> dict[str, int]:
    """Only the file says which tensors are variables. A candidate's count if the interpreter has such tensors."""
    for source in [session.source] if session.source else chain.from_iterable(session.candidates or []):
        with suppress(GraphLensError):
            network = registry.read(source, "tflite")[1].network
            if slots := {name: network.slot(ref) for name, ref in variables(network).items()}:
                own = {each["index"]: each["name"] for each in interpreter.get_tensor_details(subgraph)}
                if all(own.get(slot.flat_index) == slot.name for slot in slots.values()):
                    return {name: slot.flat_index for name, slot in slots.items() if slot.flat_index is not None}
    return {}


def _ports(interpreter: Any) -> dict[Side, list[str]]:
    return {"input": _names(interpreter.get_input_details()), "output": _names(interpreter.get_output_details())}


def _runtime(interpreter: Any, signature: str | None) -> Runtime:
    """LiteRT applies its delegate when it allocates tensors, which a signature leaves to its first call."""
    operators = interpreter._get_ops_details()  # noqa: SLF001 (no other way)
    return _XNNPACK if signature or any(each["op_name"] == "DELEGATE" for each in operators) else _OWN_KERNELS


def _is_tflite(path: str) -> bool:
    try:
        with open(path, "rb") as stream:
            return stream.read(8)[4:] == b"TFL3"
    except OSError:
        return False


def _names(details: Sequence[Mapping[str, Any]]) -> list[str]:
    return made_unique([detail["name"] for detail in details], "tensor")


def _read(interpreter: Any, details: Sequence[Mapping[str, Any]]) -> dict[str, Value]:
    named = zip(_names(details), details, strict=True)
    return readable({name: partial(interpreter.get_tensor, each["index"]) for name, each in named})


def _buffered(buffers: Iterable[tuple[str, Any]]) -> dict[str, Value]:
    def read(buffer: Any) -> np.ndarray:
        details = buffer.get_tensor_details()
        return buffer.read(math.prod(details["shape"]), numpy_dtype(details["dtype"])).reshape(details["shape"])

    return readable({name: partial(read, buffer) for name, buffer in buffers})
