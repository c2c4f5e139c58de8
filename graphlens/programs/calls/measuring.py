"""Pairing and measuring the values that two programs passed and got. Nothing is run, and no module is traced."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from ...comparison.compared_model import ComparedModel
from ...comparison.numerics.difference import Difference, difference, least_error
from ...comparison.numerics.tolerance import Tolerance, default_rtols, dtype_rtol
from ...errors import GraphLensError
from ...graph.records import Side, Type
from ...graph.types import Value, shapes_fit, spread
from ...model import LoadedModel
from ...ports.feeds import in_layout
from ...recording.calls import Call, Session
from ...recording.ports import tensors_of
from ...recording.recorded import RecordedCalls
from ...values.quantization import real_values
from .transforms import transform

Part = Literal["inputs", "state", "outputs"]
Names = dict[str, str]
"""b's name for each of a's."""


class ValuePair(NamedTuple):
    """One value of a call in a, and its counterpart in b."""

    part: Part
    names: tuple[str, str]
    measured: Difference
    is_inherited: bool = False
    """For an input: whether it differs no more than outputs that agreed, as a cache does that was one of them."""
    is_last_position: bool = False
    """For an output: whether one side has only the last position, as the logits in transformers' `generate` do."""


class CallPair(NamedTuple):
    """The calls that have one number in two recordings."""

    calls: tuple[Call, Call]
    inputs: list[ValuePair]
    """With the state of stateful models."""
    outputs: list[ValuePair]

    @property
    def agrees(self) -> bool | None:
        """Whether both programs got the same. None if both calls failed, or no output has a counterpart."""
        a, b = self.calls
        if bool(a.error) != bool(b.error) or any(each.measured.diverges for each in self.outputs):
            return False
        return True if self.outputs else None

    @property
    def error(self) -> float:
        lacking = math.inf if self.agrees is False else math.nan
        return max((each.measured.rel_l2 for each in self.outputs), default=lacking)

    @property
    def unlike_inputs(self) -> list[ValuePair]:
        """Those that differ through the programs' own doing."""
        return [each for each in self.inputs if each.measured.diverges and not each.is_inherited]

    def lone(self, side: int, part: Part) -> list[str]:
        """The names of a's (0) or b's (1) values that have no counterpart, other than empty ones."""
        values = getattr(self.calls[side], part)
        paired = {each.names[side] for each in (*self.inputs, *self.outputs) if each.part == part}
        return [name for name in values if name not in paired and 0 not in values.shapes.get(name, ())]


class RecordedModel:
    """What a session's file says about its recorded values. A module, or a model that is not known, says nothing."""

    def __init__(self, calls: RecordedCalls, number: int) -> None:
        self._session = calls[number].session
        self._model: LoadedModel | None = None
        if self._session.module is None:
            with suppress(GraphLensError):
                self._model = calls.model(number)

    def real(self, call: Call, part: Part) -> dict[str, Value]:
        """A call's values, with the quantised ones as real numbers."""
        values = dict(getattr(call, part))
        if (model := self._model) and part != "state":
            with suppress(GraphLensError):
                tensors = tensors_of(model.network, self._session, _SIDES[part], values)
                given = {ref: values[name] for name, ref in tensors.items()}

                def held(ref: tuple[int, int]) -> list[Value]:
                    return [given[ref] if ref in given else model.constant(ref)]

                return {name: real_values(model.network, model.encodings, at, held)[0] for name, at in tensors.items()}
        return values

    def declared(self, name: str) -> Type:
        """An input's dtype and shape, as far as they are known."""
        with suppress(GraphLensError):
            if model := self._model:
                return model.network.slot(tensors_of(model.network, self._session, "input", [name])[name]).type
        return None, None

    @property
    def format(self) -> str | None:
        return self._model.format.name if self._model else None

    @cached_property
    def rtol(self) -> float:
        """What the coarsest numbers that go into its outputs allow for."""
        if (module := self._session.module) is not None:
            dtypes = {str(each.dtype).removeprefix("torch.") for each in module.parameters()}
            return max(map(dtype_rtol, dtypes), default=0.0)
        if not (model := self._model):
            return 0.0
        rtols = default_rtols(ComparedModel(model, None), False)
        return max((rtols.get(ref, 0.0) for ref in model.network.output_positions), default=0.0)


_SIDES: Mapping[Part, Side] = {"inputs": "input", "outputs": "output"}


class CallMeasurer:
    """Measures pairs of calls in their order. `rtol` and `atol` are the user's, for the outputs."""

    def __init__(self, recordings: tuple[RecordedCalls, RecordedCalls], rtol: float | None, atol: float | None) -> None:
        self.recordings, self._rtol, self._atol = recordings, rtol, atol
        self._models: dict[Session, RecordedModel] = {}
        self._names: dict[tuple[Session, Session, Part], Names] = {}
        """Values that were paired once stay paired, also in a call where they differ."""
        self._inherited: list[float] = [0.0]
        """For each call, the largest error in the outputs of the earlier calls that agreed."""

    def all(self) -> Iterator[CallPair]:
        for number in range(min(map(len, self.recordings))):
            pair = self.measure(number)
            self._inherited.append(max(self._inherited[-1], pair.error if pair.agrees else 0.0))
            yield pair

    def measure(self, number: int) -> CallPair:
        """One pair of calls. `all` must have passed the earlier ones."""
        a, b = (calls[number] for calls in self.recordings)
        inputs = [self._input(number, part, *each) for part in _GIVEN for each in self._paired(number, part)]
        return CallPair((a, b), inputs, [self._output(number, *each) for each in self._paired(number, "outputs")])

    def values(self, number: int, pair: ValuePair) -> tuple[Value, Value]:
        """a's and b's, as real numbers."""
        a, b = (self._real(side, number, pair.part)[pair.names[side]] for side in (0, 1))
        return a, b

    def _model(self, side: int, number: int) -> RecordedModel:
        if (session := self.recordings[side][number].session) not in self._models:
            self._models[session] = RecordedModel(self.recordings[side], number)
        return self._models[session]

    def _real(self, side: int, number: int, part: Part) -> dict[str, Value]:
        return self._model(side, number).real(self.recordings[side][number], part)

    def _paired(self, number: int, part: Part) -> Iterator[tuple[tuple[str, str], Value, Value]]:
        a, b = self._real(0, number, part), self._real(1, number, part)
        first, second = (calls[number].session for calls in self.recordings)
        known = self._names.setdefault((first, second, part), {})
        _pair_names(known, a, b, is_output=part == "outputs")
        return (((left, known[left]), a[left], b[known[left]]) for left in a if known.get(left) in b)

    def _input(self, number: int, part: Part, names: tuple[str, str], a: Value, b: Value) -> ValuePair:
        """The layout, dtype and quantisation that the models ask for are no difference."""
        rtol = _rtol_for(a, b)
        if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
            calls = [each[number] for each in self.recordings]
            stored = [getattr(call, part)[name] for call, name in zip(calls, names, strict=True)]
            types = [self._model(at, number).declared(names[at]) if part == "inputs" else (None, None) for at in (0, 1)]
            if any(raw.dtype != real.dtype for raw, real in zip(stored, (a, b), strict=True)):
                rtol = _EIGHT_BITS
            if not (a.size or b.size):
                a = b
            elif (a := _as_asked(a, b, stored, types)) is None:
                return ValuePair(part, names, Difference.total("another type"))
        measured = difference(spread([a]), spread([b]), None, "port")
        differs = measured.distance.is_exact or measured.rel_l2 > rtol
        is_inherited = not measured.distance.is_exact and measured.rel_l2 <= 2 * self._inherited[number]
        return ValuePair(part, names, measured._replace(diverges=differs), is_inherited)

    def _output(self, number: int, names: tuple[str, str], a: Value, b: Value) -> ValuePair:
        models = self._model(0, number), self._model(1, number)
        own = _rtol_for(a, b)
        tolerance = Tolerance(own and max(own, *(each.rtol for each in models)))
        runtimes = {calls[number].session.runtime.name for calls in self.recordings}
        if len(runtimes) > 1 or any(each.format for each in models):  # Sessions fuse nodes by default.
            tolerance = tolerance.for_other_kernels()
        if self._rtol is not None or self._atol is not None:
            tolerance = Tolerance(tolerance.rtol if self._rtol is None else self._rtol, self._atol, True)
        last = _last_positions(a, b)
        a, b = last or (a, b)
        allowed: Literal["port", "reshaped"] = "port" if models[0].format == models[1].format else "reshaped"
        measured = difference(spread([a]), spread([b]), tolerance, allowed)
        measured = measured._replace(diverges=measured.diverges or bool(measured.channel and not tolerance.is_coarse))
        return ValuePair("outputs", names, measured, is_last_position=bool(last))


_GIVEN: tuple[Part, ...] = ("inputs", "state")
_EIGHT_BITS = 0.02
"""The relative error that storing an input in eight bits may leave."""


def _as_asked(a: np.ndarray, b: np.ndarray, stored: list[np.ndarray], types: list[Type]) -> np.ndarray | None:
    """a in b's shape. None if they differ in shape or dtype, and it is not because their models' `types` do."""
    (dtype_a, shape_a), (dtype_b, shape_b) = types
    fits = all(
        dtype in (None, each.dtype.name) and shapes_fit(shape, each.shape)
        for (dtype, shape), each in zip(types, stored, strict=True)
    )
    if fits and not (shapes_fit(shape_b, a.shape) and shapes_fit(shape_a, b.shape)):
        a = in_layout(a, b.shape)
        a = a.reshape(b.shape) if a.squeeze().shape == b.squeeze().shape else a
    is_dtype_asked = fits and bool(dtype_a or dtype_b or is_same_kind(a, b))
    return a if a.shape == b.shape and (is_dtype_asked or stored[0].dtype == stored[1].dtype) else None


def is_same_kind(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether both hold integers, or neither does."""
    return (a.dtype.kind in "biu") == (b.dtype.kind in "biu")


def _rtol_for(a: Value, b: Value) -> float:
    arrays = (each for each in spread([a, b]) if isinstance(each, np.ndarray))
    return max((dtype_rtol(each.dtype.name) for each in arrays), default=0.0)


def _last_positions(a: Value, b: Value) -> tuple[np.ndarray, np.ndarray] | None:
    """Both at their last position, if they are batches of sequences and one has no other."""
    if not (np.ndim(a) == np.ndim(b) == 3 and isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return None
    fits = a.shape[::2] == b.shape[::2] and min(a.shape[1], b.shape[1]) == 1 < max(a.shape[1], b.shape[1])
    return (a[:, -1:], b[:, -1:]) if fits else None


def _pair_names(known: Names, a: Mapping[str, Value], b: Mapping[str, Value], *, is_output: bool) -> None:
    """Add to `known`: by name, and then the closest values among those that could stand for each other."""
    spelled = {_plain(name): name for name in b}
    for left in a:
        right = left if left in b else spelled.get(_plain(left))
        if left not in known and right is not None and right not in known.values():
            known[left] = right
    shares_names = any(_plain(left) == _plain(right) for left, right in known.items())
    lefts, rights = [name for name in a if name not in known], [name for name in b if name not in known.values()]
    candidates: list[tuple[float, int, str, str]] = []
    for left, right in ((left, right) for left in lefts for right in rights):
        x, y = a[left], b[right]
        if not (isinstance(x, np.ndarray) and isinstance(y, np.ndarray) and x.size and y.size):
            continue
        x, y = (is_output and _last_positions(x, y)) or (x, y)
        error = least_error([x], [y])
        is_only_choice = len(lefts) == len(rights) == 1 and not shares_names
        # A mask and positions have the same type. Where other names are shared, a likeness must show.
        is_index = not is_output and shares_names and x.dtype.kind in "biu" and y.dtype.kind in "biu"
        fits = x.size == y.size and not is_index
        if not error or is_only_choice or fits or (not is_output and x.ndim == y.ndim and transform(x, y)):
            candidates.append((error, len(candidates), left, right))
    for _, _, left, right in sorted(candidates):
        if left not in known and right not in known.values():
            known[left] = right


def _plain(name: str) -> str:
    return re.sub(r"^serving_default_|:0$|[\W_]+", "", name).casefold()
