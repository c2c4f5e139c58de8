"""Short forms of tensors' keys that still tell them apart."""

from __future__ import annotations

import fnmatch
import re
from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING

from .bulk import in_bulk
from .grouping import grouped
from .records import TensorId
from .text import shortened

if TYPE_CHECKING:
    from .network import Network

WIDTH = 36
_LONGEST = 200
_QUICKLY_INDEXED = 1000
_MOST_NODES = 50_000
"""A larger model keeps its whole keys, since a click would have to wait for the index."""
_PART = re.compile(r"[^/.]+(?:\.\d+)*[/.]*|[/.]+")
"""A step of a path or of a dotted name, with its number and its separator, such as `layer.3/`."""


class ShortKeys:
    """Gives each tensor of a model one label, the same in every list."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._is_indexed = len(network.nodes) <= _MOST_NODES
        self._holders: dict[str, dict[str, set[str]]] = {}

    def __getitem__(self, ref: TensorId) -> str:
        """Return the key, less the steps that are not needed to tell it from all the others.

        It has about `WIDTH` characters, or more if the tensor could otherwise be taken for another.
        """
        key = self._network.key(ref)
        if len(key) <= WIDTH or not self._is_indexed:
            return shortened(key, _LONGEST)
        *scopes, last = parts = _PART.findall(key)
        holders, rivals = self._holders_of(last), self._by_last_part[last]  # The key itself stays among them.
        kept, left = {len(scopes)}, {at: holders[part] for at, part in enumerate(scopes)}
        while left := {at: fewer for at, fewer in left.items() if len(fewer) < len(rivals)}:
            kept.add(best := min(left, key=lambda at: (len(left[at]), -at)))
            rivals = left[best]
            left = {at: rivals & fewer for at, fewer in left.items()}
        # The remaining rivals have all of this key's parts and more, so only closing gaps rules them out.
        for at in reversed(range(len(scopes))):
            is_too_long = len(_joined(parts, kept | {at})) > WIDTH
            if is_too_long and not any(rival != key and _fits(parts, kept, rival) for rival in rivals):
                break
            kept.add(at)
        return shortened(_joined(parts, kept), _LONGEST)

    def prepare(self) -> None:
        """Build the index now, which the first long key would otherwise wait for."""
        for last, keys in self._by_last_part.items() if self._is_indexed else ():
            if len(keys) > _QUICKLY_INDEXED and max(map(len, keys)) > WIDTH:
                self._holders_of(last)

    @cached_property
    @in_bulk()
    def _by_last_part(self) -> dict[str, set[str]]:
        keys = map(self._network.key, self._network.refs())
        return {last: set(alike) for last, alike in grouped(keys, _last_part).items()}

    @in_bulk()
    def _holders_of(self, last: str) -> dict[str, set[str]]:
        """Among the keys that end in `last`, return those that have each part."""
        if last not in self._holders:
            holders = defaultdict[str, set[str]](set)
            for key in self._by_last_part[last]:
                for part in _PART.findall(key):
                    holders[part].add(key)
            self._holders[last] = holders  # Only now, since another thread may look.
        return self._holders[last]


def _last_part(key: str) -> str:
    """No part reaches across a slash, so the search can begin after the last one that a word follows."""
    start = key.rfind("/") + 1
    return _PART.findall(key, start if key[start : start + 1].isalnum() else 0)[-1]


def _fits(parts: list[str], kept: set[int], key: str) -> bool:
    """Return whether a key could be the one that has these kept parts, with anything in the gaps."""
    pattern = (part.replace("[", "[[]") if at in kept else "*" for at, part in enumerate(parts))
    return fnmatch.fnmatchcase(key, "".join(pattern))


def _joined(parts: list[str], kept: set[int]) -> str:
    """Join the kept parts, with an ellipsis for each run of others."""
    gap = "\u2026/" if any(part.endswith("/") for part in parts) else "\u2026"
    return "".join(part if at in kept else gap if at + 1 in kept else "" for at, part in enumerate(parts))
