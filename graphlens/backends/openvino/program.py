"""What the kernel hands to the worker to run an IR."""

from __future__ import annotations

from typing import NamedTuple

from ...execution.protocol import TensorId


class Net(NamedTuple):
    """One graph as a model of its own. Its ports go by position, since OpenVINO changes names that repeat."""

    xml: bytes
    inputs: list[TensorId]
    outputs: list[TensorId]
    """The graph's own, and then any tensors that are exposed."""


class Slices(NamedTuple):
    """How a loop walks along an axis. `start` and `end` are inclusive, and count from the end if negative."""

    axis: int
    start: int
    end: int
    stride: int
    size: int


class Link(NamedTuple):
    """Joins a tensor outside a body to one inside: whole, or a slice for each iteration."""

    outer: TensorId
    inner: TensorId
    slices: Slices | None


class Counter(NamedTuple):
    """The input of a Loop's body that gets the number of the iteration."""

    tensor: TensorId
    dtype: str
    shape: tuple[int, ...]


class Body(NamedTuple):
    graph: int
    role: str
    net: Net
    inputs: list[Link]
    outputs: list[Link]
    back_edges: dict[TensorId, TensorId]
    """For an input, the output that it gets in the next iteration."""
    counter: Counter | None
    condition: TensorId | None
    controls: list[Control]


class Control(NamedTuple):
    """An If, a Loop or a TensorIterator that has tensors to keep inside."""

    op: str
    title: str
    reads: list[TensorId]
    bodies: list[Body]


class Weights(NamedTuple):
    source: str | bytes
    """The .bin's path or content."""
    spans: list[tuple[int, int]]
    """The offset and size of each part that the program reads."""


class Layer(NamedTuple):
    """A <layer> element, the <edge> elements that lead to it, and the ids of the layers that they come from."""

    xml: bytes
    edges: bytes
    sources: list[int]


class RegionProgram(NamedTuple):
    """A region in pieces, from which the worker can make a model for any of its outputs."""

    weights: Weights
    layers: dict[int, Layer]
    """By id."""
    parameters: dict[TensorId, int]
    results: dict[TensorId, int]
    """The id of the layer for each of the region's inputs and outputs."""
    constants: set[TensorId]
    """The inputs that are constant in the whole model."""
    rt_info: bytes
    unavailable: dict[TensorId, str]
    is_random: bool


class IrProgram(NamedTuple):
    weights: Weights
    whole: Net
    exposed: Net | None
    """The main graph with more outputs, if tensors other than its own outputs are to be kept."""
    folded: RegionProgram | None
    """The kept tensors that are computed from constants alone. Exposing a weight would undo its int8 kernel."""
    variables: dict[str, TensorId]
    """The variables whose ReadValue is overridden, by id. Setting their state keeps the device's fused attention."""
    controls: list[Control]
    keep: list[TensorId]
    """Producers first."""
    unavailable: dict[TensorId, str]
    skipped: dict[int, str]
    is_random: bool
