"""The base classes of the explorer's components."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import traitlets

from ...errors import GraphLensError
from .assets import render


class Component(traitlets.HasTraits):
    """One part of the explorer. A `Host` shows it, and sends the browser its traits that are tagged `sync`.

    The browser answers with an action's name and a text, which calls the function of that name in `actions`. `kind`
    is unique within a host, and gives the component's element the class `gl-<kind>`.
    """

    error = traitlets.Unicode().tag(sync=True)
    """Why the last action failed. It is shown in the component, until the next action anywhere."""

    def __init__(self, kind: str, **actions: Callable[[str], object]) -> None:
        super().__init__()
        self.kind, self.actions = kind, actions
        self.guard: Callable[[], AbstractContextManager[None]] = nullcontext
        """Wraps each action."""
        self.messenger: Component = self
        """Shows this component's errors. It is another one if this has no room for them."""

    def act(self, action: str, value: str = "") -> None:
        """Do what the user asked for. An error is shown, since it would otherwise go to a log that nobody reads."""
        with self.guard():
            try:
                self.actions[action](value)
            except Exception as error:
                self.messenger.show_error(action, error)

    def show_error(self, action: str, error: Exception) -> None:
        """Tell the user why an action failed."""
        self.error = error_text(error)

    def clear_message(self) -> None:
        """Take away what was said about the last action."""
        self.error = ""


class Panel(Component):
    """A component that shows HTML from a template.

    Its elements name their actions in the attributes data-click, data-input, data-change and data-enter.
    """

    html = traitlets.Unicode().tag(sync=True)

    def fill(self, template: str, **values: Any) -> None:
        """Show the template of that name, filled in with `values`."""
        self.html = render(template, **values)


def error_text(error: Exception) -> str:
    """Return an error's message, with its type in front if it is not one of ours."""
    return error.worded("screen") if isinstance(error, GraphLensError) else f"{type(error).__name__}: {error}"
