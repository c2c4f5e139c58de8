"""The work on a large model that its first picture does not wait for."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import partial

from ..diagram.drawing import COSTS_UNASKED
from ..execution.progress import Progress
from ..graph.bulk import in_bulk
from .bars.picker import Picker
from .base.task import Task
from .controller import Controller, Listener
from .state import ExplorerState
from .tabs.groups import SUMMED_AT_ONCE, group_details

_HEAD_START = 0.25  # Seconds, in which the picture reaches the browser.

_Show = Callable[[], None] | None
_Step = Callable[[ExplorerState, Progress], _Show]
"""Works on a thread, and returns the function that shows its result, if it has one to show."""


class Background(Listener):
    """Checks a large model, indexes its names and sums its costs, in turn. The explorer shows each as it arrives."""

    def __init__(self, controller: Controller, picker: Picker) -> None:
        self._controller, self._picker = controller, picker
        self._task: Task[_Show] | None = None

    def load(self) -> None:
        """Begin anew, for the controller's present state and target."""
        self.close()
        if self._controller.is_large:
            check = partial(self._check, self._controller.target)
            self._start([_let_picture_arrive, self._index_names, check, self._index_origins, self._sum_costs])

    def close(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = None

    def _start(self, steps: Sequence[_Step]) -> None:
        work, then = partial(steps[0], self._controller.state), partial(self._finish, steps[1:])
        self._task = Task(work, self._controller.changing, then=then)

    def _finish(self, later: Sequence[_Step], task: Task[_Show]) -> None:
        if later:  # They do not depend on this step, so its failure does not stop them.
            self._start(later)
        if task.error:
            self._controller.notice.show_error("check", task.error)
        elif task.result:
            task.result()

    def _index_names(self, state: ExplorerState, _: Progress) -> None:
        """This comes first, since the first click on a tensor and the first search need it."""
        state.network.short_keys.prepare()
        self._picker.quick_search.prepare()

    def _check(self, target: str | None, state: ExplorerState, _: Progress) -> _Show:
        return partial(self._controller.show_findings, state.loaded.check(target, state.values))

    def _index_origins(self, state: ExplorerState, _: Progress) -> _Show:
        self._controller.search.prepare()
        return self._picker.show_index

    @in_bulk()
    def _sum_costs(self, state: ExplorerState, progress: Progress) -> _Show:
        if len(state.network.nodes) <= COSTS_UNASKED:
            return None
        view = self._controller.canvas.view
        # These fill the caches of the costs, so that neither showing them nor opening a large group takes long.
        state.loaded.drawing.scene(view, state.overlay([], "", with_costs=True))
        for group in view.tree.groups:
            if len(group.span) > SUMMED_AT_ONCE:
                progress(0, 0)  # Ends the work if it was cancelled.
                group_details(state, view.tree, group)
        return self._controller.show_costs


def _let_picture_arrive(state: ExplorerState, _: Progress) -> None:
    time.sleep(_HEAD_START)
