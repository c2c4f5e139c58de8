"""The repairs that were made by clicks, and the Python that makes the same."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ...api.comparison import Comparison
from ...api.facade import unwrap
from ...api.model import Model, Repair
from ...api.run import Run
from ...graph.network import Network
from ...graph.records import TensorId
from ...graph.text import counted
from ...naming.plan import Change
from ...values.carrying import carried_over
from ...values.run import RunValues
from ..base.code import RESULT, Code, literal
from ..state import ExplorerState


class RepairStep(NamedTuple):
    """A repair, and the method of `Model` that makes it, with its arguments as Python source."""

    repair: Repair
    method: str
    arguments: list[str]
    run: Run | None = None
    """The run to pass as well, if the repair would differ without it."""
    comparison: Comparison | None = None
    """The comparison whose method it is, if it is not the model's."""

    @classmethod
    def fixing(cls, state: ExplorerState, target: str | None, choices: dict[str, str], also: list[str]) -> RepairStep:
        """Repair the state's model. The arguments are those of `Model.fix`."""
        fix = partial(state.model.fix, target, choices=choices, also=also)
        repair = fix(run=state.run)
        needs_run = state.run and unwrap(repair).changes != unwrap(fix()).changes
        arguments = [target and literal(target), choices and f"choices={_dict_source(choices)}"]
        arguments += [f"also=[{literal(rule)}]" for rule in also]
        return cls(repair, "fix", [text for text in arguments if text], state.run if needs_run else None)

    @classmethod
    def renaming(cls, state: ExplorerState, names: dict[TensorId, str]) -> RepairStep:
        """Give tensors of the state's model new names."""
        by_key = {state.network.key(ref): name for ref, name in names.items()}
        return cls(state.model.rename(by_key), "rename", [_dict_source(by_key)])

    def call(self, code: Code) -> str:
        """Return the call as Python source, such as `fix("coreml")`."""
        run = [f"run={code.expression(self.run)}"] if self.run else []
        return f"{self.method}({', '.join([*self.arguments, *run])})"

    def successor(self, ref: TensorId | None) -> TensorId | None:
        """Return the repaired model's id for a tensor of the original, or None if it is gone."""
        return ref and unwrap(self.repair).lineage.successor(ref)

    def written_name(self, original: Network, change: Change) -> str | None:
        """Return a change's new name as callers will find it. MXNet, for one, adds a suffix to the name of the node."""
        is_port = original.names_follow_nodes and change.action in ("rename input", "rename output")
        refs = original.names.find(change.key) if is_port and change.key else []
        new = self.successor(refs[0]) if len(refs) == 1 else None
        return unwrap(self.repair).model.network.slot(new).name if new else change.new

    def applied_to(self, state: ExplorerState) -> ExplorerState:
        """Return the state that shows the repaired model, with those of the run's values that still hold."""
        outcome = unwrap(self.repair)
        data = state.data and state.data.carried_over(state.network, self.successor)
        if state.values is None:
            return ExplorerState(self.repair.model, data=data)
        store = carried_over(state.values, partial(outcome.lineage.successor, same_value=True))
        return ExplorerState(self.repair.model, Run(RunValues(outcome.model, store)), data=data)

    def undone(self, before: ExplorerState, now: ExplorerState) -> tuple[ExplorerState, str]:
        """Return the state from `before` this repair, with any run that was made since, and what to tell the user."""
        if (
            self.comparison is not None
            or now.values is None
            or (before.values and before.values.store.folder == now.values.store.folder)
        ):
            return before, ""
        successor = partial(unwrap(self.repair).lineage.successor, same_value=True)
        origins = {new: ref for ref in before.network.refs() if (new := successor(ref))}
        store = carried_over(now.values, origins.get)
        store.otherwise = "the run was made with a repair that changed it, and that repair was undone"
        text = "The values are still those of the run made after the repair"
        if lost := len(now.values.store.values) - len(store.values):
            text += f", except for {counted(lost, 'tensor')} that the repair added or changed"
        return replace(before, run=Run(RunValues(before.loaded, store)), comparison=None, profile=None), f"{text}."


def script(original: Model, steps: Sequence[RepairStep], saving: str = "") -> str:
    """Return the Python that makes these repairs in turn. `saving` has the arguments of a final `save`, if any."""
    code, lines = Code(), list[str]()
    for step in steps:
        if step.comparison is not None:
            subject = code.expression(step.comparison)
        else:
            subject = f"{RESULT}.model" if lines else code.expression(original)
        lines.append(f"{RESULT} = {subject}.{step.call(code)}")
    return code.text(*lines, *[f"{RESULT}.save({saving})"] * bool(saving))


def _dict_source(texts: dict[str, str]) -> str:
    return "{" + ", ".join(f"{literal(key)}: {literal(value)}" for key, value in texts.items()) + "}"
