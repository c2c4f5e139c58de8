"""The Problems tab: a model's naming problems, and what each target answers to a name."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..errors import GraphLensError
from ..graph.records import SIDES, Side, TensorId
from ..graph.text import element_text, parse_ref
from ..naming.converters import CONVERTERS
from ..naming.findings import Finding
from ..naming.lookup import Lookup
from .listing import Page
from .panel import Panel
from .state import ExplorerState

_PAGE_SIZE = 6
_SIDE_BY_SIDE = 16
_FIRST_ELEMENTS = 4


class Answer(NamedTuple):
    """What one target gives when it is asked for an input or an output by name."""

    target: str
    side: Side
    lookup: Lookup


class Problems(Panel):
    """Lists the findings of `check` for the chosen target. An opened finding shows its tensors side by side."""

    def __init__(
        self,
        on_pick: Callable[[TensorId], None],
        on_open: Callable[[list[TensorId]], None],
        on_target: Callable[[], None],
    ) -> None:
        """`on_open` gets the tensors of the finding that was opened, or none when it is closed."""
        super().__init__(
            "problems",
            pick=lambda ref: on_pick(parse_ref(ref)),
            finding=self._toggle,
            target=self._choose_target,
            lookup=self._look_up,
            page=self._turn,
        )
        self._on_open, self._on_target = on_open, on_target
        self.target: str | None = None
        self._asked, self._visible = "", False
        self._selected: TensorId | None = None

    def load(self, state: ExplorerState) -> None:
        """Check another model or run, and list its findings from the first page."""
        self._state, self._model, self._page = state, state.model, 0
        self._opened: Finding | None = None
        self.findings = state.loaded.check(self.target, state.values)
        self._refresh()

    def show(self, visible: bool, selected: TensorId | None) -> None:
        """Show or hide the tab, and mark the selected tensor in it."""
        self._visible, self._selected = visible, selected
        self._refresh()

    @property
    def serious(self) -> list[Finding]:
        """The errors and warnings, without the notes."""
        return [finding for finding in self.findings if finding.severity != "note"]

    def _choose_target(self, name: str) -> None:
        self.target = name or None
        self.load(self._state)
        self._on_target()

    def _look_up(self, name: str) -> None:
        self._asked = name
        self._refresh()

    def _turn(self, page: str) -> None:
        self._page = int(page)
        self._refresh()

    def _toggle(self, number: str) -> None:
        finding = self.findings[int(number)]
        self._opened = None if finding is self._opened else finding
        self._refresh()
        self._on_open(list(finding.refs) if self._opened else [])

    def _refresh(self) -> None:
        if not self._visible:
            self.html = ""
            return
        opened = self._opened
        refs = opened.refs[:_SIDE_BY_SIDE] if opened else []
        returned = [answer for answer in self._answers(opened.name) if answer.lookup.tensor] if opened else []
        self.fill(
            "problems",
            network=self._state.loaded.network,
            targets=[target.name for target in (*self._state.loaded.format.targets, *CONVERTERS)],
            target=self.target,
            page=Page.of(self.findings, self._page, _PAGE_SIZE),
            opened=opened,
            candidates=[
                (ref, self._first_elements(ref), [a.target for a in returned if _found(a) == ref]) for ref in refs
            ],
            selected=self._selected,
            asked=self._asked,
            answers=self._answers(self._asked) if self._asked else None,
        )

    def _answers(self, name: str) -> list[Answer]:
        """Ask the chosen target for a name, or else each of the format's own. Inputs are listed only if found."""
        model, answers = self._model, []
        for target in [self._state.loaded.target(self.target)] if self.target else self._state.loaded.format.targets:
            sides = filter(target.lookups, reversed(SIDES))
            asked = [Answer(target.name, side, model.lookup(name, target.name, side)) for side in sides]
            answers += [answer for answer in asked if answer.lookup.tensor] or asked[:1]
        return answers

    def _first_elements(self, ref: TensorId) -> str:
        """Return the first few elements of a tensor as text, or why there are none."""
        run = self._state.run
        try:
            value = run[ref] if run else self._model.constant(ref)
        except GraphLensError:
            return "press Run" if self._state.awaits_run(ref) else "no single value"
        if not isinstance(value, np.ndarray):
            return type(value).__name__
        return ", ".join([*map(element_text, value.flat[:_FIRST_ELEMENTS]), *["..."] * (value.size > _FIRST_ELEMENTS)])


def _found(answer: Answer) -> TensorId | None:
    tensor = answer.lookup.tensor
    return (tensor.node, tensor.slot) if tensor else None
