"""LiteRT's calls, and those of TensorFlow's older copy of its interpreter."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ...backends.runtime import Runtime
from ...graph.fresh import made_unique
from ...graph.records import Side
from ...graph.types import Value
from ..calls import Session
from ..recorder import Recorder, Request, readable, source_of, version_of
from .discovery import open_files

_XNNPACK, _OWN_KERNELS = (Runtime("litert", delegate=delegate) for delegate in ("xnnpack", "none"))


class LiteRtHooks:
    def __init__(self, recorder: Recorder, files: Sequence[Any], module: Any) -> None:
        self._recorder, self._files = recorder, files
        self._paths: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
        self._sessions: WeakKeyDictionary[Any, dict[str | None, int]] = WeakKeyDictionary()
        """For each interpreter, by signature."""
        recorder.patches.wrap(module.Interpreter, "__init__", self._create)
        recorder.patches.wrap(module.Interpreter, "invoke", self._invoke)
        recorder.patches.wrap(module.SignatureRunner, "__call__", self._call_signature)

    def _create(self, create: Any, interpreter: Any, /, model_path: Any = None, *args: Any, **kwargs: Any) -> None:
        create(interpreter, model_path, *args, **kwargs)
        if model_path:
            self._paths[interpreter] = os.path.abspath(model_path)

    def _invoke(self, invoke: Any, interpreter: Any) -> Any:
        def request() -> Request:
            return Request(self._session(interpreter, None), _read(interpreter, interpreter.get_input_details()))

        return self._recorder.record(
            request, partial(invoke, interpreter), lambda _: _read(interpreter, interpreter.get_output_details())
        )

    def _call_signature(self, call: Any, runner: Any, /, **inputs: Any) -> Any:
        def request() -> Request:
            session = self._session(runner._interpreter, runner._signature_key)  # noqa: SLF001 (no other way)
            return Request(session, {name: np.asarray(value) for name, value in inputs.items()})

        return self._recorder.record(request, partial(call, runner, **inputs), dict)

    def _session(self, interpreter: Any, signature: str | None) -> int:
        known = self._sessions.setdefault(interpreter, {})
        if signature not in known:
            path, data = self._paths.get(interpreter), vars(interpreter).get("_model_content")
            runtime = _runtime(interpreter, signature)
            key = version_of(path) if path else data or object(), signature, runtime
            describe = partial(self._describe, interpreter, path or data, signature, runtime)
            known[signature] = self._recorder.session(key, describe)
        return known[signature]

    def _describe(
        self, interpreter: Any, model: str | bytes | None, signature: str | None, runtime: Runtime
    ) -> Session:
        """An interpreter does not keep its model's path, but it keeps the file open."""
        ports: dict[Side, list[str]] = {
            "input": _names(interpreter.get_input_details()),
            "output": _names(interpreter.get_output_details()),
        }
        name = os.path.basename(model) if isinstance(model, str) else "<Interpreter>"
        source = partial(source_of, signature=signature)
        groups = [] if model else [self._files, filter(_is_tflite, open_files())]
        candidates = [list(filter(None, map(source, group))) for group in groups]
        return Session(name, runtime, source(model), candidates or None, None if signature else ports)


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
