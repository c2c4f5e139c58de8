"""Arguments that `compare` and `diagnose` have in common."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np

from ..errors import GraphLensError
from ..execution.inputs import Inputs


def with_example(inputs: Inputs, samples: Iterable[Inputs] | None) -> tuple[Inputs, Iterable[Inputs] | None]:
    """One set of inputs with which to export a PyTorch module, and the samples, none of them used up."""
    if samples is None:
        return inputs, None
    if isinstance(samples, Mapping | str | np.ndarray) or not isinstance(samples, Iterable):
        raise GraphLensError("samples is an iterable of inputs, such as a list of dicts. Pass one set as inputs=.")
    first = list(islice(rest := iter(samples), 1))
    return next(iter(first), None), chain(first, rest)


def for_both(given: Any) -> tuple[Any, Any]:
    """The values for a and b of an argument that is one for both, or a pair."""
    first, second = given if isinstance(given, tuple | list) else (given, given)
    return first, second
