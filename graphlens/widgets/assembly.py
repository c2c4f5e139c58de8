"""Which components an explorer has, and where each stands."""

from __future__ import annotations

from .background import Background
from .bars.picker import Picker
from .bars.strips import CaveatBar, HistoryButtons, PathBar, StatusBar, TabBar
from .bars.toolbar import Toolbar
from .base.panel import Component
from .calls.series import CallSeries
from .calls.strip import CallStrip
from .controller import Controller
from .repair.panel import RepairPanel
from .running.comparing import Comparer
from .running.runner import Runner
from .running.runtime_menu import RuntimeMenu
from .tabs import TABS
from .tabs.inspector import Inspector
from .tabs.listing import TableTab
from .tabs.names import NamesTab
from .tabs.problems import ProblemsTab


def assemble(
    controller: Controller, comparer: Comparer, runtimes: RuntimeMenu, calls: CallSeries | None
) -> dict[str, list[Component]]:
    """Make the components for a controller, start it, and return them by the region of the frame that shows them.

    To add a bar, subclass `ExplorerPanel` and list it in a region. To add a tab, see `tabs/__init__.py`.
    """
    runner = Runner(controller, runtimes)
    tabs = [tab(controller) for tab in TABS]
    problems = next(tab for tab in tabs if isinstance(tab, ProblemsTab))
    table = next(tab for tab in tabs if isinstance(tab, TableTab))
    picker, repairs = Picker(controller, problems, table), RepairPanel(controller)
    next(tab for tab in tabs if isinstance(tab, NamesTab)).on_repaired = repairs.adopt
    inputs, value_view = controller.inputs, controller.value_view
    inputs.actions["run"] = value_view.actions["run"] = lambda _: runner.start()
    value_view.actions["inputs"] = lambda _: inputs.toggle()
    regions: dict[str, list[Component]] = {
        "header": [HistoryButtons(controller), picker, Toolbar(controller, runner)],
        "notices": [
            *([CallStrip(controller, calls, runner, repairs)] if calls else []),
            CaveatBar(controller),
            controller.notice,
        ],
        "main": [PathBar(controller), controller.canvas],
        "strip": [TabBar(controller, tabs)],
        "details": [inputs, *tabs, repairs, Inspector(controller, repairs.ask_for_name), value_view],
        "footer": [StatusBar(controller)],
    }
    for component in (*regions["header"], *regions["main"]):  # They have no room for an error.
        component.messenger = controller.notice
    components = [component for region in regions.values() for component in region]
    controller.start(components, tabs, [runner, comparer, Background(controller, picker)])
    return regions
