"""The form in which a run's inputs are given on screen."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ...errors import GraphLensError
from ...execution.capture import RunArguments
from ...execution.inputs import given_inputs
from ...execution.sizes import input_symbols, resolved_sizes
from ...files.content import Content
from ...formats.array_files import read_arrays
from ...graph.records import Shape, TensorId
from ...graph.text import parse_ref
from ...graph.types import Value
from ..base.panel import Panel
from ..state import ExplorerState

_FROM_RUN = "as in the run"


class _Given(NamedTuple):
    """An input that is not generated."""

    origin: str
    shape: Shape | None
    read: Callable[[], Value]


class InputsForm(Panel):
    """Takes sizes for symbolic axes, a seed and files, and yields them as `arguments()`. It is empty until opened."""

    def __init__(self) -> None:
        edits = {"size": self._set_size, "seed": self._set_seed, "upload": self._upload, "generate": self._generate}
        super().__init__(
            "inputs",
            close=lambda _: self.toggle(),
            **{name: partial(self._edit, edit) for name, edit in edits.items()},
        )
        self.is_open = False
        self._state: ExplorerState | None = None
        self._given: dict[TensorId, _Given] = {}
        self.is_edited = False

    def load(self, state: ExplorerState) -> None:
        """Start from the inputs of the state's run. What was entered stays for as long as the model does."""
        is_kept = self.is_edited and self._state is not None and self._state.model is state.model
        self._state, self._network = state, state.network
        if not is_kept:
            self._start_from(state)
        elif state.run is None:
            self._given = {ref: given for ref, given in self._given.items() if given.origin != _FROM_RUN}
        self._show()

    def toggle(self) -> None:
        """Open the form, or close it."""
        self.is_open = not self.is_open
        self._show()

    def arguments(self) -> RunArguments:
        """Return the arguments for the next run. Until something is entered, they repeat the run that is shown."""
        values = self._state.values if self._state else None
        repeated = RunArguments.repeating(values) if values else RunArguments()
        if not self.is_edited:
            return repeated
        inputs = {ref: given.read() for ref, given in self._given.items()}
        return replace(repeated, inputs=inputs, seed=self._seed or 0, dims=self._sizes | self._fixed(), generated=())

    def _start_from(self, state: ExplorerState) -> None:
        self.is_edited, self._received = False, bytearray()
        self._seed: int | None = None
        self._sizes: dict[str, int] = {}
        self._given = {}
        if (values := state.values) is None:
            return
        shapes = {ref: values.shape(ref) for ref in self._network.input_positions if ref in values.store.values}
        for ref, shape in shapes.items():
            if ref not in values.store.generated and ref not in values.store.overridden:
                self._given[ref] = _Given(_FROM_RUN, shape, partial(self._value_in_run, ref))
        # Only sizes that would not follow by themselves, so that a sum still follows its terms.
        for symbol, size in self._sizes_in(shapes).items():
            if resolved_sizes(self._network, self._sizes)[symbol] != size:
                self._sizes[symbol] = size

    def _value_in_run(self, ref: TensorId) -> Value:
        """Read from whichever run is shown, so that the form keeps no earlier one on disk."""
        assert self._state
        return self._state.value(ref, 0)

    def _sizes_in(self, shapes: dict[TensorId, Shape | None]) -> dict[str, int]:
        return {
            symbol: size
            for ref, shape in shapes.items()
            for symbol, size in zip(self._network.slot(ref).shape or (), shape or (), strict=False)
            if isinstance(symbol, str) and isinstance(size, int)
        }

    def _fixed(self) -> dict[str, int]:
        """Return the sizes that the given inputs settle."""
        return self._sizes_in({ref: given.shape for ref, given in self._given.items()})

    def _edit(self, edit: Callable[[str], None], value: str) -> None:
        try:
            edit(value)
        except GraphLensError as error:
            self._show(error.worded("screen").removeprefix(f"{self._network.label}: "))
        else:
            self.is_edited = True
            self._show()

    def _set_size(self, setting: str) -> None:
        place, _, text = setting.partition("=")
        symbol = list(input_symbols(self._network))[int(place)]
        if (size := _whole_number(text, f"The size of {symbol}")) is None:
            self._sizes.pop(symbol, None)
        else:
            self._sizes[symbol] = size

    def _set_seed(self, text: str) -> None:
        self._seed = _whole_number(text, "The seed")

    def _generate(self, ref: str) -> None:
        self._given.pop(parse_ref(ref), None)

    def _upload(self, message: str) -> None:
        """Take one piece of a file. With the last one, its arrays become inputs: all of them, or none."""
        piece = json.loads(message)
        self._received[piece["offset"] :] = base64.b64decode(piece["data"])
        if len(self._received) < piece["size"]:
            return
        content, self._received = Content(bytes(self._received), piece["name"]), bytearray()
        arrays = read_arrays(content)
        if not arrays or (piece["input"] and len(arrays) > 1):
            raise GraphLensError(f"{content.label} holds {len(arrays)} arrays. Choose a file with one for each input.")
        if not (piece["input"] or arrays[0][0]):
            raise GraphLensError(f"{content.label} does not name its array. Choose it beside the input that it is for.")
        named = {parse_ref(piece["input"]): arrays[0][1]} if piece["input"] else dict(arrays)
        for ref, value in given_inputs(self._network, named).items():
            self._given[ref] = _Given(content.label, value.shape, value.view)

    def _show(self, message: str = "") -> None:
        if not (self.is_open and self._state):
            self.html = ""
            return
        network, fixed = self._network, self._fixed()
        self.fill(
            "tensor/inputs",
            network=network,
            inputs=list(dict.fromkeys([*network.required_inputs, *self._given])),
            given=self._given,
            symbols=input_symbols(network),
            sizes=resolved_sizes(network, self._sizes | fixed),
            entered=self._sizes | fixed,
            fixed=fixed,
            seed=self._seed,
            message=message,
        )


def _whole_number(text: str, subject: str) -> int | None:
    if text.strip() and not text.strip().isdecimal():
        raise GraphLensError(f"{subject} must be a whole number from 0 up, not {text}.")
    return int(text) if text.strip() else None
