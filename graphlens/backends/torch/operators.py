"""From an operator's name in a file to a function. Only names that are known to compute, and do no more, are found."""

from __future__ import annotations

import math
import operator
from typing import Any, Callable

import torch

from ...formats.pytorch.calls import GUARD, MUTATED

_NAMESPACES = ("aten", "prims", "quantized_decomposed")
_FILE_ACCESS = ("from_file", "save")
_ARITHMETIC = "eq ne le ge lt gt neg pos mul add sub floordiv truediv mod pow and_ or_ lshift rshift"
_ON_SIZES = "sym_not sym_int sym_float sym_ite sym_max sym_min sym_sqrt"

TRACE_AGAIN = "so the module may take another path than was traced. Load it with these inputs"

Function = Callable[..., Any]


def _guard(value: Any, expected: Any) -> None:
    is_same = (value == expected) | ((value != value) & (expected != expected))  # NaN is unequal to itself.
    if not (is_same.all() if isinstance(is_same, torch.Tensor) else is_same):
        raise ValueError(f"Python read a value there that is now another, {TRACE_AGAIN}")


def _cond(choice: Any, if_true: Function, if_false: Function, operands: list[Any]) -> list[Any]:
    return (if_true if choice else if_false)(operands)


def _while_loop(condition: Function, body: Function, state: list[Any], others: list[Any]) -> list[Any]:
    step = 0
    while condition([*state, *others], step)[0]:
        state, step = body([*state, *others], step), step + 1
    return [value.clone() if isinstance(value, torch.Tensor) else value for value in state]


def _scan(body: Function, state: list[Any], scanned: list[Any], others: list[Any]) -> list[Any]:
    rows = []
    for step, items in enumerate(zip(*scanned)):
        results = body([*state, *items, *others], step)
        state = results[: len(state)]
        rows.append(results[len(state) :])
    if not rows:
        raise ValueError("it loops over an empty axis")
    return [*state, *map(torch.stack, zip(*rows))]


def _autocast(device: str, dtype: Any, enabled: bool, _: bool, body: Function, *operands: Any) -> list[Any]:
    if enabled and device != "cpu":
        raise ValueError(f"it runs under autocast for {device}, and graphlens runs torch on the CPU")
    with torch.autocast("cpu", dtype, enabled) if device == "cpu" else torch.no_grad():
        return body(list(operands))


_FUNCTIONS: dict[str, Function] = {
    MUTATED: lambda tensor: tensor,
    GUARD: _guard,
    "aten.detach_.default": torch.detach,  # Stored tensors are views, which torch cannot detach in place.
    "higher_order.cond": _cond,
    "higher_order.while_loop": _while_loop,
    "higher_order.scan": _scan,
    "higher_order.map_impl": lambda body, mapped, others: _scan(body, [], mapped, others),
    "higher_order.wrap_with_autocast": _autocast,
    "math.trunc": math.trunc,
    "torch._sym_sqrt": math.sqrt,
    **{f"_operator.{name}": getattr(operator, name) for name in _ARITHMETIC.split()},
    **{f"torch.{name}": getattr(torch, name) for name in _ON_SIZES.split()},
}


def function(op: str, *, any_namespace: bool) -> Function:
    """A subgraph is passed to it as a function of a list of values and, in a loop, the iteration."""
    if op in _FUNCTIONS:
        return _FUNCTIONS[op]
    namespace, name, overload = [*op.split(".", 2), "", ""][:3]
    if namespace == "higher_order" or name in _FILE_ACCESS:
        raise ValueError(f"graphlens does not run {op}")
    if namespace == "quantized_decomposed":
        __import__("torch.ao.quantization.fx._decomposed")  # Registers them.
    if namespace in _NAMESPACES or any_namespace:
        found = getattr(getattr(getattr(torch.ops, namespace, None), name, None), overload, None)
        if isinstance(found, torch._ops.OpOverload):  # noqa: SLF001 (torch has no public name for the class)
            return found
    raise ValueError(f"torch has no operator {op}. Name the package that defines it: Runtime('torch', imports=[...])")
