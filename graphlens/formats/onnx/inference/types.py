"""The outcome of shape inference."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from onnx import GraphProto, TypeProto

from ....graph.records import TensorId, Type
from ..dtypes import described
from ..protos import Body


@dataclass(frozen=True)
class Types:
    """What is known about each tensor. A TypeProto is held as bytes, which all the tensors of that type share."""

    serialised: dict[TensorId, bytes]
    confirm_annotations: bool = False
    """Whether onnx held the annotations of all operators' outputs against what it inferred, and found no conflict."""
    is_cut_short: bool = False
    """Whether inference crashed or ran too long, so that these are only the declared types."""

    def get(self, ref: TensorId) -> TypeProto | None:
        return TypeProto.FromString(self.serialised[ref]) if ref in self.serialised else None

    def described(self, ref: TensorId) -> Type:
        return described_bytes(self.serialised.get(ref, b""))


def declared_types(found: list[Body]) -> dict[str, bytes]:
    """The serialised types that these graphs and functions declare, by name."""
    types, shared = {}, dict[bytes, bytes | None]()
    for body in found:
        for field in ("value_info", "output", "input") if isinstance(body.proto, GraphProto) else ("value_info",):
            for info in getattr(body.proto, field):
                if (text := info.type.SerializeToString()) not in shared:
                    shared[text] = text if info.type.WhichOneof("value") else None
                if type := shared[text]:
                    types[info.name] = type
    return types


@lru_cache(maxsize=4096)
def described_bytes(type: bytes) -> Type:
    """The dtype and shape of a serialised TypeProto. A model has few different ones, so this beats `described`."""
    return described(TypeProto.FromString(type))
