"""Where a dtype enters a model."""

from __future__ import annotations

from collections.abc import Callable

from .network import Network
from .records import Node, TensorId


def dtype_origin(network: Network, ref: TensorId, dtype_of: Callable[[TensorId], str | None]) -> Node:
    """The node that first gives the tensor's dtype: a cast, a constant or an input, say. Computed operands go first."""
    dtype, node, seen = dtype_of(ref), network.nodes[ref[0]], set()
    while node.id not in seen:
        seen.add(node.id)
        same = [network.nodes[u.source[0]] for u in node.inputs.values() if u.source and dtype_of(u.source) == dtype]
        node = min(same, key=lambda producer: producer.kind == "constant", default=node)
    return node


def origin_text(network: Network, node: Node) -> str:
    """How a message names such a node."""
    return node.title if node.kind == "op" else f"the {node.kind} {network.key(node.refs[0])!r}"
