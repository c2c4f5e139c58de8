"""What a conversion did to a: the nodes that it changed, and the bytes that this saved."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cached_property
from math import prod
from pathlib import Path
from typing import BinaryIO, cast

from ..comparison.compared_model import ComparedModel
from ..comparison.regions.cuts import A, B
from ..diagnosis.differences import ChangedRegion
from ..diagnosis.subjects import Subjects
from ..files.scratch import ScratchFolder
from ..formats.base import Savable
from ..formats.packing import stored_size
from ..graph.records import Node, TensorId
from ..graph.types import numpy_dtype
from ..model import LoadedModel


class Conversion:
    """The differences between two models, seen as the work of a quantiser or a converter. Nodes are a's."""

    def __init__(self, subjects: Subjects, differences: list[ChangedRegion]) -> None:
        self.subjects, self.differences = subjects, differences
        self.a, self.b = subjects.matching.a, subjects.matching.b
        self.roundings = [each for each in differences if each.is_rounding]

    @cached_property
    def changed(self) -> list[Node]:
        """The operators for whose sake b holds some numbers more coarsely."""
        nodes = self.a.in_order({node for each in self.roundings for node in each.nodes})
        return [node for node in nodes if node.kind == "op"]

    @cached_property
    def tensors(self) -> dict[str, TensorId]:
        """a's tensors by name, which is how onnxruntime's tools know them. A shared name is left out."""
        refs = [(self.a.network.slot(ref).name, ref) for node in self.a.nodes for ref in node.refs]
        counts = Counter(name for name, _ in refs)
        return {name: ref for name, ref in refs if counts[name] == 1}

    @cached_property
    def costs(self) -> dict[int, int]:
        """About how many bytes b grows by when a node gets a's weights back. Others are not listed."""
        costs: dict[int, int] = {}
        for each in self.differences:
            added = _stored_bytes(self.a, self.nodes(A, [each])) - _stored_bytes(self.b, self.nodes(B, [each]))
            if added > 0 and each.nodes:
                costs[min(each.nodes)] = max(added, costs.get(min(each.nodes), 0))
        return costs

    def nodes(self, side: int, differences: Iterable[ChangedRegion] | None = None) -> list[Node]:
        """One model's nodes in the regions of some differences, by default all roundings."""
        pairs, chosen = self.subjects.alignment.pairs, self.roundings if differences is None else differences
        found = {node for each in chosen for cut in each.cuts for node in pairs[cut].regions[side].nodes}
        return (self.a, self.b)[side].in_order(found)

    def weights(self, node: Node) -> list[TensorId]:
        """The float tensors with several axes that a node of a reads, and that do not depend on the inputs."""
        fixed = filter(self.a.is_fixed, self.a.network.needs(node))
        return [ref for ref in fixed if is_float(self.a, ref) and len(self.a.shape(ref) or ()) > 1]

    def has_own_name(self, node: int) -> bool:
        """Whether a tool's list of names can single it out."""
        name = self.a.network.nodes[node].name
        return bool(name) and self._name_counts[name] == 1

    def names(self, nodes: Collection[int], *, as_in_b: bool = False) -> list[str]:
        """What a quantiser calls these nodes, or b's counterparts of them. A node without a name is left out."""
        model, chosen = self.a, [self.a.network.nodes[node] for node in nodes]
        if as_in_b:
            model, theirs = self.b, {mine: other for other, mine in self.subjects.matching.node_pairs.items()}
            chosen = [model.network.nodes[theirs[node]] for node in nodes if node in theirs]
        # TFLite's operators have no names, and TensorFlow goes by those of their outputs.
        has_names = model.model.format.name == "onnx" or any(node.name for node in model.nodes if node.kind == "op")
        names = (node.name if has_names else next(iter(node.outputs.values())).name for node in chosen)
        return list(dict.fromkeys(filter(None, names)))

    @cached_property
    def _name_counts(self) -> Counter[str]:
        return Counter(node.name for node in self.a.nodes if node.kind == "op")


def is_float(model: ComparedModel, ref: TensorId) -> bool:
    return "float" in (model.type(ref)[0] or "")


def size_of(model: LoadedModel) -> int | None:
    """The bytes of all files that saving the model writes, or None if its format cannot be saved."""
    if not isinstance(model.document, Savable):
        return None
    counter, folder = _Counter(), ScratchFolder()
    for data in model.document.files(Path(folder.path, f"mended{model.format.suffix}")).values():
        data(cast(BinaryIO, counter)) if callable(data) else counter.writelines(data)
    return counter.count


class _Counter(io.RawIOBase):
    count = 0

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self.count += (size := memoryview(data).nbytes)
        return size


def _stored_bytes(model: ComparedModel, nodes: list[Node]) -> int:
    types = (model.type(node.refs[0]) for node in nodes if node.kind == "constant")
    known = ((dtype, [size for size in shape if isinstance(size, int)]) for dtype, shape in types if dtype and shape)
    return sum(stored_size(numpy_dtype(dtype), prod(sizes)) for dtype, sizes in known)
