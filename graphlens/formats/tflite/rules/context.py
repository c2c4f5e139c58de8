"""What the rules look at, and the edits that several of them make."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Protocol

from ....graph.records import TensorId
from ....naming.plan import Plan
from ..network import BoundSignature, TFLiteNetwork


class RuleContext(Protocol):
    """The part of a document that the rules read."""

    @property
    def network(self) -> TFLiteNetwork: ...


def key_names(bound: BoundSignature | None) -> dict[TensorId, str]:
    """Each tensor's first signature key, leaving out the keys that are repeated."""
    names: dict[TensorId, str] = {}
    for keys in bound.keys.values() if bound else ():
        counts = Counter(key.name for key, _, _ in keys)
        for key, ref, _ in keys:
            if key.name and counts[key.name] == 1:
                names.setdefault(ref, key.name)
    return names


def rename_after_keys(network: TFLiteNetwork, refs: Iterable[TensorId], plan: Plan) -> None:
    """Give tensors of one graph their signature keys as names, where those are free, and otherwise fresh names."""
    refs = list(refs)
    if not refs:
        return
    graph = network.graph_of(refs[0])
    keys = key_names(network.active_signatures.get(graph.id))
    leaving = {ref for ref in refs if ref not in plan.tensor_names}
    taken = {plan.name(ref) for ref in network.refs(graph) if ref not in leaving} if keys.keys() & leaving else set()
    for ref in refs:
        key = keys.get(ref)
        plan.rename(ref, plan.fresh(key) if key and key in taken else key)
        taken.add(plan.name(ref))
