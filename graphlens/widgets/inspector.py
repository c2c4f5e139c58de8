"""Where a tensor comes from and goes to, and its indices."""

from __future__ import annotations

from ..graph.records import Ref
from ..naming.findings import Finding
from .assets import render
from .exhibit import Exhibit


def introduction(exhibit: Exhibit) -> str:
    return render("welcome", lines=exhibit.model._summary())


def description(exhibit: Exhibit, ref: Ref, findings: list[Finding]) -> str:
    about = {"type": exhibit.type(ref), "flat_index": exhibit.model._format.flat_index, "findings": findings}
    return render("inspector", network=exhibit.network, ref=ref, **about)
