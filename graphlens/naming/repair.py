"""From findings, or from a user's own names, to a verified new document."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

from ..errors import GraphLensError
from ..graph.fresh import made_unique
from ..graph.grouping import grouped
from ..graph.records import TensorId
from .check import Checkable, Observed, check
from .findings import Finding, choosing
from .lineage import Lineage
from .lookup import redirections
from .plan import Change, Plan
from .questions import Question
from .targets import Target
from .verification import verify_wiring

_MAX_PASSES = 5


@runtime_checkable
class Editable(Checkable, Protocol):
    """A document whose names can be repaired."""

    def reserved_names(self) -> Iterable[str]:
        """Names that the file mentions outside the network, which a new name must not take."""

    def edited(self, plan: Plan) -> Self:
        """A new document, read back from a patched copy of this one."""


D = TypeVar("D", bound=Editable)


class Outcome(NamedTuple, Generic[D]):
    """The result of a repair: the new document, the edits that led to it, and what is still wrong."""

    document: D
    changes: list[Change]
    unresolved: list[Question]
    lineage: Lineage
    redirections: Sequence[str] = ()
    """A sentence for each name that still works, but leads to another input or output than before."""


def fix(
    document: D,
    targets: Sequence[Target],
    choices: Mapping[Any, Any],
    observed: Observed | None,
    also: Collection[str],
    keeps_values: Callable[[D, D, Sequence[TensorId]], bool] = lambda *_: False,
) -> Outcome[D]:
    """Repair every error and warning whose meaning is clear or given in `choices`, and the notes of the rules `also`.

    One pass repairs all that `check` finds. Further passes repair what a choice or a converter's suffixes expose.
    A repair that may change values is made only if `keeps_values` says, of the document and one with just that repair,
    that some tensors are the same in both.
    """
    if unknown := set(also) - {rule.name for rule in document.rules}:
        raise GraphLensError(
            f"{document.network.label}: there is no rule {min(unknown)!r}. See the rule column of check()."
        )
    original = document.network
    changes: list[Change] = []
    questions: list[Question] = []
    lineage = Lineage()
    asked: set[tuple[str, str]] = set()
    findings = _serious(check(document, targets, observed), also)
    name_tables = [name_table for target in targets for name_table in target.name_tables]

    def is_harmless(finding: Finding) -> bool:
        assert finding.fix
        finding.fix(trial := Plan(document.network))
        return keeps_values(document, document.edited(trial), finding.refs)

    for number in range(_MAX_PASSES):
        spelled = {entry.key for name_table in name_tables for entry in name_table.entries(document.network)}
        # An output's own name is a tensor's, which the plan avoids anyway, or TVM's `node:position`, which no node has.
        spelled -= {use.name for use in document.network.main.outputs}
        plan = Plan(document.network, [*document.reserved_names(), *spelled], None if number else choices)
        for finding in sorted(findings, key=lambda finding: finding.fix_may_change_values):
            before = len(plan.questions.open)
            # A repair that needs a run waits for a pass of its own, as the others may be what lets the model run.
            if finding.fix and not (finding.fix_may_change_values and (plan.changes or not is_harmless(finding))):
                plan.questions.rule, plan.questions.severity = finding.rule, str(finding.severity)
                finding.fix(plan)
            if len(plan.questions.open) > before and not number:
                asked.add((finding.rule, finding.name))
        if not number:
            plan.questions.require_all_asked()
            questions = plan.questions.open
        if not plan.changes:
            break
        document = _applied(document, plan, lineage)
        changes += plan.changes
        findings = _serious(check(document, targets), also)
    questions += _unresolved([f for f in findings if (f.rule, f.name) not in asked])
    return Outcome(document, changes, questions, lineage, redirections(original, document.network, targets, lineage))


def rename(
    document: D, targets: Sequence[Target], tensors: Mapping[TensorId, str], nodes: Mapping[int, str]
) -> Outcome[D]:
    """Give tensors and nodes the user's names. Raises GraphLensError if a name is taken or would decide a use."""
    network = document.network
    plan = Plan(network)
    undecided = network.possible_readers
    for name in (*tensors.values(), *nodes.values()):
        if not _is_name(name):
            raise GraphLensError(f"{network.label}: {name!r} cannot be a name. Give a text that is not blank.")
    for ref, name in tensors.items():
        if ref in undecided:
            raise GraphLensError(
                f"{network.label}: {network.describe(undecided[ref][0])} may or may not mean {network.key(ref)!r}, "
                "and a new name would decide that silently.",
                choosing("Settle it first,"),
            )
        if ref[0] in plan.node_names:
            raise GraphLensError(f"{network.label}: the slots of {network.nodes[ref[0]].title} share its one name.")
        if name != network.slot(ref).name:
            plan.rename(ref, name)
    for node, name in nodes.items():
        if network.nodes[node].file_index is None and not network.names_follow_nodes:
            plan.rename((node, 0), name)  # An input or a weight is known by its tensor's name.
        elif name != network.nodes[node].name:
            plan.rename_node(node, name)
    _require_free(plan, set(document.reserved_names()))
    before = _serious(check(document, targets))
    lineage = Lineage()
    renamed = _applied(document, plan, lineage) if plan.changes else document
    after = _serious(check(renamed, targets))
    known = {(finding.rule, ref) for finding in before for ref in finding.refs}
    if new := [f for f in after if f.refs and not any((f.rule, ref) in known for ref in f.refs)]:
        raise GraphLensError(f"{network.label}: the new names would collide. {new[0].message}")
    moved = redirections(network, renamed.network, targets, lineage)
    return Outcome(renamed, plan.changes, _unresolved(after), lineage, moved)


def carry_out(document: D, targets: Sequence[Target], plan: Plan) -> Outcome[D]:
    """Make the edits of a ready plan. Raises GraphLensError if they would change the wiring."""
    lineage = Lineage()
    edited = _applied(document, plan, lineage) if plan.changes else document
    return Outcome(edited, plan.changes, _unresolved(_serious(check(edited, targets))), lineage)


def _is_name(name: object) -> bool:
    """Whether a file can hold this as a name: UTF-8 text that is not blank and has no NUL."""
    if not isinstance(name, str) or not name.strip():
        return False
    return "\0" not in name and name == name.encode(errors="replace").decode()


def _require_free(plan: Plan, reserved: set[str]) -> None:
    """Tensors and nodes each have a name space of their own in every graph."""
    network = plan.network
    tensors = [(ref[0], plan.name(ref), ref in plan.tensor_names) for ref in network.refs()]
    tensors += [(ref[0], alias, False) for ref in network.refs() for alias in network.slot(ref).aliases]
    listed_nodes = (node for node in network.nodes if node.file_index is not None or node.id in plan.node_names)
    nodes = [(node.id, plan.node_names.get(node.id, node.name), node.id in plan.node_names) for node in listed_nodes]
    for space in (tensors, nodes):
        for (_, name), holders in grouped(space, lambda entry: (network.nodes[entry[0]].graph, entry[1])).items():
            *others, (last, _, is_new) = sorted(holders, key=lambda entry: entry[2])
            if others and others[0][2]:
                first, second = network.nodes[others[0][0]].title, network.nodes[last].title
                raise GraphLensError(
                    f"{network.label}: the name {name!r} is taken twice, for {first} and for {second}."
                )
            if is_new and (others or name in reserved):
                holder = network.nodes[others[0][0]].title if others else "an annotation or weight that the file has"
                raise GraphLensError(f"{network.label}: the name {name!r} is taken by {holder}. Choose another.")


def _applied(document: D, plan: Plan, lineage: Lineage) -> D:
    edited = document.edited(plan)
    lineage.add(plan, verify_wiring(plan, edited.network))
    return edited


def _serious(findings: list[Finding], also: Collection[str] = ()) -> list[Finding]:
    return [finding for finding in findings if finding.severity != "note" or (finding.rule in also and finding.fix)]


def _unresolved(findings: list[Finding]) -> list[Question]:
    """Findings that no edit repaired, as questions without candidates."""
    ids = made_unique([f"{finding.rule} {finding.name}".strip() for finding in findings], "")
    return [Question(id, f.rule, str(f.severity), f.message, (), f.advice) for id, f in zip(ids, findings, strict=True)]
