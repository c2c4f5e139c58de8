"""The work on a large model that its first picture does not wait for."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from ..diagram.drawing import COSTS_UNASKED
from ..graph.bulk import in_bulk
from .groups import SUMMED_AT_ONCE, group_details
from .state import ExplorerState

if TYPE_CHECKING:
    from .controller import Controller

SMALL_MODEL = 2_000
"""A model of up to this many nodes is checked before its first picture, since that takes a few milliseconds."""

_HEAD_START = 0.25  # Seconds, in which the picture reaches the browser.


class Background:
    """Checks the model, indexes its names and sums its costs on a thread. The explorer shows each as it arrives."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._thread: threading.Timer | None = None

    def start(self) -> None:
        """Begin anew, for the controller's present state and target."""
        self.stop()
        if len(self._controller.state.network.nodes) > SMALL_MODEL:
            self._thread = threading.Timer(_HEAD_START, self._work, [self._controller.state, self._controller.target])
            self._thread.daemon = True
            self._thread.start()

    def stop(self) -> None:
        """Have the work end after its present step, whose result is never shown."""
        if self._thread:
            self._thread.cancel()
        self._thread = None

    def _work(self, state: ExplorerState, target: str | None) -> None:
        for step in (self._index_names, partial(self._check, target), self._index_origins, self._sum_costs):
            with self._controller.lock:  # An action in progress goes first.
                if not self._is_wanted():
                    return
            try:
                step(state)
            except Exception as error:  # The later steps do not depend on this one.
                self._show(partial(self._controller.notice.show_error, "check", error))

    def _index_names(self, state: ExplorerState) -> None:
        """This comes first, since the first click on a tensor and the first search need it."""
        state.network.short_keys.prepare()
        self._controller.picker.quick_search.prepare()

    def _check(self, target: str | None, state: ExplorerState) -> None:
        self._show(partial(self._controller.show_findings, state.loaded.check(target, state.values)))

    def _index_origins(self, _: ExplorerState) -> None:
        self._controller.picker.search.prepare()
        self._show(self._controller.picker.show_index)

    @in_bulk()
    def _sum_costs(self, state: ExplorerState) -> None:
        if len(state.network.nodes) <= COSTS_UNASKED:
            return
        controller, view = self._controller, self._controller.canvas.view
        # These fill the caches of the costs, so that neither showing them nor opening a large group takes long.
        state.loaded.drawing.scene(view, state.overlay([], "", with_costs=True))
        for group in view.tree.groups:
            if len(group.span) > SUMMED_AT_ONCE and self._is_wanted():
                group_details(state, view.tree, group)
        self._show(controller.show_costs)

    def _show(self, change: Callable[[], None]) -> None:
        with self._controller.lock:
            if self._is_wanted():
                with self._controller.changing():
                    change()

    def _is_wanted(self) -> bool:
        return threading.current_thread() is self._thread
