"""The edits of one repair, in terms that every format's writer understands."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from ..errors import GraphLensError
from ..graph.fresh import FreshNames
from ..graph.network import Network
from ..graph.records import Graph, Ref, Side, Site, Tensor
from ..graph.text import listed

T = TypeVar("T")


class Change(NamedTuple):
    action: str
    graph: int
    key: str | None
    old: str | None
    new: str | None
    rule: str

    def __str__(self) -> str:
        return f"{self.action}: {' -> '.join(repr(name) for name in (self.old, self.new) if name is not None)}"


class Question(NamedTuple):
    """What a repair leaves to the user. It has no candidates if no edit can help."""

    id: str
    rule: str
    severity: str
    message: str
    candidates: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.id!r}: {self.message} {' or '.join(map(repr, self.candidates))}".strip()


class Plan:
    def __init__(
        self, network: Network, reserved: Iterable[str] = (), choices: Mapping[Any, Any] | None = None
    ) -> None:
        self.network = network
        self.tensor_names: dict[Ref, str] = {}
        self.node_names: dict[int, str] = {}
        self.bindings: dict[Site, Ref] = {}
        self.merged: dict[Ref, Ref] = {}
        """Tensors that go, each with the twin that its readers get."""
        self.copies: dict[Site, str] = {}
        """Graph outputs that get a pass-through node, by the name of both that node and its result."""
        self.dropped_graphs: set[int] = set()
        self.port_orders: dict[tuple[int, Side], list[int]] = {}
        """For a graph's input or output list, the old positions that stay, in their new order."""
        self.slot_orders: dict[tuple[int, Side], list[int]] = {}
        """The same for a node's inputs or outputs. An output that goes must be `merged` into one that stays."""
        self.waits: dict[int, tuple[int, ...]] = {}
        """The new `after` of each node whose control edges change."""
        self.patches: list[Any] = []
        """Edits that only the format's own writer understands."""
        self.frozen: set[Ref] = set()
        """Candidates of an open question. Renaming one would answer it silently."""
        self.changes: list[Change] = []
        self.questions: list[Question] = []
        self.answered: set[str] = set()
        self.cause = ("rename", "note")
        """The rule and severity of the finding that is being mended."""
        self._choices = choices or {}
        names = [name for node in network.nodes for name in (node.name, *(slot.name for slot in node.outputs.values()))]
        self._fresh = FreshNames([*names, *(use.name for _, use in network.dangling), *reserved], _lowest_spelling)

    def fresh(self, stem: str) -> str:
        """A name that stays distinct from all others even after a converter has mangled it."""
        return self._fresh.take(stem)

    def name(self, ref: Ref) -> str:
        """What a tensor that holds its own name will be called."""
        return self.tensor_names.get(ref, self.network.slot(ref).name)

    def source(self, site: Site) -> Ref | None:
        """What a use will read, copies aside."""
        ref = self.bindings.get(site) or self.network.use(site).source
        return ref and self.merged.get(ref, ref)

    def ports(self, graph: Graph, side: Side) -> list[int]:
        """The old positions of a graph's inputs or outputs, as the list will have them."""
        return self.port_orders.get((graph.id, side), list(range(len(graph.ports(side)))))

    def rename(self, ref: Ref, name: str | None = None) -> None:
        """Give a tensor `name`, or else a fresh one. Where tensors are named after their node, that is renamed."""
        node, old = self.network.nodes[ref[0]], self.network.slot(ref).name
        if self.network.names_follow_nodes:
            self.rename_node(node.id, name and (name.removesuffix(old.removeprefix(node.name)) or name))
        elif ref not in self.tensor_names and ref not in self.frozen and ref not in self.merged:
            self.tensor_names[ref] = name or self.fresh(old or self._stem(ref))
            self.record(f"rename {self._role([ref]) or 'tensor'}", node.graph, ref, old, self.tensor_names[ref])

    def rename_node(self, number: int, name: str | None = None) -> None:
        node = self.network.nodes[number]
        named_after_it = node.refs if self.network.names_follow_nodes else []
        if number not in self.node_names and self.frozen.isdisjoint(named_after_it):
            self.node_names[number] = name = name or self.fresh(node.name or node.op.lower())
            action = f"rename {self._role(named_after_it) or 'node'}"
            self.record(action, node.graph, next(iter(node.refs), None), node.name, name)

    def bind(self, site: Site, ref: Ref) -> None:
        self.bindings[site] = ref
        network = self.network
        self.record(f"connect {network.describe(site)}", site.graph, ref, network.use(site).name, network.key(ref))

    def merge(self, ref: Ref, into: Ref) -> None:
        self.merged[ref] = into
        self.record("drop equal copy", self.network.graph_of(ref).id, ref, self.network.slot(ref).name, None)

    def copy_output(self, site: Site, name: str | None = None) -> None:
        """Give one position of a graph's output list a tensor of its own."""
        if site not in self.copies and (ref := self.source(site)):
            self.copies[site] = name = name or self.fresh(self.network.slot(ref).name or "output")
            self.record(f"copy to output {site.number}", site.graph, ref, self.network.use(site).name, name)

    def patch(
        self, edit: Any, action: str, graph: int, ref: Ref | None, old: str | None, new: str | None = None
    ) -> None:
        self.patches.append(edit)
        self.record(action, graph, ref, old, new)

    def record(self, action: str, graph: int, ref: Ref | None, old: str | None, new: str | None) -> None:
        self.changes.append(Change(action, graph, ref and self.network.key(ref), old, new, self.cause[0]))

    def ask(self, id: str, message: str, candidates: Mapping[str, T]) -> T | None:
        """The user's choice for question `id`. Without one, the question is left open."""
        if id not in self._choices:
            self.questions.append(Question(id, *self.cause, message, tuple(candidates)))
            return None
        choice = self._choices[id]
        if isinstance(choice, Tensor | tuple):
            choice = self.network.key(self.network.ref(choice))
        if choice not in candidates:
            options = listed(map(repr, candidates)) or "nothing"
            raise GraphLensError(f"{self.network.label}: {choice!r} is no candidate for {id!r}. Choose from {options}.")
        self.answered.add(id)
        return candidates[choice]

    def decide(self, sites: Iterable[Site]) -> dict[Site, Ref] | None:
        """What the user means by each of some undecided uses, or None while any is unanswered."""
        network, chosen = self.network, {}
        for site in sites:
            use = network.use(site)
            question = f"Which {use.name!r} does {network.describe(site)} mean?"
            chosen[site] = self.ask_source(site, question, use.candidates)
        answers = {site: ref for site, ref in chosen.items() if ref}
        return answers if len(answers) == len(chosen) else None

    def ask_source(self, site: Site, message: str, candidates: Iterable[Ref]) -> Ref | None:
        if site.node is not None:
            place = f"node {site.node} input"
        else:
            place = f"graph {site.graph} output" if site.graph else "output"
        return self.ask(f"{place} {site.number}", message, {self.network.key(ref): ref for ref in candidates})

    def _role(self, refs: list[Ref]) -> str | None:
        """Whether callers of the model know one of the tensors by name."""
        if any(ref in self.network.input_positions for ref in refs):
            return "input"
        outputs = {self.source(site) for site in self.bindings if site.is_model_output}
        return "output" if any(ref in self.network.output_positions or ref in outputs for ref in refs) else None

    def _stem(self, ref: Ref) -> str:
        return self._role([ref]) or f"{self.network.nodes[ref[0]].op.lower()}_out"


def _lowest_spelling(name: str) -> str:
    """Names that some target confuses are equal in this spelling."""
    return re.sub("[^a-z0-9]+", "_", unicodedata.normalize("NFC", name).casefold()).strip("_")
