"""Arguments that `compare` and `diagnose` have in common."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np

from ..errors import GraphLensError
from ..execution.inputs import Inputs
from ..formats.pytorch.nesting import mapped
from ..formats.source import is_module


def with_example(inputs: Inputs, samples: Iterable[Inputs] | None) -> tuple[Inputs, Iterable[Inputs] | None]:
    """One set of inputs with which to export a PyTorch module, and the samples, none of them used up."""
    if samples is None:
        return inputs, None
    if isinstance(samples, Mapping | str | np.ndarray) or not isinstance(samples, Iterable):
        raise GraphLensError("samples is an iterable of inputs, such as a list of dicts. Pass one set as inputs=.")
    first = list(islice(rest := iter(samples), 1))
    return next(iter(first), None), chain(first, rest)


def example_for(source: Any, example: Inputs) -> Inputs:
    """a's example as b takes it: for a PyTorch module, with its floats in the dtype of that module's first weight."""
    weights = (each for each in source.parameters() if each.is_floating_point()) if is_module(source) else iter(())
    if (weight := next(weights, None)) is None:
        return example

    def converted(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return weight.new_tensor(value) if value.dtype.kind == "f" else value
        return value.to(weight.dtype) if value.is_floating_point() else value

    return mapped(converted, example)


def for_both(given: Any) -> tuple[Any, Any]:
    """The values for a and b of an argument that is one for both, or a pair."""
    first, second = given if isinstance(given, tuple | list) else (given, given)
    return first, second
