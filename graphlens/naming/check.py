"""Applying a format's rules and some targets to a model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from ..graph.bulk import in_bulk
from ..graph.network import Network
from ..graph.records import Shape, TensorId
from . import collisions
from .findings import SEVERITIES, Finding, Rule, rules_in
from .targets import Target

Observed = Callable[[TensorId], Shape | None]
"""A tensor's shape in a run, or None if the run does not have exactly one value for it."""

COLLISION_RULES = rules_in(collisions)


class Checkable(Protocol):
    """What `check` and `fix` need from a format's document."""

    @property
    def network(self) -> Network: ...

    @property
    def rules(self) -> Sequence[Rule]:
        """The format's own rules. Each is called with this document and an `Observed`, or None."""


@in_bulk()
def check(document: Checkable, targets: Sequence[Target], observed: Observed | None = None) -> list[Finding]:
    """The findings of the format's rules and of the targets: errors first, then warnings, then notes.

    A cause gives one finding, however many targets it affects. `observed` enables the rules that need a run.
    """
    network = document.network
    network.expect_types()
    findings = [finding for rule in document.rules for finding in rule(document, observed)]
    about = _possible_causes(network, findings)
    for collision in collisions.collisions(network, targets):
        # Where the format's own rules report these very names, the collision is one more effect of that cause.
        known = about.get(
            (collision.refs[0], collision.names[0] if len(collision.names) == 1 else collision.entries[0].key), ()
        )
        cause = next((index for index in known if set(collision.refs) <= set(findings[index].refs)), None)
        if cause is None:
            findings += [finding for rule in COLLISION_RULES for finding in rule(collision)]
        else:
            findings[cause] = replace(findings[cause], message=collision.explained(findings[cause].message))
    findings += [finding for target in targets for rule in target.rules for finding in rule(network)]
    return sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))


def _possible_causes(network: Network, findings: list[Finding]) -> dict[tuple[TensorId, str], list[int]]:
    """By tensor and name, the places of the findings that a collision over that name would only follow from."""
    about = defaultdict(list)
    for place, finding in enumerate(findings):
        if finding.severity != "error" and not finding.explains_collisions:
            continue
        for ref in finding.refs:
            names = {finding.name}
            if finding.explains_collisions or (
                network.names_follow_nodes and finding.name == network.nodes[ref[0]].name
            ):
                names.add(network.slot(ref).name)
            for name in names:
                about[ref, name].append(place)
    return about
