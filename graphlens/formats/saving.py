"""Saving a model of any format, on condition that what was written reads back as the same model."""

from __future__ import annotations

import json
import os
from functools import partial
from pathlib import Path

from ..errors import GraphLensError, ValueUnavailable
from ..files.atomic import destination, write_files
from ..graph.bulk import in_bulk
from ..graph.network import Network
from ..graph.records import Graph, Node, Use
from ..graph.text import listed
from ..graph.types import identical
from . import registry
from .base import Document, Format, Savable
from .neighbours import models_using
from .source import Source


def save(format: Format, document: Document, path: str | os.PathLike[str], *, overwrite: bool) -> None:
    """Write a document and its weight files.

    Nothing is created or replaced unless the new files load, with the same nodes, wiring and weights. A weight that
    the document itself has no value for is not compared. The weights of other models in the folder are never replaced.
    """
    target = destination(path)
    if not isinstance(document, Savable):
        raise GraphLensError(
            f"{target}: not saved, since graphlens reads {format.title} models but does not write them."
        )
    files = document.files(target)
    for file in files:
        is_model = file == target and target.suffix == format.suffix
        if not is_model and (users := models_using(file, format, target)):
            raise GraphLensError(
                f"{target}: not saved, since that would replace {file.name}, which belongs to "
                f"{listed(user.name for user in users)}. Choose another name."
            )
    write_files(files, overwrite=overwrite, verify=partial(_verify, format, document, target))


def _verify(format: Format, document: Document, target: Path, draft: Path) -> None:
    advice = f"If that suffix selects a text form, which cannot hold everything, use {format.suffix} instead."
    refusal = f"{target}: not saved, since the new file would"
    try:
        _, written = registry.read(Source(draft), format.name)
    except GraphLensError as error:
        raise GraphLensError(f"{refusal} not load. {advice}") from error
    if lost := _difference(document, written):
        raise GraphLensError(f"{refusal} not keep {lost}. {advice}")


@in_bulk()
def _difference(original: Document, written: Document) -> str | None:
    """Name the first part of `original` that `written` does not have, or return None if they are the same."""
    before, after = _wiring(original.network), _wiring(written.network)
    if len(before) != len(after):
        return "all its graphs"
    for (expected, graph), (actual, written_graph) in zip(before, after, strict=True):
        nodes, written_nodes = original.network.nodes_of(graph), written.network.nodes_of(written_graph)
        if expected != actual:
            changed = (node for node, old, new in zip(nodes, expected, actual, strict=False) if old != new)
            return next((node.title for node in changed), f"the wiring of {graph.title}")
        for node, written_node in zip(nodes, written_nodes, strict=True):
            if node.kind == "constant" and not _same_value(original, node, written, written_node):
                return f"the value of {original.network.key((node.id, 0))!r}"
    return None


def _wiring(network: Network) -> list[tuple[list[str], Graph]]:
    """Each graph with its description: a line for each node, and one for its inputs and outputs.

    Neither the descriptions nor their order depend on which graph is the main one, since `signature=` chooses that
    and the file does not record the choice.
    """
    places = {node: (graph.name, place) for graph in network.graphs for place, node in enumerate(graph.nodes)}

    def sources(use: Use) -> list[object]:
        return [(places[node], slot) for node, slot in use.possible_sources]

    def line(node: Node) -> str:
        inputs = [(slot, sources(use)) for slot, use in node.inputs.items()]
        outputs = [(slot, output.name) for slot, output in node.outputs.items()]
        meaning = node.attrs() if node.kind == "op" else [output.type for output in node.outputs.values()]
        after = [places[other] for other in node.control_inputs]
        return json.dumps([node.kind, node.op, node.name, inputs, outputs, after, meaning], sort_keys=True, default=str)

    def description(graph: Graph) -> list[str]:
        ports = [[sources(use) for use in uses] for uses in (graph.inputs, graph.outputs)]
        return [*map(line, network.nodes_of(graph)), json.dumps(ports)]

    return sorted(((description(graph), graph) for graph in network.graphs), key=lambda entry: entry[0])


def _same_value(original: Document, node: Node, written: Document, written_node: Node) -> bool:
    try:
        expected = original.constant((node.id, 0))
    except ValueUnavailable:
        return True
    try:
        return identical(expected, written.constant((written_node.id, 0)))
    except ValueUnavailable:
        return False
