"""The Problems tab: a model's naming problems, and what each target answers to a name."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...errors import GraphLensError
from ...graph.records import SIDES, Side, TensorId
from ...graph.text import element_text
from ...naming.findings import Finding
from ...naming.lookup import Lookup
from ..base.paging import Pager
from .base import Heading, Tab

_PAGE_SIZE = 6
_SIDE_BY_SIDE = 16
_FIRST_ELEMENTS = 4


class Answer(NamedTuple):
    """What one target gives when it is asked for an input or an output by name."""

    target: str
    side: Side
    lookup: Lookup


class ProblemsTab(Tab):
    """Lists the findings of `check` for the chosen target. An opened finding shows its tensors side by side."""

    label = "Problems"
    _asked = ""

    def own_actions(self) -> dict[str, Callable[[str], object]]:
        return {
            "finding": self._toggle,
            "target": lambda name: self.controller.set_target(name),
            "lookup": self._look_up,
            "page": lambda number: self._pager.turn(number),
        }

    @property
    def heading(self) -> Heading:
        return Heading(self.label, len(self.controller.problems), is_alert=True, is_pending=self.controller.is_checking)

    def load(self) -> None:
        self._pager = Pager(_PAGE_SIZE)
        self._opened: Finding | None = None

    def open(self, number: int) -> None:
        """Open the finding at this place in the list, and have the diagram show its tensors."""
        self._opened = self.controller.findings[number]
        self._pager.show(number)
        if self._opened.refs:
            self.controller.canvas.show_near(list(self._opened.refs), 0)

    def draw(self) -> None:
        controller, opened = self.controller, self._opened
        refs = opened.refs[:_SIDE_BY_SIDE] if opened else []
        returned = [answer for answer in self._answers(opened.name) if answer.lookup.tensor] if opened else []
        self.fill(
            "problems",
            network=controller.state.network,
            targets=controller.state.targets,
            target=controller.target,
            is_checking=controller.is_checking,
            page=self._pager.page([] if controller.is_checking else controller.findings),
            opened=opened,
            candidates=[
                (ref, self._first_elements(ref), [a.target for a in returned if _found(a) == ref]) for ref in refs
            ],
            selected=controller.selected,
            asked=self._asked,
            answers=self._answers(self._asked) if self._asked else None,
        )

    def _look_up(self, name: str) -> None:
        self._asked = name

    def _toggle(self, number: str) -> None:
        if self.controller.findings[int(number)] is self._opened:
            self._opened = None
            self.controller.canvas.go_to(0)
        else:
            self.open(int(number))

    def _answers(self, name: str) -> list[Answer]:
        """Ask the chosen target for a name, or else each of the format's own. Inputs are listed only if found."""
        state, chosen, answers = self.controller.state, self.controller.target, []
        for target in [state.loaded.target(chosen)] if chosen else state.loaded.format.targets:
            sides = filter(target.lookups, reversed(SIDES))
            asked = [Answer(target.name, side, state.model.lookup(name, target.name, side)) for side in sides]
            answers += [answer for answer in asked if answer.lookup.tensor] or asked[:1]
        return answers

    def _first_elements(self, ref: TensorId) -> str:
        """Return the first few elements of a tensor as text, or why there are none."""
        state = self.controller.state
        try:
            value = state.run[ref] if state.run else state.model.constant(ref)
        except GraphLensError:
            return "press Run" if state.awaits_run(ref) else "no single value"
        if not isinstance(value, np.ndarray):
            return type(value).__name__
        return ", ".join([*map(element_text, value.flat[:_FIRST_ELEMENTS]), *["..."] * (value.size > _FIRST_ELEMENTS)])


def _found(answer: Answer) -> TensorId | None:
    tensor = answer.lookup.tensor
    return (tensor.node, tensor.slot) if tensor else None
