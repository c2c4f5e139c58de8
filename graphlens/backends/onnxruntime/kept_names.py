"""Which tensors of an optimised graph are the file's tensors of the same name.

An optimiser may keep a name for another value, as when it folds a batch norm into a product, transposes a weight or
changes a scale. It may also compute the right tensor wrongly, and that must be shown. Experiments tell the two apart:

1. The file's nodes run from each kept name to the next, on the optimised values. If all agree, all are the file's.
2. Otherwise they run again, and take over only the optimised values that they confirm. Those are the file's.
3. Any other is the file's only if its readers took it for that: the optimised values after it follow from it, and not
   from the file's value, all the way to an output.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any, NamedTuple

from ...execution.job import Job
from ...values.distance import distance
from ..onnx.interpreter import Context, Interpreter, Scope
from ..onnx.parts import Loader, Session
from ..onnx.program import Block, Instruction, Program
from ..onnx.values import Held, Value

_TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2}
_TOLERANCE = 1e-4
"""The relative error that a fused kernel's rounding explains."""
_QUANTIZING = ("Quantize", "QLinear", "NBits", "Integer")
"""Parts of the names of operators whose fused kernels round to other steps than the file's nodes do."""


class Agreement(NamedTuple):
    error: float
    holds: bool


def unconfirmed(
    program: Program, optimized: dict[str, Value], loader: Loader, job: Job, sessions: dict[Any, Session]
) -> set[str]:
    """The names in `optimized` whose values cannot be shown to be the file's tensors. Outputs are never among them."""
    local = _Check(program, optimized, loader, job, sessions, takes_all=True).agreements()
    if all(agreement.holds for agreement in local.values()):
        return set()
    strict = _Check(program, optimized, loader, job, sessions, takes_all=False).agreements()
    following, quantized = _next_kept(program.main, optimized)

    def follows(name: str) -> bool:
        return local[name].holds or (name in quantized and local[name].error < strict[name].error)

    deviating = {name for name, agreement in strict.items() if not agreement.holds}
    confirmed = deviating & {port.name for port in program.main.outputs}
    for name, after in following.items():
        if name in deviating and all(map(follows, after)) and not confirmed.isdisjoint(after):
            confirmed.add(name)
    return deviating - confirmed


def _next_kept(block: Block, kept: dict[str, Value]) -> tuple[dict[str, set[str]], set[str]]:
    """For each kept name, last first, the nearest kept ones computed from it. Also those behind a quantising node."""
    after: dict[str, set[str]] = {}
    following: dict[str, set[str]] = {}
    quantized: set[str] = set()
    for node in reversed(block.instructions):
        nearest = set().union(*({name} if name in kept else after.get(name, ()) for name in node.writes))
        following.update((name, after.get(name, set())) for name in node.writes if name in kept)
        for name in node.reads:
            after.setdefault(name, set()).update(nearest)
        if any(part in node.op for part in _QUANTIZING):
            quantized |= nearest
    return following, quantized


class _Check(Interpreter):
    """Runs the file's nodes, and holds each kept tensor against its optimised value.

    Its readers get the optimised value if the two agree or, with `takes_all`, in any case.
    """

    def __init__(
        self,
        program: Program,
        optimized: dict[str, Value],
        loader: Loader,
        job: Job,
        sessions: dict[Any, Session],
        takes_all: bool,
    ) -> None:
        super().__init__(dataclasses.replace(program, keep={}), loader, job.reporting_to(lambda _: None), sessions)
        self.part_ends = self._optimized = optimized
        self._takes_all = takes_all
        self._agreements = dict.fromkeys(optimized, Agreement(math.inf, False))

    def agreements(self) -> dict[str, Agreement]:
        self.run()
        return self._agreements

    def steps_through(self, node: Instruction, block: Block) -> bool:
        return False  # Only tensors of the main graph are checked.

    def define(self, name: str, held: Held, block: Block, scope: Scope, context: Context) -> None:
        if (optimized := self._optimized.get(name)) is not None:
            if isinstance(held, Value) and held.dtype == optimized.dtype:
                self._agreements[name] = self._agreement(held, optimized)
            if self._takes_all or self._agreements[name].holds:
                held = optimized
        super().define(name, held, block, scope, context)

    def _agreement(self, expected: Value, optimized: Value) -> Agreement:
        gap = distance(expected.numbers(self.job.file), optimized.numbers(self.job.file))
        if expected.dtype in ("int8", "uint8", "int16", "uint16"):  # Quantised, so one step is rounding.
            return Agreement(gap.rel_l2, gap.max_abs <= 1)
        return Agreement(gap.rel_l2, gap.rel_l2 <= _TOLERANCES.get(expected.dtype or "", _TOLERANCE))
