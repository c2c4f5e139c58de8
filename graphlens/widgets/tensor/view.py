"""The panel that shows one tensor's value. The array stays in the kernel."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import traitlets

from ...errors import GraphLensError
from ...graph.records import TensorId
from ...graph.types import Value
from ..base.panel import Panel
from ..state import ExplorerState
from .controls import axis_names, jumps, sliders
from .layout import ROLES, Layout, can_zoom_in, kinds_for, layout_at, long_axes
from .markup import FEW_ELEMENTS, described, figures, numbers, reading
from .picture import MOST_COMPARED_TILES, MOST_TILES, Picture, draw
from .position import Index, Position, parse_index
from .shown import ShownValue, contexts_of, nonfinite_item

_KEPT_PICTURES = 8


class ValueView(Panel):
    """Shows a tensor as a picture and as numbers, around a cursor that follows the user from tensor to tensor."""

    picture = traitlets.Unicode().tag(sync=True)
    """The picture's elements. They are apart from the HTML, so that moving the cursor does not send them again."""

    def __init__(self, state: ExplorerState) -> None:
        super().__init__(
            "value",
            slide=self._slide,
            point=self._point,
            cell=lambda index: self._move(index=parse_index(index, self._at.shape)),
            go=self._go,
            jump=self._jump,
            draw=self._set_kind,
            axis=self._set_axis,
            zoom=lambda by: self._move(zoom=max(self._at.zoom + int(by), 0), centre=self._at.index),
            toggle=self._toggle,
        )
        self._state = state
        self._wanted = Position()  # Where the user last went. A tensor that has no such place leaves it as it is.
        self._switched_on: set[str] = set()
        self.load(state)

    def load(self, state: ExplorerState) -> None:
        """Switch to another model or run, with no tensor shown."""
        if state.model is not self._state.model:
            self._wanted = Position()
        self._state = state
        self._pictures: dict[Hashable, Picture] = {}  # The latest last. A large tensor takes long to shrink.
        self.show(None)

    def show(self, ref: TensorId | None, position: Position | None = None) -> None:
        """Show a tensor, or nothing. Without a `position`, it keeps the iteration, head and axes where they apply."""
        self._wanted = position or self._wanted
        if ref is None or ref != self._ref:
            self._shown: ShownValue | None = None
        self._ref: TensorId | None = ref
        self._refresh()

    def show_nonfinite(self, ref: TensorId, occurrence: int) -> None:
        """Show one occurrence of a tensor, at its first NaN or, if it has none, its first Inf."""
        context = "".join(contexts_of(self._state, ref)[occurrence : occurrence + 1])
        self.show(ref, Position(occurrence, context, nonfinite_item(self._state.value(ref, occurrence))))
        self._jump("nonfinite")

    @property
    def position(self) -> Position:
        """Where in the tensor the view is. Setting it goes back there. Until the user moves, it names no element."""
        return self._at if self._wanted.index else self._wanted

    @position.setter
    def position(self, position: Position) -> None:
        self.show(self._ref, position)

    @property
    def value(self) -> Value:
        """The raw value of the tensor shown. In a loop or a function, it is the chosen occurrence."""
        return None if self._ref is None else self._state.value(self._ref, self._shown.occurrence if self._shown else 0)

    def _move(self, **changes: Any) -> None:
        self.show(self._ref, replace(self._at, **changes))

    def _slide(self, setting: str) -> None:
        name, _, text = setting.partition("=")
        place, at = max(int(text), 0), self._at
        if name == "item":
            self._move(item=place)
        elif name == "occurrence" and self._shown:
            place = min(place, len(self._shown.contexts) - 1)
            self._move(occurrence=place, context=self._shown.contexts[place])
        elif (axis := int(name)) < len(at.shape):
            index = (*at.index[:axis], min(place, at.shape[axis] - 1), *at.index[axis + 1 :])
            self._move(index=index, centre=index)

    def _point(self, text: str) -> None:
        self._open(parse_index(text, self._at.shape), centre=self._at.centre)

    def _go(self, text: str) -> None:
        try:
            index = parse_index(text, self._at.shape)
        except GraphLensError as error:
            self._refresh(str(error))
        else:
            self._open(index, centre=index)

    def _jump(self, target: str) -> None:
        shown = self._shown
        if target == "largest" and shown and shown.worst and shown.worst.item != (shown.item or shown.occurrence):
            self._slide(f"{'item' if shown.item_count else 'occurrence'}={shown.worst.item}")
        if self._shown and (index := self._shown.find(target)) is not None:
            self._open(index, centre=index)

    def _open(self, index: Index, centre: Index) -> None:
        """Put the cursor on an element. Among small multiples, that enlarges the one that has it."""
        if (layout := self._layout) and layout.kind == "tiles":
            self._move(index=index, centre=centre, kind="map", axes=layout.axes[1:])
        else:
            self._move(index=index, centre=centre)

    def _set_kind(self, kind: str) -> None:
        axes = self._layout.axes[-2:] if self._layout and kind == "map" else ()
        self._move(kind=kind, axes=axes, zoom=0)

    def _set_axis(self, setting: str) -> None:
        """Give a role to an axis. If that had another role, the two change places."""
        if layout := self._layout:
            role, axis = map(int, setting.split("="))
            swapped = {layout.axes[role]: axis, axis: layout.axes[role]}
            self._move(kind=layout.kind, axes=tuple(swapped.get(each, each) for each in layout.axes), zoom=0)

    def _toggle(self, name: str) -> None:
        self._switched_on ^= {name}
        self._refresh()

    @property
    def _layout(self) -> Layout | None:
        if not (shown := self._shown) or not shown.drawn:
            return None
        return layout_at(
            self._at, MOST_COMPARED_TILES if shown.is_compared else MOST_TILES, shown.is_compared, shown.is_weight
        )

    def _refresh(self, message: str = "") -> None:
        self._at, ref = self._wanted, self._ref
        if ref is None:
            self.html = self.picture = ""
        elif self._state.awaits_run(ref):
            self._show_no_value("Computing the values\u2026" if self._state.is_comparing else None)
        else:
            try:
                self._fill_in(self._arrive(ref), message)
            except GraphLensError as error:
                self._show_no_value(self._state.reason(error))

    def _show_no_value(self, reason: str | None) -> None:
        self.picture = ""
        self.fill("tensor/no_value", reason=reason, can_run="run" in self.actions, has_form="inputs" in self.actions)

    def _arrive(self, ref: TensorId) -> ShownValue:
        """Read the value that is nearest to the wanted position, and set the position within it."""
        wanted, shown = self._wanted, self._shown
        occurrence = wanted.occurrence_among(contexts_of(self._state, ref))
        request = occurrence, wanted.item, "dequantize" in self._switched_on
        if shown is None or shown.request != request:
            self._shown = None  # If this one cannot be read, the last one must not pass for it.
            self._shown = shown = ShownValue(self._state, ref, *request)
        if shown.context:
            self._at = replace(self._at, occurrence=occurrence, context=shown.context)
        if shown.layers:
            self._at = self._at.carried_to(shown.layers[0].shape, shown.start)
            if not wanted.index and any(self._at.index):  # The first NaN or difference is worth following.
                self._wanted = self._at
        return shown

    def _draw(self, shown: ShownValue, layout: Layout) -> Picture:
        fixed = [at for axis, at in enumerate(self._at.index) if axis not in layout.axes and layout.kind != "ranges"]
        key = shown.ref, shown.request, layout, (magnified := "magnify" in self._switched_on), *fixed
        picture = self._pictures.pop(key, None) or draw(shown.drawn, layout, self._at.index, magnified=magnified)
        self._pictures = dict([*self._pictures.items(), (key, picture)][-_KEPT_PICTURES:])
        return picture

    def _fill_in(self, shown: ShownValue, message: str) -> None:
        at, layout, on = self._at, self._layout, self._switched_on
        picture = self._draw(shown, layout) if layout else None
        has_choice = shown.array is not None and picture and shown.array.size > FEW_ELEMENTS
        grids = numbers(shown, layout, at.index) if "numbers" in on or not has_choice else []
        self.picture = picture.data if picture else ""
        self.fill(
            "tensor/value",
            shown=shown,
            at=at,
            on=on,
            counterpart=self._state.counterpart(shown.ref),
            picture=picture,
            kinds=kinds_for(at.shape),
            roles=ROLES,
            long_axes=long_axes(at.shape),
            names=(names := axis_names(self._state.network.slot(shown.ref), at.shape)),
            can_zoom_in=layout and can_zoom_in(layout),
            sliders=sliders(shown, at, layout, names, grids),
            jumps=jumps(shown),
            reading=reading(shown, at.index),
            figures=figures(shown.summary),
            has_choice=has_choice,
            grids=grids,
            other=described(shown.value),
            message=message,
        )
