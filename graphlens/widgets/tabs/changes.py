"""The Changes tab: how the nodes of a comparison's model b differ from those of a."""

from __future__ import annotations

from collections.abc import Callable

from ...graph.records import TensorId
from ..paging import Page
from .base import Heading, Tab

_PAGE_SIZE = 8


class ChangesTab(Tab):
    """Lists the added, removed, rewired, changed and renamed nodes, or those of one kind. It needs no run."""

    label = "Changes"

    def own_actions(self) -> dict[str, Callable[[str], object]]:
        return {"only": self._filter, "page": self._turn}

    @property
    def is_available(self) -> bool:
        return self.controller.state.has_changes_tab

    @property
    def heading(self) -> Heading:
        return Heading(self.label, len(self.controller.state.changes))

    def load(self) -> None:
        self._only, self._page = "", 0
        self._followed: TensorId | None = None

    def draw(self) -> None:
        state, selected = self.controller.state, self.controller.selected
        changes = [change for change in state.changes if self._only in ("", change.kind)]
        if selected and selected != self._followed:
            pages = [at // _PAGE_SIZE for at, change in enumerate(changes) if change.b and change.b[0] == selected[0]]
            self._page = pages[0] if pages and self._page not in pages else self._page
        self._followed = selected
        page = Page.of(changes, self._page, _PAGE_SIZE)
        self.fill(
            "changes", is_live=True, with_weights=True, state=state, page=page, only=self._only, selected=selected
        )

    def _filter(self, kind: str) -> None:
        self._only, self._page = "" if kind == self._only else kind, 0

    def _turn(self, page: str) -> None:
        self._page = int(page)
