"""What every tab is."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar, NamedTuple

from ...graph.text import parse_ref
from ..controller import Controller, ExplorerPanel


class Heading(NamedTuple):
    """A tab's button. A `number` other than 0 stands beside the label, in red if `is_alert`."""

    label: str
    number: int = 0
    is_alert: bool = False
    is_pending: bool = False
    """Whether the number is not known yet."""

    @property
    def kind(self) -> str:
        return self.label.lower()


class Tab(ExplorerPanel):
    """One page of the side panel. It reads all that it shows from `controller`.

    `draw` is called after every action while the tab is open, so its own actions only change its data. A link to a
    tensor (`m.tensor` in macros.html) works with no further code.
    """

    label: ClassVar[str]
    shows_tensor = True
    """Whether the selected tensor and its value are shown below it."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(
            controller, self.label.lower(), pick=lambda ref: controller.select(parse_ref(ref)), **self.own_actions()
        )

    def own_actions(self) -> dict[str, Callable[[str], object]]:
        """Return the functions for the actions that the tab's template names."""
        return {}

    @property
    def is_available(self) -> bool:
        """Whether the tab applies to the present state."""
        return True

    @property
    def heading(self) -> Heading:
        return Heading(self.label)

    @property
    def opens_first(self) -> bool:
        """Whether the explorer should start with this tab. Among several that say so, the leftmost wins."""
        return False
