"""How names, types and numbers read on a screen."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from .records import Shape, TensorId


def printable(text: str) -> str:
    """Spell out control and invisible characters, which XML refuses and terminals obey."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shortened(text: str, width: int) -> str:
    """Printable text of at most `width` characters. The middle goes, as names differ most at their ends."""
    text = printable(text)
    head = (width - 2) // 3
    return text if len(text) <= width else f"{text[:head]}..{text[head + 2 - width :]}"


def quoted(name: str) -> str:
    """A name from a model, for use in a sentence."""
    return repr(shortened(name, 120))  # A fused operator's name joins those of all its parts.


def clause(message: str) -> str:
    """A runtime's message, for use in a sentence."""
    return shortened(message, 400).rstrip(".")


def ending(name: str, width: int) -> str:
    """Like `shortened`, but a path loses its leading parts first."""
    if len(name) > width and (last := re.search(f"/.{{1,{width - 3}}}$", name)):
        name = f"..{last[0]}"
    return shortened(name, width)


def shape_text(shape: Shape | None, separator: str = ", ") -> str:
    return "" if shape is None else f"[{separator.join('?' if dim is None else printable(str(dim)) for dim in shape)}]"


def type_text(dtype: str | None, shape: Shape | None) -> str:
    return f"{dtype or ''} {shape_text(shape)}".strip() or "type unknown"


def ref_text(ref: TensorId) -> str:
    """How a page refers to a tensor. Unlike a key, it holds no text from the model."""
    return f"{ref[0]}:{ref[1]}"


def parse_ref(text: str) -> TensorId:
    node, slot = text.split(":")
    return int(node), int(slot)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    return "< 1%" if 0 < share < 0.01 else f"{share:.0%}"


def listed(items: Iterable[object], limit: int = 8) -> str:
    """'a, b and c', cut short after `limit` items."""
    words = [str(item) for item in items]
    if len(words) > limit:
        words[limit:] = [f"{len(words) - limit:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def element_text(value: Any, digits: int = 4) -> str:
    """One element of an array. Integers keep every digit."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float | complex):
        return f"{value:.{digits}g}"
    return shortened(repr(value), 24)


def setting_text(value: Any, width: int = 160) -> str:
    """An attribute's value, a small weight or a name. A float32 has just the digits that tell it from all others."""
    if isinstance(value, list):
        return shortened(f"[{', '.join(map(setting_text, value[:width]))}{', ...' * (len(value) > width)}]", width)
    if isinstance(value, float):
        is_single = abs(value) < 1e38 and float(np.float32(value)) == value
        return str(np.float32(value) if is_single else value)
    return "none" if value is None else shortened(str(value), width) or '""'
