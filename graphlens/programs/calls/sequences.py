"""How two batches of tokens differ: in their padding, or in a few tokens at their ends."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...graph.text import element_text, listed

_MOST_SPECIAL = 2
"""More tokens than this at one end are no special tokens, but text."""


class _Rows(NamedTuple):
    """Sequences without their padding, and the sides on which any had some."""

    rows: list[list[Any]]
    sides: str
    pad: Any
    is_repeated: bool
    """Whether a row lost several elements. A single one at an end may be just another token."""


def sequence_edit(a: np.ndarray, b: np.ndarray) -> str | None:
    """A phrase for what turns each row of a into b's, such as "is padded on the left, and a's on the right"."""
    if not (1 <= a.ndim == b.ndim <= 2 and a.shape[:-1] == b.shape[:-1]):
        return None
    # Real numbers, such as sound, are padded with 0. Any token at an end may be padding.
    is_float = "float" in a.dtype.name or "float" in b.dtype.name
    ends = np.concatenate([array[..., [0, -1]].ravel() for array in (a, b)]).tolist()
    pads = [0] if is_float else list(dict.fromkeys([0, *ends]))[:8]
    whole = _unpadded(a, None), _unpadded(b, None)
    if not is_float and a.shape != b.shape and (edit := _special_tokens(*whole)):
        return edit
    tried = [(_unpadded(a, pad), _unpadded(b, pad)) for pad in pads]
    if not is_float and a.shape == b.shape and len(mine := np.unique(a[a != b])) == len(np.unique(b[a != b])) == 1:
        tried.append((_unpadded(a, mine[0].item()), _unpadded(b, b[a != b][0].item())))
    tried = [(left, right) for left, right in tried if all(left.rows) and all(right.rows)]
    edits = [_padding(left, right, a.shape[-1], b.shape[-1]) for left, right in tried]
    edits += [_special_tokens(*pair) for pair in tried if not is_float and any(each.is_repeated for each in pair)]
    return next(filter(None, [*edits, _truncation(a, b)]), None)


def _unpadded(array: np.ndarray, pad: Any) -> _Rows:
    rows, sides = [], set()
    for row in np.atleast_2d(array):
        kept = np.arange(len(row)) if pad is None else np.flatnonzero(row != pad)
        start, stop = (kept[0], kept[-1] + 1) if kept.size else (0, 0)
        rows.append(row[start:stop].tolist())
        sides |= {side for side, is_padded in (("left", start), ("right", stop < len(row))) if is_padded}
    return _Rows(rows, " and the ".join(sorted(sides)), pad, array.shape[-1] - min(map(len, rows)) > 1)


def _padding(a: _Rows, b: _Rows, length_a: int, length_b: int) -> str | None:
    if a.rows != b.rows:
        return None
    if a.pad != b.pad:
        return f"is padded with {element_text(b.pad)}, and a's with {element_text(a.pad)}" if a.is_repeated else None
    if a.sides and b.sides and a.sides != b.sides:
        return f"has its padding on the {b.sides}, and a's is on the {a.sides}"
    if length_a == length_b:
        return None
    if not b.sides:
        return f"lacks a's padding to a length of {length_a:,}"
    return f"is padded to a length of {length_b:,}, and a's " + (f"to {length_a:,}" if a.sides else "is not")


def _special_tokens(a: _Rows, b: _Rows) -> str | None:
    for longer, shorter, words in ((a, b, "lacks the special token"), (b, a, "has the extra special token")):
        found = {_around(*pair) for pair in zip(longer.rows, shorter.rows, strict=True)}
        if len(found) == 1 and (ends := found.pop()):
            tokens = [
                f"{listed(map(element_text, run))} at the {end}"
                for run, end in zip(ends, ("start", "end"), strict=True)
                if run
            ]
            return f"{words}{'s' * (sum(map(len, ends)) > 1)} {' and '.join(tokens)}"
    return None


def _around(longer: list[Any], shorter: list[Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]] | None:
    """The few tokens before and after `shorter` in `longer`. One that is there twice is padding, or a mask's 1."""
    for start in range(min(len(longer) - len(shorter), _MOST_SPECIAL) + 1):
        before, after = longer[:start], longer[start + len(shorter) :]
        if longer[start : start + len(shorter)] == shorter and (before or after) and len(after) <= _MOST_SPECIAL:
            is_special = all(len(set(run)) == len(run) for run in (before, after)) and len(set(longer)) > 2
            return (tuple(before), tuple(after)) if is_special else None
    return None


def _truncation(a: np.ndarray, b: np.ndarray) -> str | None:
    mine, theirs = a.shape[-1], b.shape[-1]
    common = min(mine, theirs)
    if mine == theirs or len(np.unique(a)) < 3:
        return None
    for end, part in (("first", slice(common)), ("last", slice(-common, None))):
        if np.array_equal(a[..., part], b[..., part]):
            shorter = f"has only the {end} {theirs:,} of a's {mine:,} positions"
            return shorter if theirs < mine else f"has {theirs:,} positions, of which a has only the {end} {mine:,}"
    return None
