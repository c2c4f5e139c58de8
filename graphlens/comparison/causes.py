"""How a node of b differs from its counterpart, other than in the errors that other operators hand it."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ..graph.records import TensorId
from ..graph.text import element_text
from .changes import same_inputs
from .difference import Difference
from .measures import Measures


def causes(measures: Measures, ref: TensorId) -> Iterator[str]:
    matching = measures.matching
    a, b = matching.a, matching.b
    if ref in measures.inserted:
        yield f"it is not in a, where its readers get {a.network.key(measures.inserted[ref])!r}"
        return
    mine, theirs = a.node(matching.partners[1][ref]), b.node(ref)
    for source in b.network.needs(theirs):
        if b.is_given(source) and source in measures.differences and measures.differences[source].max_abs:
            yield f"its {b.node(source).kind} {b.network.key(source)!r} differs from a's"
    if mine.op != theirs.op:
        yield f"its counterpart in a is {mine.op}"
    elif matching.loose:  # Each format has its own attributes and ways to hold a weight.
        return
    elif a.recipe(mine) != b.recipe(theirs):
        yield "its attributes differ from a's"
    elif not same_inputs(matching, mine, theirs):
        yield "it reads other tensors than in a"


def missing_step(measures: Measures, ref: TensorId) -> str | None:
    """Where a's node reads the result of a step that b lacks, and that makes a difference, a sentence about it."""
    matching = measures.matching
    a, b, partners, classes = matching.a, matching.b, matching.partners, matching.classes
    if ref not in partners[1]:
        return None
    left, right = matching.unfused.get(ref, (partners[1][ref], ref))
    read = {classes[1][source]: source for source in b.network.needs(b.node(right)) if source in partners[1]}
    for step in a.network.needs(a.node(left)):
        instead = None if step in partners[0] or a.is_fixed(step) else read.get(classes[0].get(step, -1))
        if instead and (measured := measures.between(step, instead)) and measured.diverges:
            return (
                f"It reads {b.network.key(instead)!r}, but in a that first passes through {a.node(step).title}, "
                f"which b lacks. Between the two there is {error_text(measured)}."
            )
    return None


def error_text(measured: Difference) -> str:
    if measured.rel_l2 == math.inf:
        return f"a mismatch ({measured.note})"
    relative, absolute = element_text(measured.rel_l2, 2), element_text(measured.max_abs, 2)
    return f"a relative error of {relative} (at most {absolute} in one element)"
