"""Running some consecutive nodes as one onnxruntime session, from and to the spool."""

from __future__ import annotations

import ctypes
import math
import random
from typing import Any, Dict, Union

import numpy as np
import onnxruntime as ort

from ....values.job import Job
from ....values.spool import Record, storage_dtype
from ...packing import BITS, packed, unpacked
from ...wire import encode

Held = Union[Record, bytes]
"""A value in the spool, or a constant as a TensorProto without a name."""

Step = Dict[str, Any]

_MAX_CACHED = 512


class Sessions:
    def __init__(self, job: Job, arena_bytes: int) -> None:
        self._brief, self._spool = job.brief, job.spool
        self._codes = {name: code for code, *names in job.brief["elements"] for name in names}
        self._dtypes = {f"tensor({name})": dtype for _, name, dtype in job.brief["elements"]}
        self._seeds = random.Random(job.brief["seed"])
        self._cache: dict[Any, ort.InferenceSession] = {}
        ort.set_default_logger_severity(4)
        # A hard limit: a session that needs more fails, and is tried again in smaller parts.
        cpu = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
        limit = {"max_mem": arena_bytes, "initial_chunk_size_bytes": min(arena_bytes, 1 << 30)}
        ort.create_and_register_allocator(cpu, ort.OrtArenaCfg(limit))

    def run(
        self, header: bytes, steps: list[Step], given: dict[str, Held], wanted: list[str], again: bool = False
    ) -> dict[str, Record]:
        """`again` says that these steps repeat, as in a loop, so the session is kept and must suit any size."""
        feeds = {wire: held for wire, held in given.items() if isinstance(held, dict)}
        ports = b"".join(encode(11, encode(1, wire) + encode(2, self._type(feeds[wire], again))) for wire in feeds)
        key = (*map(id, steps), *wanted, ports, *(held for held in given.values() if isinstance(held, bytes)))
        session = self._cache.get(key) or self._create(header, steps, given, ports, wanted)
        # A random operator is always kept: a new session would start its sequence again.
        if again and steps and (len(self._cache) < _MAX_CACHED or steps[0]["alone"]):
            self._cache[key] = session
        names = [output.name for output in session.get_outputs()]
        types = [output.type for output in session.get_outputs()]
        dtypes = [self._dtypes.get(type.lower()) for type in types]
        values = {wire: self._feed(record) for wire, record in feeds.items()}
        if any(map(_is_exotic, dtypes)):  # `run` raises on these, or passes float8 off as uint8.
            wrapped = {wire: _wrapped(value) for wire, value in values.items()}
            results = [_unwrapped(v, d) for v, d in zip(session.run_with_ort_values(names, wrapped), dtypes)]
        else:
            results = session.run(names, values)
        records = {}
        for wire, result, type, dtype in zip(wanted, results, types, dtypes):
            records[wire] = self._spool.write(result, dtype)
            if dtype is None:
                records[wire]["type"] = type
        return records

    def _create(
        self, header: bytes, steps: list[Step], given: dict[str, Held], ports: bytes, wanted: list[str]
    ) -> ort.InferenceSession:
        graph = [encode(2, "part"), ports]
        graph += [encode(1, step["proto"]) for step in steps]
        graph += [encode(5, held + encode(8, wire)) for wire, held in given.items() if isinstance(held, bytes)]
        taps = {wire: tap for step in steps for wire, tap in step["taps"].items()}
        graph += [encode(1, taps[wire][1]) for wire in wanted if wire in taps]
        graph += [encode(12, encode(1, taps[wire][0] if wire in taps else wire)) for wire in wanted]
        functions = self._brief["functions"] if any(step["hides"] for step in steps) else b""
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_pattern = options.enable_mem_reuse = False
        options.enable_cpu_mem_arena = False
        options.log_severity_level = 4
        settings = {
            "session.model_external_initializers_file_folder_path": self._brief["weights_folder"],
            "session.use_env_allocators": str(int(len(steps) > 1)),  # One node cannot be split, so it has no limit.
            "session.intra_op.allow_spinning": "0",
        }
        for name, setting in settings.items():
            options.add_session_config_entry(name, setting)
        # Random operators are seeded by their index, which is the same in every session.
        ort.set_seed(self._seeds.getrandbits(31))
        model = header + functions + encode(7, b"".join(graph))
        return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"], enable_fallback=False)

    def _type(self, record: Record, any_size: bool) -> bytes:
        """A TypeProto."""
        if "type" in record:
            return self._parsed_type(record["type"].lower())
        dims = (encode(1, b"" if any_size else encode(1, size)) for size in record["shape"])
        return encode(1, encode(1, self._codes[record["dtype"]]) + encode(2, b"".join(dims)))

    def _parsed_type(self, text: str) -> bytes:
        kind, _, inner = text[:-1].partition("(")
        if kind == "map":
            key, _, value = inner.partition(",")
            return encode(5, encode(1, self._codes[key]) + encode(2, self._parsed_type(value)))
        if kind == "tensor":
            return encode(1, encode(1, self._codes[inner]))
        return encode({"seq": 4, "optional": 9}[kind], encode(1, self._parsed_type(inner)))

    def _feed(self, record: Record) -> Any:
        value, dtype = self._spool.read(record), record.get("dtype", "")
        if dtype == "object":  # onnxruntime would take the repr of bytes for the string.
            texts = [item.decode() if isinstance(item, bytes) else item for item in value.flat]
            return np.array(texts, object).reshape(value.shape)
        if not _is_exotic(dtype):
            return value
        data = packed(value, BITS[dtype]) if dtype in BITS else value.tobytes()
        fed = ort.OrtValue.ortvalue_from_shape_and_type(record["shape"], self._codes[dtype])
        if data:
            ctypes.memmove(fed.data_ptr(), data, min(len(data), fed.tensor_size_in_bytes()))
        return fed


def _is_exotic(dtype: str | None) -> bool:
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
