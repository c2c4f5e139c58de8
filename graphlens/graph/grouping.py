"""Sorting things by what they share, in the order in which they come."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
K = TypeVar("K")


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def repeats(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Only the keys that several items have."""
    return {shared: group for shared, group in grouped(items, key).items() if len(group) > 1}
