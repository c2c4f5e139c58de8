"""The values that a run is given, and which occurrence of an inner tensor gets which."""

from __future__ import annotations

from collections import Counter

from ...execution.job import Job
from ...values.tensor_file import TensorLocation
from .program import Block, Feed, Instruction, Program
from .values import Held, Missing, Value


def fed_values(program: Program, job: Job) -> dict[str, Value]:
    """The inputs and overrides of the main graph, by name."""
    feeds = program.feeds.items()
    return {name: _value(program, feed, job.task.feeds[feed.tensor]) for name, feed in feeds if not feed.is_inner}


class InnerFeeds:
    """The values given for tensors of subgraphs and functions. Each execution of a block takes the next of each."""

    def __init__(self, program: Program, job: Job) -> None:
        inner = {name: feed for name, feed in program.feeds.items() if feed.is_inner}
        self._values = {
            name: [_value(program, feed, item) for item in job.task.feeds[feed.tensor]["items"]]
            for name, feed in inner.items()
        }
        # A recorded run has one value for a constant, however often its graph ran.
        self._fixed = {name: self._values.pop(name)[0] for name in inner if self._is_fixed(name, inner[name])}
        self._taken: Counter[str] = Counter()
        self._doubtful = _differing_calls(program.main) if inner else set()

    def take(self, block: Block) -> dict[str, Held]:
        """The values for one execution of the block."""
        taken: dict[str, Held] = {name: self._fixed[name] for name in block.fed if name in self._fixed}
        count = self.count(block.fed)
        for name in filter(self._values.__contains__, block.fed):
            values, index = self._values[name], self._taken[name]
            self._taken[name] += 1
            if len(values) != count:
                taken[name] = Missing(f"{name!r} was given {len(values)} values, and others of its graph {count}")
            elif index >= count:
                taken[name] = Missing(f"{name!r} was given {count} values, and its graph ran more often")
            elif block.graph in self._doubtful:
                taken[name] = Missing(f"its function's calls differ, and it is not known which {name!r} belongs to")
            else:
                taken[name] = values[index]
        return taken

    def count(self, names: list[str]) -> int:
        """How many values the most often given of these tensors has."""
        return max((len(self._values.get(name, ())) for name in names), default=0)

    def left(self, names: list[str]) -> int:
        """How many values of these tensors have not been taken."""
        return sum(max(len(self._values.get(name, ())) - self._taken[name], 0) for name in names)

    def pacing(self, block: Block) -> list[str]:
        """The tensors whose values tell how often a block ran: its own given ones, or else those nested in it."""
        own = [name for name in block.fed if name in self._values]
        return own or [name for node in block.instructions for b in node.blocks.values() for name in self.pacing(b)]

    def _is_fixed(self, name: str, feed: Feed) -> bool:
        return feed.is_constant and len(self._values[name]) == 1


def _differing_calls(main: Block) -> set[int]:
    """The graphs whose nodes depend on the call's attributes, and whose calls cannot be counted without a condition."""
    variants: dict[int, set[tuple[bytes, ...]]] = {}
    uncounted: set[int] = set()

    def visit(node: Instruction, is_counted: bool) -> None:
        is_counted = is_counted and not node.needs_pacing
        for block in node.blocks.values():
            variants.setdefault(block.graph, set()).add(tuple(each.proto for each in block.instructions))
            uncounted.update(() if is_counted else [block.graph])
            for inner in block.instructions:
                visit(inner, is_counted)

    for node in main.instructions:
        visit(node, True)
    return {graph for graph in uncounted if len(variants[graph]) > 1}


def _value(program: Program, feed: Feed, location: TensorLocation) -> Value:
    container = feed.container
    if container is None and location.get("items"):  # A sequence whose type could not be inferred.
        names = {each.numpy_name: each.onnx_name for each in program.element_types}
        container = f"seq(tensor({names[location['items'][0]['dtype']]}))"
    return Value(None, None, container, location)
