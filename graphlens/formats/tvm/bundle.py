"""Finding a model's graph, weights and library: beside each other, in a folder, or in a tar archive."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ...errors import GraphLensError
from ...files.content import Content
from ...graph.text import listed
from ..nnvm import Json, is_compiled, is_graph
from ..source import Source, refuse_lfs_pointer
from .archive import has_member, is_archive, read_members
from .live import exported

DUMPED_GRAPH, DUMPED_VALUES = "_tvmdbg_graph_dump.json", "output_tensors.params"

_GRAPH = re.compile(r"(mod|graph)\.(json|JSON)|(executor|runtime)-config/graph/[^/]+\.(graph|json)")
_MODEL_FILES = re.compile(rf"{_GRAPH.pattern}|(parameters/)?[^/]+\.params|mod\.so")
_ONLY_IN_TVM = re.compile(rf"{_GRAPH.pattern}|mod\.(so|params)|codegen/host/.+")
_LIBRARIES = (".so", ".dylib", ".dll")


class Bundle(NamedTuple):
    """A model's graph JSON, with its weights and its compiled library where they were found."""

    graph: Json
    params: Content | None
    library: Content | None


def recognises(source: Source) -> bool:
    """Whether the source is graph-executor JSON, a build result, or a folder or archive with TVM's files."""
    if source.folder:
        return bool(_graphs_in(source.folder))
    if source.content and is_archive(source):
        return has_member(source.content, _ONLY_IN_TVM)
    return _is_build(source) or (is_graph(source.json) and is_compiled(source.json))


def _is_build(source: Source) -> bool:
    return source.is_instance("tvm", "GraphExecutorFactoryModule")


def find_bundle(source: Source) -> Bundle:
    """Collects a model's parts. Weights given as `params=` take the place of any that lie beside the graph."""
    if _is_build(source):
        graph, params, library = exported(source.live)
        weights = source.params or Content(params, f"{source.label}/mod.params")
        return Bundle(json.loads(graph), weights, Content(library, f"{source.label}/mod.so") if library else None)
    if source.content and is_archive(source):
        members = read_members(source.content, _MODEL_FILES)
        name = _only_graph(source, [name for name in members if _GRAPH.fullmatch(name)])
        return _bundle(source, _graph_in(members[name]), name, members.get)
    if source.folder:
        folder, name = source.folder, _only_graph(source, _graphs_in(source.folder))
        return _bundle(source, _graph_in(Content.of_file(folder / name)), name, _finder(folder))
    if source.path:
        return _bundle(source, source.json, source.path.name, _finder(source.path.parent))
    return Bundle(source.json, source.params, None)


def weight_files(source: Source) -> list[Path]:
    """The params and the library beside a graph's file. An archive holds its own."""
    parts = () if is_archive(source) else find_bundle(source)[1:]
    return [part.path for part in parts if part and part.path]


def _graph_in(content: Content) -> Json:
    refuse_lfs_pointer(content)
    return json.loads(content.read())


def _bundle(source: Source, graph: Json, name: str, find: Callable[[str], Content | None]) -> Bundle:
    stem = PurePosixPath(name).stem
    params = [f"{stem}.params", f"parameters/{stem}.params"]
    libraries = [f"{stem}{suffix}" for suffix in _LIBRARIES]
    if name.endswith("-config/graph/graph.json"):
        params.append("parameters/default.params")
    if "graph" in stem:  # As in TVM's tutorials: deploy_graph.json, deploy_param.params, deploy_lib.so.
        params += [f"{stem.replace('graph', word)}.params" for word in ("param", "params")]
        libraries += [stem.replace("graph", "lib") + suffix for suffix in _LIBRARIES]

    def first(names: list[str]) -> Content | None:
        return next(filter(None, map(find, names)), None)

    return Bundle(graph, source.params or first(params), first(libraries))


def _finder(folder: Path) -> Callable[[str], Content | None]:
    def find(name: str) -> Content | None:
        path = PurePosixPath(name)
        spellings = (folder / name, folder / path.with_suffix(path.suffix.upper()))
        return next((Content.of_file(path) for path in spellings if path.is_file()), None)

    return find


def _graphs_in(folder: Path) -> list[str]:
    """A folder's own graph or, failing that, the lossy copy in its debug dump."""
    files = (path for glob in ("*", "*-config/graph/*") for path in folder.glob(glob))
    own = [path for path in files if _GRAPH.fullmatch(path.relative_to(folder).as_posix())]
    return [path.relative_to(folder).as_posix() for path in sorted(own) or in_dumps(folder, DUMPED_GRAPH)]


def in_dumps(folder: Path, name: str) -> list[Path]:
    """The files of this name in a debug dump's folder, or in the dump folders directly inside it."""
    return sorted([*folder.glob(name), *folder.glob(f"_tvmdbg_*/{name}")])


def _only_graph(source: Source, graphs: list[str]) -> str:
    if not graphs:
        raise GraphLensError(
            f"{source.label}: holds no TVM graph. Archives from tvmc and in Model Library Format open if they were "
            "built for the graph executor; unpack any other archive first."
        )
    if len(graphs) > 1:
        raise GraphLensError(f"{source.label}: holds several graphs: {listed(map(repr, graphs))}. Load one of them.")
    return graphs[0]
