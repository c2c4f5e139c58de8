"""The form in which a run's inputs are given on screen."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from ...errors import GraphLensError
from ...execution.capture import RunArguments
from ...execution.inputs import given_inputs
from ...execution.sizes import input_symbols, resolved_sizes
from ...files.content import Content
from ...formats.array_files import read_arrays
from ...graph.grouping import grouped
from ...graph.records import Shape, TensorId
from ...graph.text import listed, parse_ref
from ...graph.types import Value
from ..base.panel import Panel, error_text
from ..state import ExplorerState

_FROM_RUN = "as in the run"
_MOST_DIGITS = 18


class InvalidInputs(GraphLensError):
    """What was entered in the form cannot be run."""


class _Given(NamedTuple):
    """An input that is not generated."""

    origin: str
    shape: Shape | None
    read: Callable[[], Value]


@dataclass
class _Upload:
    """A file on its way from the browser. `input` is the tensor that it is for, or empty for a file of all inputs."""

    name: str
    size: int
    input: str
    received: bytearray = field(default_factory=bytearray)


class InputsForm(Panel):
    """Takes sizes for symbolic axes, a seed and files, and yields them as `arguments()`. It is empty until opened."""

    def __init__(self) -> None:
        edits = {"size": self._set_size, "seed": self._set_seed, "generate": self._generate, "anyway": self._run_anyway}
        super().__init__(
            "inputs",
            close=lambda _: self.toggle(),
            expect=self._expect,
            upload=self._receive,
            abandon=self._abandon,
            **{name: partial(self._edit, edit) for name, edit in edits.items()},
        )
        self.is_open = False
        self.on_uploaded: Callable[[bool], None] = lambda _: None
        """Called when an upload ends, with whether its arrays became inputs."""
        self.uploads: dict[str, _Upload] = {}
        self.is_edited = False
        self._state: ExplorerState | None = None
        self._given: dict[TensorId, _Given] = {}

    def load(self, state: ExplorerState) -> None:
        """Start from the inputs of the state's run. What was entered stays for as long as the model does."""
        is_same_model = self._state is not None and self._state.model is state.model
        self.uploads = self.uploads if is_same_model else {}
        self._state, self._network = state, state.network
        if not (self.is_edited and is_same_model):
            self._start_from(state)
        elif state.run is None:
            self._given = {ref: given for ref, given in self._given.items() if given.origin != _FROM_RUN}
        self._show()

    def carry_over(self, state: ExplorerState, successor: Callable[[TensorId], TensorId | None]) -> None:
        """Keep what was entered for a repaired model, or the next run would be on other inputs without a word."""
        self._state, self.uploads = state, {}
        self._given = {
            new: given._replace(read=partial(self._value_in_run, new)) if given.origin == _FROM_RUN else given
            for ref, given in self._given.items()
            if (new := successor(ref))
        }

    def toggle(self) -> None:
        """Open the form, or close it."""
        self.is_open = not self.is_open
        self._show()

    def arguments(self) -> RunArguments:
        """Return the arguments for the next run. Until something is entered, they repeat the run that is shown.

        Raises GraphLensError, and opens the form, if what was entered is invalid or has conflicting sizes.
        """
        values = self._state.values if self._state else None
        repeated = RunArguments.repeating(values) if values else RunArguments()
        if not self.is_edited:
            return repeated
        if problems := [*self._invalid(), *self._conflicts()]:
            self.is_open = True
            self._show()
            raise InvalidInputs(problems[0])
        inputs = {ref: given.read() for ref, given in self._given.items()}
        return replace(repeated, inputs=inputs, seed=int(self._seed or 0), dims=self._known_sizes(), generated=())

    def _start_from(self, state: ExplorerState) -> None:
        self.is_edited = False
        self._seed = str(state.values.store.seed or "") if state.values else ""
        self._sizes: dict[str, str] = {}  # As typed, so that an invalid size stays in view until it is corrected.
        self._accepted: list[str] = []  # The conflicts with which the user chose to run.
        self._given = {}
        if (values := state.values) is None:
            return
        shapes = {ref: values.shape(ref) for ref in self._network.input_positions if ref in values.store.values}
        for ref, shape in shapes.items():
            if ref not in values.store.generated and ref not in values.store.overridden:
                self._given[ref] = _Given(_FROM_RUN, shape, partial(self._value_in_run, ref))
        # Only sizes that would not follow by themselves, so that a sum still follows its terms.
        for symbol, size in self._sizes_in(shapes).items():
            if resolved_sizes(self._network, self._entered())[symbol] != size:
                self._sizes[symbol] = str(size)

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

    def _entered(self) -> dict[str, int]:
        return {symbol: int(text) for symbol, text in self._sizes.items() if _is_whole_number(text)}

    def _known_sizes(self) -> dict[str, int]:
        return self._entered() | self._fixed()

    def _invalid(self) -> list[str]:
        """Return a message for each box whose text is no valid number."""
        fixed = self._fixed()
        texts = {f"The size of {symbol}": text for symbol, text in self._sizes.items() if symbol not in fixed}
        return [
            f"{subject} must be a whole number from 0 up, not {text}."
            for subject, text in (texts | {"The seed": self._seed}).items()
            if text and not _is_whole_number(text)
        ]

    def _conflicts(self) -> list[str]:
        """Return a message for each symbol that has several sizes in the given inputs, unless that was accepted."""
        axes = [
            (symbol, size, self._network.key(ref))
            for ref, given in self._given.items()
            for symbol, size in zip(self._network.slot(ref).shape or (), given.shape or (), strict=False)
            if isinstance(symbol, str)
        ]
        messages = [
            f"The sizes of {symbol} conflict: {listed(f'{size} in {key}' for _, size, key in uses)}."
            for symbol, uses in grouped(axes, lambda axis: axis[0]).items()
            if len({size for _, size, _ in uses}) > 1
        ]
        return [message for message in messages if message not in self._accepted]

    def _edit(self, edit: Callable[[str], None], value: str) -> None:
        self.is_edited = True
        edit(value)
        self._show()

    def _set_size(self, setting: str) -> None:
        place, _, text = setting.partition("=")
        self._sizes[list(input_symbols(self._network))[int(place)]] = text.strip()

    def _set_seed(self, text: str) -> None:
        self._seed = text.strip()

    def _generate(self, ref: str) -> None:
        self._given.pop(parse_ref(ref), None)

    def _run_anyway(self, _: str) -> None:
        """Some exporters give one symbol to axes that are unrelated, so a conflict need not be a mistake."""
        self._accepted += self._conflicts()
        self.actions["run"]("")

    def _expect(self, message: str) -> None:
        """Note that a file was chosen. It takes the place of one that is still on its way to the same input."""
        file = json.loads(message)
        self.uploads = {id: upload for id, upload in self.uploads.items() if upload.input != file["input"]}
        self.uploads[file["id"]] = _Upload(file["name"], file["size"], file["input"])
        self._show()

    def _abandon(self, id: str) -> None:
        if self.uploads.pop(id, None):
            self._show()
            self.on_uploaded(False)

    def _receive(self, message: str) -> None:
        """Take the next piece of a file. With the last one, its arrays become inputs: all of them, or none."""
        piece = json.loads(message)
        if (upload := self.uploads.get(piece["id"])) is None:
            return
        upload.received += base64.b64decode(piece.get("data", ""))
        if len(upload.received) < upload.size and "error" not in piece:
            self._show()
            return
        del self.uploads[piece["id"]]
        problem = f"{upload.name} cannot be read: {piece['error']}" if "error" in piece else ""
        try:
            if not problem:
                self._take(upload)
        except Exception as error:  # Whatever it is, a run that waits for this file must hear of it.
            problem = error_text(error).removeprefix(f"{self._network.label}: ")
        self.is_open |= bool(problem)
        self._show(problem)
        self.on_uploaded(not problem)

    def _take(self, upload: _Upload) -> None:
        arrays = read_arrays(Content(bytes(upload.received), upload.name))
        if not arrays or (upload.input and len(arrays) > 1):
            raise GraphLensError(f"{upload.name} holds {len(arrays)} arrays. Choose a file with one for each input.")
        if not (upload.input or arrays[0][0]):
            raise GraphLensError(f"{upload.name} does not name its array. Choose it beside the input that it is for.")
        named = {parse_ref(upload.input): arrays[0][1]} if upload.input else dict(arrays)
        for ref, value in given_inputs(self._network, named).items():
            self._given[ref] = _Given(upload.name, value.shape, value.view)
        self.is_edited = True

    def show_error(self, action: str, error: Exception) -> None:
        if not isinstance(error, InvalidInputs):  # The form shows that already.
            super().show_error(action, error)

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
            uploads=self.uploads,
            symbols=input_symbols(network),
            sizes=resolved_sizes(network, self._known_sizes()),
            entered=self._sizes | fixed,
            fixed=fixed,
            seed=self._seed,
            errors=[*filter(None, [message]), *self._invalid()],
            conflicts=self._conflicts() if self.is_edited else [],
        )


def _is_whole_number(text: str) -> bool:
    return text.isdecimal() and len(text) <= _MOST_DIGITS
