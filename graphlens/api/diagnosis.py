"""The public face of a diagnosis, of its remedies and of its reproducers."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from ..backends.registry import BACKENDS
from ..backends.runtime import Runtime, RuntimeLike
from ..diagnosis import summary
from ..diagnosis.diagnose import DiagnoseArguments
from ..diagnosis.metrics import ErrorFunction
from ..diagnosis.remedy.reproducer import FaultyPart
from ..diagnosis.result import DiagnosisResult
from ..execution.inputs import Inputs
from ..execution.progress import progress_bar
from ..graph.tables import frame
from ..graph.text import counted
from ..model import LoadedModel
from ..programs.calls.diagnosis import diagnose_calls
from ..programs.samples import diagnose_samples
from ..remedies import summary as remedy_summary
from ..remedies.remedy import MeasuredRemedy, best_remedy
from .arguments import checked_samples, for_both, model_source, recordings
from .comparison import Comparison
from .facade import Facade, wrap
from .model import Model
from .recording import Recording


def diagnose(
    a: Any,
    b: Any,
    *,
    inputs: Inputs = None,
    samples: Iterable[Inputs] | Recording | None = None,
    metric: str | ErrorFunction | None = None,
    dims: Mapping[str, int] | None = None,
    runtime: RuntimeLike | tuple[RuntimeLike, RuntimeLike] = None,
    resize: bool = False,
) -> Diagnosis:
    """Find by experiment what makes b's outputs differ from a's. b is another model, or a `Runtime` for the same one.

    `samples` is an iterable of what `inputs` takes, and is read once. `metric` is "l2", "cosine", "kl", "top1", or a
    function that takes two lists of outputs and gives an error; errors are its mean over the samples. By default it is
    KL divergence where the outputs are plainly logits, and else the worst output's relative L2. `runtime` is one for
    both models, or a pair.

    `samples` may be a recording, and so may a and b: then the first call that differs is diagnosed. `resize` also
    tries other sizes of each symbolic axis.
    """
    if isinstance(b, str) and b in BACKENDS and not os.path.lexists(b):
        b = Runtime(b)
    arguments = DiagnoseArguments(inputs, checked_samples(samples), metric, dims, for_both(runtime))
    if calls := recordings(a, b, inputs=inputs, samples=samples, dims=dims, runtime=runtime, resize=resize):
        with _progress_bar() as progress:
            return Diagnosis(diagnose_calls(*calls, arguments, progress))
    left, right = model_source(a), b if isinstance(b, Runtime) else model_source(b)
    if isinstance(left, LoadedModel) and isinstance(right, LoadedModel) and not isinstance(b, Model):
        right.workers = left.workers  # Nobody else has this model, and one process can run both.
    with _progress_bar() as progress:
        return Diagnosis(diagnose_samples(left, right, arguments, resize, progress))


def _progress_bar() -> Any:
    return progress_bar("Diagnosing", "experiments")


class Diagnosis(Facade[DiagnosisResult]):
    """The causes of the difference between a's outputs and b's. Get one from `diagnose`."""

    @property
    def causes(self) -> pd.DataFrame:
        """Worst first, by a's tensor and node. `error_alone` is at the outputs, with only this difference applied."""
        network = self._inner.a.network
        rows = (
            (network.key(c.tensor_a), node.name, node.op, "/".join(node.scope),
             c.kind, c.error_alone, c.share, c.explanation)
            for c in self._inner.causes
            for node in [network.nodes[c.tensor_a[0]]]
        )  # fmt: skip
        texts = dict.fromkeys(("key", "name", "op", "scope", "kind"), object)
        return frame(rows, **texts, error_alone=float, share=float, explanation=object)

    @property
    def error(self) -> float:
        """Of b as it is. Infinite if b fails, or gives other shapes, NaN or Inf."""
        return self._inner.error if self._inner.error_by_name is None else self._inner.error_by_name

    @property
    def is_estimate(self) -> bool:
        """Whether no experiment was possible, so that the causes are hints, with no `error_alone` or `share`."""
        return self._inner.is_estimate

    @property
    def comparison(self) -> Comparison:
        """The comparison of a and b on the same samples. It has no values if b's runtime refuses the model."""
        return wrap(Comparison, self._inner.comparison)

    def remedy(self, *, nodes: int | None = None, error: float | None = None, size: float | None = None) -> Remedy:
        """The least error found within a `size` in bytes, or the smallest model found that reaches an `error`.

        Those may use any setting of b's quantiser. With `nodes`, it only restores nodes, and at most so many. With no
        argument it undoes every cause or, in a quantised or float16 model, nine tenths of the error within a's size.
        Raises GraphLensError if no model is as small as `size`.
        """
        with _progress_bar() as progress:
            return Remedy(best_remedy(self._inner, nodes, error, size, progress))

    def reproducer(self, cause: int = 0) -> Reproducer:
        """The smallest model found that shows the cause in this row of `causes`, with its inputs."""
        with _progress_bar() as progress:
            return Reproducer(self._inner.reproducer(cause, progress))

    def __repr__(self) -> str:
        return summary.text(self._inner)

    def _repr_html_(self) -> str:
        return summary.html(self._inner)


class Remedy(Facade[MeasuredRemedy]):
    """A way to bring b's outputs closer to a's. Get one from `Diagnosis.remedy`."""

    @property
    def exclude(self) -> list[str]:
        """Node names for the format's own tool, such as `nodes_to_exclude`, `IgnoredScope` or `denylisted_nodes`."""
        return list(self._inner.exclude)

    @property
    def disable(self) -> list[str]:
        """Pass names, for onnxruntime's `disabled_optimizers`."""
        return list(self._inner.disable)

    @property
    def error(self) -> float:
        """Measured on the samples with the remedy applied. NaN where the diagnosis is an estimate."""
        return self._inner.after.error

    @property
    def size(self) -> int | None:
        """The bytes of `model` when it is saved. With no model it is an estimate, or None if b cannot be saved."""
        return self._inner.after.size

    @property
    def seconds(self) -> float:
        """The measured time of one inference in an optimised onnxruntime session. NaN if there is none to time."""
        return self._inner.after.seconds

    @property
    def actions(self) -> pd.DataFrame:
        """In the order applied, with the names of their `nodes`. `bytes` and `error` are the model's after each."""
        return frame(self._inner.actions, action=object, nodes=object, bytes="Int64", error=float)

    @property
    def model(self) -> Model | None:
        """The model that was measured. None unless a and b are two ONNX models."""
        return wrap(Model, self._inner.model) if self._inner.model else None

    @property
    def code(self) -> str:
        """Python that applies it with the format's own quantiser or runtime."""
        return self._inner.code

    def __repr__(self) -> str:
        return remedy_summary.text(self._inner)


class Reproducer(Facade[FaultyPart]):
    """A small model that shows a fault, for a bug report. Get one from `Diagnosis.reproducer`."""

    @property
    def model(self) -> Model:
        return wrap(Model, self._inner.model)

    @property
    def inputs(self) -> dict[str, Any]:
        """By name. They are values from inside the whole model."""
        return dict(self._inner.inputs)

    @property
    def expected(self) -> list[Any]:
        """The outputs that a gives for those."""
        return list(self._inner.expected)

    @property
    def error(self) -> float:
        """The relative error of the outputs that it gives instead. Infinite if it fails."""
        return self._inner.error

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a folder with the model, its inputs, the expected outputs and a script that needs no graphlens."""
        self._inner.save(path, overwrite=overwrite)

    def __repr__(self) -> str:
        nodes = sum(node.kind == "op" for node in self._inner.model.network.nodes)
        return f"<graphlens.Reproducer of {counted(nodes, 'node')}, with an error of {self.error:.3g}>"
