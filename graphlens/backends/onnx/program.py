"""An ONNX model as a worker gets it: cut into single nodes, which it can group as it needs.

Workers may lack the onnx package, so protos are serialised. Tensors go by their names in the `RunnableCopy`, where no
two share one.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from ...execution.protocol import TensorId

REPLAY = "replay"
"""The `control` of a node that does not run itself, but has nodes of a region inside."""


@dataclass(eq=False)
class Instruction:
    """One node, as one call of its function or one visit to its graph runs it."""

    path: tuple[int, ...]
    """The ids of the calls around it, and last its own."""
    title: str
    domain: str
    op: str
    arguments: list[str]
    """By input slot. An omitted input is the empty string."""
    reads: list[str]
    """The arguments, and the outer values that its subgraphs capture."""
    writes: list[str]
    proto: bytes
    control: str = ""
    """If the worker can step through the node: "If", "Loop", "Scan", "call", "undecided" or REPLAY."""
    blocks: dict[str, Block] = field(default_factory=dict)
    """The subgraphs to step through, by role."""
    scan: dict[str, list[int]] = field(default_factory=dict)
    """A Scan's attributes."""
    bodies: tuple[int, ...] = ()
    """The ids of its subgraphs and of its function."""
    is_watched: bool = False
    """Whether a tensor inside is given or kept, so that the runtime cannot run the node in one go."""
    is_random: bool = False
    float16_copies: dict[str, tuple[str, bytes]] = field(default_factory=dict)
    """For each float16 output, the name of a copy and the node that makes it.

    onnxruntime keeps float16 chains in float32, even through a Cast, but rounds whatever is a graph output.
    Reading a copy leaves the chain as it is in a plain run.
    """

    @property
    def needs_pacing(self) -> bool:
        """Whether only the number of given values tells how often its blocks are to run."""
        return self.control == REPLAY and self.op != "call"


class Port(NamedTuple):
    """An input or output of a block."""

    name: str
    dtype: str | None = None
    shape: tuple[int | str | None, ...] | None = None
    container: str | None = None
    """The type of a sequence, a map or an optional, as onnxruntime spells it."""


@dataclass(eq=False)
class Block:
    """A graph, or one call of a function."""

    graph: int
    header: bytes
    """A ModelProto with the versions, and without a graph."""
    inputs: list[Port]
    outputs: list[Port]
    instructions: list[Instruction]
    fed: list[str] = field(default_factory=list)
    """Those of its tensors that are given one value for each of its executions."""
    last_read: dict[str, int] = field(init=False)
    """For each name, the place of the last instruction that reads it. Outputs are read at the very end."""

    def __post_init__(self) -> None:
        self.last_read = {name: at for at, each in enumerate(self.instructions) for name in each.reads}
        self.last_read.update((port.name, len(self.instructions)) for port in self.outputs)


class Feed(NamedTuple):
    """A tensor that is given a value, with its declared type."""

    tensor: TensorId
    shape: tuple[int | str | None, ...] | None
    container: str | None
    is_inner: bool
    """Whether it lies in a subgraph or a function, and so is given a list with a value for each occurrence."""
    is_constant: bool


class Kept(NamedTuple):
    """A tensor to report, with its declared type."""

    tensor: TensorId
    key: str
    dtype: str | None
    shape: tuple[int | str | None, ...] | None


class ElementType(NamedTuple):
    code: int
    onnx_name: str
    numpy_name: str


@dataclass
class Program:
    main: Block
    constants: dict[str, bytes]
    """Each a TensorProto without a name, so that a part can give it any."""
    missing: dict[str, str]
    """The names that cannot have a value, each with the reason."""
    feeds: dict[str, Feed]
    keep: dict[str, Kept]
    functions: bytes
    """A ModelProto that holds only the functions."""
    function_graphs: list[int]
    element_types: list[ElementType]
    weights_folder: str
    """Where the locations of external data start from."""
    memory: int
    whole: bytes | None
    """The model in one piece, for a runtime that optimises it."""
    is_region: bool

    @property
    def is_random(self) -> bool:
        return any(node.is_random for node in self.main.instructions)
