"""A diagnosis in a few lines."""

from __future__ import annotations

import math
from dataclasses import replace
from html import escape
from itertools import groupby

from ..graph.text import counted, percent, printable, quoted, shortened
from .result import Cause, DiagnosisResult
from .roles import roles

_SHOWN = 6


def text(result: DiagnosisResult) -> str:
    rows = [
        f"  {'' if result.is_estimate else format(c.share, '4.0%')}  {_title(result, c)}. {c.explanation}"
        for c in _rows(result)[:_SHOWN]
    ]
    headline, finding = _opening(result)
    return "\n".join(map(printable, [headline, *result.opening, finding, *rows, *_closing(result)]))


def html(result: DiagnosisResult) -> str:
    def line(words: str) -> str:
        return f'<div style="margin: 2px 0">{escape(printable(words))}</div>'

    def row(cause: Cause) -> str:
        fill = f'<progress value="{cause.share:.3f}" style="width: 5em; accent-color: #d9622b"></progress>'
        bar = "" if result.is_estimate else f"{fill} {cause.share:.0%}"
        about = f"<b>{escape(printable(_title(result, cause)))}</b>{line(cause.explanation)}"
        left = '<td style="text-align: left'
        return f'<tr>{left}; white-space: nowrap">{bar}</td>{left}">{about}</td></tr>'

    headline, finding = _opening(result)
    table = f"<table>{''.join(map(row, _rows(result)[:_SHOWN]))}</table>" if result.causes else ""
    opening = f"<b>{escape(printable(headline))}</b>{''.join(map(line, result.opening))}{result.picture}"
    body = f"{opening}{line(finding)}{table}{''.join(map(line, _closing(result)))}"
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _rows(result: DiagnosisResult) -> list[Cause]:
    """The nodes that a runtime needs together to go wrong are one finding, which the first of them states."""
    runs = groupby(result.causes, lambda c: c if result.is_estimate or len(c.nodes) < 2 else (c.nodes, c.error_alone))
    return [replace(run[0], share=sum(c.share for c in run)) for run in (list(causes) for _, causes in runs)]


def _opening(result: DiagnosisResult) -> tuple[str, str]:
    metric = result.samples.metric.title
    error = f"The outputs' error is {result.error:.3g} on {counted(len(result.samples), 'sample')}, by {metric}."
    if math.isinf(result.error):
        error = "b fails, or its outputs have another shape, or NaN or Inf that a's lack."
    if result.error_by_name is not None:
        fixed = f"With the names fixed, {error[0].lower()}{error[1:]}"
        error = f"Called by a's names, b has an error of {result.error_by_name:.3g}. {fixed}"
    if result.causes:
        found = "Hints at the cause:" if result.is_estimate else "Causes found by experiment, with their shares:"
    else:
        found = (
            ""
            if result.differs
            else "Not all of b was tested."
            if result.untested
            else "They agree, to within rounding."
        )
    return "a: {}, b: {}".format(*result.titles), f"{error} {found}".strip()


def _closing(result: DiagnosisResult) -> list[str]:
    rest = _rows(result)[_SHOWN:]
    share = "" if result.is_estimate else f", with {sum(cause.share for cause in rest):.0%}"
    by_role = "; ".join(
        f"{shortened(name, 60)}, in {count} layers: {percent(part)}" for name, count, part in roles(result)
    )
    return [f"And {len(rest):,} more{share}."] * bool(rest) + [f"By role: {by_role}."] * bool(by_role) + result.notes


def _title(result: DiagnosisResult, cause: Cause) -> str:
    network = result.a.network
    alone = "" if math.isnan(cause.error_alone) else f", {cause.error_alone:.3g} alone"
    key = quoted(network.key(cause.tensor_a))
    return f"{key} ({network.nodes[cause.tensor_a[0]].op}, {cause.kind}{alone})"
