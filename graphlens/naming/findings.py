"""Rules and what they find."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import pandas as pd

from ..errors import Advice, Audience
from ..graph.grouping import grouped
from ..graph.network import Network
from ..graph.records import TensorId, UseSite
from ..graph.tables import frame
from ..graph.text import listed
from .fixes import Fix

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
EXPORT_AGAIN = "No new name helps. Export the model again."


@dataclass(frozen=True)
class Finding:
    """One fault in a model: the name at fault, its graph, the tensors involved, and what to do about it."""

    name: str
    graph: int
    refs: Sequence[TensorId]
    message: str
    """Who collides, and what the targets then do."""
    advice: Advice | str
    """The repair or, without `fix`, what to do instead."""
    fix: Fix | None = None
    refused_by: tuple[str, ...] = ()
    """The targets that will not load the model because of this."""
    severity: Severity | None = None
    """If it is not the rule's usual one."""
    explains_collisions: bool = False
    """Whether it is the cause of the repeated names among `refs`, so that targets add to it. Errors always are."""
    fix_may_change_values: bool = False
    """Whether `fix` is to be applied only if a run shows that the tensors in `refs` keep their values."""
    rule: str = ""
    title: str = ""
    """The kind of fault, in a few words."""

    def worded(self, audience: Audience) -> str:
        """The advice, as a user of Python, of the shell or of the explorer can follow it."""
        return Advice.of(self.advice).worded(audience)


@dataclass(frozen=True)
class Rule:
    """A named check. Calling it yields the findings of `detect`, with their rule, title and severity filled in."""

    name: str
    title: str
    severity: Severity
    doc: str
    detect: Callable[..., Iterable[Finding]]

    def __call__(self, *subject: Any) -> Iterator[Finding]:
        for finding in self.detect(*subject):
            yield replace(finding, rule=self.name, title=self.title, severity=finding.severity or self.severity)


def rule(severity: Severity, *, title: str = "") -> Callable[[Callable[..., Iterable[Finding]]], Rule]:
    """Makes a rule of a function that yields findings. Its docstring's first sentence is its entry in docs/rules.md.

    `title` heads each finding on screen. The default is the function's name, in words.
    """

    def make(detect: Callable[..., Iterable[Finding]]) -> Rule:
        name = detect.__name__
        return Rule(name, title or name.replace("_", " ").capitalize(), severity, inspect.getdoc(detect) or "", detect)

    return make


def rules_in(*modules: Any) -> list[Rule]:
    """The rules that these modules define, in the order of their definition."""
    return list(dict.fromkeys(item for module in modules for item in vars(module).values() if isinstance(item, Rule)))


def keys(network: Network, refs: Iterable[TensorId]) -> str:
    """The keys of some tensors, quoted and joined for a message."""
    return listed(repr(network.key(ref)) for ref in refs)


def choosing(start: str) -> Advice:
    """Complete a sentence that asks for a choice with the way to give it."""
    ways = "with fix(choices=...)", "with graphlens fix --choose", "in the preview of the repair"
    return Advice(*(f"{start} {way}." for way in ways))


def asking_about(network: Network, undecided: Iterable[UseSite]) -> Advice:
    """The advice for a finding that only the user can settle, because these uses are undecided."""
    uses = listed(map(network.describe, undecided), 3)
    return choosing(f"The file does not say which is meant by {uses}. Choose")


def references_to_nothing(network: Network, effect: str, refused_by: tuple[str, ...]) -> Iterator[Finding]:
    """A finding for each missing tensor, in a format that refers to tensors by number, where no name can help."""
    dangling = (site for site, _ in network.dangling)
    for (graph, name), sites in grouped(dangling, lambda site: (site.graph, network.use(site).name)).items():
        users = network.first_refs(site.node for site in sites)
        message = f"There is no {name}, which {listed(map(network.describe, sites), 3)} means. {effect}".strip()
        yield Finding(name, graph, users, message, EXPORT_AGAIN, refused_by=refused_by)


def findings_table(network: Network, findings: Iterable[Finding], audience: Audience = "python") -> pd.DataFrame:
    """The table that `Model.check` returns."""
    rows = (
        (f.rule, f.severity, f.name, f.graph, tuple(map(network.key, f.refs)), f.message, f.worded(audience))
        for f in findings
    )
    return frame(
        rows, rule=object, severity=object, name=object, graph="int64", keys=object, message=object, fix=object
    )
