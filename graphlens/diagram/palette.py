"""The diagram's colours. DOT uses the light ones; a style sheet swaps in the dark ones by their value."""

from __future__ import annotations

from typing import NamedTuple

_DARK: dict[str, str] = {}


def _colour(light: str, dark: str) -> str:
    _DARK[light] = dark
    return light


class CategoryColours(NamedTuple):
    """The colours of the cards of one category of operators."""

    text_colour: str
    border: str
    fill: str


def _category(light: str, dark: str) -> CategoryColours:
    return CategoryColours(*map(_colour, light.split(), dark.split()))


TEXT = _colour("#111827", "#e8ebf1")
MUTED = _colour("#535f73", "#a3adbf")
EDGE = _colour("#6b7689", "#8792a6")
CELL = _colour("#fefefe", "#14171d")
CELL_BORDER = _colour("#c9d1de", "#475063")
STUB = _colour("#a34f07", "#f2b561")
ALERT = _colour("#c01c28", "#ff8a8f")
SELECTED = "#2457d6"
CLUSTER_BORDER = _colour("#cfd6e4", "#3a4254")
CLUSTER_FILLS = (_colour("#f7f9fc", "#191c24"), _colour("#eff2f8", "#1f232d"))
HEAT = (
    CELL,
    _colour("#fff6cc", "#3a3413"),
    _colour("#ffdf99", "#574114"),
    _colour("#ffb680", "#763c16"),
    _colour("#ff8f85", "#8f2222"),
)
_CATEGORY_FILLS = (
    _colour("#c6dcff", "#1f3f73"),
    _colour("#ffd6a3", "#6b4210"),
    _colour("#bfe8c6", "#1d5230"),
    _colour("#f9c4d8", "#6b2342"),
    _colour("#ddcdf8", "#47307a"),
    _colour("#f3ec9a", "#55500f"),
    _colour("#b3e9ec", "#14535a"),
    _colour("#d8dbe0", "#41464f"),
)
TINTS = (*HEAT, *_CATEGORY_FILLS)
"""The fills that a card, a row or a cell names by number: the steps of a scale, and then those for categories."""
CATEGORY_TINTS = range(len(HEAT), len(TINTS))
MARKS = {"added": _colour("#17702f", "#7ee29a"), "removed": ALERT, "rewired": STUB, "changed": STUB}
CATEGORIES = {
    "source": _category("#364152 #8f9aac #edf0f5", "#d3d9e4 #6c778b #2a2f3a"),
    "layer": _category("#1b4fc9 #7ba0ec #e6effe", "#9dbdff #4a6fb8 #1b2a48"),
    "activation": _category("#b8430d #ea9560 #ffeddc", "#ffb88a #aa6436 #40281a"),
    "summary": _category("#4a7010 #9aba62 #eff7df", "#bfe07f #6a8a38 #283418"),
    "layout": _category("#7428bd #b48ae0 #f4edfd", "#d2b0fa #8059b0 #30223f"),
    "arithmetic": _category("#0c6f68 #62b0a7 #e1f6f2", "#7fdccf #3a8880 #15332f"),
    "control": _category("#a81d5f #e086b0 #fdebf3", "#fba6cd #a8507a #3d1d2c"),
    "group": _category("#352f9e #7d79d6 #eef0ff", "#bfc2ff #7478d6 #222345"),
    "repeat": _category("#2a2488 #4d47b8 #dcdfff", "#d0d2ff #9094f2 #2d2f63"),
}


def dark_rules(scope: str) -> str:
    """CSS that darkens the SVG inside the elements that the selector `scope` matches."""
    return "\n".join(
        f'{scope} [{paint}="{light}"] {{ {paint}: {dark}; }}'
        for light, dark in _DARK.items()
        for paint in ("fill", "stroke")
    )
