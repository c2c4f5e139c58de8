"""Wrapping other packages' methods for a while, including those of a package that is imported meanwhile."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Hook = Callable[..., Any]
"""Called in a method's place, with the method and then the method's own arguments, `self` included."""

_INHERITED = object()
_lock = threading.RLock()
_patched: dict[tuple[type, str], tuple[Any, list[Hook]]] = {}
"""Each method's original and its hooks. Recordings may overlap, and close in any order."""


class Patches:
    """A set of hooks that `undo` takes off again."""

    def __init__(self) -> None:
        self._hooks: list[tuple[type, str, Hook]] = []
        self._awaited: dict[str, Callable[[ModuleType], object]] = {}

    def wrap(self, owner: type, name: str, hook: Hook) -> None:
        with _lock:
            _patched.setdefault((owner, name), (vars(owner).get(name, _INHERITED), []))[1].append(hook)
            self._hooks.append((owner, name, hook))
            _apply(owner, name)

    def when_imported(self, module: str, act: Callable[[ModuleType], object]) -> None:
        """Act on a module now, or as soon as it is imported. Importing it here could be slow, and has side effects."""
        if imported := sys.modules.get(module):
            act(imported)
            return
        if not self._awaited:
            sys.meta_path.insert(0, self)
        self._awaited[module] = act

    def undo(self) -> None:
        with _lock:
            if self in sys.meta_path:
                sys.meta_path.remove(self)
            self._awaited.clear()
            while self._hooks:
                owner, name, hook = self._hooks.pop()
                _patched[owner, name][1].remove(hook)
                _apply(owner, name)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """For Python's import system. It passes on what the later finders find, and acts once that has loaded."""
        if name not in self._awaited:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and spec.loader:
            spec.loader = _NotifyingLoader(spec.loader, lambda module: self._awaited.get(name, id)(module))  # type: ignore[assignment]
        return spec


class _NotifyingLoader:
    def __init__(self, loader: Any, notify: Callable[[ModuleType], object]) -> None:
        self._loader, self._notify = loader, notify

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__spec__.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._notify(module)


def _apply(owner: type, name: str) -> None:
    """Put the original in place, wrapped in the hooks that it has now."""
    original, hooks = _patched[owner, name]
    if hooks:
        method: Any = original if original is not _INHERITED else _inherited(owner, name)
        is_of_class = isinstance(method, classmethod)
        wrapped = functools.reduce(_wrapped, hooks, method.__func__ if is_of_class else method)
        setattr(owner, name, classmethod(wrapped) if is_of_class else wrapped)
        return
    del _patched[owner, name]
    if original is _INHERITED:
        delattr(owner, name)
    else:
        setattr(owner, name, original)


def _inherited(owner: Any, name: str) -> Callable[..., Any]:
    return lambda self, /, *args, **kwargs: getattr(super(owner, self), name)(*args, **kwargs)


def _wrapped(method: Callable[..., Any], hook: Hook) -> Callable[..., Any]:
    return functools.wraps(method)(lambda *args, **kwargs: hook(method, *args, **kwargs))
