"""The script of the process that runs onnx's shape inference. Its argument is the file of onnx's extension module.

It loads only that module, without numpy or protobuf, and so starts in a few hundredths of a second.
Apart from that, it may import only the standard library.
"""

import faulthandler
import importlib.util
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress

_LEAST_MEMORY = 2 << 30
_MEMORY_PER_BYTE = 400
_GRAPH_TAG = 0x3A
_NODE_NAME_AND_INITIALIZER_TAGS = (0x0A, 0x12, 0x2A)


def main(extension: str) -> None:
    """Answer each request on standard input with the inferred model, or with None if onnx refuses it."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Native code may print.
    spec = importlib.util.spec_from_file_location("onnx.onnx_cpp2py_export", extension)
    assert spec and spec.loader
    spec.loader.exec_module(onnx := importlib.util.module_from_spec(spec))
    while True:
        model, options, without_nodes, seconds = pickle.load(sys.stdin.buffer)
        faulthandler.dump_traceback_later(seconds, exit=True)  # It needs neither the GIL nor a parent that still lives.
        _limit_memory(_LEAST_MEMORY + _MEMORY_PER_BYTE * len(model))
        inferred = _inferred(onnx.shape_inference.infer_shapes, model, options)
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(_graph_without_nodes(inferred) if inferred and without_nodes else inferred, replies)
        replies.flush()


def _inferred(infer_shapes: Callable[..., bytes], model: bytes, options: dict[str, bool]) -> bytes | None:
    try:
        return infer_shapes(model, **options)
    except MemoryError:
        raise
    except Exception:
        return None


def _graph_without_nodes(model: bytes) -> bytes:
    """The fields of the main graph after its initializers, among which are the types. onnx writes fields in order."""
    tag = at = length = 0
    while tag != _GRAPH_TAG:  # The fields before it have tags of one byte, and hold a number or a string.
        tag = model[at + length]
        value, at = _varint(model, at + length + 1)
        length = value if tag & 7 else 0
    end = at + length
    while at < end and model[at] in _NODE_NAME_AND_INITIALIZER_TAGS:
        length, at = _varint(model, at + 1)
        at += length
    return model[at:end]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] > 127:
        value, shift, at = value | (data[at] & 127) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def _limit_memory(size: int) -> None:
    """A tiny model can ask for a tensor with billions of axes."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (size, resource.getrlimit(resource.RLIMIT_AS)[1]))


if __name__ == "__main__":
    main(sys.argv[1])
