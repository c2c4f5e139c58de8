"""How far apart two tensors may be, given the number formats that went into them."""

from __future__ import annotations

from typing import NamedTuple

from ...graph.records import TensorId
from ..compared_model import ComparedModel

_RTOL = {"float64": 1e-9, "float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2, "complex128": 1e-9, "complex64": 1e-4}
_QUANTIZED_RTOL = 0.1
_CONVERTED_RTOL = 1e-3  # Other kernels and folded batch norms take a sound MobileNetV2 beyond 1e-4.


class Tolerance(NamedTuple):
    rtol: float
    """0 for integers, which must be equal."""
    atol: float | None = None
    is_elementwise: bool = False
    """Whether the user set it. Then every element must keep |a - b| <= atol + rtol * |a|, and nothing is excused."""

    @property
    def is_coarse(self) -> bool:
        """Whether it allows for a format narrower than float32, whose rounding comes close to the tolerance."""
        return self.rtol > _CONVERTED_RTOL

    def for_other_kernels(self) -> Tolerance:
        """As across formats, unless the user set it."""
        is_float32 = self.rtol == _RTOL["float32"] and not self.is_elementwise
        return self._replace(rtol=_CONVERTED_RTOL) if is_float32 else self

    @property
    def rounding(self) -> float:
        """The share of a large number that float32, or a finer format, may leave in a small one beside it."""
        return min(self.rtol / 100, 1e-6)


def own_rtol(side: ComparedModel, ref: TensorId, across_formats: bool = False) -> float:
    """For the tensor's own format. A sequence goes by its elements."""
    element = (side.type(ref)[0] or "").rstrip(">").rpartition("<")[2]
    if side.is_quantized(ref):
        return _QUANTIZED_RTOL
    if across_formats and element == "float32":
        return _CONVERTED_RTOL
    return dtype_rtol(element)


def dtype_rtol(dtype: str) -> float:
    return _RTOL.get(dtype, _QUANTIZED_RTOL if "float" in dtype else 0)


def default_rtols(side: ComparedModel, across_formats: bool) -> dict[TensorId, float]:
    """A float is no more exact than the coarsest float or quantised value that went into it."""
    rtols, carried = {}, dict[TensorId, float]()
    for node in side.flow.nodes:
        reads_shape = side.network.op_info(node).reads_shape
        for ref in node.refs:
            upstream = max((carried.get(source, 0) for source in side.flow.sources(ref)), default=0)
            own = own_rtol(side, ref, across_formats)
            carried[ref] = own if reads_shape else max(own, upstream)
            rtols[ref] = own and carried[ref]
    return rtols
