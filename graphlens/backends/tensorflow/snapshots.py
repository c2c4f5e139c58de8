"""Finds the tensors whose memory is overwritten during a session's run. It is part of the worker.

A session hands over its values when it ends. By then an op such as AssignAdd may have changed a buffer that other
tensors share, and which ops pass on their input's buffer depends on shapes, alignment and TensorFlow's version. So
each tensor is also copied before anything reads it, and a tensor that differs from its copy was overwritten.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import tensorflow.compat.v1 as tf

from ...graph.reach import reached

_COPYABLE = {"bfloat16", "bool", "complex64", "complex128", "float16", "float32", "float64", "string"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def is_reference(tensor: tf.Tensor) -> bool:
    """Whether the tensor is a variable itself, and not a value that was read from one."""
    return tensor.dtype != tensor.dtype.base_dtype


def written_references(writers: Iterable[tf.Operation], graph: tf.Graph) -> set[tf.Operation]:
    """The ops whose reference outputs may be a variable that one of the writers changes."""

    def linked(op: tf.Operation) -> Iterator[tf.Operation]:
        yield from (tensor.op for tensor in op.inputs if is_reference(tensor))
        yield from (reader for tensor in op.outputs if is_reference(tensor) for reader in tensor.consumers()
                    if any(map(is_reference, reader.outputs)))  # fmt: skip
        if name := _shared_name(op):
            yield from (other for other in graph.get_operations() if _shared_name(other) == name)

    return reached(writers, linked)


def snapshot(tensor: tf.Tensor) -> tf.Tensor | None:
    """A copy of the tensor in memory of its own, or None if TensorFlow cannot copy its dtype."""
    name = f"{tensor.op.name}/snapshot"
    if tensor.dtype.is_quantized:
        tensor = tf.bitcast(tensor, tensor.dtype.name[1:], name=f"{name}/bits")  # qint8 becomes int8.
    return tf.raw_ops.DeepCopy(x=tensor, name=name) if tensor.dtype.name in _COPYABLE else None


def are_identical(first: np.ndarray, second: np.ndarray) -> bool:
    """Compares bit by bit, so that a NaN equals itself."""
    return first.tolist() == second.tolist() if first.dtype == object else first.tobytes() == second.tobytes()


def _shared_name(op: tf.Operation) -> bytes:
    return op.get_attr("shared_name") if op.type in ("Variable", "VariableV2") else b""
