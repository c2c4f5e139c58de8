"""The repairs that were made by clicks, and the Python that makes the same."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ...api.facade import unwrap
from ...api.model import Model, Repair
from ...api.run import Run
from ...graph.records import TensorId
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

    def applied_to(self, state: ExplorerState) -> ExplorerState:
        """Return the state that shows the repaired model, with those of the run's values that still hold."""
        outcome = unwrap(self.repair)
        if state.values is None:
            return ExplorerState(self.repair.model)
        store = carried_over(state.values, partial(outcome.lineage.successor, same_value=True))
        return ExplorerState(self.repair.model, Run(RunValues(outcome.model, store)))


def script(original: Model, steps: Sequence[RepairStep], saving: str = "") -> str:
    """Return the Python that makes these repairs in turn. `saving` has the arguments of a final `save`, if any."""
    code, lines = Code(), list[str]()
    for step in steps:
        model = f"{RESULT}.model" if lines else code.expression(original)
        lines.append(f"{RESULT} = {model}.{step.call(code)}")
    return code.text(*lines, *[f"{RESULT}.save({saving})"] * bool(saving))


def _dict_source(texts: dict[str, str]) -> str:
    return "{" + ", ".join(f"{literal(key)}: {literal(value)}" for key, value in texts.items()) + "}"
