"""Patching a copy of the graph JSON and its params, and saving them with the library."""

from __future__ import annotations

import copy
import io
import json
import tarfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from ...errors import GraphLensError
from ...files.atomic import Files
from ...files.content import Content
from ...naming.plan import Plan
from ..nnvm import Json
from .bundle import Bundle
from .params import Stored, write_params
from .read import is_dumped


def edited_bundle(bundle: Bundle, weights: Mapping[str, Stored], plan: Plan) -> Bundle:
    """The compiled library finds its kernels by func_name, so none of these edits needs a new build."""
    network = plan.network
    _require_real(bundle, network.label)
    graph = copy.deepcopy(bundle.graph)
    for node, name in plan.node_names.items():
        graph["nodes"][node]["name"] = name
    for site, name in plan.copies.items():
        ref = plan.source(site)
        assert ref
        graph["heads"][site.number] = [len(graph["nodes"]), 0, 0]
        _append_alias(graph, name, [*ref, 0], network.slot(ref).flat_index or 0)
    moved = {network.nodes[n].name: name for n, name in plan.node_names.items() if network.nodes[n].kind == "constant"}
    params = bundle.params
    if params and moved:
        params = Content(
            b"".join(write_params({moved.get(name, name): a for name, a in weights.items()})), params.label
        )
    return Bundle(graph, params, bundle.library)


def _append_alias(graph: Json, name: str, source: list[int], entry: int) -> None:
    """A __nop node computes nothing. It shares its input's storage, like TVM's own reshape_nop."""
    attrs = {"func_name": "__nop", "num_inputs": "1", "num_outputs": "1", "flatten_data": "0"}
    graph["nodes"].append({"op": "tvm_op", "name": name, "attrs": attrs, "inputs": [source]})
    count = len(graph["attrs"]["shape"][1])
    if "node_row_ptr" in graph:
        graph["node_row_ptr"].append(count + 1)
    for tag, values in graph["attrs"].values():
        if tag.startswith("list_") and len(values) == count:
            values.append(values[entry])


def files(bundle: Bundle, path: Path) -> Files:
    """A .tar is a tvmc archive. Any other name gets the graph, with the params and the library beside it."""
    _require_real(bundle, str(path))
    parts: dict[str, Iterable[bytes]] = {}
    if bundle.library:
        parts[".so" if path.suffix.lower() == ".tar" else Path(bundle.library.label).suffix] = bundle.library.chunks()
    if bundle.params:
        parts[".params"] = bundle.params.chunks()
    text = [
        json.dumps(bundle.graph, indent=2, ensure_ascii=False).encode(errors="backslashreplace")
    ]  # TVM's parser knows no \u escape.
    if path.suffix.lower() != ".tar":
        if path.suffix in parts:
            raise GraphLensError(f"{path}: that name is needed for a file beside the graph. End it in .json or .tar.")
        return {**{path.with_suffix(suffix): chunks for suffix, chunks in parts.items()}, path: text}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for suffix, chunks in {".json": text, ".params": write_params({}), **parts}.items():
            member, data = tarfile.TarInfo(f"mod{suffix}"), b"".join(chunks)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return {path: [buffer.getvalue()]}


def _require_real(bundle: Bundle, label: str) -> None:
    if is_dumped(bundle.graph):
        raise GraphLensError(
            f"{label}: a debug dump's graph is incomplete, and TVM cannot load it. Use the real graph JSON."
        )
