"""The Changes tab: how the nodes of a comparison's model b differ from those of a."""

from __future__ import annotations

from collections.abc import Callable

from ..base.paging import Pager
from .base import Heading, Tab


class ChangesTab(Tab):
    """Lists the changes, edits first, or those of one kind. It needs no run."""

    label = "Changes"

    def own_actions(self) -> dict[str, Callable[[str], object]]:
        return {"only": self._filter, "page": lambda number: self._pager.turn(number)}

    @property
    def is_available(self) -> bool:
        return self.controller.state.has_changes_tab

    @property
    def opens_first(self) -> bool:
        return self.is_available and self.controller.state.changes_say_most

    @property
    def heading(self) -> Heading:
        return Heading(self.label, self.controller.state.edit_count)

    def load(self) -> None:
        self._only, self._pager = "", Pager()

    def draw(self) -> None:
        state, selected = self.controller.state, self.controller.selected
        changes = [change for change in state.changes if self._only in ("", change.kind)]
        node = selected[0] if selected else None
        self._pager.follow(selected, (at for at, change in enumerate(changes) if change.b and change.b[0] == node))
        page = self._pager.page(changes)
        self.fill(
            "changes", is_live=True, with_weights=True, state=state, page=page, only=self._only, selected=selected
        )

    def _filter(self, kind: str) -> None:
        self._only = "" if kind == self._only else kind
        self._pager.turn(0)
