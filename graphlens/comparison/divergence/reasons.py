"""In words: how a node of b differs from its counterpart, other than in the errors that other operators hand it."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ...graph.records import TensorId
from ...graph.text import element_text, listed
from ..compared_model import ComparedModel
from ..matching.matching import Matching
from ..matching.parts import part_of
from ..numerics.difference import Difference
from .measures import Measures


def title(matching: Matching, ref: TensorId) -> str:
    """How a verdict speaks of a tensor's node in b: with its module and source line, if either model has them."""
    origin = matching.origin(ref)
    return matching.b.node(ref).title + (f", from {origin}," if origin and str(origin) else "")


def causes(measures: Measures, ref: TensorId) -> Iterator[str]:
    matching, edits = measures.matching, measures.edits
    a, b, left = matching.a, matching.b, matching.counterparts[ref]
    if ref[0] not in matching.node_pairs and b.node(ref).kind == "op":
        if ref in matching.inserted or b.converted_from(ref):
            yield f"it is not in a, where its readers get {a.network.key(left)!r}"
            yield from _quantization(matching, ref)
            return
        yield f"its counterpart in a is {a.node(left).op}"
    yield from _folded_in(matching, ref)
    for source in b.network.needs(b.node(ref)):
        measured = measures.differences.get(source)
        is_input = b.is_given(source) and b.node(source).kind == "input"
        if is_input and measured and measured.max_abs:
            yield f"its input {b.network.key(source)!r} differs from a's"
    for change in edits.of(ref):
        if change.what == "operator":
            fused = [node.op for node in part_of(a, a.node(left), matching.partners[0]).nodes[::-1]]
            yield (
                f"it stands for a's {listed(fused)}"
                if ref in matching.unfused
                else f"its counterpart in a is {change.old}"
            )
        elif change.is_rounding and change.difference:
            yield f"its weight {change.name!r} is rounded, by {element_text(change.difference.rel_l2, 2)}"
        elif not change.is_rounding:
            yield f"its {change}"
    if b.is_quantized(ref):
        yield from _quantization(matching, ref)
    elif (dtype := b.type(ref)[0]) and a.type(left)[0] not in (dtype, None):
        yield f"it computes in {dtype}, and a's in {a.type(left)[0]}"
    if edits.runtimes_differ and not matching.across_formats and not edits.of(ref):
        yield "the node is the same in both, but another runtime computed it"


def missing_step(measures: Measures, ref: TensorId) -> str | None:
    """Where a has a step at this node that b lacks, and that makes a difference, a sentence about it."""
    matching, sample = measures.matching, measures.worst
    a, b, partners, classes = matching.a, matching.b, matching.partners, matching.classes
    if (mine := matching.node_in_a(ref)) is None or ref in matching.inserted:
        return None
    left, right = matching.unfused.get(ref, (mine.refs[0], ref))
    sources = [source for source in b.network.needs(b.node(right)) if source in matching.counterparts]
    read = {classes[1][source]: source for source in sources if source in classes[1]}
    for step in a.network.needs(a.node(left)):
        if step in partners[0] or a.is_fixed(step) or _is_one_call(a, step, left):
            continue
        took_its_name = a.meaning(step) == b.meaning(ref) != a.meaning(left)
        if took_its_name and (measured := sample.between(step, ref)) and not measured.diverges:
            return f"It agrees with a's {a.network.key(step)!r}, but b lacks the {_in_a(matching, left)} after that."
        instead = None if took_its_name else read.get(classes[0].get(step, -1))
        if instead and (measured := sample.between(step, instead)) and measured.diverges:
            if matching.across_formats and measured.rel_l2 == math.inf:
                continue  # Across formats, a step that gives another shape is part of b's node.
            if (own := sample.differences.get(instead)) and measured.rel_l2 < 2 * own.rel_l2:
                continue  # It was as wrong before the step.
            return (
                f"It reads {b.network.key(instead)!r}, but in a that first passes through {_in_a(matching, step)}, "
                f"which b lacks. Between the two there is {error_text(measured)}."
            )
    return None


def error_text(measured: Difference) -> str:
    if measured.rel_l2 == math.inf:
        return f"a mismatch ({measured.note})"
    relative, absolute = element_text(measured.rel_l2, 2), element_text(measured.max_abs, 2)
    text = f"a relative error of {relative} (at most {absolute} in one element)"
    if measured.diverges and (channel := measured.channel):
        where = f"the small channel {channel.position} of axis {channel.axis}"
        return f"{text}, but of {element_text(channel.error, 2)} in {where}"
    return text


def _folded_in(matching: Matching, ref: TensorId) -> Iterator[str]:
    """The layers and batch norms of a that the node computes too, from other modules than the one that it names."""
    a, origin, left = matching.a, matching.origin(ref), matching.counterparts[ref]
    for node in part_of(a, a.node(left), matching.partners[0]).nodes[::-1] if origin else ():
        info, mine = a.network.op_info(node), a.network.origin(node)
        if (
            (info.family == "layer" or info.meaning == "batch norm")
            and origin
            and mine
            and mine.module != origin.module
        ):
            yield f"it also stands for a's {node.op} from {mine}"


def _is_one_call(side: ComparedModel, first: TensorId, second: TensorId) -> bool:
    """Whether an exporter made both nodes of one operator in the source."""
    origins = [side.network.origin(side.node(ref)) for ref in (first, second)]
    calls = {origin and origin.fx_name for origin in origins}
    return len(calls) == 1 and all(calls)


def _in_a(matching: Matching, left: TensorId) -> str:
    node = matching.a.node(left)
    origin = matching.a.network.origin(node)
    return node.title + (f" from {origin}" if origin and str(origin) else "")


def _quantization(matching: Matching, ref: TensorId) -> Iterator[str]:
    b = matching.b
    quantization = b.run and b.run.quantization(ref)
    if quantization and len(quantization.scale) == 1:
        yield f"it is quantised in steps of {element_text(quantization.scale[0], 3)}"
