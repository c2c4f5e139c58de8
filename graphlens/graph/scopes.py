"""The hierarchy that exporters write into names."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile

MAX_SCOPE_DEPTH = 32


def scope_of(name: str) -> tuple[str, ...]:
    """`/encoder/layer.0/Add` lies in the scope ("encoder", "layer.0")."""
    return _parts(name.rpartition("/")[0])


@lru_cache(maxsize=1024)  # Neighbouring nodes share their scope, and so one tuple.
def _parts(path: str) -> tuple[str, ...]:
    return tuple(filter(None, path.split("/")))[:MAX_SCOPE_DEPTH]


def common_scope(scopes: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    ends = zip(min(scopes, default=()), max(scopes, default=()), strict=False)
    return tuple(part for part, _ in takewhile(lambda pair: pair[0] == pair[1], ends))
