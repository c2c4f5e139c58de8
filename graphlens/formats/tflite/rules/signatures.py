"""Signatures, whose keys are a second set of names for a subgraph's inputs and outputs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

from ....errors import Advice
from ....graph.fresh import FreshNames
from ....graph.grouping import repeats
from ....graph.network import positions
from ....graph.records import SIDES, Graph, Side, Use
from ....graph.text import listed
from ....naming.findings import Finding, keys, rule
from ....naming.plan import Plan
from ..edit import SignatureRename
from ..network import BoundKey, BoundSignature, TFLiteNetwork
from .context import RuleContext, key_names, rename_after_keys

_NUMBERED = re.compile("(.+):([0-9]{1,9})", re.DOTALL)


@rule("warning", title="A signature repeats a key")
def duplicate_signature_key(model: RuleContext, _: object) -> Iterator[Finding]:
    """A signature gives one key to different inputs, or to different outputs. LiteRT silently keeps the last."""
    network = model.network
    for bound in network.signatures:
        for side in SIDES:
            for name, entries in repeats(bound.keys[side], lambda entry: entry.key.name).items():
                if len(refs := list(dict.fromkeys(entry.ref for entry in entries))) > 1:
                    yield Finding(
                        name, bound.graph, refs,
                        f"Signature {bound.signature.name!r} has one {side} key {name!r} for {keys(network, refs)}.",
                        "Give all but the last a new key.",
                        partial(_rekey, bound, side, entries[:-1]), explains_collisions=True,
                    )  # fmt: skip


def _rekey(bound: BoundSignature, side: Side, entries: list[BoundKey], plan: Plan) -> None:
    """Give each of these keys a name that is free on its side of the signature."""
    fresh = FreshNames(entry.key.name for entry in bound.keys[side])
    for key, ref, _ in entries:
        name = fresh.take(key.name or side)
        plan.patch(SignatureRename(key, name), f"rename {side} key", bound.graph, ref, key.name, name)


@rule("warning", title="Signatures share a name")
def duplicate_signature(model: RuleContext, _: object) -> Iterator[Finding]:
    """Signatures share a name. LiteRT's Python runner then takes the first one's subgraph and the last one's keys."""
    signatures = model.network.signatures
    for name, (first, *others) in repeats(signatures, lambda bound: bound.signature.name).items():
        message = f"{len(others) + 1} signatures are named {name!r}, so that name cannot pick one of them."
        mend = partial(_rename_signatures, others, [bound.signature.name for bound in signatures])
        yield Finding(name, first.graph, [], message, "Rename all but the first.", mend)


def _rename_signatures(signatures: list[BoundSignature], taken: list[str], plan: Plan) -> None:
    fresh = FreshNames(taken)
    for signature, graph, _ in signatures:
        name = fresh.take(signature.name or "signature")
        plan.patch(SignatureRename(signature, name), "rename signature", graph, None, signature.name, name)


@rule("note", title="A signature's order differs from the graph's")
def signature_order(model: RuleContext, _: object) -> Iterator[Finding]:
    """Inputs or outputs are ordered or numbered otherwise than in the signature. Their position, their place in the
    signature, the `:N` in their name and their producer's slot do not all agree. TensorFlow's converter writes such
    files as a matter of course, but code that goes by position gets another tensor than it expects.
    `fix(also=["signature_order"])` names and orders them after the signature."""
    network = model.network
    called = {body for node in network.nodes for body in node.bodies}
    for graph in network.graphs:
        bound = network.active_signatures.get(graph.id)
        if graph.id in called or not (odd := list(_disagreements(network, graph, bound))):
            continue
        refs = list(dict.fromkeys(use.source for use, _ in odd if use.source))
        message = f"Positions mislead in {graph.title}. {' '.join(text for _, text in odd[:4])}"
        message += f" So do {len(odd) - 4} more." * (len(odd) > 4)
        if bound:
            start = "Go by signature key, or name and order them after the signature"
            fix = Advice(
                f"{start}: fix(also=['signature_order']).",
                f"{start}: graphlens fix --also signature_order.",
                f"{start}.",
            )
            yield Finding(odd[0][0].name, graph.id, refs, message, fix, partial(_follow_signature, network, bound))
        else:
            yield Finding(odd[0][0].name, graph.id, refs, message, "Go by name, as the table of outputs lists them.")


def _disagreements(network: TFLiteNetwork, graph: Graph, bound: BoundSignature | None) -> Iterator[tuple[Use, str]]:
    """Each input or output whose position, name, slot and key disagree, with a sentence that states them."""
    stems = Counter(match[1] for use in graph.outputs if (match := _NUMBERED.fullmatch(use.name)))
    for side in reversed(SIDES):
        ports = graph.ports(side)
        held, places = positions(ports), {old: new for new, old in enumerate(_order(graph, bound, side))}
        numbers = {entry.position: number for number, entry in enumerate(bound.keys[side])} if bound else {}
        for position, use in enumerate(ports):
            if use.source is None:
                continue
            producer, slot = network.nodes[use.source[0]], use.source[1]
            has_slots = len(producer.outputs) > 1
            match = _NUMBERED.fullmatch(use.name) if side == "output" and use.name != use.signature_key else None
            # `a:0` beside `b:0` only says that each is a node's first result.
            off_position = match and stems[match[1]] > 1 and int(match[2]) not in held[use.source]
            off_slot = match and has_slots and int(match[2]) != slot
            if places[position] != position or off_position or off_slot:
                facts = [f"is named {use.name!r}"]
                facts += [f"is slot {slot} of {producer.op}"] * has_slots
                if use.signature_key is not None:
                    facts.append(f"has the key {use.signature_key!r}, number {numbers[position]} in the signature")
                elif bound:
                    facts.append("has no key in the signature")
                yield use, f"{side.capitalize()} {position} {listed(facts)}."


def _order(graph: Graph, bound: BoundSignature | None, side: Side) -> list[int]:
    """The positions as the signature lists them, and then those that it leaves out."""
    keyed = [entry.position for entry in bound.keys[side] if entry.position is not None] if bound else []
    return list(dict.fromkeys([*keyed, *range(len(graph.ports(side)))]))


def _follow_signature(network: TFLiteNetwork, bound: BoundSignature, plan: Plan) -> None:
    """Plan to name and order a graph's inputs and outputs after its signature's keys."""
    if plan.patches:  # Keys are about to change. The next pass sees the new ones.
        return
    graph = network.graphs[bound.graph]
    rename_after_keys(network, (ref for ref, key in key_names(bound).items() if key != network.slot(ref).name), plan)
    for side in SIDES:
        order = _order(graph, bound, side)
        for new, old in enumerate(order):
            if new != old:
                plan.port_orders[graph.id, side] = order
                plan.record(f"move {side}", graph.id, graph.ports(side)[old].source, str(old), str(new))
