"""What the rules look at, and the words and questions that they share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Protocol

from ....graph.network import Network
from ....graph.records import Node, Ref
from ....graph.text import listed
from ....naming.plan import Plan
from ..edit import Rewait
from ..read import Reading

TF = ("tensorflow",)


class Subject(Protocol):
    network: Network
    reading: Reading


def namesakes(model: Subject) -> Iterator[tuple[int, str, list[Node]]]:
    for graph, names in enumerate(model.reading.namespaces):
        for name, numbers in names.nodes.items():
            yield graph, name, [model.network.nodes[number] for number in numbers]


def refs_of(nodes: Iterable[Node]) -> list[Ref]:
    return [ref for node in nodes for ref in node.refs]


def titles(network: Network, nodes: list[int]) -> str:
    return listed((network.nodes[node].title for node in nodes), 3)


def refusal(graph: int, words: str) -> tuple[str, tuple[str, ...]]:
    """A fault in a function shows only once something calls that."""
    return ("tensorflow cannot call the function.", ()) if graph else (f"tensorflow refuses the model: '{words}'.", TF)


def ask_control(plan: Plan, waiter: int, name: str, targets: list[int], *, may_drop: bool = False) -> Rewait | None:
    nodes = plan.network.nodes
    options: dict[str, tuple[int, ...]] = {f"{nodes[target].name}#{target}": (target,) for target in targets}
    message = f"Which node does the control input '^{name}' of {nodes[waiter].title} mean?"
    choice = plan.ask(f"node {waiter} after {name}", message, options | ({"drop": ()} if may_drop else {}))
    return None if choice is None else Rewait(waiter, name, choice)
