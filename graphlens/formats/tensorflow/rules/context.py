"""What the rules look at, and the words and questions that they share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Protocol

from ....graph.network import Network
from ....graph.records import Node, TensorId
from ....graph.text import listed
from ....naming.plan import Plan
from ..edit import SetControlInput
from ..read import ParsedGraphDef

TF = ("tensorflow",)


class RuleContext(Protocol):
    network: Network
    parsed: ParsedGraphDef


def nodes_by_name(model: RuleContext) -> Iterator[tuple[int, str, list[Node]]]:
    """Yields (graph id, name, nodes) for each node name of each graph."""
    for graph, names in enumerate(model.parsed.namespaces):
        for name, numbers in names.nodes.items():
            yield graph, name, [model.network.nodes[number] for number in numbers]


def refs_of(nodes: Iterable[Node]) -> list[TensorId]:
    return [ref for node in nodes for ref in node.refs]


def titles(network: Network, nodes: list[int]) -> str:
    return listed((network.nodes[node].title for node in nodes), 3)


def refusal(graph: int, words: str) -> tuple[str, tuple[str, ...]]:
    """Returns a sentence on what TensorFlow does about a fault, and the targets that refuse the model for it.

    `words` is TensorFlow's own message. A fault in a function shows only once something calls the function.
    """
    return ("tensorflow cannot call the function.", ()) if graph else (f"tensorflow refuses the model: '{words}'.", TF)


def ask_control(
    plan: Plan, dependent: int, name: str, targets: list[int], *, may_drop: bool = False
) -> SetControlInput | None:
    """Asks which node a control input means. Returns the edit, or None while the question is open."""
    nodes = plan.network.nodes
    options: dict[str, tuple[int, ...]] = {f"{nodes[target].name}#{target}": (target,) for target in targets}
    message = f"Which node does the control input '^{name}' of {nodes[dependent].title} mean?"
    choice = plan.questions.ask(f"node {dependent} after {name}", message, options | ({"drop": ()} if may_drop else {}))
    return None if choice is None else SetControlInput(dependent, name, choice)
