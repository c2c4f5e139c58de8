"""The public face of a model and of its repairs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ..backends.runtime import Python, RuntimeLike
from ..diagram import summary
from ..diagram.diagram import Diagram
from ..diagram.overlay import Heat, Overlay, checked_direction
from ..errors import Advice, GraphLensError
from ..execution.capture import RunArguments
from ..execution.inputs import Inputs
from ..formats import registry, saving
from ..formats.source import Source, is_module
from ..graph import tables
from ..graph.records import Side, Tensor, TensorLike
from ..graph.text import counted, listed, printable
from ..graph.types import Value
from ..hierarchy.costs import MEASURES
from ..model import LoadedModel, RepairedModel
from ..naming.findings import findings_table
from ..naming.lookup import Lookup, lookup
from ..values.statistics import STATISTICS
from .facade import Facade, wrap
from .run import Run, values_for


def load(
    source: Any, *, params: Any = None, format: str | None = None, signature: str | None = None, inputs: Any = None
) -> Model:
    """Open a model from a path, bytes, a binary file, a graph as a dict, or a framework's own object.

    The content decides the format. `params` names a weights file, where it is not the conventional one beside the
    model; `signature` picks the main graph where a file has several. No code from a file is run. A PyTorch module
    is exported, or else traced, with `inputs`, a list or dict of its arguments, which a run takes by default.
    """
    return Model(LoadedModel.read(Source(source, params, signature, inputs), format))


def as_model(source: Any, inputs: Any = None) -> Model:
    """The source, loaded unless it is a Model. `inputs` serve only to export a PyTorch module."""
    return source if isinstance(source, Model) else load(source, inputs=inputs if is_module(source) else None)


def targets() -> pd.DataFrame:
    """The runtimes and converters that `check`, `lookup` and `fix` know, and how each one's behaviour is known."""
    homes = {target.name: format.name for format in registry.FORMATS.values() for target in format.targets}
    rows = (
        (t.name, homes.get(t.name, "any"), any(name_table.call for name_table in t.name_tables), t.evidence, t.summary)
        for t in registry.TARGETS.values()
    )
    return tables.frame(rows, "target", target=object, format=object, lookup=bool, evidence=object, summary=object)


class Model(Facade[LoadedModel]):
    """A model as its file describes it, faults included. It never changes; get one from `load`."""

    @property
    def format(self) -> str:
        return self._inner.format.name

    @property
    def path(self) -> Path | None:
        """The file or folder that it was loaded from, if any."""
        return self._inner.path

    @property
    def tensors(self) -> pd.DataFrame:
        """One row per output slot, by key."""
        return self._tensor_table.copy()

    @property
    def nodes(self) -> pd.DataFrame:
        """One row per node. Inputs and constants are nodes too."""
        table = tables.nodes(self._inner.network)
        groups = list(map(self._inner.drawing.table.name_of, table.index))
        return table.assign(group=pd.Series(groups, table.index, dtype=object))

    @property
    def groups(self) -> pd.DataFrame:
        """One row per scope, repeated block and subgraph, with its parameters and MACs. The whole model is first."""
        return self._inner.drawing.table.frame(self._inner.costs())

    @property
    def edges(self) -> pd.DataFrame:
        """One row per use of a tensor by a node. An undecided use has `candidates` and no `key`."""
        return tables.edges(self._inner.network)

    @property
    def inputs(self) -> pd.DataFrame:
        """One row per input position of the main graph."""
        return tables.ports(self._inner.network, "input")

    @property
    def outputs(self) -> pd.DataFrame:
        """One row per output position of the main graph."""
        return tables.ports(self._inner.network, "output")

    @property
    def graphs(self) -> pd.DataFrame:
        """One row per graph: the main one, subgraphs and function bodies."""
        return tables.graphs(self._inner.network)

    def tensor(self, ref: TensorLike) -> Tensor:
        """The one tensor that a name, `(node, slot)` or Tensor means. Raises AmbiguousName or UnknownName."""
        return self._inner.network.tensor(self._inner.network.ref(ref))

    def find(self, pattern: str) -> pd.DataFrame:
        """The rows of `tensors` whose key, names, op, scope, module or source contains this text, in any case."""
        return tables.tensors(self._inner.network, self._inner.network.names.containing(pattern))

    def input_index(self, name: str) -> int:
        """The position of an input, or -1. Raises AmbiguousName if different tensors answer."""
        return self._inner.network.names.position(name, "input")

    def output_index(self, name: str) -> int:
        """The position of an output, or -1. Raises AmbiguousName if different tensors answer."""
        return self._inner.network.names.position(name, "output")

    def constant(self, ref: TensorLike) -> Value:
        """The stored value of a weight or constant."""
        return self._inner.constant(self._inner.network.ref(ref))

    def run(
        self,
        inputs: Inputs = None,
        *,
        python: Python = None,
        seed: int = 0,
        dims: Mapping[str, int] | None = None,
        only: Iterable[TensorLike] | TensorLike | None = None,
        memory: int | None = None,
        runtime: RuntimeLike = None,
        overrides: Mapping[Any, Any] | None = None,
        disk: int | None = None,
    ) -> Run:
        """Every tensor's value, from a real runtime in a worker process.

        `inputs` is a dict by name, or a list for the inputs without a default. Missing ones are generated from `seed`
        and `dims`, the sizes of symbolic axes. `runtime` is a name or a `Runtime`, and `python` names another
        environment's interpreter. `overrides` maps tensors to the values that their readers get instead. `only` limits
        the tensors kept; `memory` and `disk` are budgets in bytes.
        """
        return Run(self._inner.run(RunArguments(inputs, seed, dims, only, memory, disk, overrides), runtime, python))

    def profile(
        self, inputs: Inputs = None, *, runtime: RuntimeLike = None, dims: Mapping[str, int] | None = None
    ) -> pd.DataFrame:
        """One row per operator of the main graph: its time by the runtime's own profiler, MACs and bytes of output.

        The arguments are those of `run`. A node that the runtime fused into another has no time.
        """
        measured = self._inner.profile(RunArguments(inputs, dims=dims), runtime)
        return self._inner.drawing.table.profile_frame(self._inner.costs(profile=measured), measured.seconds)

    def read_run(self, path: str | os.PathLike[str] | Mapping[Any, Any]) -> Run:
        """Values recorded elsewhere: a saved run, a TVM debug dump, or an .npz or a dict whose keys are tensors.

        The run's `notes` name the keys that are no tensor's, and the values that have another type than declared.
        """
        return Run(self._inner.read_run(path))

    def draw(
        self,
        focus: TensorLike | None = None,
        *,
        radius: int = 2,
        expand: Any = None,
        run: Run | None = None,
        shapes: bool | None = None,
        color: str | pd.Series | None = None,
        direction: str = "TB",
    ) -> Diagram:
        """A Graphviz diagram with a labelled cell per output slot. A large model is folded to an overview.

        `focus` shows the nodes within `radius` steps of a tensor, or the inside of a group. `expand` opens groups:
        scopes, graph ids or tensors, or True for as much as fits. `shapes` shows or hides shape arithmetic. `run` fills
        in shapes. `color` is "parameters", "macs", "memory", "time" (which profiles the model, on the run's inputs if
        there is one), a column of `run.stats`, or a Series of your own numbers or categories by tensor or by group.
        `direction` is "TB" (top to bottom) or "LR" (left to right).
        """
        model, values = self._inner, values_for(self._inner, run)
        view = model.drawing.view(focus, radius, expand, shapes)
        data, flow = model.drawing.user_data(color), checked_direction(direction)
        color = color if isinstance(color, str) else None
        measure = next((measure for measure in MEASURES if measure == color), None)
        if color and not measure and (values is None or color not in STATISTICS):
            problem = f"colouring by {color!r} needs values. Pass run=model.run()."
            choices = f"there is no statistic or cost {color!r}. Choose from {listed([*MEASURES, *STATISTICS], 20)}."
            raise GraphLensError(f"{model.network.label}: {problem if color in STATISTICS else choices}")
        heat = Heat(color, values.statistic(color)) if values and color and not measure else None
        profile = model.profile_like(values) if measure == "time" else None
        costs = model.costs(values, profile) if values or measure else None
        overlay = Overlay(
            values.type if values else None, heat=heat, costs=costs, measure=measure, data=data, direction=flow
        )
        return model.drawing.picture(view, overlay).diagram

    def check(self, target: str | None = None, *, run: Run | None = None, runtime: RuntimeLike = None) -> pd.DataFrame:
        """The problems of names and of loading, one row per cause.

        A `target` adds its own rules, and a `run` what only values show. A `runtime` is asked to load the model, and
        each node that it refuses gets a row. If there is no error then, the model loads.
        """
        return findings_table(self._inner.network, self._inner.check(target, values_for(self._inner, run), runtime))

    def lookup(self, name: str, target: str, side: Side = "output") -> Lookup:
        """What `target` would answer if asked for the input or output `name`."""
        return lookup(self._inner.network, self._inner.findings, name, self._inner.target(target), side)

    def fix(
        self,
        target: str | None = None,
        *,
        choices: Mapping[str, Any] | None = None,
        run: Run | None = None,
        also: Iterable[str] = (),
    ) -> Repair:
        """Mend every error and warning of `check` whose meaning is clear.

        `choices` answers the `unresolved` ones, and `also` names rules whose notes are to be mended too.
        """
        answers = {} if choices is None else dict(choices)
        rules = {also} if isinstance(also, str) else set(also)
        return Repair(self._inner.fix(target, answers, values_for(self._inner, run), rules))

    def rename(self, names: Mapping[Any, str] | None = None, *, nodes: Mapping[Any, str] | None = None) -> Repair:
        """Give tensors new names. `nodes` does so for nodes, each given by its id, its name or one of its tensors."""
        network = self._inner.network
        tensors = {network.ref(tensor): name for tensor, name in dict(names or {}).items()}
        numbered = {network.names.node(node): name for node, name in dict(nodes or {}).items()}
        if len(tensors) + len(numbered) < len(names or ()) + len(nodes or ()):
            raise GraphLensError(f"{network.label}: one tensor or node is given two new names.")
        return Repair(self._inner.rename(tensors, numbered))

    def extract(
        self,
        outputs: Iterable[TensorLike] | TensorLike,
        inputs: Iterable[TensorLike] | TensorLike | None = None,
        *,
        run: Run | None = None,
    ) -> Model:
        """The part of the main graph that computes `outputs` from `inputs` and whatever else they need.

        With a `run`, its values become the inputs' defaults, so the saved part is a reproduction that runs by itself.
        """
        ends, starts = (
            self._inner.network.names.resolve_all(() if given is None else given) for given in (outputs, inputs)
        )
        return Model(self._inner.extract(ends, starts, values_for(self._inner, run)))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model, and the weight files that it needs, unless they would not read back as this model."""
        self._inner.require_writable()
        saving.save(self._inner.format, self._inner.document, path, overwrite=overwrite)

    def __repr__(self) -> str:
        return summary.as_text(self._inner.summary)

    def _repr_html_(self) -> str:
        return summary.as_html(self._inner.summary)

    @cached_property
    def _tensor_table(self) -> pd.DataFrame:
        return tables.tensors(self._inner.network)


class Repair(Facade[RepairedModel]):
    """A new model, the changes that led to it, and what is still open. The original is untouched."""

    @property
    def model(self) -> Model:
        return wrap(Model, self._inner.model)

    @property
    def changes(self) -> pd.DataFrame:
        """One row per edit. Keys are the original model's."""
        columns = {"action": object, "graph": "int64", "key": object, "old": object, "new": object, "rule": object}
        return tables.frame(self._inner.changes, **columns)

    @property
    def unresolved(self) -> pd.DataFrame:
        """What was not mended. To settle a row, pass `fix` one of its candidates: `choices={id: candidate}`."""
        columns = dict.fromkeys(("id", "rule", "severity", "message", "candidates"), object)
        return tables.frame(((*q[:3], q.explained(), q.candidates) for q in self._inner.unresolved), "id", **columns)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the new model, unless an error is unresolved."""
        if errors := [question for question in self._inner.unresolved if question.severity == "error"]:
            raise GraphLensError(
                f"{path}: not saved, with {counted(len(errors), 'error')} unresolved.",
                Advice(
                    f"{errors[0].explained()} See repair.unresolved, and pass fix() your choices.",
                    screen=f"{errors[0].message} Press Preview repair under Problems, and answer its questions.",
                ),
            )
        self.model.save(path, overwrite=overwrite)

    def __repr__(self) -> str:
        changes, unresolved = self._inner.changes, self._inner.unresolved
        label = self._inner.model.network.label
        lines = [f"Repair of {label}: {counted(len(changes), 'change')}, {len(unresolved)} unresolved"]
        lines += [f"  {change}" for change in changes[:10]] + ["  ... see .changes"] * (len(changes) > 10)
        lines += [f"  {text}" for text in self._inner.redirections[:10]]
        lines += [f"  {question.line()}" for question in unresolved[:10]] + ["  ... see .unresolved"] * (
            len(unresolved) > 10
        )
        return "\n".join(map(printable, lines))
