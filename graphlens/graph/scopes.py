"""The hierarchy that exporters write into names."""

from collections.abc import Sequence
from itertools import takewhile

MAX_SCOPE_DEPTH = 32


def scope_of(name: str) -> tuple[str, ...]:
    """`/encoder/layer.0/Add` lies in the scope ("encoder", "layer.0")."""
    return tuple(filter(None, name.split("/")[:-1]))[:MAX_SCOPE_DEPTH] if "/" in name else ()


def common_scope(scopes: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    ends = zip(min(scopes, default=()), max(scopes, default=()), strict=False)
    return tuple(part for part, _ in takewhile(lambda pair: pair[0] == pair[1], ends))
