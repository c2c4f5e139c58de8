"""The base classes of the explorer's components."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import anywidget
import traitlets

from ..errors import GraphLensError
from .assets import module, render


class Component(anywidget.AnyWidget):
    """A widget whose browser side sends `{action, value}`, which calls the function of that name in `actions`.

    Style sheets are global to the page, so only the components that can stand alone carry one.
    """

    error = traitlets.Unicode().tag(sync=True)
    revision = traitlets.Int().tag(sync=True)
    """Changes with the model. Node ids mean other tensors then, so a click on what was shown before is dropped."""

    def __init__(self, kind: str, **actions: Callable[[str], object]) -> None:
        super().__init__()
        self.add_class(f"gl-{kind}")
        self.actions = actions
        self.guard: Callable[[], AbstractContextManager[None]] = self._showing_errors
        """Wraps each action. An exception in a message handler would otherwise go to a log that nobody reads."""
        self.on_msg(self._receive)

    def _receive(self, _: Any, message: dict[str, Any], __: Any) -> None:
        with self.guard():
            if message.get("revision", self.revision) == self.revision:
                self.actions[message["action"]](str(message.get("value", "")))

    @contextmanager
    def _showing_errors(self) -> Iterator[None]:
        self.error = ""
        try:
            yield
        except Exception as error:
            self.error = error_text(error)


class Panel(Component):
    """A component that shows HTML from a template.

    Its elements name their actions in the attributes data-click, data-input, data-change and data-enter.
    """

    _esm = module("renderPanel", "panel.js")
    html = traitlets.Unicode().tag(sync=True)

    def fill(self, template: str, **values: Any) -> None:
        """Show the template of that name, filled in with `values`."""
        self.html = render(template, **values)


def error_text(error: Exception) -> str:
    """Return an error's message, with its type in front if it is not one of ours."""
    return error.worded("screen") if isinstance(error, GraphLensError) else f"{type(error).__name__}: {error}"
