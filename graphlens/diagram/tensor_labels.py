"""Giving each tensor of a picture one label, which tells it from the others there."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ..graph.grouping import repeats
from ..graph.network import Network
from ..graph.records import TensorId
from ..hierarchy.group import Group
from .labels import name_label


def tensor_labels(
    network: Network, places: Mapping[TensorId, Group | None], referred: Collection[TensorId]
) -> dict[TensorId, str]:
    """Label the tensors that stand in `places`, which are the groups around them, and those that stubs refer to.

    A label is the name without the scope that the picture shows. It is the short key, as in lists, where that would
    not tell two names in one place apart, and for a stub, which has only its words.
    """
    found = {ref: name_label(network.slot(ref).name, group.scope if group else ()) for ref, group in places.items()}
    alike = repeats(found, lambda ref: (places[ref], found[ref])).values()
    unclear = [ref for refs in alike if len({network.slot(ref).name for ref in refs}) > 1 for ref in refs]
    return found | {ref: network.short_keys[ref] for ref in (*unclear, *referred)}
