"""The short texts on cards."""

from __future__ import annotations

import math
import re
from collections.abc import Callable

from ..errors import GraphLensError
from ..graph.network import Network
from ..graph.records import Shape, TensorId
from ..graph.text import element_text, ending, shortened
from ..graph.types import Value

NAME_WIDTH = 28
_SMALL = 6
_SHORT_DTYPES = {
    "bfloat": "bf", "float": "f", "uint": "u", "int": "i", "complex": "c", "object": "str", "sequence": "seq",
}  # fmt: skip
_KERNEL_PREFIX = re.compile(r"^(tvmgen_[^_]+_)?fused?_(?=.)")


def op_label(op: str) -> str:
    """Return an operator's name, shortened and without the prefix of a fused TVM kernel."""
    return shortened(_KERNEL_PREFIX.sub("", op), NAME_WIDTH)


def name_label(name: str, scope: tuple[str, ...]) -> str:
    """Return a name, shortened and without the scope that the picture already shows."""
    for separator in "/.":
        prefix = separator.join(scope) + separator
        if scope and name.removeprefix("/").startswith(prefix):
            name = name.removeprefix("/").removeprefix(prefix) or name
    return ending(_KERNEL_PREFIX.sub("", name), NAME_WIDTH) or "(no name)"


def type_label(dtype: str | None, shape: Shape | None) -> str:
    """Return a compact type, such as `f32[1,16]`."""
    text = re.sub("|".join(_SHORT_DTYPES), lambda match: _SHORT_DTYPES[match[0]], dtype or "")
    if shape is None:
        return text or "?"
    dims = ("?" if dim is None else dim[:5] + ".." if isinstance(dim, str) and len(dim) > 7 else dim for dim in shape)
    return shortened(f"{text}[{','.join(map(str, dims))}]", 40)


def value_label(network: Network, constant: Callable[[TensorId], Value], ref: TensorId) -> str:
    """Return the value of a small constant as text, or an empty string for any other tensor."""
    shape = network.slot(ref).shape
    if network.nodes[ref[0]].kind != "constant" or shape is None or len(shape) > 1:
        return ""
    if not all(isinstance(dim, int) for dim in shape) or math.prod(shape) > _SMALL:  # type: ignore[arg-type]
        return ""
    try:
        value = constant(ref)
    except GraphLensError:
        return ""
    if value.size > _SMALL:
        return ""
    items = ", ".join(map(element_text, value.flat))
    text = f"[{items}]" if value.ndim else items
    return text if len(text) <= 32 else ""
