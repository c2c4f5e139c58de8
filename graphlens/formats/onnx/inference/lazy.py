"""Inferring a model's types once, when something first asks for them."""

from __future__ import annotations

import threading
from functools import cache

from ....graph.bulk import in_bulk
from ....graph.records import TensorId, Type
from ...damage import reading
from ..attributes import stored_type
from ..binding import Definitions
from ..read import ParsedModel
from ..symbolic.propagation import fill_in_sizes
from .infer import Inference
from .types import Types, described_bytes


class LazyTypes:
    """The types of one model, whose uses must all be settled. Any thread may ask."""

    def __init__(self, parsed: ParsedModel, defined: Definitions) -> None:
        self._parsed, self._defined = parsed, defined
        self._lock = threading.RLock()
        self._started: Inference | None = None
        self._annotated: Types | None = None
        self._unannotated: Types | None = None

    @property
    def was_cut_short(self) -> bool:
        """Whether inference crashed or ran too long, with the annotations or, if that was asked for, without."""
        return self.annotated().is_cut_short or bool(self._unannotated and self._unannotated.is_cut_short)

    def start(self) -> None:
        """Have inference work in its process while the caller does something else."""
        with self._lock, reading(self._parsed.network.label, "ONNX"):
            if self._annotated is None and self._started is None:
                self._started = Inference(self._parsed, self._defined)

    def annotated(self) -> Types:
        """The types that hold if the annotations are believed. The first call gives the network's slots theirs."""
        with self._lock:
            if self._annotated is None:
                with in_bulk(), reading(self._parsed.network.label, "ONNX"):
                    inference, self._started = self._started or Inference(self._parsed, self._defined), None
                    _write_into_slots(self._parsed, types := inference.result())
                self._annotated = types
            return self._annotated

    def unannotated(self) -> Types:
        """The types that follow from those of the inputs alone."""
        with self._lock:
            if self._unannotated is None:
                annotated = self.annotated()
                if annotated.is_cut_short:  # There is no point in waiting for that again.
                    return Types({}, is_cut_short=True)
                self._unannotated = Inference(self._parsed, self._defined, annotations=False).result()
            return self._unannotated


def _write_into_slots(parsed: ParsedModel, types: Types) -> None:
    """Each slot is written once, with its final type, since another thread may be reading."""
    network, main, serialised = parsed.network, parsed.proto.graph, types.serialised
    own_symbols = {dim.dim_param for port in (*main.input, *main.output) for dim in port.type.tensor_type.shape.dim}

    def is_invented(dim: object) -> bool:
        """Inference makes up a symbol for each unknown size, which says nothing."""
        return isinstance(dim, str) and dim.startswith("unk__") and dim not in own_symbols

    @cache
    def readable(type: bytes) -> Type:
        dtype, shape = described_bytes(type)
        return dtype, shape and tuple(None if is_invented(dim) else dim for dim in shape)

    found: dict[TensorId, Type] = {}
    for node in network.nodes:
        for number, slot in node.outputs.items():
            ref = node.id, number
            if node.kind != "constant":
                found[ref] = readable(serialised.get(ref, b""))
            elif (
                ref in network.input_positions
            ):  # An input's default may be replaced by any value of the declared type.
                found[ref] = readable(serialised[ref]) if ref in serialised else stored_type(parsed.constants[node.id])
            else:
                found[ref] = slot.type
    fill_in_sizes(parsed, found)
    slots = (slot for node in network.nodes for slot in node.outputs.values())
    for slot, (dtype, shape) in zip(slots, found.values(), strict=True):
        slot.dtype, slot.shape = dtype, shape
