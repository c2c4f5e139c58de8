"""Which arguments an operator writes to, and which its results may share memory with.

A .pt2 file does not say, and is read without torch, so effects.txt holds what torch's schemas declare.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from .calls import GUARD, Operand, leaves
from .meanings import base_name

_OWN_NAMESPACES = ("aten.", "prims.", "quantized_decomposed.", "higher_order.", "_operator.", "math.", "torch.")
_UPDATING_NORMS = ("batch_norm", "native_batch_norm", "_batch_norm_impl_index", "instance_norm")


class Effects(NamedTuple):
    """What one call does to memory. Operands are given by input slot."""

    written: list[int]
    shared: list[int | None]
    """For each of the flattened results, the operand whose memory it may share."""
    reshapes: bool = False
    """Whether it changes its operand's shape or strides in place, as `unsqueeze_` does."""


def effects(op: str, arguments: Mapping[str, Any], results: list[Any]) -> Effects:
    """The effects of a call with these arguments, by name. Each of its results may be a list."""
    operands = {name: _slots(value) for name, value in arguments.items()}
    writes, sources, reshapes = _declared().get(op) or _guessed(op, list(operands), any(results))
    name = base_name(op)
    writes = [] if name == "detach_" else writes or undeclared_writes(op, arguments)
    if name in ("einsum", "cartesian_prod") and len(operands.get("tensors", ())) > 1:
        sources = []
    shared: list[int | None] = []
    for place, result in enumerate(results):
        count = len(list(leaves(result)))
        slots = operands.get(sources[place], []) if place < len(sources) else []
        shared += slots if len(slots) == count else [slots[0] if slots else None] * count
    return Effects([slot for name in writes for slot in operands.get(name, ())], shared, reshapes)


def undeclared_writes(op: str, arguments: Mapping[str, Any]) -> list[str]:
    """The arguments that an operator writes to although its schema does not say so."""
    is_updating = base_name(op) in _UPDATING_NORMS and (arguments.get("training") or arguments.get("use_input_stats"))
    return ["running_mean", "running_var"] if is_updating else []


def _guessed(op: str, arguments: list[str], has_results: bool) -> tuple[list[str], list[str], bool]:
    """For a custom operator, or one of a newer torch. A write too many only adds a node to the graph."""
    if not has_results and op != GUARD and not op.startswith(_OWN_NAMESPACES):
        return arguments, [], False
    is_in_place = base_name(op).endswith("_") and not base_name(op).endswith("__") and not op.startswith("_operator.")
    return arguments[:is_in_place], arguments[:is_in_place], False


def _slots(argument: Any) -> list[int]:
    return [leaf.slot for leaf in leaves(argument) if isinstance(leaf, Operand)]


@cache
def _declared() -> dict[str, tuple[list[str], list[str], bool]]:
    table = {}
    for line in files(__package__).joinpath("effects.txt").read_text("utf-8").splitlines():
        if not line.startswith("#"):
            left, _, sources = line.partition(">")
            op, *writes, arrow = left.split()
            table[op] = writes, sources.split(), arrow == "~"
    return table
