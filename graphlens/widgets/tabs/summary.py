"""The Tensor and Model tabs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...diagram.drawing import COSTS_UNASKED
from ..groups import group_details
from ..inspector import model_summary
from .base import Tab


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
        is_awaited = group is tree.root and len(state.network.nodes) > COSTS_UNASKED and not self.controller.has_costs
        if self._drawn[0] != (subject := (state, group, is_awaited)):  # Sums over a large model take a while.
            self._drawn = subject, model_summary(state, None if is_awaited else group_details(state, tree, group))
        self.html = self._drawn[1]
