"""Arithmetic on sizes that are numbers or symbols. A symbol is taken to stand for a size of at least 1."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

Terms = dict[tuple[str, ...], int]
"""The coefficient of each product of symbols."""

_MAX_TERMS = _MAX_DEGREE = 6


@dataclass(frozen=True)
class Symbolic:
    """A polynomial in symbols, such as `past + 2*tokens`."""

    terms: tuple[tuple[tuple[str, ...], int], ...]

    def __str__(self) -> str:
        if len(self.terms) == 1 and self.terms[0][1] == 1 == len(self.terms[0][0]):
            return self.terms[0][0][0]
        text = ""
        for symbols, count in sorted(self.terms, key=lambda term: (not term[0], term[1] < 0)):
            factors = [name if name.isidentifier() or name.startswith("min(") else f"({name})" for name in symbols]
            factors = [str(abs(count))] * (abs(count) != 1 or not symbols) + factors
            text += f" {'-' if count < 0 else '+'} {'*'.join(factors)}"
        return text.removeprefix(" + ").strip()


Size = int | Symbolic | None
"""None is an unknown size. Arithmetic on it gives None."""


def symbol(name: str) -> Symbolic:
    return Symbolic((((name,), 1),))


@lru_cache(maxsize=4096, typed=True)
def add(*sizes: Size) -> Size:
    if None in sizes:
        return None
    total: Counter[tuple[str, ...]] = Counter()
    for size in sizes:
        total.update(_terms(size))
    return _size(total)


def subtract(a: Size, b: Size) -> Size:
    return add(a, multiply(b, -1))


@lru_cache(maxsize=4096, typed=True)
def multiply(*sizes: Size) -> Size:
    result: Size = 1
    for size in sizes:
        if result is None or size is None:
            return None
        total: Counter[tuple[str, ...]] = Counter()
        for (left, m), (right, n) in product(_terms(result).items(), _terms(size).items()):
            total[tuple(sorted(left + right))] += m * n
        result = _size(total)
    return result


def divide(a: Size, b: Size) -> Size:
    """Return `a // b` for numbers that are not negative, and otherwise the quotient only if it is exact."""
    if isinstance(a, int) and isinstance(b, int) and a >= 0 and b > 0:
        return a // b
    if a is None or len(divisor := _terms(b)) != 1 or not b:
        return 1 if a == b and a else None
    [(symbols, count)], quotient = divisor.items(), {}
    for own, coefficient in _terms(a).items():
        if coefficient % count or Counter(symbols) - Counter(own):
            return None
        quotient[tuple((Counter(own) - Counter(symbols)).elements())] = coefficient // count
    return _size(quotient)


@lru_cache(maxsize=4096, typed=True)
def is_at_least(a: Size, b: Size) -> bool:
    """Return whether `a >= b` whatever the symbols stand for."""
    terms = _terms(gap := subtract(a, b))
    return gap is not None and sum(terms.values()) >= 0 and all(n > 0 for symbols, n in terms.items() if symbols)


def capped(size: Size, limit: int) -> Size:
    """Return the smaller of a size and a number."""
    return size and symbol(f"min({size}, {limit})")


def broadcast(a: Size, b: Size) -> Size:
    """Return the size that two axes give together, provided that they can be broadcast."""
    if a == b or b == 1:
        return a
    if a == 1 or isinstance(b, int):
        return b
    if isinstance(a, int):
        return a
    # A size that was capped, as a table of positions is sliced, is not 1, and so must be the other.
    return next((x for x, y in ((a, b), (b, a)) if x and _is_cap_of(y, x)), None)


def _is_cap_of(size: Size, of: Size) -> bool:
    limit = str(size).removeprefix(f"min({of}, ").removesuffix(")")
    return limit.isdecimal() and int(limit) > 1


def _terms(size: Size) -> Terms:
    return dict(size.terms) if isinstance(size, Symbolic) else {(): size or 0}


def _size(terms: Terms) -> Size:
    kept = {symbols: count for symbols, count in terms.items() if count}
    if len(kept) > _MAX_TERMS or any(len(symbols) > _MAX_DEGREE or abs(n) > 1 << 63 for symbols, n in kept.items()):
        return None
    return Symbolic(tuple(sorted(kept.items()))) if any(kept) else kept.get((), 0)
