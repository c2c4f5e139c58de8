"""The record of one call of a module, and the check that it is complete."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from ....values.distance import ROUNDING, distance
from ..calls import GUARD, Layout, leaves
from ..nesting import Path
from .arguments import Arguments


@dataclass(frozen=True)
class Traced:
    """A tensor of the trace."""

    name: str
    dtype: torch.dtype
    layout: Layout


@dataclass(frozen=True)
class Number:
    """A Python number that an operator gave, as `item` does."""

    name: str
    value: Any


class Step(NamedTuple):
    """One call. `op` is an operator of torch's, or GUARD. Tensors stand as `Traced` in its arguments and results."""

    name: str
    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: Any
    metadata: dict[str, str]
    """Its modules and stack trace, as torch.export writes them."""


class Constant(NamedTuple):
    """A weight, or another tensor that no operator made. `kind` and `name` are those of an export's signature."""

    kind: str
    name: str
    value: torch.Tensor


@dataclass
class Trace:
    inputs: list[Traced] = field(default_factory=list)
    constants: dict[Traced, Constant] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    outputs: list[Traced] = field(default_factory=list)
    results: list[tuple[Path, torch.Tensor]] = field(default_factory=list)
    """What the call returned."""
    changes_state: bool = False
    """Whether the call writes to one of the module's own tensors."""
    omits_branches: bool = False
    """Whether it has only the taken branch of a `cond`, of which an export has both."""
    random_state: Any = None


def is_replayable(found: Trace, arguments: Arguments) -> bool:
    """Whether the steps alone give the call's results. They do not if code outside torch wrote to a tensor."""
    values = dict(zip(found.inputs, arguments.copy().tensors, strict=True))
    for tensor, constant in found.constants.items():
        is_safe = constant.kind == "parameter" and not found.changes_state
        values[tensor] = constant.value if is_safe else constant.value.detach().clone()
    steps = [step for step in found.steps if step.op is not GUARD]
    last_reader = {leaf: step.name for step in steps for leaf in _traced_in((step.args, step.kwargs))}
    last_reader.update(dict.fromkeys(found.outputs, ""))
    with torch.inference_mode(), torch.random.fork_rng(devices=[]):
        torch.set_rng_state(found.random_state)
        for step in steps:
            args, kwargs = tree_map_only(Traced, values.__getitem__, (step.args, step.kwargs))
            pairs = zip(leaves(step.results), leaves(step.op(*args, **kwargs)), strict=True)
            values.update({tensor: value for tensor, value in pairs if tensor in last_reader})
            for tensor in _traced_in((step.args, step.kwargs)):
                if last_reader[tensor] == step.name:
                    values.pop(tensor, None)
    return are_close([values[tensor] for tensor in found.outputs], [value for _, value in found.results])


def are_close(actual: list[torch.Tensor], expected: list[torch.Tensor]) -> bool:
    """Whether two calls gave the same tensors, up to the rounding of other kernels."""
    if [(each.dtype, each.shape) for each in actual] != [(each.dtype, each.shape) for each in expected]:
        return False
    for a, b in zip(expected, actual, strict=True):
        limit = max(10 * ROUNDING, 4 * torch.finfo(a.dtype).eps) if a.is_floating_point() or a.is_complex() else 0
        if not torch.equal(a, b) and distance(_array(a), _array(b)).rel_l2 > limit:
            return False
    return True


def _array(tensor: torch.Tensor) -> Any:
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy(force=True)


def _traced_in(value: Any) -> list[Traced]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Traced)]
