"""The one widget through which all components reach the browser."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import anywidget
import traitlets

from .assets import script, stylesheet
from .panel import Component


class Host(anywidget.AnyWidget):
    """Shows components in the regions that static/explorer.js lays out.

    It is a single anywidget because marimo shows no ipywidgets container. That also makes each answer one message.
    A component's trait `html` travels as this widget's `<kind>_html`.
    """

    _esm = f"{script()}\nexport default {{ render: renderExplorer }};"
    _css = stylesheet()
    regions = traitlets.Dict().tag(sync=True)
    revision = traitlets.Int().tag(sync=True)
    """Changes with the model. Node ids mean other tensors then, so a click on what was shown before is dropped."""

    def __init__(self, regions: Mapping[str, Sequence[Component]]) -> None:
        self._components = {component.kind: component for region in regions.values() for component in region}
        mirrors = {}
        for kind, component in self._components.items():
            for name in component.trait_names(sync=True):
                mirrors[f"{kind}_{name}"] = traitlets.Any(getattr(component, name)).tag(sync=True)
                component.observe(partial(self._mirror, f"{kind}_{name}"), name)
        self.add_traits(**mirrors)
        super().__init__(regions={name: [component.kind for component in region] for name, region in regions.items()})
        self.on_msg(self._receive)

    def close(self) -> None:
        """Close the widget, and its layout, which ipywidgets would keep alive."""
        if self.comm is not None:
            self.layout.close()
        super().close()

    def __del__(self) -> None:
        """Do not close, as ipywidgets would. An open widget is dropped only at exit, when nothing can be drawn."""

    def _mirror(self, name: str, change: Any) -> None:
        setattr(self, name, change["new"])

    def _receive(self, _: Any, message: dict[str, Any], __: Any) -> None:
        if message.get("revision") == self.revision:
            self._components[message["kind"]].act(message["action"], str(message.get("value", "")))
