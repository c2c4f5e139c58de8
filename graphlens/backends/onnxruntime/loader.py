"""Making onnxruntime's sessions, and converting values to and from them."""

from __future__ import annotations

import ctypes
import math
import os
from functools import lru_cache, partial
from typing import Any

import numpy as np
import onnxruntime as ort

from ...execution.job import Refusal
from ...formats.packing import BITS, packed, unpacked
from ...formats.wire import encode
from ...values.tensor_file import storage_dtype
from ..onnx.interpreter import half_budget
from ..onnx.parts import Session
from ..onnx.program import Program
from ..onnx.values import Value
from .options import Options

_LEVELS = {"none": "DISABLE_ALL", "basic": "ENABLE_BASIC", "extended": "ENABLE_EXTENDED", "all": "ENABLE_ALL"}


class OrtSessions:
    """Makes sessions as the options say. The locations of external data start from `weights_folder`, if it is set."""

    def __init__(self, options: Options, weights_folder: str) -> None:
        self._options, self._weights_folder = options, weights_folder
        ort.set_default_logger_severity(4)
        available = ort.get_available_providers()
        if absent := [name for name in options.provider_names if name not in available]:
            raise Refusal(f"this build has no {absent[0]}, only {', '.join(available)}")

    def settings(self, level: str) -> ort.SessionOptions:
        settings = ort.SessionOptions()
        settings.graph_optimization_level = getattr(ort.GraphOptimizationLevel, f"ORT_{_LEVELS[level]}")
        settings.log_severity_level = 4
        settings.intra_op_num_threads = self._options.threads or 0
        # Threads that spin after a run would slow the kernel, and the sessions of other parts.
        settings.add_session_config_entry("session.force_spinning_stop", "1")
        if self._weights_folder:
            settings.add_session_config_entry(
                "session.model_external_initializers_file_folder_path", self._weights_folder
            )
        for library in self._options.custom_ops:
            try:
                settings.register_custom_ops_library(library)
            except Exception as error:
                raise Refusal(f"it cannot load the custom operators of {library}: {error}") from error
        return settings

    def session(self, model: bytes | str, settings: ort.SessionOptions) -> ort.InferenceSession:
        providers, disabled = list(self._options.providers), set(self._options.disable)
        session = ort.InferenceSession(model, settings, providers, enable_fallback=False, disabled_optimizers=disabled)
        session.disable_fallback()
        # A provider that lacks its device or its libraries is dropped with no more than a line in the log.
        if absent := [name for name in self._options.provider_names if name not in session.get_providers()]:
            raise Refusal(f"{absent[0]} could not start; its device or its libraries may be missing")
        return session


class OrtLoader(OrtSessions):
    """Loads and runs the parts of a program. `load` optimises at the `level` that the loader was made with."""

    title = "onnxruntime"
    has_loops = True

    def __init__(self, program: Program, options: Options, weights_folder: str, level: str = "none") -> None:
        super().__init__(options, weights_folder)
        self._level = level
        self._codes = {each.numpy_name: each.code for each in program.element_types}
        self._dtypes = {f"tensor({each.onnx_name})": each.numpy_name for each in program.element_types}
        self._operators: dict[tuple[str, str], bool] = {}
        _limit_shared_arena(half_budget(program))

    def load(self, model: bytes, *, seed: int = 0, limit_memory: bool = False) -> Session:
        settings = self.settings(self._level)
        settings.enable_mem_pattern = settings.enable_mem_reuse = settings.enable_cpu_mem_arena = False
        settings.add_session_config_entry("session.use_env_allocators", str(int(limit_memory)))
        ort.set_seed(seed)
        return partial(self.run, self.session(model, settings))

    def has_operator(self, header: bytes, domain: str, op: str) -> bool:
        if (domain, op) not in self._operators:
            node = encode(2, "y") + encode(4, op) + encode(7, domain)
            try:
                self.load(header + encode(7, encode(1, node) + encode(12, encode(1, "y"))))
                self._operators[domain, op] = True
            except Exception as error:  # Without its inputs an operator fails too, but in other words.
                unknown = ("is not a registered function/op", "No Op registered", "No opset import", "No opset reg")
                self._operators[domain, op] = not any(words in str(error) for words in unknown)
        return self._operators[domain, op]

    def optimized(self, model: bytes, level: str | None = None) -> bytes:
        """What the optimiser makes of a model. Its large weights are written into the current directory."""
        settings = self.settings(level := level or self._options.optimize)
        settings.optimized_model_filepath = path = os.path.abspath(f"{level}.onnx")
        settings.add_session_config_entry("session.optimized_model_external_initializers_file_name", f"{level}.data")
        settings.add_session_config_entry("session.optimized_model_external_initializers_min_size_in_bytes", "65536")
        try:
            self.session(model, settings)
        except Exception as error:
            raise Refusal(f"it cannot write out the optimised graph: {error}") from error
        with open(path, "rb") as stream:
            return stream.read()

    def run(self, session: ort.InferenceSession, feeds: dict[str, Value]) -> list[Value]:
        outputs = session.get_outputs()
        names, dtypes = [port.name for port in outputs], [self._dtypes.get(port.type.lower()) for port in outputs]
        values = {name: self._native(value) for name, value in feeds.items()}
        if any(map(_is_exotic, dtypes)):  # `run` raises on these, or passes float8 off as uint8.
            wrapped = {name: _wrapped(value) for name, value in values.items()}
            results = [_unwrapped(v, d) for v, d in zip(session.run_with_ort_values(names, wrapped), dtypes)]
        else:
            results = session.run(names, values)
        return [
            Value(result, dtype, None if dtype else port.type) for result, dtype, port in zip(results, dtypes, outputs)
        ]

    def _native(self, value: Value) -> Any:
        data = value.data
        if value.dtype == "object":  # onnxruntime would take the repr of bytes for the string.
            texts = [item.decode() if isinstance(item, bytes) else item for item in data.flat]
            return np.array(texts, object).reshape(data.shape)
        if not value.dtype or not _is_exotic(value.dtype):
            return data
        raw = packed(data, BITS[value.dtype]) if value.dtype in BITS else data.tobytes()
        fed = ort.OrtValue.ortvalue_from_shape_and_type(value.shape, self._codes[value.dtype])
        if raw:
            ctypes.memmove(fed.data_ptr(), raw, min(len(raw), fed.tensor_size_in_bytes()))
        return fed


@lru_cache(maxsize=None)
def _limit_shared_arena(size: int) -> None:
    """A hard limit, set once in a process: a part that needs more fails, and is tried again in smaller ones."""
    cpu = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    limit = {"max_mem": size, "initial_chunk_size_bytes": min(size, 1 << 30)}
    ort.create_and_register_allocator(cpu, ort.OrtArenaCfg(limit))


def _is_exotic(dtype: str | None) -> bool:
    """Whether it is a dtype that numpy lacks."""
    return bool(dtype) and dtype != "object" and storage_dtype(dtype or "") != dtype


def _wrapped(value: Any) -> ort.OrtValue:
    return value if isinstance(value, ort.OrtValue) else ort.OrtValue.ortvalue_from_numpy(value)


def _unwrapped(value: ort.OrtValue, dtype: str | None) -> np.ndarray:
    """A tensor in its storage dtype. For a sequence this raises, so that its node is run apart."""
    if dtype is None or not _is_exotic(dtype):
        if not (value.has_value() and value.is_tensor()):
            raise RuntimeError("onnxruntime cannot return a sequence together with bfloat16, float8 or narrower types")
        return value.numpy()
    shape, size = value.shape(), value.tensor_size_in_bytes()
    data = np.frombuffer(ctypes.string_at(value.data_ptr(), size) if size else b"", storage_dtype(dtype))
    return (unpacked(data, BITS[dtype], math.prod(shape)) if dtype in BITS else data).reshape(shape)
