"""A graph for a call whose model cannot be loaded: its inputs and outputs, joined by one node."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NoReturn

import numpy as np

from ..errors import GraphLensError, ValueUnavailable
from ..formats.base import Format
from ..graph.network import Network
from ..graph.operators import OpTable
from ..graph.records import Slot, TensorId, Use
from ..graph.types import Value
from ..model import LoadedModel
from ..values.store import Store
from .calls import Call


class _Document:
    rules = ()

    def __init__(self, call: Call) -> None:
        self.network = network = Network(call.session.name, OpTable())
        self.facts: dict[str, str] = {}
        graph = network.add_graph(call.session.name, "main")
        for slot in _slots(call.inputs):
            node = network.add_node(graph, "input", "Input", slot.name, outputs={0: slot})
            graph.inputs.append(Use(slot.name, (node.id, 0)))
        results = dict(enumerate(_slots(call.outputs)))
        node = network.add_node(graph, "op", "Call", "", inputs=dict(enumerate(graph.inputs)), outputs=results)
        graph.outputs += [Use(slot.name, (node.id, place)) for place, slot in results.items()]

    def constant(self, ref: TensorId) -> NoReturn:
        raise ValueUnavailable(f"{self.network.label}: a recorded call has no weights.")


def _unreadable(source: object) -> NoReturn:
    raise GraphLensError("The graph of a recorded call has no file to read.")


_FORMAT = Format("call", "placeholder", "", lambda _: False, _unreadable, ())


def stand_in(call: Call, store: Store) -> LoadedModel:
    """Return the call's graph, and add its recorded values to `store`."""
    model = LoadedModel(_FORMAT, _Document(call))
    for ref, value in zip(model.network.refs(), [*call.inputs.values(), *call.outputs.values()], strict=True):
        store.add(ref, value)
    return model


def _slots(values: Mapping[str, Value]) -> list[Slot]:
    return [
        Slot(name, value.dtype.name, value.shape) if isinstance(value, np.ndarray) else Slot(name)
        for name, value in values.items()
    ]
