"""The message under the toolbar."""

from __future__ import annotations

from collections.abc import Callable

from ..graph.records import TensorId
from ..graph.text import parse_ref
from .base.panel import Panel, error_text
from .state import ExplorerState


class Notice(Panel):
    """An explanation stays until it is dismissed, and an error until the next action."""

    def __init__(self, on_pick: Callable[[TensorId], None]) -> None:
        super().__init__("notice", dismiss=lambda _: self.say(""), pick=lambda ref: on_pick(parse_ref(ref)))
        self._is_passing = False

    def say(self, text: str, *, is_alert: bool = False, ref: TensorId | None = None) -> None:
        """Show a text, or nothing for an empty one, with a link to the tensor `ref`."""
        self._is_passing = False
        self.fill("notice", text=text, is_alert=is_alert, ref=ref)

    def describe_run(self, state: ExplorerState) -> None:
        """Show the run's failures or else its notes, if it has any."""
        if failure := state.failure():
            self.say(failure.text, is_alert=True, ref=failure.ref)
        elif state.values and state.values.store.notes and not state.comparison:
            self.say("\n".join(state.values.store.notes))

    def show_error(self, action: str, error: Exception) -> None:
        self.say(error_text(error), is_alert=True)
        self._is_passing = True

    def clear_message(self) -> None:
        if self._is_passing:
            self.say("")
