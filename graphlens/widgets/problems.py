"""The findings, the tensors of one side by side, and what a target answers to a name."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..errors import GraphLensError
from ..graph.records import Ref, Side
from ..graph.text import element_text
from ..naming.converters import CONVERTERS
from ..naming.findings import Finding
from ..naming.lookup import Lookup, tables
from ..values.run import Run
from .listing import Page
from .panel import Panel, parse_ref

if TYPE_CHECKING:
    from ..model import Model

_PAGE_SIZE = 6
_SIDE_BY_SIDE = 16
_FIRST_ELEMENTS = 4


class Answer(NamedTuple):
    target: str
    side: Side
    lookup: Lookup


class Problems(Panel):
    def __init__(
        self, on_pick: Callable[[Ref], None], on_open: Callable[[list[Ref]], None], on_target: Callable[[], None]
    ) -> None:
        """`on_open` gets the tensors of the finding that was opened, or none when it is closed."""
        super().__init__(
            "problems",
            pick=lambda ref: on_pick(parse_ref(ref)),
            finding=self._toggle,
            target=self._choose_target,
            lookup=lambda name: self._refresh(name=name),
            page=lambda page: self._refresh(page=int(page)),
        )
        self._on_open, self._on_target = on_open, on_target
        self.target: str | None = None
        self._state: dict[str, Any] = {"name": "", "visible": False, "selected": None}

    def load(self, model: Model, run: Run | None) -> None:
        self._model, self._run = model, run
        self.findings = model._check(self.target, run)
        self._refresh(page=0, opened=None)

    def show(self, visible: bool, selected: Ref | None) -> None:
        self._refresh(visible=visible, selected=selected)

    @property
    def serious(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity != "note"]

    def _choose_target(self, name: str) -> None:
        self.target = name or None
        self.load(self._model, self._run)
        self._on_target()

    def _toggle(self, number: str) -> None:
        finding = self.findings[int(number)]
        closing = finding is self._state["opened"]
        self._refresh(opened=None if closing else finding)
        self._on_open([] if closing else list(finding.refs))

    def _refresh(self, **changes: Any) -> None:
        state = self._state = self._state | changes
        if not state["visible"]:
            self.html = ""
            return
        opened: Finding | None = state["opened"]
        refs = opened.refs[:_SIDE_BY_SIDE] if opened else []
        returned = [answer for answer in self._answers(opened.name) if answer.lookup.tensor] if opened else []
        self.fill(
            "problems",
            network=self._model._network,
            targets=[target.name for target in (*self._model._format.targets, *CONVERTERS)],
            target=self.target,
            page=Page.of(self.findings, state["page"], _PAGE_SIZE),
            opened=opened,
            rivals=[(ref, self._glimpse(ref), [a.target for a in returned if _found(a) == ref]) for ref in refs],
            selected=state["selected"],
            answers=self._answers(state["name"]) if state["name"] else None,
        )

    def _answers(self, name: str) -> list[Answer]:
        """From the chosen target, or else from each of the format's own. An input answers only if it is found."""
        model, answers = self._model, []
        for target in [model._target(self.target)] if self.target else model._format.targets:
            sides: list[Side] = [side for side in ("output", "input") if tables(target, side)]  # type: ignore[arg-type,misc]
            asked = [Answer(target.name, side, model.lookup(name, target.name, side)) for side in sides]
            answers += [answer for answer in asked if answer.lookup.tensor] or asked[:1]
        return answers

    def _glimpse(self, ref: Ref) -> str:
        """The first few elements."""
        try:
            value = self._run[ref] if self._run else self._model.constant(ref)
        except GraphLensError:
            return "no single value" if self._run else "press Run"
        if not isinstance(value, np.ndarray):
            return type(value).__name__
        return ", ".join([*map(element_text, value.flat[:_FIRST_ELEMENTS]), *["..."] * (value.size > _FIRST_ELEMENTS)])


def _found(answer: Answer) -> Ref | None:
    tensor = answer.lookup.tensor
    return (tensor.node, tensor.slot) if tensor else None
