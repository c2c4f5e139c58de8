"""A comparison in a few lines and a plot."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

from ...errors import Advice, Audience
from ...graph.records import TensorId
from ...graph.text import counted, element_text, listed, printable, quoted
from ...ports import wording
from ...ports.pairing import Pairing
from ..changes.changes import Change, unmatched, without_weights
from ..compared_model import ComparedModel
from ..divergence.blame import Blame
from ..divergence.input_error import is_converted_weight
from ..divergence.reasons import title
from ..matching.matching import Matching
from .plot import error_plot

_LISTED_CHANGES = 3
_RUN_THEM = Advice("For values, pass run=True or inputs.", "For values, pass --run or --inputs.")


class Context(NamedTuple):
    """What the layers above add to a verdict, about the samples or the calls that it is one of."""

    opening: Sequence[str] = ()
    closing: Sequence[str] = ()
    private: Sequence[str] = ()
    """Those of the opening lines that quote an input. Like the picture, they stay out of a report."""
    picture: str = ""
    """HTML to show after the opening."""
    is_judged: bool = True
    """False if the tensors say nothing about the models, as when their inputs differ."""
    wrong_input: TensorId | None = None
    """The input of b to look at, where no node is to blame."""


class Verdict:
    def __init__(
        self,
        matching: Matching,
        ports: Pairing,
        changes: list[Change],
        blame: Blame | None,
        warnings: Sequence[str],
        objections: Sequence[str],
        untested: Sequence[str],
        context: Context,
    ) -> None:
        self._matching, self._changes, self._blame = matching, changes, blame
        self._objections, self._is_untested = len(objections), bool(untested)
        self._headline = printable(f"a: {_described(matching.a)}, b: {_described(matching.b)}")
        found = [*objections, *wording.remarks(ports), *(self._values(blame) if blame else self._structure())]
        found += [*untested, *self._edits(), *self._versions()]
        found += self._circumstances(blame) if blame else []
        self._context = context
        found = [*context.opening, *(found if context.is_judged else self._notes()), *context.closing]
        self.findings = [printable(line) for line in (*found, *(f"Warning: {warning}" for warning in warnings))]

    def text(self, audience: Audience = "python") -> str:
        advice = [] if self._blame else [_RUN_THEM.worded(audience)]
        at, tally = len(self._context.opening) + self._objections, [self._tally()] * self._context.is_judged
        return "\n".join([self._headline, *self.findings[:at], *tally, *self.findings[at:], *advice])

    def html(self, *, with_weights: bool = True) -> str:
        text = self.text() if with_weights else without_weights(self.text(), self._changes)
        context, hidden = self._context, () if with_weights else set(map(printable, self._context.private))
        lines = [f'<div style="margin: 2px 0">{escape(x)}</div>' * (x not in hidden) for x in text.split("\n")[1:]]
        lines.insert(len(context.opening), context.picture * with_weights)
        if self._blame and self._blame.measures.results and context.is_judged:
            lines.append(self._plot(self._blame))
        return f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(self._headline)}</b>{"".join(lines)}</div>'

    def _tally(self) -> str:
        how, lone = Counter(self._matching.how.values()), Counter(side for side, *_ in unmatched(self._matching))
        ways = listed(f"{count:,} by {way}" for way, count in how.most_common()) or "none"
        return f"Matched {counted(how.total(), 'tensor')} ({ways}); unmatched: {lone['a']:,} in a, {lone['b']:,} in b."

    def _structure(self) -> Iterator[str]:
        counts = Counter(change.kind for change in self._changes)
        kinds = listed(f"{count:,} {kind}" for kind, count in counts.items())
        yield f"Structure: {kinds or 'no difference'}."

    def _values(self, blame: Blame) -> Iterator[str]:
        network, measures = self._matching.b.network, blame.measures
        first, culprit = blame.first_divergence, blame.culprit
        if first and culprit:
            last = "First divergence and culprit" if culprit == first else "Culprit"
            for ref, role in {first: "First divergence", culprit: last}.items():
                yield f"{role}: {quoted(network.key(ref))}. {blame.explain(ref)}"
        elif not (measures.results or measures.is_conclusive):
            yield "No operator output could be compared."
        else:
            opening = (
                "Otherwise, no"
                if self._objections
                else "No"
                if measures.is_conclusive and not self._is_untested
                else "Inconclusive: no"
            )
            yield f"{opening} divergence in {counted(len(measures.results), 'operator output')}."
        if measures.outputs and not (self._objections and measures.outputs_agree is not False):
            errors = [output.measured.rel_l2 for output in measures.outputs]
            words = {True: "The outputs agree", False: "The outputs differ", None: "The compared outputs agree"}
            yield f"{words[measures.outputs_agree]}: relative error up to {element_text(max(errors), 2)}."
        if measures.ends_early:
            left = sum(ref not in self._matching.partners[0] for ref in self._matching.a.refs("op"))
            yield f"b ends early: it gives out a tensor from inside a, and lacks {counted(left, 'operator output')}."
        sides = ((name, at) for name, at in zip("ab", measures.unseen, strict=True) if at)
        if unseen := "; ".join(f"{name}'s output{'s' * (len(at) > 1)} {listed(at)}" for name, at in sides):
            yield f"Not compared, for lack of a value or a counterpart: {unseen}."

    def _edits(self) -> Iterator[str]:
        """Changed weights and attributes, whether or not the inputs bring them out."""
        changed = [change for change in self._changes if change.what in ("weight", "attribute")]
        edits = [change for change in changed if not change.is_rounding]
        differences = self._blame.measures.differences if self._blame else {}
        culprit = self._blame and self._blame.culprit
        edits.sort(key=lambda change: change.b != culprit)
        for change in edits[:_LISTED_CHANGES]:
            assert change.b
            is_hidden = change.b in differences and not differences[change.b].max_abs
            remark = " These inputs do not bring that out." if is_hidden else ""
            yield f"Changed: in {title(self._matching, change.b).rstrip(',')}, {change}.{remark}"
        if len(edits) > _LISTED_CHANGES:
            yield f"Changed: {len(edits) - _LISTED_CHANGES:,} more weights or attributes. See the table of changes."
        if rounded := {change.name for change in changed if change.is_rounding and change.difference}:
            yield f"Only cast or quantised: {counted(len(rounded), 'weight')}."

    def _versions(self) -> Iterator[str]:
        """An operator can mean something else in another opset, with no change to its node."""
        a, b, found = self._matching.a, self._matching.b, dict[tuple[str, str], dict[str, None]]()
        if a.network.dialect != b.network.dialect and not self._matching.across_formats:
            for theirs, mine in self._matching.node_pairs.items():
                left, right = a.network.nodes[mine], b.network.nodes[theirs]
                if left.op == right.op and (old := a.version(left)) and (new := b.version(right)) and old[0] != new[0]:
                    found.setdefault((old[1], new[1]), {})[left.op] = None
        for (old_set, new_set), ops in found.items():
            yield f"b has {new_set}, and a {old_set}. That gives it another version of {listed(ops)}."

    def _circumstances(self, blame: Blame) -> Iterator[str]:
        """What the verdict rests on."""
        a, b, measures = self._matching.a, self._matching.b, blame.measures
        total = sum(not is_converted_weight(self._matching, ref) for ref in b.refs("op"))
        samples = f", on {measures.count:,} samples (the worst is {measures.worst_number})" * (measures.count > 1)
        yield f"Compared {len(measures.results):,} of b's {counted(total, 'operator output')}{samples}."
        generated = {side.network.key(ref): None for side in (a, b) if side.run for ref in side.run.store.generated}
        if generated:
            yield f"Generated inputs: {listed(map(repr, generated))}. Real ones may show more."
        yield from self._notes()

    def _notes(self) -> Iterator[str]:
        for name, side in zip("ab", (self._matching.a, self._matching.b), strict=True):
            if side.run and side.is_dict and not all(map(side.run.has, side.inputs)):
                yield f"The values of {name} do not include its inputs, which are taken to be the same."
            yield from (f"Note on {name}: {note}" for note in (side.run.store.notes if side.run else ()))

    def _plot(self, blame: Blame) -> str:
        b, differences, results = self._matching.b, blame.measures.differences, blame.measures.results
        if not any(differences[ref].rel_l2 for ref in results):  # A logarithmic axis has no place for only zeros.
            return ""
        # Shapes and indices that agree would only be gaps.
        shown = [ref for ref in results if differences[ref].max_abs or b.type(ref)[0] != "int64"] or results
        labels = {blame.first_divergence: "first divergence", blame.culprit: "culprit"}
        marks = {at: (labels[ref], b.network.key(ref)) for at, ref in enumerate(shown) if ref in labels}
        return error_plot([differences[ref].rel_l2 for ref in shown], marks)


def _described(side: ComparedModel) -> str:
    """The file, its format, the narrow number formats in it, and what made its values."""
    refs = side.network.refs()
    narrow = sorted({dtype for ref in refs if (dtype := side.network.slot(ref).dtype) in ("float16", "bfloat16")})
    facts = ", ".join([side.model.format.title, *narrow, *["quantised"] * any(map(side.is_quantized, refs))])
    return f"{side.network.label} ({facts})" + (f" on {side.run.store.runtime}" if side.run else "")
