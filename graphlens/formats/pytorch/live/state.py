"""Calling a module without leaving a mark on it."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from ..nesting import is_array, is_record


@contextmanager
def restored(module: torch.nn.Module) -> Iterator[None]:
    """Afterwards, put back the module's attributes at any depth, and torch's random state. Tensors are not copied."""
    before = [(container, _items(container)) for container in _containers(module)]
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        for container, items in before:
            now = _items(container)
            if len(now) != len(items) or any(new is not old for new, old in zip(now, items, strict=True)):
                _refill(container, items)


def _containers(module: torch.nn.Module) -> Iterator[Any]:
    seen, pending = set[int](), list[Any]([module])
    while pending:
        value = pending.pop()
        if isinstance(value, str | int | float | None) or id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, dict | list | set | deque):
            yield value
            pending += _items(value)
        elif isinstance(value, tuple):
            pending += value
        elif isinstance(value, torch.nn.Module) or (is_record(value) and not is_array(value)):
            pending.append(vars(value))


def _items(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _refill(container: Any, items: list[Any]) -> None:
    container.clear()
    if isinstance(container, dict):
        for key, value in zip(items, items[len(items) // 2 :], strict=False):
            container[key] = value
    else:
        (container.update if isinstance(container, set) else container.extend)(items)
