"""A comparison as dataframes. docs/api.md describes the columns."""

from __future__ import annotations

import math
from typing import Any

import pandas as pd

from ...graph.records import Side, TensorId
from ...graph.tables import frame
from ..divergence.blame import Blame
from ..numerics.difference import Difference
from ..result import ComparisonResult

_UNMEASURED = (math.nan, math.nan, math.nan, False, "no value", math.nan)


def tensors_table(result: ComparisonResult) -> pd.DataFrame:
    matching, blame, a, b = result.matching, result.blame, result.a, result.b
    sources = matching.partners[1] | (_at_fault(blame) if blame else {})
    pairs = [(sources[ref], ref) for node in b.nodes for ref in node.refs if ref in sources]
    columns: dict[str, Any] = dict.fromkeys(("key_a", "key_b", "matched_by", "op"), object)
    rows: list[tuple[Any, ...]] = [
        (a.network.key(left), b.network.key(right), matching.how.get((left, right), "inserted"), b.node(right).op)
        for left, right in pairs
    ]
    scopes = ["/".join(matching.scope(right)) for _, right in pairs]
    if blame is None:
        return frame(((*row, scope) for row, scope in zip(rows, scopes, strict=True)), **columns, scope=object)
    outputs = {output.ref: (*_figures(output.measured), math.nan) for output in blame.measures.outputs}
    differences, worst = blame.measures.differences, blame.measures.worst_samples

    def measures(ref: TensorId) -> tuple[Any, ...]:
        return (*_figures(differences[ref]), blame.growth(ref)) if ref in differences else outputs.get(ref, _UNMEASURED)

    return frame(
        (
            (*row, *measures(ref), scope, worst[ref][2] if ref in worst else None)
            for row, scope, (_, ref) in zip(rows, scopes, pairs, strict=True)
        ),
        **columns, max_abs=float, rel_l2=float, cosine=float, diverges=bool, note=object, growth=float, scope=object,
        worst_sample="Int64",
    )  # fmt: skip


def ports_table(result: ComparisonResult, side: Side) -> pd.DataFrame:
    rows = (
        (row.a and row.a.position, row.b and row.b.position, row.a and row.a.label, row.b and row.b.label, row.status)
        for row in result.ports.rows[side]
    )
    return frame(rows, position_a="Int64", position_b="Int64", name_a=object, name_b=object, status=object)


def samples_table(result: ComparisonResult) -> pd.DataFrame:
    rows = ((row.number, row.agrees, row.error, row.shapes[0], row.inputs_agree) for row in result.samples)
    agrees = bool if all(row.agrees is not None for row in result.samples) else "boolean"
    return frame(rows, "sample", sample="int64", agrees=agrees, error=float, shapes=object, inputs_agree=bool)


def changes_table(result: ComparisonResult) -> pd.DataFrame:
    a, b = result.a.network, result.b.network
    rows = (
        (
            *(each.kind, each.a and a.key(each.a), each.b and b.key(each.b), each.what, each.name, each.old, each.new),
            *(each.position, each.difference.rel_l2 if each.difference else math.nan),
        )
        for each in result.changes
    )
    columns: dict[str, Any] = dict.fromkeys(
        ("change", "key_a", "key_b", "what", "name", "old", "new", "element"), object
    )
    return frame(rows, **columns, rel_l2=float)


def _figures(measured: Difference) -> tuple[Any, ...]:
    return measured.max_abs, measured.rel_l2, measured.distance.cosine, measured.diverges, measured.note


def _at_fault(blame: Blame) -> dict[TensorId, TensorId]:
    """The tensors without a partner that diverge or are blamed, each with the one that it was measured against."""
    measures = blame.measures
    matching = measures.matching
    found = {output.ref: output.left for output in measures.outputs if output.measured.diverges}
    for ref in measures.results:
        if measures.differences[ref].diverges or ref == blame.culprit:
            found[ref] = matching.counterparts[ref]
    if blame.fault:
        found.setdefault(blame.fault.refs[1], blame.fault.refs[0])
    return {ref: left for ref, left in found.items() if ref not in matching.partners[1]}
