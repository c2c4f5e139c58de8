"""The search box."""

from __future__ import annotations

from collections.abc import Callable

from ..graph.messages import names_in
from ..graph.network import Network
from ..graph.records import TensorId
from ..graph.text import parse_ref
from .assets import stylesheet
from .panel import Panel

_SHOWN = 30


class Picker(Panel):
    """Finds tensors by name, by part of a name or operator, or by a pasted error message that mentions them."""

    _css = stylesheet()

    def __init__(self, network: Network, on_pick: Callable[[TensorId], None]) -> None:
        super().__init__("picker", search=self.search, submit=self.submit, pick=lambda ref: self._pick(parse_ref(ref)))
        self.network, self._on_pick = network, on_pick
        self.search("")

    def search(self, text: str) -> None:
        """List the tensors that match the text. An empty text closes the list."""
        exact, refs, heading = self.network.names.find(text), self._matches(text), ""
        if len(exact) > 1:
            heading = f"{len(exact):,} tensors answer to this name. Choose one."
        elif text and not refs:
            refs = names_in(text, self.network)
            heading = "Named in this message:" if refs else "Nothing matches."
        self.fill("picker", network=self.network, refs=refs[:_SHOWN], more=max(len(refs) - _SHOWN, 0), heading=heading)

    def submit(self, text: str) -> None:
        """Pick the tensor that matches the text if there is exactly one, and otherwise list the matches."""
        refs = self.network.names.find(text) or self._matches(text) or names_in(text, self.network)
        if len(refs) == 1:
            self._pick(refs[0])
        else:
            self.search(text)

    def _matches(self, text: str) -> list[TensorId]:
        """Return the exact answers first, then operators' outputs, then inputs and constants."""
        names, nodes = self.network.names, self.network.nodes
        holding = names.containing(text.strip()) if text.strip() else []
        return list(dict.fromkeys([*names.find(text), *sorted(holding, key=lambda ref: nodes[ref[0]].kind != "op")]))

    def _pick(self, ref: TensorId) -> None:
        self.search("")
        self._on_pick(ref)
