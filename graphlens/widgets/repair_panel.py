"""Previewing, applying, undoing and saving repairs, with the Python that does the same."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..api.facade import unwrap
from ..api.model import Model, Repair
from ..api.run import Run
from ..errors import GraphLensError
from ..files.paths import expanded
from ..graph.records import TensorId
from ..naming.plan import Question
from .code import RESULT, Code, literal
from .listing import Page
from .panel import Panel
from .problems import Problems
from .state import ExplorerState

_PAGE_SIZE = 8
_TEXT_SUFFIXES = {".json", ".onnxjson", ".onnxtext", ".onnxtxt", ".pbtxt", ".prototxt", ".textproto", ".txtpb"}


class RepairStep(NamedTuple):
    """A repair, and the method of `Model` that makes it, with its arguments as Python source."""

    repair: Repair
    method: str
    arguments: list[str]
    run: Run | None = None
    """The run to pass as well, if the repair would differ without it."""

    def call(self, code: Code) -> str:
        """Return the call as Python source, such as `fix("coreml")`."""
        run = [f"run={code.expression(self.run)}"] if self.run else []
        return f"{self.method}({', '.join([*self.arguments, *run])})"


class AppliedStep(NamedTuple):
    """A repair that was applied, and the state that Undo goes back to."""

    step: RepairStep
    before: ExplorerState


class RepairPanel(Panel):
    """The repair controls under the Problems tab. `on_switch` gets the state to show after Apply or Undo."""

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
        self._history: list[AppliedStep] = []
        self._visible = False
        self._selected: TensorId | None = None
        self._texts: dict[str, str] = {}

    def load(self, state: ExplorerState) -> None:
        """Switch to another model or run. The undo history stays, and any preview is dropped."""
        self._state, self._saved_as = state, ""
        self._model = state.model
        self._texts.setdefault("path", _default_file_name(state.model))
        self.cancel()

    def show(self, visible: bool, selected: TensorId | None) -> None:
        """Show or hide the controls. `selected` is the tensor that Rename acts on."""
        self._visible, self._selected = visible, selected
        self._refresh()

    def close(self) -> None:
        """Close the widget, and drop the undo history with the runs in it."""
        self._history = []
        super().close()

    def cancel(self) -> None:
        """Drop the previewed repair and the choices made for it."""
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
            self._questions = [question for question in unwrap(repair).unresolved if question.candidates]
        choices = ", ".join(f"{literal(id)}: {literal(choice)}" for id, choice in self._choices.items())
        needs_run = run and unwrap(repair).changes != unwrap(fix()).changes
        arguments = [target and literal(target), choices and f"choices={{{choices}}}"]
        arguments += [f"also=[{literal(rule)}]" for rule in self._also]
        self._preview = RepairStep(repair, "fix", list(filter(None, arguments)), run if needs_run else None)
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
        self._refresh()  # A reloaded page is restored from the HTML.

    def _preview_rename(self) -> None:
        assert self._selected
        key, name = self._state.network.key(self._selected), self._texts.get("name", "")
        if not name.strip():
            raise GraphLensError(f"Type a new name for {key!r}. A name cannot be blank.")
        step = RepairStep(self._model.rename({key: name}), "rename", [f"{{{literal(key)}: {literal(name)}}}"])
        self.cancel()
        self._preview = step
        self._refresh()

    def _apply(self) -> None:
        if self._preview:
            self._history.append(AppliedStep(self._preview, self._state))
            self._on_switch(ExplorerState(self._preview.repair.model))

    def _undo(self) -> None:
        if self._history:
            self._on_switch(self._history.pop().before)

    def _save(self) -> None:
        path = self._texts["path"].strip()
        if not Path(path).name.rsplit(".", 1)[0].strip():
            raise GraphLensError(f"Type a name for the file, such as {_default_file_name(self._model)}.")
        self._history[-1].step.repair.save(path)
        self._saved_as = path
        self._refresh()

    def _code(self) -> str:
        """Return the Python for the applied repairs, the previewed one and the save, from the model first shown."""
        code, lines = Code(), list[str]()
        original = self._history[0].before.model if self._history else self._model
        for step in [*(applied.step for applied in self._history), *filter(None, [self._preview])]:
            model = f"{RESULT}.model" if lines else code.expression(original)
            lines.append(f"{RESULT} = {model}.{step.call(code)}")
        if self._saved_as and not self._preview:
            lines.append(f"{RESULT}.save({literal(self._saved_as)})")
        return code.text(*lines)

    def _refresh(self) -> None:
        if not self._visible:
            self.html = ""
            return
        self.fill(
            "repair",
            fixable=self._state.loaded.is_editable and any(finding.fix for finding in self._problems.serious),
            optional=list(dict.fromkeys(f.rule for f in self._problems.findings if f.fix and f.severity == "note")),
            outcome=self._preview and unwrap(self._preview.repair),
            page=Page.of(list(enumerate(self._questions)), self._page, _PAGE_SIZE),
            choices=self._choices,
            also=self._also,
            key=self._selected and self._state.loaded.is_editable and self._state.network.key(self._selected),
            applied=len(self._history),
            texts=self._texts,
            saved_as=self._saved_as and expanded(self._saved_as).absolute(),
            code=self._code(),
        )


def _default_file_name(model: Model) -> str:
    """Suggest a file name in the format's usual encoding, since runtimes do not load the text encodings."""
    path = model.path if model.path and model.path.is_file() else Path("model")
    suffix = unwrap(model).format.suffix if path.suffix.lower() in {"", *_TEXT_SUFFIXES} else path.suffix
    return f"{path.stem}.fixed{suffix}"
