"""The Tensor and Model tabs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...diagram.drawing import COSTS_UNASKED
from .base import Tab
from .groups import SUMMED_AT_ONCE, group_details
from .inspector import model_summary


class TensorTab(Tab):
    """Leaves the whole side panel to the selected tensor."""

    label = "Tensor"

    def draw(self) -> None:
        self.fill("no_selection", selected=self.controller.selected)


class ModelTab(Tab):
    """The summary of the model and of its run, after the costs of the group that the breadcrumb ends at."""

    label = "Model"
    shows_tensor = False

    def own_actions(self) -> dict[str, Callable[[str], object]]:
        return {"go": lambda group: self.controller.canvas.go_to(int(group))}

    def load(self) -> None:
        self._drawn: tuple[Any, str] = (None, "")

    def draw(self) -> None:
        state, canvas = self.controller.state, self.controller.canvas
        tree, group = canvas.view.tree, canvas.current_group
        is_quick = len(state.network.nodes) <= COSTS_UNASKED or len(group.span) <= SUMMED_AT_ONCE
        with_costs = is_quick or self.controller.has_costs
        if self._drawn[0] != (subject := (state, group, with_costs)):  # Sums over a large model take a while.
            self._drawn = subject, model_summary(state, group_details(state, tree, group, with_costs=with_costs))
        self.html = self._drawn[1]
