"""The controls that run the model, colour the diagram and go to a fault."""

from __future__ import annotations

from ...diagram.labels import MEASURE_TITLES
from ..controller import Controller, ExplorerPanel
from ..running.runner import Runner
from ..state import TIME


class Toolbar(ExplorerPanel):
    """Run, the runtime's menu, Inputs, the colours' menu, and the button that goes to the fault."""

    def __init__(self, controller: Controller, runner: Runner) -> None:
        super().__init__(
            controller,
            "toolbar",
            run=lambda _: runner.start(),
            stop=lambda _: runner.stop(),
            runtime=lambda place: runner.runtimes.choose(int(place)),
            inputs=lambda _: controller.inputs.toggle(),
            colour=self._colour,
            fault=lambda _: controller.go_to_fault(),
        )
        self._runner = runner

    def draw(self) -> None:
        controller = self.controller
        self.fill(
            "toolbar",
            state=controller.state,
            colouring=controller.colouring,
            runner=self._runner,
            inputs=controller.inputs,
            measures=MEASURE_TITLES,
        )

    def _colour(self, colouring: str) -> None:
        if colouring == TIME:  # Measured anew each time, since the runtime or the inputs may have been changed.
            self._runner.start_profile()
        else:
            self.controller.set_colouring(colouring)
