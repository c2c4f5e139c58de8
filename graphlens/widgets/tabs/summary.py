"""The Tensor and Model tabs."""

from __future__ import annotations

from ..inspector import model_summary
from .base import Tab


class TensorTab(Tab):
    """Leaves the whole side panel to the selected tensor."""

    label = "Tensor"

    def draw(self) -> None:
        self.fill("no_selection", selected=self.controller.selected)


class ModelTab(Tab):
    """The summary of the model and of its run."""

    label = "Model"
    shows_tensor = False

    def draw(self) -> None:
        self.html = model_summary(self.controller.state)
