"""The rules that follow from targets' tables: a collision is a key with several tensors."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

from ..graph.network import Network
from ..graph.records import Side, TensorId
from ..graph.text import listed
from .findings import Finding, keys, rule
from .fixes import Fix, copying_by_position, name_by_position
from .plan import Plan
from .targets import Entry, NameTable, Target


@dataclass
class Collision:
    """Some tensors that one or more targets cannot tell apart, or one tensor whose name a target cannot take."""

    network: Network
    refs: list[TensorId]
    entries: list[Entry]
    side: Side | None
    effects: dict[str, str] = field(default_factory=dict)
    """What each target does."""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.network.slot(ref).name for ref in self.refs))

    @property
    def kind(self) -> str:
        """How the names meet, which decides the rule that reports them."""
        if len(self.refs) == 1 or self.entries[0].key == "":
            return "reserved"
        if any(entry.generated for entry in self.entries):
            return "generated"
        if len(self.names) == 1:
            return self.side or "same"
        folded = {unicodedata.normalize("NFC", name).casefold() for name in self.names}
        return "case" if len(folded) == 1 else "sanitised"

    def explained(self, subject: str) -> str:
        """Returns `subject`, followed by a sentence on each target that it does not mention yet."""
        sentences, previous = [subject], ""
        for target, effect in self.effects.items():
            if f"{target} " not in subject:
                sentences.append(f"{target} {'does the same' if effect == previous else effect}.")
                previous = effect
        return " ".join(sentences)

    def finding(self, subject: str) -> Finding:
        """Returns the finding whose message starts with `subject`, with a repair if the format allows one."""
        network = self.network
        of_one_node = len({node for node, _ in self.refs}) < len(self.refs) and network.names_follow_nodes
        mend: Fix | None = partial(_separate, self)
        if not of_one_node:
            fix = "Rename it." if self.kind == "reserved" else "Rename all but one."
        elif network.copyable and self.side == "output":
            fix = "Give each output a pass-through node with a name of its own."
        else:
            fix, mend = (
                "No name can tell one node's slots apart in this format. Address them by position or slot.",
                None,
            )
        message = self.explained(subject)
        return Finding(self.names[0], network.graph_of(self.refs[0]).id, self.refs, message, fix, mend)


def collisions(network: Network, targets: Iterable[Target]) -> list[Collision]:
    """Returns one collision for each set of tensors that some target confuses, however many targets do."""
    found: dict[frozenset[TensorId], Collision] = {}
    for target in targets:
        for name_table in target.name_tables:
            for (_, key), entries in name_table.table(network).items():
                refs = list(dict.fromkeys(entry.ref for entry in entries))
                if key in name_table.reserved:
                    effect = f"needs {key!r} for itself" if key else "refuses a tensor without a name"
                elif len(refs) > 1:
                    effect = describe_effect(network, name_table, entries)
                else:
                    continue
                if frozenset(refs) not in found:
                    found[frozenset(refs)] = Collision(network, refs, entries, name_table.side)
                found[frozenset(refs)].effects.setdefault(target.name, effect)
    return list(found.values())


def describe_effect(network: Network, name_table: NameTable, entries: list[Entry]) -> str:
    """Says what a target does when these tensors share a key: which one it finds, and which it hides."""

    def spoken(entry: Entry) -> str:
        return f"{name_table.side} {entry.position}" if name_table.side else repr(network.key(entry.ref))

    winner = name_table.winner(entries)
    hidden = [entry for entry in entries if winner and entry.ref != winner.ref]
    positions = listed(entry.position for entry in hidden)
    return name_table.effect.format(
        key=repr(entries[0].key),
        winner=spoken(winner) if winner else "",
        hidden=f"{name_table.side}{'s' * (len(hidden) > 1)} {positions}"
        if name_table.side
        else listed(map(spoken, hidden)),
    )


def _separate(collision: Collision, plan: Plan) -> None:
    """Plans new names for all the tensors but one.

    The name stays with a tensor that cannot be renamed, else with an input or output, else with the one that is spelled
    as the target spells it.
    """
    network = collision.network
    fixed = {entry.ref for entry in collision.entries if entry.generated}

    def claim(ref: TensorId) -> tuple[bool, ...]:
        is_spelled_so = network.slot(ref).name == collision.entries[0].key
        return ref in fixed, ref in network.input_positions, ref in network.output_positions, is_spelled_so

    keeper = None if collision.kind == "reserved" else max(collision.refs, key=claim)
    named = {keeper[0]} if keeper else set()
    for ref in collision.refs:
        if ref == keeper or ref in fixed:
            continue
        positions = network.output_positions.get(ref, ())
        if network.names_follow_nodes and ref[0] in named:
            copying_by_position(positions)(plan)
        elif network.names_follow_nodes and collision.kind == "output" and ref[0] not in plan.node_names:
            plan.rename_node(ref[0], name_by_position(plan, ref, positions[0]))
        else:
            plan.rename(ref)
        named.add(ref[0])


@rule("warning", title="Outputs share a name")
def dup_output_name(collision: Collision) -> Iterator[Finding]:
    """Different tensors are graph outputs under one name, so a lookup by that name hides all but one."""
    if collision.kind == "output":
        positions = listed(entry.position for entry in collision.entries)
        yield collision.finding(f"Outputs {positions} are all named {collision.names[0]!r}.")


@rule("warning", title="Inputs share a name")
def dup_input(collision: Collision) -> Iterator[Finding]:
    """Different graph inputs share a name, so they cannot all be set by name."""
    if collision.kind == "input":
        positions = listed(entry.position for entry in collision.entries)
        yield collision.finding(f"Inputs {positions} are all named {collision.names[0]!r}.")


@rule("warning", title="Tensors share a name")
def shared_name(collision: Collision) -> Iterator[Finding]:
    """Tensors of one graph share a name. The format allows that, but the target does not."""
    if collision.kind == "same":
        yield collision.finding(f"{keys(collision.network, collision.refs)} are all named {collision.names[0]!r}.")


@rule("warning", title="Names meet without their punctuation")
def sanitised_clash(collision: Collision) -> Iterator[Finding]:
    """Distinct names, such as `a/b` and `a_b`, become one when the target replaces punctuation."""
    if collision.kind == "sanitised":
        yield collision.finding(
            f"The names {listed(map(repr, collision.names))} meet once they are spelled as identifiers."
        )


@rule("warning", title="Names differ only in letter case")
def case_fold_clash(collision: Collision) -> Iterator[Finding]:
    """Names differ only in letter case or Unicode form, which the target ignores."""
    if collision.kind == "case":
        yield collision.finding(f"The names {listed(map(ascii, collision.names))} differ only in case or Unicode form.")


@rule("warning", title="A name meets a generated one")
def generated_name_clash(collision: Collision) -> Iterator[Finding]:
    """A real name meets one that the target makes up for another tensor, such as `t_3` or `x_shape`."""
    if collision.kind == "generated":
        real, made = ([entry.ref for entry in collision.entries if entry.generated is flag] for flag in (False, True))
        yield collision.finding(
            f"{keys(collision.network, real)} meets a name that is generated for {keys(collision.network, made)}."
        )


@rule("warning", title="The target cannot use a name")
def unusable_name(collision: Collision) -> Iterator[Finding]:
    """A name is empty, or is one that the target needs for itself."""
    if collision.kind == "reserved":
        names = listed(map(repr, collision.names))
        yield collision.finding(f"The name of {keys(collision.network, collision.refs)} is {names}.")
