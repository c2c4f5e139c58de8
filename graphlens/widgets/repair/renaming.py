"""New names for all outputs at once, and what a target makes of new names."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from ...errors import GraphLensError
from ...graph.network import Network
from ...graph.records import TensorId
from ...model import LoadedModel
from ...naming.findings import Finding

_FIELD = re.compile(r"\{(name|position|\d)\}")


def output_names(network: Network, find: str, replacement: str) -> dict[TensorId, str]:
    """Return the new name of each output that changes. Raises GraphLensError if none does, or for a bad pattern.

    Each match of the regular expression `find`, or else the whole name, becomes `replacement`. In that, `{name}` is
    the old name, `{position}` the output's position and `{1}` the first group of the match.
    """
    try:
        pattern = re.compile(find or r"(?s)\A.*\Z")
    except re.error as error:
        raise GraphLensError(f"{find!r} is not a regular expression: {error}.") from None
    if groups := [field for field in _FIELD.findall(replacement) if field.isdigit() and int(field) > pattern.groups]:
        raise GraphLensError(f"There is no group {{{groups[0]}}}. Put a part of the text to find in parentheses.")
    names: dict[TensorId, str] = {}
    holders: dict[str, int] = {}
    for position, use in enumerate(network.main.outputs):
        name = _replaced(pattern, replacement, use.name, position)
        other = network.main.outputs[first := holders.setdefault(name, position)]
        if other.source != use.source and (name != use.name or name != other.name):
            raise GraphLensError(
                f"Outputs {first} and {position}, {other.name!r} and {use.name!r}, would both be named {name!r}. "
                "Put {position} or {name} in the replacement."
            )
        if name == use.name:
            continue
        if use.source is None:
            raise GraphLensError(f"Output {position}, {use.name!r}, has no certain source. Repair it under Problems.")
        if names.setdefault(use.source, name) != name:
            raise GraphLensError(f"{use.name!r} is returned several times, and one tensor cannot have two names.")
    if not names:
        raise GraphLensError("That changes no output's name.")
    return names


def _replaced(pattern: re.Pattern[str], replacement: str, name: str, position: int) -> str:
    last_end = -1

    def filled(match: re.Match[str]) -> str:
        nonlocal last_end
        # After `.*` has matched the whole name, Python also matches the nothing that follows it. sed does not.
        is_repeat, last_end = match.end() == last_end, match.end()
        if is_repeat:
            return ""
        fields = {"name": name, "position": str(position)}
        return _FIELD.sub(
            lambda field: fields[field[1]] if field[1] in fields else match[int(field[1])] or "", replacement
        )

    new = pattern.sub(filled, name)
    return new if new == name else new.strip()


class TargetCheck(NamedTuple):
    """What a target makes of some new names."""

    findings: list[Finding]
    """The errors and warnings that involve a renamed tensor."""
    spellings: dict[str, str]
    """The target's own spelling of each new name that it changes."""
    displaced: dict[str, str]
    """The same for the other names that it spells differently because of the new ones."""

    @classmethod
    def of(cls, before: LoadedModel, after: LoadedModel, target: str | None, refs: Collection[TensorId]) -> TargetCheck:
        """Check the model `after` renaming `refs` against the named target, besides the format's own runtimes."""
        renamed = set(refs)
        findings = [f for f in after.check(target, None) if f.severity != "note" and renamed.intersection(f.refs)]
        old, new = (_spellings(model, target) for model in (before, after))
        names = {ref: name for ref, key in new.items() if (name := after.network.slot(ref).name) != key}
        return cls(
            findings,
            {name: new[ref] for ref, name in names.items() if ref in renamed},
            {name: new[ref] for ref, name in names.items() if ref not in renamed and new[ref] != old.get(ref)},
        )


def _spellings(model: LoadedModel, target: str | None) -> dict[TensorId, str]:
    """Return the key under which the target first files each tensor by its name."""
    tables = model.target(target).name_tables if target else ()
    entries = [entry for table in tables for entry in table.entries(model.network) if not entry.generated]
    return {entry.ref: entry.key for entry in reversed(entries)}
