"""The phrases of which explanations are made. They speak only of nodes and numbers that a model has."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import numpy as np

from ...graph.records import Node, TensorId
from ...graph.text import element_text, listed, quoted, setting_text
from ...values.distance import distance
from ..compared_model import ComparedModel
from ..numerics.layouts import aligned

_LISTED = 8

Setting = tuple[str, object]


def ops(nodes: list[Node]) -> str:
    return listed(node.op for node in nodes)


def settings(model: ComparedModel, nodes: list[Node]) -> set[Setting]:
    """The attributes of some nodes and their defaults, in a form that is equal for two formats' spellings."""
    return {_setting(*each) for node in nodes for each in (model.defaults(node) | model.attributes(node)).items()}


def _setting(key: str, value: object) -> Setting:
    """`pads=[1, 1, 1, 1]` is `padding=[1, 1]`, and `ceil_mode=0` is `ceil_mode=False`."""
    while isinstance(value, list) and value and value[: len(value) // 2] * 2 == value:
        value = value[: len(value) // 2]
    return key[:3], value if isinstance(value, int | float) else str(value)


def described(model: ComparedModel, nodes: list[Node], others: Collection[Setting] = ()) -> str:
    """A few operators with their attributes and small constants, or else just their names.

    Given the other model's `settings`, it leaves out those that both have, and adds the defaults that differ.
    """

    def details(node: Node) -> Iterator[str]:
        defaults = model.defaults(node)
        for key, value in (defaults | model.attributes(node)).items():
            own = _setting(key, value)
            is_telling = value != defaults.get(key) or any(own[0] == each[0] for each in others)
            if key != "opset" and own not in others and is_telling:
                yield f"{key}={setting_text(value, 40)}"
        yield from (name(model, ref) for ref in model.network.needs(node) if _values_text(model, ref))

    if len(nodes) > 3:
        return ops(nodes)
    return listed(f"{node.op} [{text}]" if (text := ", ".join(details(node))) else node.op for node in nodes)


def name(model: ComparedModel, ref: TensorId) -> str:
    """A tensor's key and, if it is a small constant, its value."""
    return quoted(model.network.key(ref)) + _values_text(model, ref)


def origins(model: ComparedModel, nodes: list[Node]) -> str:
    """A sentence with the modules and lines that made some nodes, or nothing if the model does not record them."""
    found = (model.network.origin(node) for node in nodes)
    # A module that was only read off the node's name would repeat that name.
    places = list(dict.fromkeys(str(each) for each in found if each and (each.module_class or each.source)))
    return f"From {'; '.join(places[:_LISTED])}{'; and more' * (len(places) > _LISTED)}." if places else ""


def relation(a: np.ndarray, b: np.ndarray) -> str:
    """How b's weight follows from a's if it does in a simple way, or else how far off it is."""
    for axis in range(a.ndim) if a.size > 1 else ():
        if (flipped := aligned(np.flip(a, axis), b, "permuted")) and not distance(flipped.array, b).exceeds_rounding:
            return f": its axis {axis} is reversed"
    if a.size > 1 and have_same_numbers(a, b):
        return ": the same numbers in another order"
    view = aligned(a, b, "permuted") if a.size > 1 else None
    return f", {element_text(distance(view.array, b).rel_l2, 2)} off" if view else ""


def have_same_numbers(a: np.ndarray, b: np.ndarray) -> bool:
    return not distance(np.sort(a, None), np.sort(b, None)).exceeds_rounding


def _values_text(model: ComparedModel, ref: TensorId) -> str:
    """One number, or a few integers such as a shape, in the words that `without_weights` takes out."""
    is_small = model.is_fixed(ref) and 0 < model.size(ref) <= (_LISTED if "int" in (model.type(ref)[0] or "") else 1)
    values = model.values(ref) if is_small else None
    return f" (which is {setting_text(values[0].tolist(), 60)})" if values and isinstance(values[0], np.ndarray) else ""
