"""What can be wrong in TVM's graph JSON, beyond the shared names that its targets' tables show."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from ...graph.text import listed
from ...naming.check import Checkable
from ...naming.findings import Finding, references_to_nothing, rule
from ...naming.fixes import copying_by_position
from .targets import TARGETS

_ALL = tuple(target.name for target in TARGETS)


@rule("warning", title="An output's suffix is its position, not its slot")
def suffix_is_position(model: Checkable, _: object) -> Iterator[Finding]:
    """In an output name `node:k`, k is the position among the outputs and not the node's slot. That is a warning
    where the node has another tensor in slot k, and otherwise a note."""
    network = model.network
    outputs = [(at, use.source) for at, use in enumerate(network.main.outputs) if use.source]
    sharing = Counter(network.nodes[node].name for node, _ in network.output_positions)
    misleading, harmless = defaultdict(list), []
    for at, (node, slot) in outputs:
        if at != slot and at in network.nodes[node].outputs:
            misleading[node].append((at, slot))
        elif at != slot and sharing[network.nodes[node].name] == 1 and len(network.output_positions[node, slot]) == 1:
            harmless.append((at, (node, slot)))
    for node, pairs in misleading.items():
        name = network.nodes[node].name
        mend = copying_by_position([at for at, _ in pairs])
        answers = listed(f"{f'{name}:{at}'!r} with slot {slot}" for at, slot in pairs)
        message = f"tvm-0.10 reads the number in an output's name as its position, so it answers {answers}."
        fix = "Give each of those outputs a pass-through node with a name of its own."
        yield Finding(name, 0, list(dict.fromkeys((node, slot) for _, slot in pairs)), message, fix, mend)
    if harmless:
        names = listed(repr(network.main.outputs[at].name) for at, _ in harmless)
        message = f"tvm-0.10 knows {names} by position, and gives -1 if asked by slot or without a number."
        refs = [ref for _, ref in harmless]
        fix = (
            f"Ask tvm-0.10 for {network.main.outputs[harmless[0][0]].name!r}, as the table of outputs spells it, but "
            f"tvm-0.9 and tvm-0.12 for {network.slot(refs[0]).name!r}. All take an output's position instead."
        )
        yield Finding(network.slot(refs[0]).name, 0, refs, message, fix, severity="note")


@rule("note", title="One tensor is returned several times")
def repeated_output(model: Checkable, _: object) -> Iterator[Finding]:
    """One tensor is returned at several positions."""
    network = model.network
    last = {network.slot(use.source).name: use.source for use in network.main.outputs if use.source}
    for ref, held in network.output_positions.items():
        if len(held) > 1:
            name, message = network.slot(ref).name, f"{network.key(ref)!r} is outputs {listed(held)}."
            if last[name] == ref:
                message += " tvm-0.9 and tvm-0.12 answer its name with the last, which holds the same value."
            yield Finding(name, 0, [ref], message, "The repeat does no harm.")


@rule("error", title="Something is used but not defined")
def dangling_reference(model: Checkable, _: object) -> Iterator[Finding]:
    """An input or an output refers to a node or a slot that does not exist."""
    return references_to_nothing(model.network, "TVM reads another tensor, or crashes.", _ALL)
