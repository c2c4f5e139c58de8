"""The result of pairing two models' ports: which is which, on what evidence, and whether the names agree."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from ..graph.records import SIDES, Side, TensorId
from ..graph.types import Value
from .interface import Answer, Interface, Port

Status = Literal["same", "moved", "renamed", "swapped", "dropped", "added"]
Evidence = Literal["name", "structure", "value", "interchangeable", "position"]
"""Why two ports were paired. `interchangeable` ports give the same outputs either way. `position` is only a guess."""


class Partner(NamedTuple):
    """The position in b of a port of a."""

    position: int
    evidence: Evidence

    @property
    def is_guess(self) -> bool:
        return self.evidence == "position"


Partners = dict[int, Partner]
"""By position in a. No two have the same position in b."""


class PortPair(NamedTuple):
    """One row of `Comparison.inputs` or `.outputs`. A port without a counterpart has None for the other."""

    side: Side
    a: Port | None
    b: Port | None
    status: Status
    evidence: Evidence | None
    misleading: tuple[tuple[str, Answer], ...] = ()
    """If it is swapped: each of a's names with the wrong port that a lookup in b gives for it."""


@dataclass(frozen=True)
class Pairing:
    """Which port of `a` is which of `b`."""

    a: Interface
    b: Interface
    partners: Mapping[Side, Partners]
    weights: Mapping[TensorId, TensorId] = field(default_factory=dict)
    """For tensors of b, those of a, where one is a weight and the other has become an input."""
    given: Mapping[TensorId, Value] = field(default_factory=dict)
    """The values of inputs that only b has, if they are known."""

    def having(self, side: Side, partners: Partners) -> Pairing:
        return replace(self, partners={**self.partners, side: partners})

    def completed(self, side: Side, positions: Iterable[tuple[int | None, int | None]]) -> Pairing:
        """With these pairs of positions too, where neither has a partner yet."""
        found = dict(self.partners[side])
        taken = {partner.position for partner in found.values()}
        for left, right in positions:
            if left is not None and right is not None and left not in found and right not in taken:
                found[left] = Partner(right, "structure")
        return self.having(side, found)

    def positions(self, side: Side) -> dict[int, int]:
        """For each paired position of a, that of b."""
        return {at: partner.position for at, partner in sorted(self.partners[side].items())}

    def tensors(self, side: Side) -> dict[TensorId, TensorId]:
        """For the tensor of each paired port of b, that of a. Weights that became inputs count as inputs."""
        ends = ((self.a.ports[side][at].ref, self.b.ports[side][to].ref) for at, to in self.positions(side).items())
        return {right: left for left, right in ends if left and right} | dict(self.weights if side == "input" else {})

    @cached_property
    def rows(self) -> dict[Side, list[PortPair]]:
        """For each side, a's ports in their order, and then those that only b has."""
        return {side: self._rows(side) for side in SIDES}

    @property
    def swapped(self) -> list[PortPair]:
        return [row for side in SIDES for row in self.rows[side] if row.status == "swapped"]

    @property
    def reorders_outputs(self) -> bool:
        """Whether any output is at another position in b, or under another's name."""
        rows = self.rows["output"]
        return any(row.status == "swapped" or (row.a and row.b and row.a.position != row.b.position) for row in rows)

    def as_called(self, sides: Iterable[Side]) -> Pairing:
        """What a caller reaches who uses a's names on these sides, and is right on the other."""
        pairing = self
        for side in sides:
            rows = (row for row in self.swapped if row.side == side)
            misled = {row.a.position: Partner(row.misleading[0][1].position, "name") for row in rows if row.a}
            pairing = pairing.having(side, self.partners[side] | misled)
        return pairing

    @property
    def needs_repair(self) -> bool:
        """Whether b has a port under another name or at another position than a's callers expect."""
        return any(
            row.status == "swapped" or row.a.position != row.b.position or (row.status == "renamed" and row.a.names)
            for side in SIDES
            for row in self.rows[side]
            if row.a and row.b and not self.is_weight(row)
        )

    def is_weight(self, row: PortPair) -> bool:
        """Whether a row is of a weight that one model, or both, list among the inputs."""
        if any(port.has_default for port in (row.a, row.b) if port):
            return True
        is_given = (row.b and row.b.ref in self.weights) or (row.a and row.a.ref in self.weights.values())
        return row.side == "input" and bool(is_given)

    def _rows(self, side: Side) -> list[PortPair]:
        taken = set(self.positions(side).values())
        added = (PortPair(side, None, port, "added", None) for port in self.b.ports[side] if port.position not in taken)
        return [*(self._row(side, port) for port in self.a.ports[side]), *added]

    def _row(self, side: Side, left: Port) -> PortPair:
        partner = self.partners[side].get(left.position)
        right = None if partner is None else self.b.ports[side][partner.position]
        evidence, names = partner and partner.evidence, self.names_of(left)
        misleading = tuple((name, answer) for name in names for answer in self._wrong_answers(side, name))
        status: Status
        # A guess is no evidence of a swap, and a port without a partner may only have failed to find it.
        if misleading and evidence != "position" and (right or self._is_taken(side, misleading[0][1].position)):
            return PortPair(side, left, right, "swapped", evidence, misleading)
        if right is None:
            status = "dropped"
        elif (names[0] in right.names) if names and right.names else left.label == right.label:
            status = "same" if left.position == right.position else "moved"
        else:
            status = "renamed"
        return PortPair(side, left, right, status, evidence)

    def names_of(self, port: Port) -> tuple[str, ...]:
        """The names of a's port that should hold in b. Another format need not keep those behind a signature key."""
        is_keyed = any(use.signature_key for use in self.a.network.main.outputs)
        return port.names[:1] if is_keyed and self.a.model.format is not self.b.model.format else port.names

    def _wrong_answers(self, side: Side, name: str) -> list[Answer]:
        """Where b's lookups take a name, apart from the counterparts of where a's own take it."""
        ports, partners = self.b.ports[side], self.partners[side]
        meant = {ports[partners[at].position].ref for at in self.a.holders[side][name] if at in partners}
        return [answer for answer in self.b.answers[side].get(name, ()) if ports[answer.position].ref not in meant]

    def _is_taken(self, side: Side, position: int) -> bool:
        return any(partner.position == position for partner in self.partners[side].values())


def borne_out(partners: Partners) -> Partners:
    """The same pairs, where values confirm what the structure suggested."""
    return {at: Partner(to, "value" if how == "structure" else how) for at, (to, how) in partners.items()}


def overruled(partners: Partners, findings: Partners, count: int) -> Partners:
    """`partners`, changed as far as `findings` give a complete explanation. b has `count` ports.

    A finding may take the partner of another port of a. If that one is then left without any, while a port of b stays
    free, it is likelier that a fault made two ports alike than that they were exchanged, and the finding is dropped.
    """
    findings = dict(findings)
    while True:
        takers = {partner.position: at for at, partner in findings.items()}
        kept = {at: partner for at, partner in partners.items() if at not in findings and partner[0] not in takers}
        displaced = [partner for at, partner in partners.items() if at not in findings and at not in kept]
        if not displaced or len(kept) + len(findings) == count:
            same = {at: partners[at] for at in findings if at in partners and partners[at][0] == findings[at][0]}
            return kept | findings | {at: partner for at, partner in same.items() if partner.evidence == "name"}
        for partner in displaced:
            del findings[takers[partner.position]]
