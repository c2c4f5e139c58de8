"""The items of a picture, described without reference to DOT or SVG."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..graph.records import TensorId
from ..hierarchy.tree import Group
from .labels import SEPARATOR
from .overlay import Direction, Mark

LinkStyle = Literal["data", "undecided", "captured", "control"]


@dataclass(eq=False)
class Cell:
    """An output slot. With `more` set it stands for that many slots, of which `ref` is the first."""

    ref: TensorId
    number: str = ""
    name: str = ""
    type: str = ""
    notes: list[str] = field(default_factory=list)
    flagged: bool = False
    figure: str = ""
    """The number or category that it is coloured by."""
    tint: int = 0
    more: int = 0


@dataclass(eq=False)
class Row:
    """A line in a card: something that the node reads without an edge, a body that it holds, or a part of a group."""

    kind: Literal["weight", "stub", "fault", "body", "part", "note"]
    text: str
    detail: str = ""
    ref: TensorId | None = None
    group: Group | None = None
    flagged: bool = False
    tint: int | None = None
    """The colour step of a part's harm."""
    operand: int | None = None
    """Which input of the node it is, where order matters."""


@dataclass(eq=False)
class Card:
    """A box in the picture. It stands for a node, a folded `group`, or an output position of a graph.

    `within` is the open group around it, and `flagged` counts the tensors inside that have a naming problem.
    """

    id: str
    category: str
    title: str
    subtitle: str
    within: Group | None
    tooltip: str = ""
    group: Group | None = None
    ref: TensorId | None = None
    """What a click outside the cells and rows picks."""
    operands: list[int] = field(default_factory=list)
    """The inputs that get a numbered port."""
    rows: list[Row] = field(default_factory=list)
    cells: list[Cell] = field(default_factory=list)
    flagged: int = 0
    heat: float | None = None
    heat_step: int = 0
    hottest: str = ""
    """The member of a repeat that `heat` comes from."""
    size: str = ""
    """How much a folded group holds."""
    figures: list[str] = field(default_factory=list)
    """What it costs."""
    remark: str = ""
    """Which members of a repeat differ."""
    tint: int | None = None
    """The colour step of its cost or its harm, which replaces the colour of its category."""
    marks: dict[Mark, str] = field(default_factory=dict)
    """The words for each kind of change, such as "2 added"."""
    is_alone: bool = False
    """Whether it is a folded group with no other beside it. All such cards are equally wide."""
    is_flat: bool = False
    """Whether its cells stand beside its title, and not below."""

    @property
    def width(self) -> int:
        """An estimate of a folded group's width in points, unless the scene is narrow, from the average letter's."""
        heading = 6.6 * len(self.title) + 4.8 * len(self.subtitle + self.size) + 48
        footing = 5.2 * len(SEPARATOR.join(self.figures)) + 5 * len(self.remark) + self.cells_width + 40
        return int(heading + footing - 10 if self.is_flat else max(heading, footing))

    @property
    def cells_width(self) -> int:
        return int(sum(4.7 * len(cell.type or "99 more") + 5.2 * len(cell.name) + 20 for cell in self.cells))

    @property
    def refs(self) -> list[TensorId]:
        """The tensors that this card shows itself. Those that a stub only points to are left out."""
        weights = (row.ref for row in self.rows if row.kind == "weight" and row.ref)
        return [*(cell.ref for cell in self.cells if not cell.more), *weights]


@dataclass(eq=False)
class Link:
    """An edge between two cards. It carries the tensor `ref`, if any, into input `operand` of the head."""

    tail: Card
    head: Card
    ref: TensorId | None
    operand: int | None = None
    style: LinkStyle = "data"


class Legend(NamedTuple):
    """What the colours mean: a text for each colour step."""

    title: str
    steps: list[tuple[int, str]]
    note: str = ""
    """What to know before trusting the figures."""


@dataclass(eq=False)
class Scene:
    """Everything that one picture shows, before layout."""

    root: Group
    cards: list[Card]
    links: list[Link]
    narrow: bool = False
    """Whether so many cards stand side by side that each should trade width for height."""
    legend: Legend | None = None
    direction: Direction = "TB"

    def shows(self, ref: TensorId) -> bool:
        """Return whether the tensor has a cell or a weight row in this picture."""
        return any(ref in card.refs for card in self.cards)
