"""The hierarchy that exporters write into names."""

import sys
from collections.abc import Sequence
from functools import lru_cache

MAX_SCOPE_DEPTH = 32


def scope_of(name: str) -> tuple[str, ...]:
    """`/encoder/layer.0/Add` lies in the scope ("encoder", "layer.0")."""
    return _parts(name.rpartition("/")[0])


@lru_cache(maxsize=1024)  # Neighbouring nodes share their scope, and so one tuple.
def _parts(path: str) -> tuple[str, ...]:
    return tuple(map(sys.intern, filter(None, path.split("/"))))[:MAX_SCOPE_DEPTH]


def common_scope(scopes: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    least, most = min(scopes, default=()), max(scopes, default=())
    for depth, part in enumerate(least):
        if part != most[depth]:
            return least[:depth]
    return least
