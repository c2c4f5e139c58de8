"""The strip of a report, which holds a few calls that were replayed beforehand."""

from __future__ import annotations

import hashlib

from ...graph.network import Network
from ...graph.text import ref_text
from ..base.assets import render
from .identity import identities
from .series import CallSeries

MAX_CALLS = 12
"""Each takes as long, and as much room, as a report of its own."""


def reported_calls(series: CallSeries) -> list[int]:
    """Return the calls that a report holds: where it opens and the one before, then marked ones, then early ones."""
    opening = [series.first, max(series.first - 1, 0)]
    ranked = [*opening, *series.alerts[: MAX_CALLS // 2], *range(min(len(series.calls), MAX_CALLS))]
    return sorted(list(dict.fromkeys(ranked))[:MAX_CALLS])


def offline_identities(network: Network) -> dict[str, str]:
    """Return a short text for each tensor, by which the page finds it again in another call."""
    return {
        ref_text(ref): hashlib.sha256(ascii(text).encode()).hexdigest()[:12]
        for ref, text in identities(network).items()
    }


def offline_strip(series: CallSeries, numbers: list[int], shown: int) -> str:
    """Return the HTML of the strip of these calls, with one of them on screen."""
    place = numbers.index(shown)
    return render(
        "calls",
        cells=list(map(series.cell, numbers)),
        count=len(series.calls),
        wanted=series.cell(shown),
        shown=shown,
        is_loading=False,
        facts=series.facts(shown),
        before=numbers[place - 1] if place else None,
        after=next(iter(numbers[place + 1 :]), None),
        is_live=False,
        alert=None,
    )
