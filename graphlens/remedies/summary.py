"""A remedy in a few lines."""

from __future__ import annotations

import math

from ..graph.text import counted, listed, printable, quoted
from .recipes.base import RESTORE
from .remedy import AppliedAction, MeasuredRemedy


def text(remedy: MeasuredRemedy) -> str:
    before, after = remedy.before, remedy.after
    lines = [f"Remedy: {'; '.join(_action(remedy, each) for each in remedy.actions) or 'change nothing'}."]
    if not math.isnan(after.error):
        lines.append(f"Error: {before.error:.3g} before, {after.error:.3g} with it.")
    if before.size and after.size and not remedy.disable:
        lines.append(f"Size: {size_text(before.size)} before, {size_text(after.size)} with it.")
    if not math.isnan(after.seconds):
        earlier = "" if math.isnan(before.seconds) else f"{time_text(before.seconds)} before, "
        lines.append(f"Time of one inference: {earlier}{time_text(after.seconds)} with it.")
    return "\n".join(map(printable, [*lines, *remedy.notes]))


def size_text(size: float) -> str:
    unit, name = next(each for each in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (0, "bytes")) if size >= each[0])
    return f"{size / (unit or 1):.{1 if size >= 10 * unit else 2}f} {name}" if unit else f"{size:.0f} {name}"


def time_text(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def _action(remedy: MeasuredRemedy, action: AppliedAction) -> str:
    if action.action != RESTORE:
        return action.action + (f" ({counted(len(action.nodes), 'node')})" if action.nodes else "")
    names = listed(map(quoted, remedy.exclude))
    return f"restore {counted(len(remedy.nodes), 'node')}" + (f", {names}" if names else "")
