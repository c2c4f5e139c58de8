"""Arguments that `compare` and `diagnose` have in common."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..errors import GraphLensError
from ..formats.source import is_module
from ..graph.text import listed
from ..programs.sources import ModelSource
from ..recording.recorded import RecordedCalls
from .facade import unwrap
from .model import as_model
from .recording import Recording


def model_source(given: Any) -> ModelSource:
    """The loaded model or, since its graph depends on its inputs, a PyTorch module as it is."""
    return given if is_module(given) else unwrap(as_model(given))


def checked_samples(samples: Any) -> Any:
    """An iterable of inputs, a recording's calls, or None."""
    if isinstance(samples, Recording):
        return unwrap(samples)
    if isinstance(samples, Mapping | str | np.ndarray) or not isinstance(samples, Iterable | None):
        raise GraphLensError("samples is an iterable of inputs, such as a list of dicts. Pass one set as inputs=.")
    return samples


def recordings(a: Any, b: Any, **options: Any) -> tuple[RecordedCalls, RecordedCalls] | None:
    """The calls of both sides, if they are recordings. Those have their inputs and runtimes, so no `options` apply."""
    if isinstance(a, Recording) != isinstance(b, Recording):
        raise GraphLensError(
            "Only one side is a recording. Record the other program too, or pass two models and samples=recording."
        )
    if not isinstance(a, Recording):
        return None
    if given := [name for name, value in options.items() if value is not None and value is not False]:
        raise GraphLensError(
            f"Recordings have their own inputs and runtimes. Leave {listed(given)} out, or pass two models and "
            "samples=recording."
        )
    return unwrap(a), unwrap(b)


def for_both(given: Any) -> tuple[Any, Any]:
    """The values for a and b of an argument that is one for both, or a pair."""
    first, second = given if isinstance(given, tuple | list) else (given, given)
    return first, second
