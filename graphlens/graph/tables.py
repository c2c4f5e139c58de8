"""The dataframes. Each call builds a new one, so a user's edits never reach the model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from .bulk import in_bulk
from .network import Network
from .records import Node, Side, TensorId, Use


@in_bulk()
def frame(rows: Iterable[Sequence[Any]], index: str | None = None, /, **dtypes: Any) -> pd.DataFrame:
    """A dataframe whose columns have these names and dtypes, whatever the rows hold, and with no rows too."""
    columns = list(zip(*rows, strict=True)) or [()] * len(dtypes)
    table = pd.DataFrame(
        {
            name: pd.Series(list(cells), dtype=dtype)
            for (name, dtype), cells in zip(dtypes.items(), columns, strict=True)
        }
    )
    return table.set_index(index) if index else table


@in_bulk()
def tensors(network: Network, refs: Iterable[TensorId] | None = None) -> pd.DataFrame:
    key, consumers, positions = network.names.key, network.consumers, network.output_positions

    def row(ref: TensorId) -> tuple[Any, ...]:
        slot = (node := network.nodes[ref[0]]).outputs[ref[1]]
        about = node.graph, node.op, node.name, slot.name, slot.dtype, slot.shape, slot.flat_index
        return key(ref), *ref, *about, positions.get(ref, ()), consumers(ref), slot.aliases

    return frame(
        map(row, network.refs() if refs is None else refs), "key", key=object, node="int64", slot="int64",
        graph="int64", op=object, node_name=object, name=object, dtype=object, shape=object, flat_index="Int64",
        output_positions=object, consumers=object, aliases=object,
    )  # fmt: skip


def nodes(network: Network) -> pd.DataFrame:
    def row(n: Node) -> tuple[Any, ...]:
        origin = network.origin(n)
        code = (origin.module, origin.module_class, origin.source and str(origin.source)) if origin else (None,) * 3
        return n.id, n.graph, n.kind, n.op, n.name, "/".join(n.scope), n.file_index, n.attrs(), *code

    return frame(
        map(row, network.nodes), "node", node="int64", graph="int64", kind=object, op=object, name=object,
        scope=object, file_index="Int64", attrs=object, module=object, module_class=object, source=object,
    )  # fmt: skip


def edges(network: Network) -> pd.DataFrame:
    rows: list[tuple[Any, ...]] = []
    for node in network.nodes:
        for slot, use in node.inputs.items():
            rows.append((*_source(network, use), node.id, slot, _candidates(network, use), use.name))
        rows += [(None, earlier, None, node.id, None, (), None) for earlier in node.control_inputs]
    return frame(
        rows, key=object, node="Int64", slot="Int64", consumer="int64", input_slot="Int64", candidates=object,
        name=object,
    )  # fmt: skip


def ports(network: Network, side: Side) -> pd.DataFrame:
    def row(position: int, use: Use) -> tuple[Any, ...]:
        slot = network.slot(use.source) if use.source else None
        has_default = use.source is not None and network.nodes[use.source[0]].kind == "constant"
        last = has_default if side == "input" else _candidates(network, use)
        typed = (slot.dtype, slot.shape) if slot else (None, None)
        return position, *_source(network, use), use.name, *typed, use.signature_key, last

    last = {"has_default": bool} if side == "input" else {"candidates": object}
    return frame(
        (row(*port) for port in enumerate(network.main.ports(side))), "position", position="int64", key=object,
        node="Int64", slot="Int64", name=object, dtype=object, shape=object, signature_key=object, **last,
    )  # fmt: skip


def graphs(network: Network) -> pd.DataFrame:
    return frame(
        ((g.id, g.name, (up := network.parent(g)) and up.id, g.role, g.owner) for g in network.graphs),
        "graph", graph="int64", name=object, parent="Int64", role=object, node="Int64",
    )  # fmt: skip


def _source(network: Network, use: Use) -> tuple[Any, Any, Any]:
    return (network.key(use.source), *use.source) if use.source else (None, None, None)


def _candidates(network: Network, use: Use) -> tuple[str, ...]:
    return tuple(map(network.key, use.candidates))
