"""The public face of a comparison."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from typing import Any

import pandas as pd

from ..backends.runtime import Python, RuntimeLike
from ..comparison.changes import changes, output_map, unmatched
from ..comparison.compare import CompareArguments, compare_models
from ..comparison.compared_model import ComparedModel
from ..comparison.result import ComparisonResult
from ..diagram.diagram import Diagram
from ..diagram.overlay import Overlay
from ..execution.inputs import Inputs
from ..graph.records import Tensor, TensorId, TensorLike
from ..graph.tables import frame
from .facade import Facade, unwrap
from .model import as_model
from .run import Run


def compare(
    a: Any,
    b: Any,
    *,
    inputs: Inputs = None,
    run: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    dims: Mapping[str, int] | None = None,
    python: Python | tuple[Python, Python] = None,
    runtime: RuntimeLike | tuple[RuntimeLike, RuntimeLike] = None,
) -> Comparison:
    """Match the tensors of two runs or two models, and find where b parts from a.

    Models are run only given `inputs` (named as in a), a `runtime` or `run=True`; b then gets a's inputs. Elements
    agree if |a - b| <= atol + rtol * |a|, with defaults that suit each dtype. `python` and `runtime` are each one for
    both sides, or a pair.
    """
    arguments = CompareArguments(inputs, None, run, rtol, atol, dims, _pair(python), _pair(runtime))
    result = compare_models(_side(a), _side(b), arguments)
    for doubt in result.warnings:
        warnings.warn(doubt, stacklevel=2)
    return Comparison(result)


def _side(given: Any) -> ComparedModel:
    if isinstance(given, Run):
        return ComparedModel(unwrap(given).model, unwrap(given))
    return ComparedModel(unwrap(as_model(given)), None)


def _pair(given: Any) -> tuple[Any, Any]:
    first, second = given if isinstance(given, tuple | list) else (given, given)
    return first, second


class Comparison(Facade[ComparisonResult]):
    """Two models or runs, a and b, tensor by tensor. Get one from `compare`."""

    @property
    def tensors(self) -> pd.DataFrame:
        """One row per matched pair, in b's order. With values it has each pair's errors."""
        partners, blame = self._inner.matching.partners[1], self._inner.blame
        pairs = [(partners[ref], ref) for node in self._inner.b.nodes for ref in node.refs if ref in partners]
        columns: dict[str, Any] = dict.fromkeys(("key_a", "key_b", "matched_by", "op"), object)
        rows = [
            (
                self._inner.a.network.key(a),
                self._inner.b.network.key(b),
                self._inner.matching.how[a, b],
                self._inner.b.node(b).op,
            )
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
        return frame(unmatched(self._inner.matching), side=object, key=object, op=object)

    @property
    def outputs(self) -> pd.DataFrame:
        """Which output position became which. One that has no counterpart has a gap."""
        mine, theirs = self._inner.a.network.main.outputs, self._inner.b.network.main.outputs
        rows = (
            (a, b, None if a is None else mine[a].name, None if b is None else theirs[b].name)
            for a, b in output_map(self._inner.matching)
        )
        return frame(rows, position_a="Int64", position_b="Int64", name_a=object, name_b=object)

    @property
    def changes(self) -> pd.DataFrame:
        """The structural difference. `change` is added, removed, renamed, rewired or changed (operator, attributes)."""
        return frame(changes(self._inner.matching), change=object, key_a=object, key_b=object)

    @property
    def agrees(self) -> bool | None:
        """Whether b gives a's values. None without runs, or if nothing diverges but the outputs were not compared."""
        if self._inner.blame and self._inner.blame.first_divergence:
            return False
        return True if self._inner.blame and self._inner.blame.measures.is_conclusive else None

    @property
    def first_divergence(self) -> Tensor | None:
        """The first operator output of b that is beyond the tolerance. See its `explanation`."""
        return self._blamed(self._inner.blame.first_divergence if self._inner.blame else None)

    @property
    def culprit(self) -> Tensor | None:
        """The operator output of b at which most error is added. See its `explanation`."""
        return self._blamed(self._inner.blame.culprit if self._inner.blame else None)

    def draw(self, focus: TensorLike | None = None, *, radius: int = 2, expand: Any = None) -> Diagram:
        """Model b, coloured by relative error. The arguments are those of `Model.draw`."""
        drawing, overlay = self._inner.b.model.drawing, Overlay(self._inner.b.type, heat=self._inner.heat)
        return drawing.picture(drawing.view(focus, radius, expand, None), overlay).diagram

    def __repr__(self) -> str:
        return self._inner.verdict.text()

    def _repr_html_(self) -> str:
        return self._inner.verdict.html()

    def _blamed(self, ref: TensorId | None) -> Tensor | None:
        return self._inner.b.network.tensor(ref, self._inner.blame.explain(ref)) if ref and self._inner.blame else None
