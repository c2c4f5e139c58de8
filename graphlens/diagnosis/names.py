"""Swapped names as causes. All other causes are found with the ports uncrossed, so that no sound node is blamed."""

from __future__ import annotations

import math

from ..errors import GraphLensError
from ..graph.records import SIDES, Side
from ..ports import wording
from .result import Cause, DiagnosisResult, shares
from .samples import Steps


def add_name_causes(result: DiagnosisResult, steps: Steps) -> None:
    """Put a cause for each swapped port first. Its error is what a caller gets who uses a's names on that side."""
    ports = result.subjects.ports
    if not (sides := [side for side in SIDES if any(row.side == side for row in ports.swapped)]):
        return

    def error(*misled: Side) -> float:
        try:
            return result.samples.error(result.subjects.outputs_by_name(misled, steps))
        except GraphLensError:  # A name leads to an input of another type, or two lead to one.
            return math.inf

    errors = [error(side) for side in sides]
    result.error_by_name = error(*sides) if len(sides) > 1 else errors[0]
    *parts, rest = shares([*errors, result.error if result.causes else 0], result.samples.metric)
    causes = []
    for side, alone, share in zip(sides, errors, parts, strict=True):
        rows = [row for row in ports.swapped if row.side == side and row.a and row.a.ref]
        for row in rows:
            assert row.a and row.a.ref
            text = wording.explanation(ports, [row, *(other for other in rows if other is not row)])
            text = f"The {side} names are swapped. {text}"
            causes.append(Cause(row.a.ref, row.b and row.b.ref, "name", alone, share / len(rows), text, frozenset()))
    result.put_first(causes, rest)
    result.notes.insert(0, "diagnosis.comparison.fix() gives b a's names." + _REST * (len(result.causes) > len(causes)))


_REST = " The other causes were measured with that done."
