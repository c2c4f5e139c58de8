"""Previewing, applying, undoing and saving repairs, with the Python that does the same."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..graph.records import Ref
from ..model import Repair
from ..naming.plan import Question
from .assets import literal
from .listing import Page
from .panel import Panel
from .problems import Problems
from .state import ExplorerState

_PAGE_SIZE = 8


class RepairStep(NamedTuple):
    """A repair, and the call on `model` that makes it."""

    repair: Repair
    call: str


class Applied(NamedTuple):
    step: RepairStep
    before: ExplorerState


class RepairPanel(Panel):
    def __init__(self, problems: Problems, on_switch: Callable[[ExplorerState], None]) -> None:
        super().__init__(
            "repair",
            preview=self._start_fix,
            choose=self._choose,
            page=self._turn,
            type=self._note_text,
            rename=lambda _: self._preview_rename(),
            cancel=lambda _: self.cancel(),
            apply=lambda _: self._apply(),
            undo=lambda _: self._undo(),
            save=lambda _: self._save(),
        )
        self._problems, self._on_switch = problems, on_switch
        self._history: list[Applied] = []
        self._visible = False
        self._selected: Ref | None = None
        self._texts: dict[str, str] = {}

    def load(self, state: ExplorerState) -> None:
        self._state, self._saved_as = state, ""
        self._model = model = state.model
        path = model.path if model.path and model.path.is_file() else Path(f"model{model._format.suffix}")
        self._texts.setdefault("path", f"{path.stem}.fixed{path.suffix}")
        self.cancel()

    def show(self, visible: bool, selected: Ref | None) -> None:
        self._visible, self._selected = visible, selected
        self._refresh()

    def cancel(self) -> None:
        self._preview: RepairStep | None = None
        self._questions: list[Question] = []
        self._choices: dict[str, str] = {}
        self._also: list[str] = []
        self._page = 0
        self._refresh()

    def _start_fix(self, note_rule: str) -> None:
        self._also = [note_rule] if note_rule else []
        self._preview_fix()

    def _preview_fix(self) -> None:
        target, run = self._problems.target, self._state.run
        fix = partial(self._model.fix, target, choices=self._choices, also=self._also)
        repair = fix(run=run)
        if not self._choices:
            self._questions = [question for question in repair._outcome.unresolved if question.candidates]
        choices = ", ".join(f"{literal(id)}: {literal(choice)}" for id, choice in self._choices.items())
        needs_run = run and repair._outcome.changes != fix()._outcome.changes
        arguments = [target and literal(target), choices and f"choices={{{choices}}}", needs_run and "run=run"]
        arguments += [f"also=[{literal(rule)}]" for rule in self._also]
        self._preview = RepairStep(repair, f"fix({', '.join(str(argument) for argument in arguments if argument)})")
        self._refresh()

    def _choose(self, setting: str) -> None:
        number, candidate = map(int, setting.split("="))
        question = self._questions[number]
        self._choices[question.id] = question.candidates[candidate]
        self._preview_fix()

    def _turn(self, page: str) -> None:
        self._page = int(page)
        self._refresh()

    def _note_text(self, setting: str) -> None:
        field, _, text = setting.partition("=")
        self._texts[field] = text

    def _preview_rename(self) -> None:
        assert self._selected
        key, name = self._model._network.key(self._selected), self._texts.get("name", "")
        step = RepairStep(self._model.rename({key: name}), f"rename({{{literal(key)}: {literal(name)}}})")
        self.cancel()
        self._preview = step
        self._refresh()

    def _apply(self) -> None:
        if self._preview:
            self._history.append(Applied(self._preview, self._state))
            self._on_switch(ExplorerState(self._preview.repair.model))

    def _undo(self) -> None:
        if self._history:
            self._on_switch(self._history.pop().before)

    def _save(self) -> None:
        self._history[-1].step.repair.save(self._texts["path"])
        self._saved_as = self._texts["path"]
        self._refresh()

    def _refresh(self) -> None:
        if not self._visible:
            self.html = ""
            return
        steps = [*(applied.step for applied in self._history), *filter(None, [self._preview])]
        lines = [f"repair = {'repair.' * bool(at)}model.{step.call}" for at, step in enumerate(steps)]
        if self._saved_as and not self._preview:
            lines.append(f"repair.save({literal(self._saved_as)})")
        self.fill(
            "repair",
            fixable=any(finding.mend for finding in self._problems.serious),
            optional=list(dict.fromkeys(f.rule for f in self._problems.findings if f.mend and f.severity == "note")),
            outcome=self._preview and self._preview.repair._outcome,
            page=Page.of(list(enumerate(self._questions)), self._page, _PAGE_SIZE),
            choices=self._choices,
            also=self._also,
            key=self._selected and self._model._network.key(self._selected),
            applied=len(self._history),
            texts=self._texts,
            saved_as=self._saved_as and Path(self._saved_as).expanduser().absolute(),
            code="\n".join(lines),
        )
