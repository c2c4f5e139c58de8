"""What a reader makes of a file. Readers fill these in; everything else only reads them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

TensorId = tuple[int, int]
"""A tensor's identity: (node, slot)."""

Shape = tuple[int | str | None, ...]
Type = tuple[str | None, Shape | None]
"""A dtype and a shape, either of which may be unknown."""

Kind = Literal["input", "constant", "op"]
Side = Literal["input", "output"]
SIDES: tuple[Side, ...] = ("input", "output")


@dataclass(frozen=True, slots=True)
class Tensor:
    """One output slot of one node. `key` is a string that leads to it and to no other tensor."""

    key: str
    node: int
    slot: int
    name: str
    dtype: str | None
    shape: Shape | None
    flat_index: int | None
    output_positions: tuple[int, ...]
    explanation: str = field(default="", compare=False, repr=False)
    """Why it was singled out, where it is the answer to a question such as `first_nonfinite`."""

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(f"{self!r}\n{self.explanation}".strip())


TensorLike = str | TensorId | Tensor


class Quantization(NamedTuple):
    """real = (stored - zero_point) * scale, with one pair per index of `axis` where there are several.

    With no scale, the tensor is quantised in some other way, such as by blocks, and only its raw value is known.
    """

    scale: tuple[float, ...]
    zero_point: tuple[int, ...]
    axis: int = 0


@dataclass(slots=True, eq=False)
class Slot:
    name: str
    dtype: str | None = None
    shape: Shape | None = None
    flat_index: int | None = None
    quantization: Quantization | None = None
    aliases: tuple[str, ...] = ()
    """Its other names, in a format where a tensor can have several."""

    @property
    def names(self) -> tuple[str, ...]:
        """All that it has. An empty name is none."""
        return (self.name, *self.aliases) if self.name else self.aliases

    @property
    def type(self) -> Type:
        return self.dtype, self.shape


@dataclass(slots=True, eq=False)
class Use:
    """A mention of a tensor: an input of a node, or an entry in a graph's input or output list.

    Without a `source` it is undecided if it has `candidates`, and dangling if it has none.
    """

    name: str
    source: TensorId | None = None
    candidates: tuple[TensorId, ...] = ()
    signature_key: str | None = None
    aliases: tuple[str, ...] = ()
    """The other names of an entry in a graph's list."""

    @property
    def names(self) -> tuple[str, ...]:
        """All that an entry in a graph's list answers to."""
        return tuple(filter(None, (self.name, self.signature_key, *self.aliases)))

    @property
    def possible_sources(self) -> tuple[TensorId, ...]:
        return (self.source,) if self.source else self.candidates


class UseSite(NamedTuple):
    """Where a use stands: input `number` of `node` or, with no node, output `number` of `graph`."""

    graph: int
    node: int | None
    number: int

    @property
    def is_model_output(self) -> bool:
        return self.graph == 0 and self.node is None


@dataclass(slots=True, eq=False)
class Node:
    """Inputs and outputs are keyed by slot, and an omitted optional one leaves a gap."""

    id: int
    graph: int
    kind: Kind
    op: str
    name: str
    scope: tuple[str, ...] = ()
    file_index: int | None = None
    inputs: dict[int, Use] = field(default_factory=dict)
    outputs: dict[int, Slot] = field(default_factory=dict)
    control_inputs: tuple[int, ...] = ()
    """Nodes that must run first although no data comes from them."""
    bodies: tuple[int, ...] = ()
    """The subgraphs that it holds and the functions that it calls."""
    attrs: Callable[[], dict[str, Any]] = dict
    """Decoded on demand, since few are ever looked at."""

    @property
    def refs(self) -> list[TensorId]:
        return [(self.id, slot) for slot in self.outputs]

    @property
    def title(self) -> str:
        """How messages speak of the node."""
        return f"{self.op} {self.name!r} (node {self.id})" if self.name else f"{self.op} (node {self.id})"


@dataclass(slots=True, eq=False)
class Graph:
    id: int
    name: str
    role: str
    owner: int | None = None
    """The node that holds this graph. The main graph and function bodies have none."""
    nodes: list[int] = field(default_factory=list)
    inputs: list[Use] = field(default_factory=list)
    outputs: list[Use] = field(default_factory=list)

    def ports(self, side: Side) -> list[Use]:
        return self.inputs if side == "input" else self.outputs

    @property
    def title(self) -> str:
        return "the main graph" if self.id == 0 else f"{self.role} {self.name!r} (graph {self.id})"
