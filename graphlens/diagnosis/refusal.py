"""The cause where b's runtime refuses the file, though none of its nodes fails alone."""

from __future__ import annotations

import math

from ..comparison.regions.cuts import B
from ..graph.messages import names_in
from ..graph.text import clause
from .result import Cause, DiagnosisResult


def add_refusal(result: DiagnosisResult, message: str) -> None:
    """Make the runtime's `message` the only cause, at the tensor that it names or else at an output."""
    alignment, runtime = result.subjects.alignment, result.subjects.runtimes[B].name
    named = (alignment.ends[B].get(ref) for ref in names_in(message, result.b.network))
    cut = next(filter(None, named), alignment.outputs[0])
    text = (
        f"No node fails alone, but {runtime} refuses the file: {clause(message)}. check(runtime={runtime!r}) says more."
    )
    result.error, result.differs = math.inf, True
    result.causes = [Cause(*cut.refs, "operator", math.inf, 1.0, text, frozenset())]
