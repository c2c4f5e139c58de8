"""The public face of a comparison."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from ..backends.runtime import Python, RuntimeLike
from ..comparison.changes.changes import unmatched
from ..comparison.compare import CompareArguments, compare_models
from ..comparison.compared_model import ComparedModel
from ..comparison.display.tables import changes_table, ports_table, samples_table, tensors_table
from ..comparison.result import ComparisonResult
from ..diagram.diagram import Diagram
from ..diagram.overlay import Overlay, checked_direction
from ..errors import GraphLensError
from ..execution.inputs import Inputs
from ..graph.records import Tensor, TensorId, TensorLike
from ..graph.tables import frame
from ..graph.text import listed
from ..hierarchy.costs import MEASURES
from ..ports.repair import repair_ports
from ..programs.calls.comparison import Programs
from ..programs.samples import compare_samples, with_sizes
from ..programs.sources import example_for
from ..values.statistics import STATISTICS
from .arguments import checked_samples, for_both, model_source, recordings
from .facade import Facade, unwrap, wrap
from .model import Model, Repair, as_model
from .recording import Recording
from .run import Run


def compare(
    a: Any,
    b: Any,
    *,
    inputs: Inputs = None,
    samples: Iterable[Inputs] | Recording | None = None,
    run: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    dims: Mapping[str, int] | None = None,
    python: Python | tuple[Python, Python] = None,
    runtime: RuntimeLike | tuple[RuntimeLike, RuntimeLike] = None,
    resize: bool = False,
) -> Comparison:
    """Match the tensors of two runs, models or recordings, and find where b parts from a.

    Models are run only given `inputs` (named as in a), `samples` (an iterable of those, read once, or a
    recording), a `runtime` or `run=True`; b then gets a's inputs. `resize` also runs them at other sizes of each
    symbolic axis. One side may be a dict of values that were recorded from the other's model.
    By default each tensor is judged at its own scale and precision. Given `rtol` or `atol`, all elements must keep
    |a - b| <= atol + rtol * |a|. `python` and `runtime` are each one for both sides, or a pair.
    """
    runs, samples = run or _is_values(a) or _is_values(b), checked_samples(samples)
    arguments = CompareArguments(inputs, samples, runs, rtol, atol, dims, for_both(python), for_both(runtime))
    result: ComparisonResult
    if calls := recordings(
        a, b, inputs=inputs, samples=samples, dims=dims, python=python, runtime=runtime, resize=resize
    ):
        result = Programs(*calls, arguments).compared()
    elif samples is None and not resize:
        result = with_sizes(compare_models(*_sides(a, b, inputs), arguments))
    elif any(isinstance(side, Run) or _is_values(side) for side in (a, b)):
        raise GraphLensError("samples= and resize= give the inputs of two models. They go with no run.")
    else:
        result = compare_samples(model_source(a), model_source(b), arguments, resize)
    for doubt in result.warnings:
        warnings.warn(doubt, stacklevel=2)
    return Comparison(result)


def _sides(a: Any, b: Any, example: Inputs) -> tuple[ComparedModel, ComparedModel]:
    if _is_values(a) and _is_values(b):
        raise GraphLensError("Both sides are dicts, so neither has a model. Pass model.read_run(values) for one.")
    if _is_values(a):
        return _sides(b, a, example)[::-1]
    left = _side(a, example)
    return left, left.with_run(left.model.read_run(b)) if _is_values(b) else _side(b, example_for(b, example))


def _side(given: Any, example: Inputs) -> ComparedModel:
    if isinstance(given, Run):
        return ComparedModel(unwrap(given).model, unwrap(given))
    return ComparedModel(unwrap(as_model(given, example)), None)


def _is_values(given: Any) -> bool:
    """A dict may be a parsed JSON graph too, which has dicts for its graph or its nodes."""
    if not isinstance(given, Mapping):
        return False
    firsts = (value[0] if isinstance(value, list) and value else value for value in given.values())
    return not any(isinstance(first, Mapping) for first in firsts)


class Comparison(Facade[ComparisonResult]):
    """Two models or runs, a and b, tensor by tensor. Get one from `compare`."""

    @property
    def tensors(self) -> pd.DataFrame:
        """One row per matched pair, in b's order. With values it has their errors, and inserted nodes at fault."""
        return tensors_table(self._inner)

    @property
    def unmatched(self) -> pd.DataFrame:
        """The tensors that have no counterpart. `side` is "a" or "b"."""
        return frame(unmatched(self._inner.matching), side=object, key=object, op=object)

    @property
    def inputs(self) -> pd.DataFrame:
        """Which input is which, by what it does. `status` is same, moved, renamed, swapped, dropped or added."""
        return ports_table(self._inner, "input")

    @property
    def outputs(self) -> pd.DataFrame:
        """The same for outputs."""
        return ports_table(self._inner, "output")

    @property
    def changes(self) -> pd.DataFrame:
        """What differs in the graph and the weights, with `old` and `new`. It needs no run."""
        return changes_table(self._inner)

    @property
    def samples(self) -> pd.DataFrame:
        """One row per sample or pair of calls: its verdict, its worst output's error, and the shapes of a's inputs."""
        return samples_table(self._inner)

    @property
    def agrees(self) -> bool | None:
        """Whether b gives a's values under a's names.

        None if nothing speaks against that, but the models were not run or their outputs were not compared.
        """
        return self._inner.agrees

    @property
    def outputs_agree(self) -> bool | None:
        """Whether the outputs agree, whatever happens inside. None without runs, or if b lacks one of a's."""
        return self._inner.outputs_agree

    @property
    def first_divergence(self) -> Tensor | None:
        """The first operator output of b that is beyond the tolerance. See its `explanation`."""
        return self._blamed(self._inner.blame.first_divergence if self._inner.blame else None)

    @property
    def culprit(self) -> Tensor | None:
        """The operator output of b at which most error is added. See its `explanation`."""
        return self._blamed(self._inner.blame.culprit if self._inner.blame else None)

    def fix(self) -> Repair:
        """Give b's inputs and outputs a's names and order. What b's format cannot hold is in `unresolved`."""
        return Repair(repair_ports(self._inner.ports))

    def draw(
        self,
        focus: TensorLike | None = None,
        *,
        radius: int = 2,
        expand: Any = None,
        color: str | pd.Series | None = None,
        direction: str = "TB",
    ) -> Diagram:
        """Model b, coloured by relative error or, without values, with its changes marked. See `Model.draw`.

        `color` is "error", "changes", or anything that `Model.draw` takes. Statistics are those of b's values.
        """
        inner, b = self._inner, self._inner.b
        color = ("error" if inner.blame else "changes") if color is None else color
        name = color if isinstance(color, str) else None
        if name and name not in (names := ["error", "changes", *MEASURES, *STATISTICS]):
            raise GraphLensError(f"{b.network.label}: cannot colour by {name!r}. Choose from {listed(names, 20)}.")
        if name in ("error", *STATISTICS) and not inner.blame:
            raise GraphLensError(f"{b.network.label}: colouring by {name!r} needs values. Compare with run=True.")
        if name not in ("error", "changes"):
            run = wrap(Run, b.run) if b.run else None
            model = wrap(Model, b.model)
            return model.draw(focus, radius=radius, expand=expand, run=run, color=color, direction=direction)
        heat, marks = (inner.heat, {}) if name == "error" else (None, inner.marks)
        overlay = Overlay(b.type, heat=heat, marks=marks, direction=checked_direction(direction))
        return b.model.drawing.picture(b.model.drawing.view(focus, radius, expand, None), overlay).diagram

    def __bool__(self) -> bool:
        """Whether `agrees` is True, so that `assert gl.compare(...)` is a test."""
        return self.agrees is True

    def __repr__(self) -> str:
        return self._inner.verdict.text()

    def _repr_html_(self) -> str:
        return self._inner.verdict.html()

    def _blamed(self, ref: TensorId | None) -> Tensor | None:
        return self._inner.b.network.tensor(ref, self._inner.blame.explain(ref)) if ref and self._inner.blame else None
