"""The values that TVM's debug executor recorded."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from ...errors import GraphLensError
from ...files.content import Content
from ...graph.grouping import grouped
from ...graph.network import Network
from ...graph.records import Node, TensorId
from ...graph.text import listed
from ...values.recorded import Recording
from ..nnvm import Reference, require_layout
from ..source import Source, refuse_lfs_pointer
from .bundle import DUMPED_GRAPH, DUMPED_VALUES, in_dumps
from .params import MAGIC, StoredArray, read_params
from .read import storage_ids

if TYPE_CHECKING:
    from .document import TvmDocument

_SINCE_0_9 = re.compile(r"(?P<name>.*)____topo-index:(?P<node>\d+)____output-num:(?P<slot>\d+)", re.DOTALL)
_IN_0_8 = re.compile(r"(?P<name>.*)____(?P<slot>\d+)", re.DOTALL)
_UP_TO_0_7 = re.compile(r"(?P<name>.*)_(?P<slot>\d+)__[-+.e\d]+", re.DOTALL)


def read_dump(document: TvmDocument, source: Source) -> Recording | None:
    """Returns the values in a debug dump, or None if the source is not one.

    A tensor whose recorded value may be another tensor's gets a reason instead. A dump of another graph raises
    GraphLensError.
    """
    if source.folder:
        found = in_dumps(source.folder, DUMPED_VALUES)
        if len(found) > 1:
            dumps = listed(path.parent.name for path in found)
            raise GraphLensError(f"{source.label}: holds several dumps: {dumps}. Name one.")
        content = Content.of_file(found[0]) if found else None
    else:
        content = source.content if source.head.startswith(MAGIC) else None
    if content is None:
        return None
    refuse_lfs_pointer(content)
    if content.path and (dumped := content.path.with_name(DUMPED_GRAPH)).is_file():
        graph = Source(dumped).json
        require_layout(graph, Reference | str)
        if _identity(graph) != _identity(document.bundle.graph):
            raise GraphLensError(f"{source.label}: was recorded from another graph than {document.network.label}.")
    return _values(document, zip(*read_params(content), strict=True), source.label)


def _identity(graph: dict) -> tuple:
    """What a dump keeps of its graph, names aside. A kernel's hash tells apart models whose names and shapes agree."""
    kernels = [node.get("attrs", {}).get("func_name") for node in graph["nodes"]]
    hashes = [node.get("attrs", {}).get("hash") for node in graph["nodes"]]
    return kernels, hashes, [head[:2] for head in graph["heads"]]


def _values(
    document: TvmDocument, arrays: Iterable[tuple[str, StoredArray]], label: str
) -> Iterator[tuple[TensorId, np.ndarray | str]]:
    network = document.network
    overwriters = _overwriters(network, storage_ids(document.bundle.graph, network))
    named = grouped(network.refs(), lambda ref: (network.nodes[ref[0]].name, ref[1]))
    for key, stored in arrays:
        match = _SINCE_0_9.fullmatch(key) or _IN_0_8.fullmatch(key) or _UP_TO_0_7.fullmatch(key)
        refs = named.get((match["name"], int(match["slot"])), []) if match else []
        if match and match.re is _SINCE_0_9:
            refs = [ref for ref in refs if ref[0] == int(match["node"])]
        if not refs:
            raise GraphLensError(
                f"{label}: holds {key!r}, which is not a recorded tensor of {network.label}. "
                "Is it a weights file, or a dump of another model?"
            )
        if len(refs) > 1:
            reason = f"TVM before 0.9 records by name, and {len(refs)} nodes are named {network.slot(refs[0]).name!r}"
            yield from ((ref, reason) for ref in refs)
        elif match and match.re is _UP_TO_0_7 and (later := overwriters.get(refs[0])):
            yield refs[0], f"TVM before 0.8 records after the whole graph has run, and {later.title} reused its storage"
        else:
            yield refs[0], stored.block.array()


def _overwriters(network: Network, storage: dict[TensorId, int]) -> dict[TensorId, Node]:
    """For each tensor whose storage a later node writes, the last such node. A __nop writes nothing."""
    writers = (node for node in network.nodes if node.kind == "op" and node.op != "__nop")
    last = {storage[ref]: node for node in writers for ref in node.refs}
    return {ref: last[place] for ref, place in storage.items() if place in last and last[place].id > ref[0]}
