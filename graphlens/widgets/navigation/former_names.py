"""Finding the tensors of a comparison's model a, and what became of them in b."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

from ...comparison.matching.matching import Matching
from ...graph.records import TensorId
from ...graph.search import Search


class FormerName:
    """A tensor of a that b does not have under the same key. What became of it is looked for only when asked."""

    def __init__(self, matching: Matching, ref: TensorId) -> None:
        self._matching, self.ref, self.key = matching, ref, matching.a.network.key(ref)

    @property
    def label(self) -> str:
        return self._matching.a.network.short_keys[self.ref]

    @property
    def became(self) -> TensorId | None:
        """The same tensor in b, or else the nearest that is computed from it."""
        return self._matching.became(self.ref)

    @property
    def fate(self) -> str:
        """What became of it, in a few words."""
        if not (became := self.became):
            return "not in b"
        return f"{'is now' if self._is(became) else 'not in b; leads to'} {self._matching.b.network.short_keys[became]}"

    @property
    def explanation(self) -> str:
        if not (became := self.became):
            return f"a's {self.key!r} has no counterpart in b, and nor has anything that is computed from it."
        key = self._matching.b.network.key(became)
        if self._is(became):
            return f"a's {self.key!r} is {key!r} in b."
        return f"a's {self.key!r} has no counterpart in b. The nearest tensor that is computed from it is {key!r}."

    def _is(self, right: TensorId) -> bool:
        return self._matching.counterparts.get(right) == self.ref


class FormerNames:
    """Searches a as `Search` does, less the tensors that the same search of b finds anyway."""

    def __init__(self, matching: Matching) -> None:
        # Without the runs, which would otherwise stay on disk for as long as the search box does.
        self._matching = matching.on(matching.a.with_run(None), matching.b.with_run(None))
        self.search = Search(matching.a.network)

    def of(self, ref: TensorId) -> FormerName:
        return FormerName(self._matching, ref)

    def exact(self, query: str) -> list[FormerName]:
        return self._changed(self.search.exact(query))

    def ranked(self, query: str) -> list[FormerName]:
        return self._changed(self.search.ranked(query))

    def every(self, limit: int) -> list[FormerName]:
        return list(islice(self._changed(self._matching.a.network.refs()), limit))

    def _changed(self, refs: Iterable[TensorId]) -> list[FormerName]:
        a, b, partners = self._matching.a.network, self._matching.b.network, self._matching.partners[0]
        return [self.of(ref) for ref in refs if ref not in partners or b.key(partners[ref]) != a.key(ref)]
