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
from ..hierarchy.costs import Costs, Measure
from ..hierarchy.group import Group
from ..hierarchy.tree import GroupTree

NAME_WIDTH = 28
SEPARATOR = " \u00b7 "
MEASURE_TITLES: dict[Measure, str] = {"parameters": "parameters", "macs": "MACs", "memory": "memory", "time": "time"}
_SMALL = 6
_SYMBOL_WIDTH = 8
_SYMBOL = re.compile(r"[A-Za-z_]\w*")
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


def cost_label(measure: Measure, value: float) -> str:
    """Return a cost with its unit, such as "10.6 M params" or "1.25 ms"."""
    if measure == "time":
        return f"{value:.3g} s" if value >= 0.9995 else f"{value * 1000:.3g} ms"
    power = min(4, sum(value >= 999.5 * 1000**step for step in range(4)))
    number, prefix = f"{value / 1000**power:.3g}", ["", "k", "M", "G", "T"][power]
    if measure == "memory":
        return f"{number} {prefix}B"
    return " ".join(filter(None, [number, prefix, "MACs" if measure == "macs" else "params"]))


def cost_labels(costs: Costs, tree: GroupTree, group: Group) -> list[str]:
    """Return the parameters and MACs of a group, each unless it is zero or unknown."""
    measures: tuple[Measure, ...] = ("parameters", "macs")
    return [cost_label(measure, value) for measure in measures if (value := costs.of_group(measure, tree, group))]


def type_label(dtype: str | None, shape: Shape | None) -> str:
    """Return a compact type, such as `f32[1,16]`."""
    text = re.sub("|".join(_SHORT_DTYPES), lambda match: _SHORT_DTYPES[match[0]], dtype or "")
    if shape is None:
        return text or "?"
    dims = ("?" if dim is None else _SYMBOL.sub(_short_symbol, str(dim)).replace(" ", "") for dim in shape)
    return shortened(f"{text}[{','.join(dims)}]", 44)


def _short_symbol(match: re.Match[str]) -> str:
    """Shorten `batch_size` to `batch`, and `past_sequence_length` to `past_seq`."""
    symbol = match[0]
    if len(symbol) > _SYMBOL_WIDTH:
        symbol = re.sub("(?<=.)_(size|length|len|dim)$", "", symbol).replace("sequence", "seq")
    return shortened(symbol, _SYMBOL_WIDTH + 4)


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
