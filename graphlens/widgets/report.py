"""One HTML file that works with no kernel and no network: the explorer's canvas and templates, filled in beforehand."""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import pandas as pd
from markupsafe import Markup

from ..api.comparison import Comparison
from ..api.facade import unwrap
from ..api.run import Run
from ..comparison.changes.changes import without_weights
from ..comparison.flow import Flow
from ..diagnosis.result import Cause
from ..diagnosis.roles import roles
from ..diagram.drawing import Drawing
from ..diagram.overlay import Direction, checked_direction
from ..diagram.prerendered import prerender
from ..diagram.user_data import value_text
from ..errors import ValueUnavailable
from ..execution.progress import progress_bar
from ..files.atomic import destination, write_files
from ..graph.network import Network
from ..graph.origin import QUOTED_LINE
from ..graph.records import TensorId
from ..graph.redaction import Redaction
from ..graph.search import Search
from ..graph.text import counted, printable, ref_text, type_text
from ..naming.findings import Finding
from ..remedies.curve import curve
from ..remedies.remedy import MeasuredRemedy, best_remedy
from .base.assets import redacting, render, script, static, stylesheet
from .base.paging import Page
from .calls.offline import offline_identities, offline_strip, reported_calls
from .calls.series import CallSeries
from .cause_rows import plot
from .navigation.former_names import FormerNames
from .state import ExplorerState
from .tabs.base import Heading
from .tabs.inspector import model_summary, tensor_details
from .tabs.listing import output_rows
from .tabs.names import has_names_tab, names_content, names_heading
from .tensor.offline import OfflineValues

MAX_PICTURES = 300
MAX_TENSORS = 20_000
MAX_FINDINGS = 1000
MAX_CAUSES = 200
_NO_ASSETS = dict.fromkeys(["style", "script", "script_hash", "data"], "")
_VALUE_LEFT_OUT = '<div class="gl-hint">The values of inputs and weights are left out of this page.</div>'


def report(
    source: Any,
    path: str | os.PathLike[str],
    *,
    run: Run | None = None,
    elements: bool = False,
    overwrite: bool = False,
    color: str | pd.Series | None = None,
    direction: str = "TB",
) -> None:
    """Write a page about a model, a comparison, a diagnosis, a recording or anything that `load` takes.

    A `run` adds summaries of the operators' outputs. Weights, inputs and single elements stay out unless `elements`.
    Local folders and source code always do.
    `color` and `direction` are those of `Model.draw`.
    """
    write_report(source, path, run, elements, overwrite, color=color, direction=direction)


def write_report(
    source: Any,
    path: str | os.PathLike[str],
    run: Run | None = None,
    elements: bool = False,
    overwrite: bool = False,
    remedy: MeasuredRemedy | None = None,
    color: str | pd.Series | None = None,
    direction: str = "TB",
) -> None:
    """The work of `report`. For a diagnosis, `remedy` is shown in place of the default one."""
    calls, checked = CallSeries.of(source, run), checked_direction(direction)

    def page_of(state: ExplorerState) -> _Page:
        return _Page(*state.coloured(color), checked, elements, remedy)

    verdict = unwrap(source).verdict.html(with_weights=elements) if isinstance(source, Comparison) else ""
    if calls:
        html = partial(_html_of_calls, calls, page_of, verdict)
    else:
        html = partial(page_of(ExplorerState.of(source, run)).html, verdict)
    # The page is made only once it is known that it can be written.
    write_files({destination(path): lambda file: file.writelines([html().encode()])}, overwrite=overwrite)


def _html_of_calls(calls: CallSeries, page_of: Callable[[ExplorerState], _Page], verdict: str) -> str:
    """Return the page of the call to open at. It holds the page of each call, packed, for the strip to switch to."""
    numbers, packed = reported_calls(calls), {}
    with progress_bar("Replaying", "calls") as progress:
        for place, number in enumerate(numbers):
            progress(place, len(numbers))
            page = page_of(calls.state_of(number, None))
            fields, data = page.contents(verdict, partial(offline_strip, calls, numbers, number))
            packed[number] = _packed({"data": data, "html": render("report", **fields, **_NO_ASSETS)})
            if number == calls.first:
                opening = fields
    return _with_assets(opening, {"calls": packed, "call": calls.first})


def _with_assets(fields: dict[str, Any], data: Any) -> str:
    code = f"{script()}\n{static('report.js')}"
    code_hash = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    assets = {"style": Markup(stylesheet()), "script": Markup(code), "script_hash": code_hash, "data": _packed(data)}
    return render("report", **fields, **assets)


def _packed(data: Any) -> str:
    return base64.b64encode(gzip.compress(json.dumps(data).encode(), 6, mtime=0)).decode()


class _Start(NamedTuple):
    """The tensor that a report opens at, and the label of the button that leads back to it."""

    ref: TensorId
    label: str


class _Page:
    """Builds a report's HTML. With `elements`, it includes weights, inputs and single elements."""

    def __init__(
        self, state: ExplorerState, colouring: str, direction: Direction, elements: bool, remedy: MeasuredRemedy | None
    ) -> None:
        self._colouring, self._direction = colouring, direction
        self._state, self._network, self._elements, self._remedy = state, state.network, elements, remedy
        self._findings = state.loaded.check(None, state.values)
        self._serious = [finding for finding in self._findings if finding.severity != "note"]
        self._about: dict[TensorId, list[Finding]] = {}
        for finding in self._serious:
            for ref in finding.refs:
                self._about.setdefault(ref, []).append(finding)
        # An operator that only reads a variable, or converts a constant, gives a weight too.
        self._weights = set() if elements else Flow(state.network, ()).fixed
        self._values = OfflineValues(state, elements)
        self._answers = _answers(self._network)
        self._search = Search(self._network)
        self._redact = _redaction(state)

    def html(self, verdict: str) -> str:
        """Return the whole page. `verdict` is trusted HTML that goes above the diagram."""
        return _with_assets(*self.contents(verdict))

    def contents(self, verdict: str, strip: Callable[[], str] | None = None) -> tuple[dict[str, Any], Any]:
        """Return the values of the page's template, and the data of its script. `strip` renders a recording's calls."""
        with redacting(self._redact):
            fields, data = self._contents(self._redact(verdict))
            fields["calls"] = Markup(self._redact(strip())) if strip else ""
            if strip:
                data["identities"] = offline_identities(self._network)
            return fields, _redacted(data, self._redact)

    def _contents(self, verdict: str) -> tuple[dict[str, Any], dict[str, Any]]:
        state, network, start = self._state, self._network, self._start()
        drawing = Drawing(network, state.loaded.document.constant if self._elements else _refuse_constant)
        featured = [
            *([start.ref] if start else []),
            *(ref for row in state.causes[:MAX_CAUSES] for ref in row.refs),
            *self._about,
        ]
        overlay = replace(state.overlay(self._serious, self._colouring), direction=self._direction)
        views = prerender(drawing, overlay, MAX_PICTURES, featured)
        refs = list(dict.fromkeys([*featured, *network.output_positions, *network.refs()]))
        kept = set(refs[:MAX_TENSORS])
        data: dict[str, Any] = {
            "pictures": views.pictures,
            "tensors": [self._tensor(ref, views.shown_in.get(ref)) for ref in sorted(kept)],
            "answers": [(name, list(map(ref_text, found))) for name, found in self._answers.items() if kept & {*found}],
            "direction": self._direction,
            "dataName": state.data and state.data.name,
            "former": self._former_names(),
            "tabs": self._tabs(),
            "tab": self._first_tab(),
            "start": start and ref_text(start.ref),
        }
        counts = [Heading("Outputs", len(network.main.outputs)), Heading("Problems", len(self._serious), is_alert=True)]
        first = [names_heading(state)] * has_names_tab(state)
        first += [Heading("Causes", len(state.causes))] * bool(state.diagnosis)
        first += [Heading("Changes", state.edit_count)] * ("changes" in data["tabs"])
        tabs = render("tabs", tabs=[*first, Heading("Tensor"), Heading("Model"), *counts, Heading("Table")], opened="")
        fields = {
            "title": printable(self._redact(network.label)),
            "verdict": Markup(verdict),
            "start": start,
            "caveats": Markup(render("caveats", caveats=list(map(self._shareable, state.caveats))).strip()),
            "failure": state.failure(advise=False),
            "provenance": Markup(render("provenance", state=state))
            if state.run or state.alignment or state.diagnosis
            else "",
            "omitted": self._omitted(len(refs) - len(kept), views.is_complete),
            "tabs": Markup(tabs),
        }
        return fields, data

    def _first_tab(self) -> str:
        state = self._state
        if has_names_tab(state) and names_heading(state).number:
            return "names"
        return (
            "causes" if state.diagnosis else "changes" if state.changes_say_most and state.has_changes_tab else "model"
        )

    def _start(self) -> _Start | None:
        """Return the tensor that the page opens at: the worst cause, a culprit, a failed node or the first NaN."""
        state = self._state
        if state.causes and (worst := state.fault().ref):
            return _Start(worst, state.cause_label)
        if state.comparison and (culprit := state.fault().ref):
            return _Start(culprit, "Culprit")
        if (failure := state.failure()) and failure.ref:
            return _Start(failure.ref, "Failed node")
        return _Start(first, "First NaN") if (first := state.fault().ref) else None

    def _omitted(self, tensors: int, has_all_pictures: bool) -> list[str]:
        """Return a phrase for each kind of thing that the page lacks."""
        has_run, findings = self._state.run is not None, len(self._findings) - MAX_FINDINGS
        phrases = {
            "computed values, as no run was given": not has_run,
            "the weights": not has_run and not self._elements,
            "weights, inputs and single elements, so that only statistics are shown": has_run and not self._elements,
            "the elements of a large tensor beyond its first slice, as each says": self._elements,
            f"{counted(tensors, 'tensor')}, after the first {MAX_TENSORS:,}": tensors > 0,
            f"{counted(findings, 'finding')}, after the first {MAX_FINDINGS:,}": findings > 0,
            "the pictures of some inner groups": not has_all_pictures,
        }
        return [phrase for phrase, applies in phrases.items() if applies]

    def _tabs(self) -> dict[str, str]:
        network, findings, rows = self._network, self._findings, output_rows(self._network)
        page = Page.of(rows, 0, len(rows) or 1)
        return {
            **self._names_tab(),
            **self._causes_tab(),
            **self._changes_tab(),
            "tensor": render("no_selection", selected=None),
            "model": model_summary(self._state),
            "outputs": render("outputs", page=page, state=self._state, order=None, selected=None),
            "problems": render(
                "report_findings", network=network, findings=findings[:MAX_FINDINGS], total=len(findings)
            ),
        }

    def _names_tab(self) -> dict[str, str]:
        state = self._state
        if not has_names_tab(state):
            return {}
        return {"names": render("names", **names_content(state), is_live=False, state=state, selected=None)}

    def _causes_tab(self) -> dict[str, str]:
        if (diagnosis := self._state.diagnosis) is None:
            return {}
        rows, points, remedy = self._state.causes, None, self._remedy
        if rows and not diagnosis.is_estimate:
            with progress_bar("Measuring", "experiments") as progress:
                points = curve(diagnosis, progress) if len(rows) > 1 and not diagnosis.passes else None
                remedy = remedy or best_remedy(diagnosis, progress=progress)
        if remedy and (path := diagnosis.a.path):  # Whoever reads the page has the model in another folder.
            remedy = replace(remedy, code=remedy.code.replace(repr(str(path)), repr(path.name)))
        html = render(
            "causes",
            explain=partial(self._explanation, diagnosis.a.network),
            is_live=False,
            state=self._state,
            page=Page.of(rows, 0, MAX_CAUSES),
            selected=None,
            chosen=set(),
            is_point=False,
            roles=roles(diagnosis),
            histogram=None,
            has_curve=bool(points),
            is_plotting=False,
            plot=points and plot(points),
            pressed=None,
            remedy=remedy if not diagnosis.is_estimate else None,
            failures=[],
            is_measuring=False,
        )
        return {"causes": html}

    def _explanation(self, a: Network, cause: Cause) -> str:
        """Without the user's line of code and, unless elements were asked for, the extremes of a weight or an input."""
        text, values = cause.explanation.partition(QUOTED_LINE)[0], cause.values
        if values and not self._elements and a.nodes[values.tensor[0]].kind != "op":
            text = text.replace(values.reason, "")
        return self._shareable(text)

    def _shareable(self, text: str) -> str:
        return text if self._elements else without_weights(text, self._state.changes)

    def _changes_tab(self) -> dict[str, str]:
        state = self._state
        if not state.has_changes_tab:
            return {}
        page = Page.of(state.changes, 0, MAX_FINDINGS)
        return {
            "changes": render(
                "changes", is_live=False, with_weights=self._elements, state=state, page=page, selected=None
            )
        }

    def _former_names(self) -> list[dict[str, str]]:
        """Return a's tensors that b does not have under the same key, as the search lists them."""
        if self._state.alignment is None:
            return []
        names = FormerNames(self._state.alignment.matching)
        return [
            {
                "ref": ref_text(n.became),
                "key": printable(n.key),
                "label": n.label,
                "op": "in a",
                "type": n.fate,
                "searched": names.search.texts[n.ref],
            }
            for n in names.every(MAX_TENSORS)
            if n.became
        ]

    def _tensor(self, ref: TensorId, picture: int | None) -> dict[str, Any]:
        network, node = self._network, self._network.nodes[ref[0]]
        return {
            "ref": ref_text(ref),
            "key": printable(network.key(ref)),
            "label": network.short_keys[ref],
            "op": printable(node.op),
            "isOperator": node.kind == "op",
            "type": type_text(*self._state.type(ref)),
            "searched": self._search.texts[ref],
            "picture": picture,
            **self._datum(ref),
            "html": tensor_details(self._state, ref, self._about.get(ref, []), with_weights=self._elements)
            + self._value(ref),
        }

    def _datum(self, ref: TensorId) -> dict[str, Any]:
        """Return the user's own figure for a tensor, and its rank, by which the table sorts."""
        datum = self._state.data and self._state.data.at(ref)
        return {"data": value_text(datum.value), "rank": self._ranks[datum.value]} if datum else {}

    @cached_property
    def _ranks(self) -> dict[float | str, int]:
        values = {datum.value for datum in self._state.data.data} if self._state.data else set()
        return {value: rank for rank, value in enumerate(sorted(values))}

    def _value(self, ref: TensorId) -> str:
        state = self._state
        if state.awaits_run(ref):
            return ""
        if self._network.nodes[ref[0]].kind != "op" and not self._elements:
            return _VALUE_LEFT_OUT
        return self._values.html(ref, is_private=ref[0] in self._weights)


def _redaction(state: ExplorerState) -> Redaction:
    """What takes the folders out of a page about these models, and leaves their names alone."""
    models = [state.loaded, *([state.alignment.a.model] if state.alignment else [])]
    paths = [path for each in models for path in (each.network.label, each.path, each.document.facts.get("weights"))]
    nodes = [node for each in models for node in each.network.nodes]
    names = {name for node in nodes for slot in node.outputs.values() for name in (node.name, *slot.names)}
    return Redaction(map(str, filter(None, paths)), names)


def _redacted(data: Any, redact: Redaction) -> Any:
    if isinstance(data, dict):
        return {key: _redacted(value, redact) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_redacted(item, redact) for item in data]
    return redact(data) if isinstance(data, str) else data


def _answers(network: Network) -> dict[str, list[TensorId]]:
    """Resolve every text that can name a tensor, so that the page looks names up and has no rules of its own."""
    texts = [
        text
        for graph in network.graphs
        for use in graph.inputs + graph.outputs
        for text in (use.name, use.signature_key)
    ]
    for node in network.nodes:
        for number, slot in node.outputs.items():
            texts += [slot.name, node.name, f"{node.name}:{number}", f"{node.name}#{node.id}:{number}"]
    return {text: refs for text in dict.fromkeys(texts) if text and (refs := network.names.find(text))}


def _refuse_constant(ref: TensorId) -> None:
    raise ValueUnavailable("Weights stay out of a report.")
