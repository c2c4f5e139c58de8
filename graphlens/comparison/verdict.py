"""A comparison in a few lines and a plot."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from html import escape

from ..errors import Advice, Audience
from ..graph.text import counted, listed, printable, shortened
from .blame import Blame
from .changes import changes, output_map, unmatched
from .matching import Matching
from .plot import error_plot

_KEY_WIDTH = 120  # A fused operator's name joins those of all its parts.
_RUN_THEM = Advice("For values, pass run=True or inputs.", "For values, pass --run or --inputs.")


class Verdict:
    def __init__(self, matching: Matching, blame: Blame | None, warnings: list[str]) -> None:
        self._matching, self._blame = matching, blame
        a, b = (
            side.network.label + (f" on {side.run.store.runtime}" if side.run else "")
            for side in (matching.a, matching.b)
        )
        self._headline = printable(f"a: {a}, b: {b}")
        found = [*self._moved_outputs(), *(self._values(blame) if blame else self._structure())]
        self.findings = [printable(line) for line in (*found, *(f"Warning: {warning}" for warning in warnings))]

    def text(self, audience: Audience = "python") -> str:
        advice = [] if self._blame else [_RUN_THEM.worded(audience)]
        return "\n".join([self._headline, self._tally(), *self.findings, *advice])

    def html(self) -> str:
        lines = "".join(f'<div style="margin: 2px 0">{escape(line)}</div>' for line in self.text().split("\n")[1:])
        plot = self._plot(self._blame) if self._blame and self._blame.measures.results else ""
        return f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(self._headline)}</b>{lines}{plot}</div>'

    def _tally(self) -> str:
        how, lone = Counter(self._matching.how.values()), Counter(side for side, *_ in unmatched(self._matching))
        ways = listed(f"{count:,} by {way}" for way, count in how.most_common()) or "none"
        return f"Matched {counted(how.total(), 'tensor')} ({ways}); unmatched: {lone['a']:,} in a, {lone['b']:,} in b."

    def _moved_outputs(self) -> Iterator[str]:
        pairs = (pair for pair in output_map(self._matching) if pair[0] != pair[1])
        if moves := listed(" -> ".join("none" if at is None else str(at) for at in pair) for pair in pairs):
            yield f"Output positions differ, from a to b: {moves}."

    def _structure(self) -> Iterator[str]:
        counts = Counter(change.kind for change in changes(self._matching))
        kinds = listed(f"{count:,} {kind}" for kind, count in counts.items())
        yield f"Structure: {kinds or 'no difference'}."

    def _values(self, blame: Blame) -> Iterator[str]:
        network, measures = self._matching.b.network, blame.measures
        first, culprit = blame.first_divergence, blame.culprit
        if first and culprit:
            last = "First divergence and culprit" if culprit == first else "Culprit"
            for ref, role in {first: "First divergence", culprit: last}.items():
                yield f"{role}: {shortened(network.key(ref), _KEY_WIDTH)!r}. {blame.explain(ref)}"
        elif not (measures.results or measures.is_conclusive):
            yield "No operator output could be compared."
        else:
            opening = "No" if measures.is_conclusive else "Inconclusive: no"
            yield f"{opening} divergence in {counted(len(measures.results), 'operator output')}."
        sides = ((name, at) for name, at in zip("ab", measures.unseen, strict=True) if at)
        if unseen := "; ".join(f"{name}'s output{'s' * (len(at) > 1)} {listed(at)}" for name, at in sides):
            yield f"Not compared, for lack of a value or a counterpart: {unseen}."

    def _plot(self, blame: Blame) -> str:
        b, differences, results = self._matching.b, blame.measures.differences, blame.measures.results
        # Shapes and indices that agree would only be gaps.
        shown = [ref for ref in results if differences[ref].max_abs or b.type(ref)[0] != "int64"] or results
        labels = {blame.first_divergence: "first divergence", blame.culprit: "culprit"}
        marks = {at: (labels[ref], b.network.key(ref)) for at, ref in enumerate(shown) if ref in labels}
        return error_plot([differences[ref].rel_l2 for ref in shown], marks)
