"""The outcome of a comparison, as its users see it."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import pandas as pd

from ..diagram.diagram import Diagram
from ..diagram.overlay import Heat, Overlay
from ..graph.records import Ref, Tensor, TensorLike
from ..graph.tables import frame
from .blame import Blame
from .changes import changes, output_map, unmatched
from .matching import Matching
from .verdict import Verdict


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
        found = blame.measures.differences
        measures = ((*found.get(b, unmeasured), blame.growth(b) if b in found else math.nan) for _, b in pairs)
        return frame(
            ((*row, *measure) for row, measure in zip(rows, measures, strict=True)),
            **columns, max_abs=float, rel_l2=float, cosine=float, diverges=bool, note=object, growth=float,
        )  # fmt: skip

    @property
    def unmatched(self) -> pd.DataFrame:
        """The tensors that have no counterpart. `side` is "a" or "b"."""
        return frame(unmatched(self._matching), side=object, key=object, op=object)

    @property
    def outputs(self) -> pd.DataFrame:
        """Which output position became which. One that has no counterpart has a gap."""
        mine, theirs = self._a.network.main.outputs, self._b.network.main.outputs
        rows = (
            (a, b, None if a is None else mine[a].name, None if b is None else theirs[b].name)
            for a, b in output_map(self._matching)
        )
        return frame(rows, position_a="Int64", position_b="Int64", name_a=object, name_b=object)

    @property
    def changes(self) -> pd.DataFrame:
        """The structural difference. `change` is added, removed, renamed, rewired or changed (operator, attributes)."""
        return frame(changes(self._matching), change=object, key_a=object, key_b=object)

    @property
    def agrees(self) -> bool | None:
        """Whether b gives a's values. None without runs, or if nothing diverges but the outputs were not compared."""
        if self._blame and self._blame.first_divergence:
            return False
        return True if self._blame and self._blame.measures.is_conclusive else None

    @property
    def first_divergence(self) -> Tensor | None:
        """The first operator output of b that is beyond the tolerance. See its `explanation`."""
        return self._blamed(self._blame.first_divergence if self._blame else None)

    @property
    def culprit(self) -> Tensor | None:
        """The operator output of b at which most error is added. See its `explanation`."""
        return self._blamed(self._blame.culprit if self._blame else None)

    def draw(self, focus: TensorLike | None = None, *, radius: int = 2, expand: Any = None) -> Diagram:
        """Model b, coloured by relative error. The arguments are those of `Model.draw`."""
        drawing, overlay = self._b.model._drawing, Overlay(self._b.type, heat=self._heat)
        return drawing.picture(drawing.view(focus, radius, expand, None), overlay).diagram

    def __repr__(self) -> str:
        return self._verdict.text()

    def _repr_html_(self) -> str:
        return self._verdict.html()

    def _blamed(self, ref: Ref | None) -> Tensor | None:
        return self._b.network.tensor(ref, self._blame.explain(ref)) if ref and self._blame else None

    @cached_property
    def _verdict(self) -> Verdict:
        return Verdict(self._matching, self._blame, self._warnings)

    @cached_property
    def _heat(self) -> Heat | None:
        if self._blame is None:
            return None
        measures = self._blame.measures
        return Heat("relative error", {ref: measures.differences[ref].rel_l2 for ref in measures.results})
