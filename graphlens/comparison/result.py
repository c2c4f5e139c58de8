"""The outcome of a comparison: its tables, its verdict and its pictures."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from ..diagram.diagram import Diagram
from ..diagram.overlay import Heat, Overlay
from ..graph.records import Ref, Tensor, TensorLike
from ..graph.tables import frame
from ..graph.text import counted, listed, printable
from .blame import Blame, same_inputs
from .difference import aligned
from .matching import Matching
from .plot import error_plot


class Comparison:
    """Two models or runs, a and b, tensor by tensor. Get one from `compare`."""

    def __init__(self, matching: Matching, blame: Blame | None, warnings: list[str]) -> None:
        self._matching, self._blame, self._warnings = matching, blame, warnings
        self._a, self._b = matching.a, matching.b

    @property
    def tensors(self) -> pd.DataFrame:
        """One row per matched pair, in b's order. With values it has each pair's errors."""
        partners, blame = self._matching.partners[1], self._blame
        pairs = [(partners[ref], ref) for node in self._b.nodes for ref in node.refs if ref in partners]
        columns: dict[str, Any] = dict.fromkeys(("key_a", "key_b", "matched_by", "op"), object)
        rows = [
            (self._a.network.key(a), self._b.network.key(b), self._matching.how[a, b], self._b.node(b).op)
            for a, b in pairs
        ]
        if blame is None:
            return frame(rows, **columns)
        unmeasured = (math.nan, math.nan, math.nan, False, "no value")
        measures = (
            (*blame.differences.get(b, unmeasured), blame.growth(b) if b in blame.differences else math.nan)
            for _, b in pairs
        )
        return frame(
            ((*row, *measure) for row, measure in zip(rows, measures, strict=True)),
            **columns, max_abs=float, rel_l2=float, cosine=float, diverges=bool, note=object, growth=float,
        )  # fmt: skip

    @property
    def unmatched(self) -> pd.DataFrame:
        """The tensors that have no counterpart. `side` is "a" or "b"."""
        return frame(self._unmatched(), side=object, key=object, op=object)

    @property
    def outputs(self) -> pd.DataFrame:
        """Which output position became which. One that has no counterpart has a gap."""
        mine, theirs = self._a.network.main.outputs, self._b.network.main.outputs
        rows = (
            (a, b, None if a is None else mine[a].name, None if b is None else theirs[b].name)
            for a, b in self._output_map
        )
        return frame(rows, position_a="Int64", position_b="Int64", name_a=object, name_b=object)

    @property
    def changes(self) -> pd.DataFrame:
        """The structural difference. `change` is added, removed, renamed, rewired or changed (operator, attributes)."""
        return frame(self._changes, change=object, key_a=object, key_b=object)

    @property
    def first_divergence(self) -> Tensor | None:
        """The first operator output of b that is beyond the tolerance. See its `explanation`."""
        return self._blamed(self._blame.first_divergence() if self._blame else None)

    @property
    def culprit(self) -> Tensor | None:
        """The operator output of b at which most error is added. See its `explanation`."""
        return self._blamed(self._culprit)

    def draw(self, focus: TensorLike | None = None, *, radius: int = 2, expand: Any = None) -> Diagram:
        """Model b, coloured by relative error. The arguments are those of `Model.draw`."""
        drawing, run = self._b.model._drawing, self._b.run
        overlay = Overlay(run._type if run else None, heat=self._heat)
        return drawing.picture(drawing.view(focus, radius, expand, None), overlay).diagram

    def __repr__(self) -> str:
        return "\n".join(self._verdict())

    def _repr_html_(self) -> str:
        headline, *lines = map(escape, self._verdict())
        text = "".join(f'<div style="margin: 2px 0">{line}</div>' for line in lines)
        return f'<div class="tex2jax_ignore mathjax_ignore"><b>{headline}</b>{text}{self._plot()}</div>'

    def _verdict(self) -> list[str]:
        how = Counter(self._matching.how.values())
        lone = Counter(side for side, *_ in self._unmatched())
        lines = [
            f"a: {self._a.network.label}, b: {self._b.network.label}",
            f"Matched {counted(how.total(), 'tensor')} "
            f"({listed(f'{n:,} by {way}' for way, n in how.most_common()) or 'none'}); "
            f"unmatched: {lone['a']:,} in a, {lone['b']:,} in b.",
        ]
        if moved := [
            f"{'none' if a is None else a} -> {'none' if b is None else b}" for a, b in self._output_map if a != b
        ]:
            lines.append(f"Output positions differ, from a to b: {listed(moved)}.")
        if self._blame is None:
            kinds = listed(
                f"{count:,} {kind}" for kind, count in Counter(change for change, *_ in self._changes).items()
            )
            lines.append(f"Structure: {kinds or 'no difference'}. For values, pass run=True or inputs.")
        elif (first := self.first_divergence) and (culprit := self.culprit):
            lines.append(f"First divergence{' and culprit' * (first == culprit)}: {first.key!r}. {first.explanation}")
            lines += [f"Culprit: {culprit.key!r}. {culprit.explanation}"] * (first != culprit)
        else:
            measured = len(self._blame.results)
            lines.append(
                f"No divergence in {counted(measured, 'operator output')}."
                if measured
                else "No operator output could be compared."
            )
        if self._blame and (
            blind := [
                at for at, use in enumerate(self._b.network.main.outputs) if use.source not in self._blame.differences
            ]
        ):
            lines.append(f"Not compared, for lack of a value or a counterpart: b's output {listed(blind)}.")
        return [printable(line) for line in (*lines, *(f"Warning: {warning}" for warning in self._warnings))]

    def _plot(self) -> str:
        if self._blame is None or not self._blame.results:
            return ""
        network, differences, run = self._b.network, self._blame.differences, self._b.run
        # Shapes and indices that agree would only be gaps.
        results = [
            r for r in self._blame.results if differences[r].max_abs or (run and run._type(r)[0] != "int64")
        ] or self._blame.results
        marks = {self._blame.first_divergence(): "first divergence", self._culprit: "culprit"}
        errors = [differences[ref].rel_l2 for ref in results]
        return error_plot(
            errors, {results.index(ref): (label, network.key(ref)) for ref, label in marks.items() if ref}
        )

    def _blamed(self, ref: Ref | None) -> Tensor | None:
        return self._b.network.tensor(ref, self._blame.explain(ref)) if ref and self._blame else None

    def _unmatched(self) -> Iterator[tuple[str, str, str]]:
        for name, side, partners in zip("ab", (self._a, self._b), self._matching.partners, strict=True):
            yield from (
                (name, side.network.key(ref), side.node(ref).op) for ref in side.network.refs() if ref not in partners
            )

    def _counterpart(self, ref: Ref, value: np.ndarray, index: int) -> tuple[str, np.ndarray | None]:
        """a's key for a tensor of b, and a's value number `index` in the layout of `value`, if it has one."""
        if (left := self._matching.partners[1].get(ref)) is None:
            return "", None
        values, loose = self._a.values(left) or [], self._matching.loose or self._matching.how[left, ref] == "value"
        view = (
            aligned(values[index], value, loose)
            if index < len(values) and isinstance(values[index], np.ndarray)
            else None
        )
        return self._a.network.key(left), view[1] if view else None

    @cached_property
    def _culprit(self) -> Ref | None:
        return self._blame.culprit() if self._blame else None

    @cached_property
    def _heat(self) -> Heat | None:
        return (
            Heat("relative error", {ref: self._blame.differences[ref].rel_l2 for ref in self._blame.results})
            if self._blame
            else None
        )

    @cached_property
    def _output_map(self) -> list[tuple[int | None, int | None]]:
        """An output may reach its position through a node that only one side has, such as an Identity."""
        matching = self._matching
        free = {at: use.source for at, use in enumerate(self._b.network.main.outputs)}
        found: dict[int, int | None] = dict.fromkeys(range(len(self._a.network.main.outputs)))
        for mine, theirs in ((matching.partners[0], {ref: ref for ref in free.values()}), matching.classes):
            places: dict[object, list[int]] = {}
            for at, ref in free.items():
                places.setdefault(theirs.get(ref) if ref else None, []).append(at)
            for at, use in enumerate(self._a.network.main.outputs):
                if (
                    found[at] is None
                    and use.source
                    and use.source in mine
                    and (options := places.get(mine[use.source]))
                ):
                    found[at] = taken = options.pop(options.index(at) if at in options else 0)
                    del free[taken]
        return [*found.items(), *((None, at) for at in free)]

    @cached_property
    def _changes(self) -> list[tuple[str, str | None, str | None]]:
        a, b = self._a, self._b
        rows = [("removed", key, None) if side == "a" else ("added", None, key) for side, key, _ in self._unmatched()]
        for left, right in self._matching.how:
            mine, theirs = a.node(left), b.node(right)
            found = {
                "renamed": a.network.slot(left).name != b.network.slot(right).name,
                "changed": mine.kind == "op" and a.recipe(mine) != b.recipe(theirs),
                "rewired": not same_inputs(self._matching, mine, theirs),
            }
            rows += [(change, a.network.key(left), b.network.key(right)) for change, holds in found.items() if holds]  # type: ignore[misc]
        return rows  # type: ignore[return-value]
