"""Model and load: the one place that joins the parts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from .diagram import summary
from .diagram.diagram import Diagram
from .diagram.drawing import Drawing
from .diagram.overlay import Heat, Overlay
from .errors import GraphLensError, ValueUnavailable
from .formats import registry, saving
from .formats.base import Document, Format
from .formats.recordings import read_values
from .formats.source import Source
from .graph import tables
from .graph.records import Side, Tensor, TensorLike
from .graph.text import counted, printable
from .graph.types import Value
from .naming import repair
from .naming.check import Observed, check
from .naming.findings import Finding, findings_table
from .naming.lookup import Lookup, lookup
from .naming.targets import Target
from .values.capture import capture
from .values.fingerprint import Fingerprint, fingerprint, mismatch
from .values.inputs import Inputs
from .values.run import Run


def load(source: Any, *, params: Any = None, format: str | None = None, signature: str | None = None) -> Model:
    """Open a model from a path, bytes, a binary file, a graph as a dict, or a framework's own object.

    The content decides the format. `params` names a weights file, where it is not the conventional one beside the
    model; `signature` picks the main graph where a file has several. No code from the model is run.
    """
    given = Source(source, params, signature)
    return Model(*registry.read(given, format), given.path)


def as_model(source: Any) -> Model:
    return source if isinstance(source, Model) else load(source)


def targets() -> pd.DataFrame:
    """The runtimes and converters that `check`, `lookup` and `fix` know, and how each one's behaviour is known."""
    homes = {target.name: format.name for format in registry.FORMATS.values() for target in format.targets}
    rows = (
        (t.name, homes.get(t.name, "any"), any(keying.call for keying in t.keyings), t.evidence, t.summary)
        for t in registry.TARGETS.values()
    )
    return tables.frame(rows, "target", target=object, format=object, lookup=bool, evidence=object, summary=object)


class Model:
    """A model as its file describes it, faults included. It never changes; get one from `load`."""

    def __init__(self, format: Format, document: Document, path: Path | None = None) -> None:
        self._path = path
        self._format = format
        self._document = document
        self._network = document.network

    @property
    def format(self) -> str:
        return self._format.name

    @property
    def path(self) -> Path | None:
        """The file or folder that it was loaded from, if any."""
        return self._path

    @property
    def tensors(self) -> pd.DataFrame:
        """One row per output slot, by key."""
        return self._tensor_table.copy()

    @property
    def nodes(self) -> pd.DataFrame:
        """One row per node. Inputs and constants are nodes too."""
        return tables.nodes(self._network)

    @property
    def edges(self) -> pd.DataFrame:
        """One row per use of a tensor by a node. An undecided use has `candidates` and no `key`."""
        return tables.edges(self._network)

    @property
    def inputs(self) -> pd.DataFrame:
        """One row per input position of the main graph."""
        return tables.ports(self._network, "input")

    @property
    def outputs(self) -> pd.DataFrame:
        """One row per output position of the main graph."""
        return tables.ports(self._network, "output")

    @property
    def graphs(self) -> pd.DataFrame:
        """One row per graph: the main one, subgraphs and function bodies."""
        return tables.graphs(self._network)

    def tensor(self, ref: TensorLike) -> Tensor:
        """The one tensor that a name, `(node, slot)` or Tensor means. Raises AmbiguousName or UnknownName."""
        return self._network.tensor(self._network.ref(ref))

    def find(self, pattern: str) -> pd.DataFrame:
        """The rows of `tensors` whose key, name, node name or op contains this text, in any letter case."""
        return tables.tensors(self._network, self._network.names.containing(pattern))

    def input_index(self, name: str) -> int:
        """The position of an input, or -1. Raises AmbiguousName if different tensors answer."""
        return self._network.names.position(name, "input")

    def output_index(self, name: str) -> int:
        """The position of an output, or -1. Raises AmbiguousName if different tensors answer."""
        return self._network.names.position(name, "output")

    def constant(self, ref: TensorLike) -> Value:
        """The stored value of a weight or constant."""
        ref = self._network.ref(ref)
        if self._network.nodes[ref[0]].kind != "constant":
            raise ValueUnavailable(
                f"{self._network.label}: {self._network.key(ref)!r} has no stored value. Get it from model.run() or, "
                "if it is a weight, load the model with its weights file."
            )
        return self._document.constant(ref)

    def run(
        self,
        inputs: Inputs = None,
        *,
        python: str | os.PathLike[str] | None = None,
        seed: int = 0,
        dims: Mapping[str, int] | None = None,
        only: Iterable[TensorLike] | TensorLike | None = None,
        memory: int | None = None,
    ) -> Run:
        """Every tensor's value, from the real runtime in a worker process.

        `inputs` is a dict by name, or a list for the inputs without a default. Missing ones are generated from `seed`
        and `dims`, the sizes of symbolic axes. `python` names another environment's interpreter, `only` limits the
        tensors kept, and `memory` is a budget in bytes.
        """
        return Run(self, capture(self._document, inputs, python=python, seed=seed, dims=dims, only=only, memory=memory))

    def read_run(self, path: str | os.PathLike[str]) -> Run:
        """Values recorded elsewhere: a saved run, a TVM debug dump, or an .npz whose names are tensors."""
        return Run(self, read_values(self._format, self._document, Source(path), self._fingerprint))

    def draw(
        self,
        focus: TensorLike | None = None,
        *,
        radius: int = 2,
        expand: Any = None,
        run: Run | None = None,
        shapes: bool | None = None,
        color: str | None = None,
    ) -> Diagram:
        """A Graphviz diagram with a labelled cell per output slot. A large model is folded to an overview.

        `focus` shows the nodes within `radius` steps of a tensor. `expand` opens groups: scopes, graph ids or tensors,
        or True for as much as fits. `shapes` shows or hides shape arithmetic. `run` fills in shapes, and `color` names
        the column of `run.stats` to colour by.
        """
        run = self._adopt(run)
        if color and run is None:
            raise GraphLensError(f"{self._network.label}: colouring by {color!r} needs values. Pass run=model.run().")
        heat = Heat(color, run._statistic(color)) if run and color else None
        overlay = Overlay(run._type if run else None, heat=heat)
        return self._drawing.picture(self._drawing.view(focus, radius, expand, shapes), overlay).diagram

    def check(self, target: str | None = None, *, run: Run | None = None) -> pd.DataFrame:
        """The naming problems, one row per cause. A `target` adds its own rules, and a `run` what only values show."""
        return findings_table(self._network, self._check(target, run))

    def lookup(self, name: str, target: str, side: Side = "output") -> Lookup:
        """What `target` would answer if asked for the input or output `name`."""
        return lookup(self._network, self._findings, name, self._target(target), side)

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
        return Repair(self, repair.fix(self._document, self._targets(target), answers, self._observed(run), rules))

    def rename(self, names: Mapping[Any, str] | None = None, *, nodes: Mapping[Any, str] | None = None) -> Repair:
        """Give tensors new names. `nodes` does so for nodes, each given by its id, its name or one of its tensors."""
        network = self._network
        tensors = {network.ref(tensor): name for tensor, name in dict(names or {}).items()}
        numbered = {network.names.node(node): name for node, name in dict(nodes or {}).items()}
        if len(tensors) + len(numbered) < len(names or ()) + len(nodes or ()):
            raise GraphLensError(f"{network.label}: one tensor or node is given two new names.")
        return Repair(self, repair.rename(self._document, self._targets(None), tensors, numbered))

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
        network = self._network
        if self._format.extract is None:
            raise GraphLensError(f"{network.label}: parts cannot be cut out of {self._format.title} models.")
        run = self._adopt(run)
        ends, starts = (network.names.resolve_all(() if given is None else given) for given in (outputs, inputs))
        return Model(self._format, self._format.extract(self._document, ends, starts, run))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model, and the weight files that it needs, unless they would not read back as this model."""
        saving.save(self._format, self._document, path, overwrite=overwrite)

    def __repr__(self) -> str:
        return summary.as_text(self._summary())

    def _repr_html_(self) -> str:
        return summary.as_html(self._summary())

    def _summary(self) -> list[tuple[str, str]]:
        return summary.summary_lines(self._network, self._format.title, self._document.facts)

    def _fingerprint(self) -> Fingerprint:
        return fingerprint(self._network, self._document.constant, self._format.checkpoint(self._document))

    def _adopt(self, run: Run | None) -> Run | None:
        """A run of another load of the same model is as good as one of this."""
        if not isinstance(run, Run | None):
            raise TypeError(f"run is what model.run() or model.read_run() gives, not {type(run).__name__}.")
        if run is None or run._network is self._network:
            return run
        if differs := mismatch(run._model._fingerprint(), self._fingerprint()):
            raise GraphLensError(
                f"{self._network.label}: this run belongs to another model, {run._network.label}, whose {differs}."
            )
        return Run(self, run._store)

    def _target(self, name: str) -> Target:
        return registry.target_for(self._format, name, self._network.label)

    def _targets(self, name: str | None) -> list[Target]:
        return list(dict.fromkeys([*self._format.targets, *([] if name is None else [self._target(name)])]))

    def _observed(self, run: Run | None) -> Observed | None:
        run = self._adopt(run)
        return run._shape if run else None

    def _check(self, target: str | None, run: Run | None) -> list[Finding]:
        if target is None and run is None:
            return self._findings
        return check(self._document, self._targets(target), self._observed(run))

    @cached_property
    def _findings(self) -> list[Finding]:
        return check(self._document, self._targets(None))

    @cached_property
    def _tensor_table(self) -> pd.DataFrame:
        return tables.tensors(self._network)

    @cached_property
    def _drawing(self) -> Drawing:
        return Drawing(self._network, self._document.constant)


class Repair:
    """A new model, the changes that led to it, and what is still open. The original is untouched."""

    def __init__(self, original: Model, outcome: repair.Outcome[Document]) -> None:
        self._outcome = outcome
        self._model = Model(original._format, outcome.document) if outcome.changes else original

    @property
    def model(self) -> Model:
        return self._model

    @property
    def changes(self) -> pd.DataFrame:
        """One row per edit. Keys are the original model's."""
        columns = {"action": object, "graph": "int64", "key": object, "old": object, "new": object, "rule": object}
        return tables.frame(self._outcome.changes, **columns)

    @property
    def unresolved(self) -> pd.DataFrame:
        """What was not mended. To settle a row, pass `fix` one of its candidates: `choices={id: candidate}`."""
        columns = dict.fromkeys(("id", "rule", "severity", "message", "candidates"), object)
        return tables.frame(self._outcome.unresolved, "id", **columns)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the new model, unless an error is unresolved."""
        if errors := [question for question in self._outcome.unresolved if question.severity == "error"]:
            raise GraphLensError(
                f"{path}: not saved, with {counted(len(errors), 'error')} unresolved. {errors[0].message} "
                "See repair.unresolved, and pass fix() your choices."
            )
        self._model.save(path, overwrite=overwrite)

    def __repr__(self) -> str:
        changes, unresolved = self._outcome.changes, self._outcome.unresolved
        label = self._model._network.label
        lines = [f"Repair of {label}: {counted(len(changes), 'change')}, {len(unresolved)} unresolved"]
        lines += [f"  {change}" for change in changes[:10]] + ["  ... see .changes"] * (len(changes) > 10)
        lines += [f"  {question}" for question in unresolved[:10]] + ["  ... see .unresolved"] * (len(unresolved) > 10)
        return "\n".join(map(printable, lines))
