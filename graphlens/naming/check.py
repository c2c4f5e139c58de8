"""Applying a format's rules and some targets to a model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Protocol, Self

from ..graph.bulk import in_bulk
from ..graph.network import Network
from ..graph.records import Ref, Shape
from . import clashes
from .findings import SEVERITIES, Finding, Rule, rules_in
from .plan import Plan
from .targets import Target

Observed = Callable[[Ref], Shape | None]
"""A tensor's shape in a run, or None if the run does not have exactly one value for it."""

CLASH_RULES = rules_in(clashes)


class Checkable(Protocol):
    """What `check` and `fix` need from a format's document."""

    network: Network

    @property
    def rules(self) -> Sequence[Rule]:
        """The format's own rules. Each is called with this document and an `Observed`, or None."""

    def reserved_names(self) -> Iterable[str]:
        """Names that the file mentions outside the network, which a new name must not take."""

    def edited(self, plan: Plan) -> Self:
        """A new document, read back from a patched copy of this one."""


@in_bulk()
def check(document: Checkable, targets: Sequence[Target], observed: Observed | None = None) -> list[Finding]:
    """The findings of the format's rules and of the targets: errors first, then warnings, then notes.

    A cause gives one finding, however many targets it affects. `observed` enables the rules that need a run.
    """
    network = document.network
    findings = [finding for rule in document.rules for finding in rule(document, observed)]
    about = _possible_causes(network, findings)
    for clash in clashes.clashes(network, targets):
        # Where the format's own rules report these very names, the clash is one more effect of that cause.
        known = about.get((clash.refs[0], clash.names[0] if len(clash.names) == 1 else clash.entries[0].key), ())
        cause = next((index for index in known if set(clash.refs) <= set(findings[index].refs)), None)
        if cause is None:
            findings += [finding for rule in CLASH_RULES for finding in rule(clash)]
        else:
            findings[cause] = replace(findings[cause], message=clash.explained(findings[cause].message))
    findings += [finding for target in targets for rule in target.rules for finding in rule(network)]
    return sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))


def _possible_causes(network: Network, findings: list[Finding]) -> dict[tuple[Ref, str], list[int]]:
    """By tensor and name, the places of the findings that a clash over that name would only follow from."""
    about = defaultdict(list)
    for place, finding in enumerate(findings):
        if finding.severity != "error" and not finding.explains_clashes:
            continue
        for ref in finding.refs:
            names = {finding.name}
            if finding.explains_clashes or (network.names_follow_nodes and finding.name == network.nodes[ref[0]].name):
                names.add(network.slot(ref).name)
            for name in names:
                about[ref, name].append(place)
    return about
