"""The models of `compare` and `diagnose` for many samples. A file has one, and a PyTorch module may need several."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..execution.inputs import Inputs
from ..formats import registry
from ..formats.pytorch.nesting import mapped
from ..formats.source import Source, is_module
from ..graph.grouping import grouped
from ..graph.records import TensorId
from ..graph.types import Value
from ..model import LoadedModel

ModelSource = Any
"""A LoadedModel or an nn.Module. For b in a diagnosis, it may be a Runtime."""


class Group(NamedTuple):
    """The samples that one pair of models serves."""

    a: LoadedModel
    b: Any
    samples: Iterable[Inputs]
    numbers: list[int] | None
    """Their numbers among all samples. None if they are all, which are then not read beforehand."""


def groups(a: ModelSource, b: ModelSource, samples: Iterable[Inputs]) -> list[Group]:
    """In the order of their first samples."""
    if not (is_module(a) or is_module(b)):
        return [Group(a, b, samples, None)]
    kept = [_own_copy(sample) for sample in samples]
    pairs = list(zip(as_models(a, kept), as_models(b, [example_for(b, each) for each in kept]), strict=True))
    found = grouped(range(len(kept)), lambda number: tuple(map(id, pairs[number]))).values()
    return [Group(*pairs[numbers[0]], [kept[number] for number in numbers], numbers) for numbers in found]


def as_models(source: ModelSource, samples: Sequence[Any]) -> Iterator[LoadedModel]:
    """A model for each sample, and the same one wherever it serves.

    A module's axes are dynamic where the samples differ. Sizes or a path that are baked in take another model.
    """
    if not is_module(source):
        yield from [source] * len(samples)
        return
    from ..formats.pytorch.live.loading import module_documents

    models: dict[Any, LoadedModel] = {}
    for document in module_documents(source, samples, Source(source).label):
        if document not in models:
            models[document] = LoadedModel(registry.FORMATS["pytorch"], document)
        yield models[document]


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


def as_sample(model: LoadedModel, feed: dict[TensorId, Value], other: ModelSource) -> Inputs:
    """A feed of a model in a form that the other source takes too: for a module, by parameter or else by position."""
    if not is_module(other):
        return feed
    named = {model.network.slot(ref).name: feed[ref] for ref in model.network.required_inputs if ref in feed}
    return named if named.keys() <= inspect.signature(other.forward).parameters.keys() else list(named.values())


def with_values(arguments: Any, values: Iterable[Value | None]) -> Any:
    """A copy of a module's nested arguments with other tensors, given in their order. None keeps one."""
    remaining = iter(values)
    return mapped(lambda old: old if (new := next(remaining, None)) is None else new, arguments)


def _own_copy(sample: Inputs) -> Inputs:
    """A generator may fill one buffer again for each sample."""
    return mapped(lambda array: array.copy() if isinstance(array, np.ndarray) else array.detach().clone(), sample)
