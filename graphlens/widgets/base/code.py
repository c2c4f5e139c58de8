"""How the Python that the explorer shows refers to a model or a run.

The code must mean the very object on screen, so names are never guessed. It uses a notebook variable that holds the
object, and otherwise a call of `shown`, which needs no variable.
"""

from __future__ import annotations

import secrets
import sys
import weakref
from collections.abc import Callable
from typing import Any

from IPython.core.getipython import get_ipython

from ...api.comparison import Comparison
from ...api.model import Model
from ...api.run import Run
from ...errors import GraphLensError

RESULT = "repair"
"""The variable that shown code assigns, and therefore cannot rely on."""

_IMPORT = "import graphlens"
_SHOWN: weakref.WeakValueDictionary[str, Model | Run | Comparison] = weakref.WeakValueDictionary()


def shown(id: str) -> Any:
    """Return the model or run that an explorer's code calls `id`. The id is valid while that object is alive."""
    try:
        return _SHOWN[id]
    except KeyError:
        raise GraphLensError(
            f"{id!r} is gone: its explorer was closed or shows something else, or the kernel was restarted. Copy the "
            "code again. For code that lasts, keep the model and the run in variables, and explore those."
        ) from None


def literal(value: str) -> str:
    """Return a Python string literal, in double quotes where that takes no escapes."""
    return f'"{value}"' if value.isprintable() and not {'"', "\\"} & set(value) else repr(value)


class Code:
    """Builds one snippet: ask for an `expression` for each object, then pass the lines to `text`."""

    def __init__(self) -> None:
        self._needs_import = False

    def expression(self, target: Model | Run | Comparison) -> str:
        """Return Python that evaluates to `target` in the user's notebook."""
        variables = _variables()
        if name := variables.get(id(target)):
            return name
        package = variables.get(id(sys.modules["graphlens"]))
        self._needs_import |= package is None
        return f"{package or 'graphlens'}.widgets.shown({literal(_id_of(target))})"

    def text(self, *lines: str) -> str:
        """Join the lines, after the import that the expressions need, if any."""
        return "\n".join([_IMPORT, *lines] if self._needs_import else lines)


def watch_variables(on_change: Callable[[], None]) -> Callable[[], None]:
    """Call `on_change` after each cell that rebinds a variable that code may use. Return a function that stops this."""
    shell, known = get_ipython(), _variables()
    if shell is None:
        return lambda: None

    def compare() -> None:
        nonlocal known
        before, known = known, _variables()
        if known != before:
            on_change()

    shell.events.register("post_execute", compare)
    return lambda: shell.events.unregister("post_execute", compare)


def _variables() -> dict[int, str]:
    """Map the identity of each model and run in the notebook's variables, and of graphlens itself, to its name."""
    shell = get_ipython()
    return {
        id(value): name
        for name, value in reversed(list(shell.user_ns.items()) if shell else [])
        if issubclass(type(value), Model | Run | Comparison) or value is sys.modules["graphlens"]
        if name != RESULT and not name.startswith("_")  # IPython rebinds _, __ and ___ with each output.
    }


def _id_of(target: Model | Run | Comparison) -> str:
    known = next((id for id, other in _SHOWN.items() if other is target), None)
    # Random, so that code from before a kernel restart fails and does not reach another object.
    id = known or f"{type(target).__name__.lower()}-{secrets.token_hex(4)}"
    _SHOWN[id] = target
    return id
