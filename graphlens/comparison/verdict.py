"""A comparison in a few lines and a plot."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from html import escape

from ..graph.text import counted, listed, printable, shortened
from .blame import Blame
from .changes import changes, output_map, unmatched
from .matching import Matching
from .plot import error_plot

_KEY_WIDTH = 120  # A fused operator's name joins those of all its parts.


class Verdict:
    def __init__(self, matching: Matching, blame: Blame | None, warnings: list[str]) -> None:
        self._matching, self._blame = matching, blame
        self._headline = printable(f"a: {matching.a.network.label}, b: {matching.b.network.label}")
        self._unseen = list(self._unseen_outputs(blame)) if blame else []
        # Outputs that one model has in addition cast no doubt on those that both have.
        self.is_inconclusive = blame is not None and (len(self._unseen) == 2 or not blame.outputs)
        found = [*self._moved_outputs(), *(self._values(blame) if blame else self._structure())]
        self.findings = [printable(line) for line in (*found, *(f"Warning: {warning}" for warning in warnings))]

    def text(self) -> str:
        return "\n".join([self._headline, self._tally(), *self.findings])

    def html(self) -> str:
        lines = "".join(f'<div style="margin: 2px 0">{escape(line)}</div>' for line in (self._tally(), *self.findings))
        plot = self._plot(self._blame) if self._blame and self._blame.results else ""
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
        yield f"Structure: {kinds or 'no difference'}. For values, pass run=True or inputs."

    def _values(self, blame: Blame) -> Iterator[str]:
        network, first, culprit = self._matching.b.network, blame.first_divergence, blame.culprit
        if first and culprit:
            roles = {
                first: "First divergence",
                culprit: "Culprit" if culprit != first else "First divergence and culprit",
            }
            for ref, role in roles.items():
                yield f"{role}: {shortened(network.key(ref), _KEY_WIDTH)!r}. {blame.explain(ref)}"
        elif not blame.results:
            yield "No operator output could be compared."
        else:
            opening = "Inconclusive: no" if self.is_inconclusive else "No"
            yield f"{opening} divergence in {counted(len(blame.results), 'operator output')}."
        if self._unseen:
            yield f"Not compared, for lack of a value or a counterpart: {'; '.join(self._unseen)}."

    def _unseen_outputs(self, blame: Blame) -> Iterator[str]:
        measured = {out.position_a for out in blame.outputs.values()}, blame.outputs
        for name, side, seen in zip("ab", (self._matching.a, self._matching.b), measured, strict=True):
            if positions := [at for at in range(len(side.network.main.outputs)) if at not in seen]:
                yield f"{name}'s output{'s' * (len(positions) > 1)} {listed(positions)}"

    def _plot(self, blame: Blame) -> str:
        b = self._matching.b
        # Shapes and indices that agree would only be gaps.
        shown = [ref for ref in blame.results if blame.differences[ref].max_abs or b.type(ref)[0] != "int64"]
        shown = shown or blame.results
        labels = {blame.first_divergence: "first divergence", blame.culprit: "culprit"}
        marks = {at: (labels[ref], b.network.key(ref)) for at, ref in enumerate(shown) if ref in labels}
        return error_plot([blame.differences[ref].rel_l2 for ref in shown], marks)
