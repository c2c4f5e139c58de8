"""In-place writes among values that share no memory, as in a replay, where any tensor may be fed its own value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from ...execution.protocol import TensorId
from .program import Sharing, Step
from .values import allocated, laid_out, layout_of


def copy_of(tensor: torch.Tensor) -> torch.Tensor:
    """A copy for an operator to write to, with the same layout."""
    return laid_out(tensor.clone(), layout_of(tensor))


def after_writes(
    step: Step, sharing: Sharing, values: dict[TensorId, Any], call: Callable[[Step, list[Any]], list[Any]]
) -> torch.Tensor:
    """The step's first input, with each of its other inputs written over the elements that the two share.

    The program's own views are made again of blank memory, so torch decides which elements those are, and whether an
    operator such as `reshape` shares any. `call` runs a step on the given operands.
    """
    places: dict[TensorId, torch.Tensor] = {}

    def place(tensor: TensorId) -> torch.Tensor:
        path = [tensor]
        while path[-1] not in places and path[-1] in sharing.aliases:
            if sharing.aliases[path[-1]].kind == "subgraph":
                raise ValueError("a write that reaches it through the result of a subgraph cannot be replayed")
            path.append(sharing.aliases[path[-1]].source)
        for each in reversed(path):
            if each not in places:
                places[each] = derive(each) if each in sharing.aliases else blank(each)
        return places[tensor]

    def blank(owner: TensorId) -> torch.Tensor:
        if owner in sharing.owners:
            dtype, layout = sharing.owners[owner]
            return allocated(layout, getattr(torch, dtype))
        return allocated(layout_of(values[owner]), values[owner].dtype)

    def derive(tensor: TensorId) -> torch.Tensor:
        source, kind = sharing.aliases[tensor]
        if kind == "same":
            return places[source]
        view, base = sharing.views[tensor[0]], torch.ops.aten.alias(places[source])  # `t_` changes the object itself.
        return call(view, [base if read == source else values[read] for read in view.reads])[
            view.slots.index(tensor[1])
        ]

    for tensor in step.reads:
        target, value = place(tensor), values[tensor]
        first = tuple(slice(None if stride else 1) for stride in target.stride())  # An expanded axis has one element.
        target[first].copy_(value[first])
    return places[step.reads[0]]
