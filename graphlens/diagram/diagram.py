"""The public result of drawing a model."""

from __future__ import annotations

import os

import graphviz

from ..errors import GraphLensError
from ..files.atomic import destination, write_files
from .layout import render

_EXPORT_TIME_LIMIT = 120


class Diagram:
    """A picture of a model. It displays itself in a notebook as a plain SVG image."""

    def __init__(self, dot: graphviz.Digraph, svg: str) -> None:
        self._dot = dot
        self._svg = svg

    @property
    def dot(self) -> graphviz.Digraph:
        """A copy of the Graphviz graph, which is yours to change."""
        return self._dot.copy()

    @property
    def svg(self) -> str:
        """Each slot is a `<g class="slot">` whose `data-key` is the tensor's key."""
        return self._svg

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write .svg, .png, .pdf or .dot, by the extension."""
        target = destination(path)
        match target.suffix.lower():
            case ".svg":
                data = self._svg.encode()
            case ".dot" | ".gv":
                data = self._dot.source.encode()
            case ".png" | ".pdf" as suffix:
                dot = self.dot
                if suffix == ".png":
                    dot.graph_attr["dpi"] = "144"
                # Links exist only to give cells an id in SVG.
                data = render(dot.source.replace('" href="#"', '"'), suffix[1:], _EXPORT_TIME_LIMIT)
            case _:
                raise GraphLensError(f"{target}: a diagram is saved as .svg, .png, .pdf or .dot.")
        write_files({target: [data]}, overwrite=overwrite)

    def _repr_svg_(self) -> str:
        return self._svg

    def __repr__(self) -> str:
        return "<graphlens.Diagram: display it, or save(path)>"
