"""One HTML file that works with no kernel and no network: the explorer's canvas and templates, filled in beforehand."""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
import os
from collections import deque
from typing import Any

import numpy as np
from markupsafe import Markup

from ..comparison.result import Comparison
from ..diagram.drawing import Drawing
from ..diagram.overlay import Overlay
from ..diagram.view import View
from ..errors import GraphLensError, ValueUnavailable
from ..files.atomic import destination, write_files
from ..graph.records import Ref, Shape
from ..graph.text import printable, type_text
from ..model import Model, load
from ..values.run import Run
from ..values.statistics import histogram, is_real, statistics
from .assets import render, static, stylesheet
from .grid import grid
from .listing import Page

MAX_PICTURES = 300
MAX_TENSORS = 20_000
_MAX_FINDINGS = 1000


def report(
    source: Any,
    path: str | os.PathLike[str],
    *,
    run: Run | None = None,
    elements: bool = False,
    overwrite: bool = False,
) -> None:
    """Write a page about a model, a comparison or anything that `load` takes, to attach to a bug.

    A `run` adds summaries of the operators' outputs. Weights, inputs and single elements stay out unless `elements`.
    """
    comparison = source if isinstance(source, Comparison) else None
    model = comparison._b.model if comparison else source if isinstance(source, Model) else load(source)
    run = model._adopt(run or (comparison._b.run if comparison else None))
    page = _Page(model, run, comparison, elements)
    write_files({destination(path): lambda stream: stream.writelines([page.html().encode()])}, overwrite=overwrite)


class _Page:
    def __init__(self, model: Model, run: Run | None, comparison: Comparison | None, elements: bool) -> None:
        self._model, self._run, self._comparison, self._elements = model, run, comparison, elements
        self._network, self._findings = model._network, model._check(None, run)
        self._about: dict[Ref, list] = {}
        for finding in self._findings:
            for ref in finding.refs if finding.severity != "note" else ():
                self._about.setdefault(ref, []).append(finding)

    def html(self) -> str:
        network, comparison = self._network, self._comparison
        pictures, shown_in, complete = self._pictures()
        refs = list(dict.fromkeys([*self._about, *network.output_positions, *network.refs()]))
        outputs = [(at, ref) for at, use in enumerate(network.main.outputs) for ref in use.possible_sources or [None]]
        data = {
            "pictures": pictures,
            "tensors": [self._tensor(ref, shown_in.get(ref)) for ref in sorted(refs[:MAX_TENSORS])],
            "tabs": {
                "tensor": render("welcome", lines=self._model._summary()),
                "outputs": render(
                    "outputs",
                    page=Page.of(outputs, 0, len(outputs) or 1),
                    network=network,
                    types=self._type,
                    selected=None,
                ),
                "problems": render(
                    "report_findings",
                    network=network,
                    findings=self._findings[:_MAX_FINDINGS],
                    total=len(self._findings),
                ),
            },
            "start": comparison and comparison._culprit and "{}:{}".format(*comparison._culprit),
        }
        script = static("theme.js", "panel.js", "camera.js", "canvas.js", "report.js")
        return render(
            "report",
            title=printable(network.label),
            verdict=Markup(comparison._repr_html_()) if comparison else "",
            is_cut=not complete or len(refs) > MAX_TENSORS,
            tabs=Markup(
                render(
                    "tabs",
                    tab="tensor",
                    outputs=len(network.main.outputs),
                    problems=sum(f.severity != "note" for f in self._findings),
                )
            ),
            style=Markup(stylesheet()),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            data=base64.b64encode(gzip.compress(json.dumps(data).encode(), mtime=0)).decode(),
        )

    def _pictures(self) -> tuple[dict[int, Any], dict[Ref, int], bool]:
        """One for the model and each folded group, outer ones first, and the innermost that shows each tensor."""
        drawing = Drawing(self._network, self._model._document.constant if self._elements else _withheld)
        overlay = Overlay(self._type, self._about, self._comparison._heat if self._comparison else None)
        outline = drawing.outline()
        pictures: dict[int, Any] = {}
        shown_in: dict[Ref, int] = {}
        pending = deque([outline.root])
        while pending and len(pictures) < MAX_PICTURES:
            if (group := pending.popleft()).id in pictures:
                continue
            view, scene, diagram = drawing.picture(View.overview(outline, group), overlay)
            crumbs = [
                (outer.id, printable(outer.label)) for outer in group.lineage if outer.id in pictures or outer is group
            ]
            pictures[group.id] = {"svg": diagram.svg, "crumbs": crumbs}
            for card in scene.cards:
                shown = [cell.ref for cell in card.cells] + [
                    row.ref for row in card.rows if row.kind == "weight" and row.ref
                ]
                shown_in |= dict.fromkeys(shown, group.id)
                inner = (card.group, *(row.group for row in card.rows))
                pending += [folded for folded in inner if folded and folded not in view.opened]
        return pictures, shown_in, not pending

    def _type(self, ref: Ref) -> tuple[str | None, Shape | None]:
        return self._run._type(ref) if self._run else self._network.slot(ref).type

    def _tensor(self, ref: Ref, picture: int | None) -> dict[str, Any]:
        network, node = self._network, self._network.nodes[ref[0]]
        about = {
            "type": self._type(ref),
            "flat_index": self._model._format.flat_index,
            "findings": self._about.get(ref, []),
        }
        return {
            "ref": f"{ref[0]}:{ref[1]}",
            "key": printable(network.key(ref)),
            "about": printable(f"{node.op} \u00b7 {type_text(*self._type(ref))}"),
            "words": f"{network.key(ref)}\n{network.slot(ref).name}\n{node.name}\n{node.op}".lower(),
            "picture": picture,
            "html": render("inspector", network=network, ref=ref, **about) + self._value(ref),
        }

    def _value(self, ref: Ref) -> str:
        kind = self._network.nodes[ref[0]].kind
        if (kind != "op" and not self._elements) or (self._run is None and kind != "constant"):
            return ""
        try:
            held = self._run.occurrences(ref) if self._run else [self._model.constant(ref)]
        except GraphLensError as error:
            return render("no_value", reason=str(error).removeprefix(f"{self._network.label}: "), can_run=False)
        arrays = [item for value in held for item in (value if isinstance(value, list) else [value]) if is_real(item)]
        summary = statistics(arrays) if arrays else None
        window = None
        if self._elements and len(held) == 1 and isinstance(held[0], np.ndarray):
            window = grid(held[0], {}, max(abs(summary.min), abs(summary.max)) if summary else 0)._replace(sliders=[])
        compared: dict[str, Any] | None = None
        if self._comparison and self._comparison._blame:
            left = self._comparison._matching.partners[1].get(ref)
            measured = self._comparison._blame.differences.get(ref)
            compared = {"key": left and self._comparison._a.network.key(left), "measured": measured, "grids": {}}
        notes = [f"Over {len(held):,} occurrences."] * (len(held) > 1)
        counts = histogram(arrays, summary) if summary else []
        absent = dict.fromkeys(("array", "other", "quantization", "code"))
        return "<hr>" + render(
            "value", summary=summary, counts=counts, grid=window, compared=compared, notes=notes, sliders=[], **absent
        )


def _withheld(ref: Ref) -> None:
    raise ValueUnavailable("Weights stay out of a report.")
