"""Finding a tensor again in the model of another call."""

from __future__ import annotations

from collections import Counter

from ...graph.network import Network
from ...graph.records import TensorId


def identities(network: Network) -> dict[TensorId, str]:
    """Return a different text for each tensor, which the same tensor has in another trace or export of the model.

    A trace numbers its names, so `add_3` may be another tensor once a call takes another path. Where the model tells,
    an operator goes by its module and line instead, and by how many such came before it.
    """
    keys = {use.source: use.signature_key for use in network.main.outputs if use.signature_key}
    found, seen = {}, Counter[str]()
    for node in network.nodes:
        origin = network.origin(node) if node.kind == "op" else None
        place = repr((node.scope, node.op, str(origin))) if origin else ""
        seen[place] += 1
        for ref in node.refs:
            inner = f"{place} {seen[place]}:{ref[1]}" if origin else f"key {network.key(ref)}"
            found[ref] = f"output {keys[ref]}" if ref in keys else inner
    return found
