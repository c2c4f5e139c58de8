"""Previewing, applying, undoing and saving repairs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...api.facade import unwrap
from ...errors import GraphLensError
from ...files.atomic import PathTaken
from ...files.paths import expanded
from ...graph.records import TensorId
from ...naming.plan import Question
from ..base.code import literal
from ..base.paging import Pager
from ..base.panel import error_text
from ..controller import Controller, ExplorerPanel
from ..state import ExplorerState
from .renaming import TargetCheck, output_names
from .saving import default_file_name, is_source_of, reloaded
from .steps import RepairStep, script


class _Applied(NamedTuple):
    """A repair that was applied, and the state that Undo goes back to."""

    step: RepairStep
    before: ExplorerState


@dataclass
class _Draft:
    """The repair that is being put together, which Cancel drops."""

    preview: RepairStep | None = None
    naming: TensorId | None = None
    """The tensor whose new name is being typed."""
    renamed: list[TensorId] = field(default_factory=list)
    checked: TargetCheck | None = None
    """What the target makes of the names of `renamed`."""
    spelled: dict[str, str] = field(default_factory=dict)
    """The name that the file will have, for each name that was asked for and that the format cannot hold as it is."""
    questions: list[Question] = field(default_factory=list)
    choices: dict[str, str] = field(default_factory=dict)
    also: list[str] = field(default_factory=list)
    pager: Pager = field(default_factory=Pager)


class _Message(NamedTuple):
    """What became of an action. It stands beside that action's control."""

    action: str
    text: str
    is_error: bool = True
    offers_replace: bool = False


class RepairPanel(ExplorerPanel):
    """The controls that repair and rename, under whichever tab is open, with the Python that does the same."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(
            controller,
            "repair",
            preview=self._start_fix,
            choose=self._choose,
            page=lambda number: self._draft.pager.turn(number),
            type=self._note_text,
            rename=lambda _: self._rename_selected(),
            pattern=lambda _: self._rename_outputs(),
            target=controller.set_target,
            cancel=lambda _: self._cancel(),
            apply=lambda _: self._apply(),
            undo=lambda _: self._undo(),
            save=lambda _: self._save(overwrite=False),
            replace=self._replace,
        )
        self._applied: list[_Applied] = []
        self._texts = {"name": "", "find": "", "replacement": "", "path": default_file_name(controller.state.loaded)}
        self._message: _Message | None = None
        self._saving, self._target = "", controller.target
        self._loaded = controller.state.loaded
        self._has_replaced_source = False
        self._draft = _Draft()

    def ask_for_name(self) -> None:
        """Show the box for the selected tensor's new name, in place of any preview."""
        self._cancel()
        self._draft.naming = ref = self.controller.selected
        self._texts["name"] = self.controller.state.network.slot(ref).name if ref else ""

    def adopt(self, step: RepairStep, state: ExplorerState) -> None:
        """Show the state after a repair that was made elsewhere, and offer to undo or save that."""
        controller = self.controller
        self._applied.append(_Applied(step, before := controller.state))
        self._switch(state, step.successor)
        controller.notice.say(
            "\n".join([*state.findings, *[f"{_loss(before)} Undo brings it back."] * bool(before.diagnosis)])
        )

    def load(self) -> None:
        """Bring the open preview, if any, up to date with the run and the target."""
        keep_choices, self._target = self._target == self.controller.target, self.controller.target
        if self._draft.preview and self._draft.preview.method == "fix":
            self._draft.choices = self._draft.choices if keep_choices else {}
            self._draft.preview = None  # If the repair fails, the outdated one must not stay on offer.
            self._preview_fix()
        elif self._draft.preview:
            self._check_names(self._draft.preview)

    def close(self) -> None:
        """Drop the preview and the undo history, with the runs in them."""
        self._applied = []
        self._cancel()

    def show_error(self, action: str, error: Exception) -> None:
        text = error_text(error)
        if action not in ("save", "replace"):  # There it names the file to be written, which may be the model's own.
            text = text.removeprefix(f"{self.controller.state.network.label}: ")
        self._message = _Message(action, text, offers_replace=isinstance(error, PathTaken))

    def clear_message(self) -> None:
        super().clear_message()
        self._message = None

    def draw(self) -> None:
        controller, state, preview = self.controller, self.controller.state, self._draft.preview
        if self._draft.naming != controller.selected:
            self._draft.naming = None
        if not state.loaded.is_editable:
            self.html = ""
            return
        original = self._applied[0].before.model if self._applied else state.model
        steps = [*(applied.step for applied in self._applied), *filter(None, [preview])]
        self.fill(
            "repair",
            state=state,
            tab=controller.tab.kind,
            findings=[] if controller.is_checking else controller.findings,
            target=controller.target,
            outcome=preview and unwrap(preview.repair),
            checked=self._draft.checked,
            page=self._draft.pager.page(list(enumerate(self._draft.questions))),
            choices=self._draft.choices,
            naming=self._draft.naming,
            can_undo=bool(self._applied),
            can_save=bool(self._applied) or self._has_replaced_source,
            written=preview and partial(preview.written_name, state.network),
            spelled=self._draft.spelled,
            loss=_loss(state),
            texts=self._texts,
            message=self._message,
            code=script(original, steps, "" if preview else self._saving) if steps else "",
        )

    def _cancel(self) -> None:
        self._draft = _Draft()

    def _note_text(self, setting: str) -> None:
        box, _, text = setting.partition("=")
        self._texts[box] = text

    def _start_fix(self, note_rule: str) -> None:
        self._cancel()
        self._draft.also = [note_rule] if note_rule else []
        self._preview_fix()

    def _preview_fix(self) -> None:
        controller, draft = self.controller, self._draft
        draft.preview = RepairStep.fixing(controller.state, controller.target, draft.choices, draft.also)
        if not draft.choices:
            draft.questions = [question for question in unwrap(draft.preview.repair).unresolved if question.candidates]

    def _choose(self, setting: str) -> None:
        number, candidate = map(int, setting.split("="))
        question = self._draft.questions[number]
        self._draft.choices[question.id] = question.candidates[candidate]
        self._preview_fix()

    def _rename_selected(self) -> None:
        if self._draft.naming is None:
            return
        if not self._texts["name"].strip():
            raise GraphLensError("Type a new name. A name cannot be blank.")
        self._preview_names({self._draft.naming: self._texts["name"].strip()})

    def _rename_outputs(self) -> None:
        network = self.controller.state.network
        self._preview_names(output_names(network, self._texts["find"], self._texts["replacement"]))

    def _preview_names(self, names: dict[TensorId, str]) -> None:
        step = RepairStep.renaming(self.controller.state, names)
        self._cancel()
        self._draft.preview, self._draft.renamed = step, [new for ref in names if (new := step.successor(ref))]
        slot = unwrap(step.repair).model.network.slot
        written = {name: slot(new).name for ref, name in names.items() if (new := step.successor(ref))}
        self._draft.spelled = {name: spelling for name, spelling in written.items() if spelling != name}
        self._check_names(step)

    def _check_names(self, step: RepairStep) -> None:
        before, after = self.controller.state.loaded, unwrap(step.repair).model
        self._draft.checked = TargetCheck.of(before, after, self.controller.target, self._draft.renamed)

    def _apply(self) -> None:
        controller, step = self.controller, self._draft.preview
        if step and unwrap(step.repair).changes:
            self._applied.append(_Applied(step, controller.state))
            loss = _loss(controller.state)
            self._switch(step.applied_to(controller.state), step.successor)
            if loss:
                controller.notice.say(f"{loss} Undo brings it back.")

    def _undo(self) -> None:
        if self._applied:
            step, before = self._applied.pop()
            origins = {step.successor(ref): ref for ref in reversed(list(before.network.refs()))}
            state, text = step.undone(before, self.controller.state)
            self._switch(state, origins.get)
            if text:
                self.controller.notice.say(text)

    def _switch(self, state: ExplorerState, successor: Callable[[TensorId], TensorId | None]) -> None:
        """`successor` gives each present tensor's id in the new state."""
        self._cancel()
        self._saving, controller = "", self.controller
        controller.inputs.carry_over(state, successor)
        controller.switch(state, controller.selected and successor(controller.selected))

    def _replace(self, path: str) -> None:
        """Overwrite the file that the user was asked about, and no other whose name was typed since."""
        self._save(overwrite=path == self._texts["path"])

    def _save(self, *, overwrite: bool) -> None:
        path = self._texts["path"].strip()
        if not Path(path).name.rsplit(".", 1)[0].strip():
            raise GraphLensError(f"Type a name for the file, such as {default_file_name(self._loaded)}.")
        replaces_source = is_source_of(path, self._loaded)
        saved = self._applied[-1].step.repair if self._applied else self.controller.state.model
        saved.save(path, overwrite=overwrite)
        self._saving = literal(path) + ", overwrite=True" * overwrite
        text = f"Saved as {expanded(path).absolute()}"
        if replaces_source:
            self._switch(reloaded(self.controller.state, path, self._loaded), lambda ref: ref)
            self._applied, self._loaded, self._has_replaced_source = [], self.controller.state.loaded, True
            text += ". That is the file that was loaded, so the explorer now shows the new one, and cannot undo."
        self._message = _Message("save", text, is_error=False)


def _loss(state: ExplorerState) -> str:
    """Return what leaves the screen when a repair is applied to this state, if anything does."""
    if not (state.diagnosis or state.alignment):
        return ""
    subject = "diagnosis, with its Causes tab," if state.diagnosis else "comparison with a"
    return f"The {subject} is of the model before this change, and is not shown for the changed one."
