"""How nodes refer to each other: `node`, `node:slot` and `^node`, and in a function `node:argument:index`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from ...graph.records import Node, TensorId, Use
from .attributes import attribute
from .tensors import Proto

COLOCATION = b"loc:@"
_LEGAL_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_./>-]*")
_NODE_SLOT = re.compile(r"(.+):([0-9]{1,18})", re.DOTALL)


def is_legal(name: str) -> bool:
    return _LEGAL_NAME.fullmatch(name) is not None


def made_legal(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_./>-]", "_", name).lstrip("_/>-") or "node"


def node_and_slot(text: str) -> tuple[str, int]:
    """Splits `node:slot`. A bare node name means slot 0."""
    match = _NODE_SLOT.fullmatch(text)
    return (match[1], int(match[2])) if match else (text, 0)


def node_named_in(text: str, graph: int) -> str:
    return text.partition(":")[0] if graph else node_and_slot(text)[0]


def data_inputs(node: Proto) -> list[str]:
    return [text for text in node.input if not text.startswith("^")]


def control_inputs(node: Proto) -> list[str]:
    return [text[1:] for text in node.input if text.startswith("^")]


def colocations(node: Proto) -> list[str]:
    """The nodes whose device this one must share."""
    entries = value.list.s if (value := attribute(node, "_class")) else ()
    return [entry[len(COLOCATION) :].decode(errors="replace") for entry in entries if entry.startswith(COLOCATION)]


class Namespace:
    """The names of one graph or function. Nodes come in any order, so order never settles a repeated name."""

    def __init__(self, nodes: Iterable[Node], is_function: bool) -> None:
        self._is_function = is_function
        self.nodes: dict[str, list[int]] = defaultdict(list)
        self._tensors: dict[str, list[TensorId]] = defaultdict(list)
        for node in nodes:
            self.nodes[node.name].append(node.id)
            for number, slot in node.outputs.items():
                self._tensors[slot.name].append((node.id, number))

    def use(self, text: str, reader: int | None = None) -> Use:
        """Resolves an input's text. The result has a source only if exactly one tensor answers to it."""
        if self._is_function:
            refs = self._tensors.get(text) or self._tensors.get(f"{text}:0", [])
        else:
            # `a:0` is slot 0 of `a`, but whoever named a node `a:0` may have meant that.
            spellings = dict.fromkeys(["{}:{}".format(*node_and_slot(text)), f"{text}:0"])
            refs = [ref for spelling in spellings for ref in self._tensors.get(spelling, ())]
        refs = [ref for ref in refs if ref[0] != reader] or refs
        return Use(text, refs[0]) if len(refs) == 1 else Use(text, None, tuple(refs))

    def others(self, name: str, reader: int | None) -> list[int]:
        """The ids of the nodes with this name, apart from `reader`."""
        return [node for node in self.nodes.get(name, ()) if node != reader]
