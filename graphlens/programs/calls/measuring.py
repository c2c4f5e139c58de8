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

Part = Literal["given", "outputs"]
Names = dict[str, str]
"""b's name for each of a's."""


class ValuePair(NamedTuple):
    """One value of a call in a, and its counterpart in b."""

    part: Part
    names: tuple[str, str]
    measured: Difference
    is_inherited: bool = False
    """For an input: whether it is the models' own work: a state, or a cache as close as the outputs that agreed."""
    is_last_position: bool = False
    """For an output: whether one side has only the last position, as the logits in transformers' `generate` do."""


class CallPair(NamedTuple):
    """The calls that have one number in two recordings."""

    calls: tuple[Call, Call]
    inputs: list[ValuePair]
    """With the state of stateful models."""
    outputs: list[ValuePair]
    allows_rounding: bool
    """Whether the outputs' tolerance allows for sessions that round."""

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

    @property
    def states(self) -> list[ValuePair]:
        """The inputs that either model keeps in a variable."""
        a, b = self.calls
        return [each for each in self.inputs if each.names[0] in a.state or each.names[1] in b.state]

    def lone(self, side: int, part: Part | Literal["inputs"]) -> list[str]:
        """The names of a's (0) or b's (1) values that have no counterpart, other than empty ones."""
        values = getattr(self.calls[side], part)
        paired = {each.names[side] for each in (self.outputs if part == "outputs" else self.inputs)}
        return [name for name in values if name not in paired and 0 not in values.shapes.get(name, ())]

    def lone_state(self, side: int) -> list[str]:
        """The names of a's (0) or b's (1) variables that hold something, and have no counterpart."""
        state = self.calls[side].state
        return [name for name in self.lone(side, "given") if name in state and np.any(state[name])]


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
        if model := self._model:
            with suppress(GraphLensError):
                names = call.inputs if part == "given" else call.outputs
                tensors = tensors_of(model.network, self._session, _SIDES[part], names)
                given = {ref: values[name] for name, ref in tensors.items()}

                def held(ref: tuple[int, int]) -> list[Value]:
                    return [given[ref] if ref in given else model.constant(ref)]

                for name, ref in tensors.items():
                    values[name] = real_values(model.network, model.encodings, ref, held)[0]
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


def rounding_rtol(session: Session) -> float:
    """What the session's settings allow for."""
    return dtype_rtol(session.rounding.dtype) if session.rounding else 0.0


_SIDES: Mapping[Part, Side] = {"given": "input", "outputs": "output"}


class CallMeasurer:
    """Measures pairs of calls in their order. `rtol` and `atol` are the user's, for the outputs.

    In call number `strict`, nothing is allowed for the sessions' rounding.
    """

    def __init__(
        self,
        recordings: tuple[RecordedCalls, RecordedCalls],
        rtol: float | None,
        atol: float | None,
        strict: int | None,
    ) -> None:
        self.recordings, self._rtol, self._atol, self._strict = recordings, rtol, atol, strict
        self._models: dict[Session, RecordedModel] = {}
        self._names: dict[tuple[Session, Session, Part], Names] = {}
        """Values that were paired once stay paired, also in a call where they differ."""
        self._first_paired: dict[str, int] = {}
        """For each variable, the first call in which it had a counterpart."""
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
        inputs = [self._input(number, *each) for each in self._paired(number, "given")]
        pair = CallPair((a, b), inputs, [], allows_rounding=False)
        for name in (name for each in pair.states for name in each.names):
            self._first_paired.setdefault(name, number)
        rounding = self._rounding(number, pair)
        outputs = [self._output(number, *each, rounding) for each in self._paired(number, "outputs")]
        return pair._replace(outputs=outputs, allows_rounding=bool(rounding))

    def _rounding(self, number: int, pair: CallPair) -> float:
        """What to allow for sessions that round: nothing where it could hide the effect of other inputs or state."""
        rtol = max(rounding_rtol(call.session) for call in pair.calls)
        if not rtol or number == self._strict or self._rtol is not None or pair.unlike_inputs:
            return 0.0
        lone = (name for side in (0, 1) if not pair.calls[side].reorders_state for name in pair.lone_state(side))
        is_one_reset = any(self._first_paired.get(name, number) < number for name in lone)
        is_state_far = any(each.measured.rel_l2 > 2 * max(rtol, self._inherited[number]) for each in pair.states)
        return 0.0 if is_one_reset or is_state_far else rtol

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
        first, second = (calls[number] for calls in self.recordings)
        # A cache that is passed in has been reordered for the beams already, unlike one that a model keeps.
        for values, call, other in ((a, first, second), (b, second, first)):
            if part == "given" and call.reorders_state and not other.state:
                for name in call.state:
                    del values[name]
        known = self._names.setdefault((first.session, second.session, part), {})
        _pair_names(known, a, b, is_output=part == "outputs")
        return (((left, known[left]), a[left], b[known[left]]) for left in a if known.get(left) in b)

    def _input(self, number: int, names: tuple[str, str], a: Value, b: Value) -> ValuePair:
        """The layout, dtype and quantisation that the models ask for are no difference."""
        rtol, calls = _rtol_for(a, b), [each[number] for each in self.recordings]
        # A state is the work of earlier calls, and so perhaps of the model. Only a reset is the program's for certain.
        is_state = any(name in call.state for name, call in zip(names, calls, strict=True))
        is_kept = is_state and bool(np.size(a) and np.size(b))
        if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
            stored = [call.given[name] for call, name in zip(calls, names, strict=True)]
            types = [self._model(at, number).declared(names[at]) for at in (0, 1)]
            if any(raw.dtype != real.dtype for raw, real in zip(stored, (a, b), strict=True)):
                rtol = _EIGHT_BITS
            if not (a.size or b.size):
                a = b
            elif (a := _as_asked(a, b, stored, types)) is None:
                return ValuePair("given", names, Difference.total("another type"), is_kept)
        measured = difference(spread([a]), spread([b]), None, "port")
        differs = measured.distance.is_exact or measured.rel_l2 > rtol
        is_inherited = not measured.distance.is_exact and measured.rel_l2 <= 2 * self._inherited[number]
        return ValuePair("given", names, measured._replace(diverges=differs), is_inherited or is_kept)

    def _output(self, number: int, names: tuple[str, str], a: Value, b: Value, rounding: float) -> ValuePair:
        models = self._model(0, number), self._model(1, number)
        own = _rtol_for(a, b)
        tolerance = Tolerance(own and max(own, rounding, *(each.rtol for each in models)))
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
        if is_index and _is_counted(x) and _words(left).isdisjoint(_words(right)):
            continue
        fits = x.size == y.size and not is_index
        if not error or is_only_choice or fits or (not is_output and x.ndim == y.ndim and transform(x, y)):
            candidates.append((error, len(candidates), left, right))
    for _, _, left, right in sorted(candidates):
        if left not in known and right not in known.values():
            known[left] = right


def _is_counted(array: np.ndarray) -> bool:
    """Whether it only repeats or counts, as masks, positions and beam indices do. Such arrays are alike by chance."""
    return set(np.unique(np.diff(np.atleast_1d(array).astype(np.int64)))) in (set(), {0}, {1})


def _words(name: str) -> set[str]:
    """Without the short ones, such as "ids", which many inputs have in common."""
    return set(re.findall("[a-z]{4,}", name.casefold()))


def _plain(name: str) -> str:
    return re.sub(r"^serving_default_|:0$|[\W_]+", "", name).casefold()
