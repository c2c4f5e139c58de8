"""The edits of one repair, in terms that every format's writer understands."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..graph.fresh import FreshNames
from ..graph.network import Network
from ..graph.records import Graph, Side, TensorId, UseSite
from .questions import Question as Question
from .questions import Questions


class Change(NamedTuple):
    """One edit as the user sees it: a row of `Repair.changes`. `key` is the tensor's key before the edit."""

    action: str
    graph: int
    key: str | None
    old: str | None
    new: str | None
    rule: str

    def __str__(self) -> str:
        return f"{self.action}: {' -> '.join(repr(name) for name in (self.old, self.new) if name is not None)}"


class Plan:
    """The edits to make to a network, which itself stays as it is.

    Rules add edits through the methods, each of which also logs a `Change`. A format's writer then applies them to a
    copy of its file, and `verify_wiring` holds the result against the plan. New names avoid those in `reserved`.
    What only the user can decide goes through `questions`, which has the user's `choices`.
    """

    def __init__(
        self, network: Network, reserved: Iterable[str] = (), choices: Mapping[Any, Any] | None = None
    ) -> None:
        self.network = network
        self.tensor_names: dict[TensorId, str] = {}
        self.alias_names: dict[tuple[TensorId, str], str] = {}
        """New names for those that a tensor has besides its first, by tensor and old name."""
        self.signature_keys: dict[tuple[Side, int], str] = {}
        """New keys for the main graph's inputs and outputs, by their old positions."""
        self.node_names: dict[int, str] = {}
        self.bindings: dict[UseSite, TensorId] = {}
        self.merged: dict[TensorId, TensorId] = {}
        """Tensors that go, each with the twin that its readers get."""
        self.copies: dict[UseSite, str] = {}
        """Graph outputs that get a pass-through node, by the name of both that node and its result."""
        self.dropped_graphs: set[int] = set()
        self.port_orders: dict[tuple[int, Side], list[int]] = {}
        """For a graph's input or output list, the old positions that stay, in their new order."""
        self.slot_orders: dict[tuple[int, Side], list[int]] = {}
        """The same for a node's inputs or outputs. An output that goes must be `merged` into one that stays."""
        self.control_inputs: dict[int, tuple[int, ...]] = {}
        """The new `after` of each node whose control edges change."""
        self.patches: list[Any] = []
        """Edits that only the format's own writer understands."""
        self.frozen: set[TensorId] = set()
        """Candidates of an open question. Renaming one would answer it silently."""
        self.changes: list[Change] = []
        self.questions = Questions(network, choices)
        names = [name for node in network.nodes for name in (node.name, *(slot.name for slot in node.outputs.values()))]
        names += [alias for node in network.nodes for slot in node.outputs.values() for alias in slot.aliases]
        self._fresh = FreshNames([*names, *(use.name for _, use in network.dangling), *reserved], _lowest_spelling)

    def fresh(self, stem: str) -> str:
        """A name that stays distinct from all others even after a converter has mangled it."""
        return self._fresh.take(stem)

    def name(self, ref: TensorId) -> str:
        """The name that a tensor will have, in a format whose tensors have names of their own."""
        return self.tensor_names.get(ref, self.network.slot(ref).name)

    def source(self, site: UseSite) -> TensorId | None:
        """The tensor that a use will read, ignoring any pass-through node that `copy_output` adds."""
        ref = self.bindings.get(site) or self.network.use(site).source
        return ref and self.merged.get(ref, ref)

    def ports(self, graph: Graph, side: Side) -> list[int]:
        """The old positions of a graph's inputs or outputs, as the list will have them."""
        return self.port_orders.get((graph.id, side), list(range(len(graph.ports(side)))))

    def rename(self, ref: TensorId, name: str | None = None) -> None:
        """Give a tensor `name`, or else a fresh one. Where tensors are named after their node, that is renamed."""
        node, old = self.network.nodes[ref[0]], self.network.slot(ref).name
        if self.network.names_follow_nodes:
            self.rename_node(node.id, name and (name.removesuffix(old.removeprefix(node.name)) or name))
        elif ref not in self.tensor_names and ref not in self.frozen and ref not in self.merged:
            self.tensor_names[ref] = name or self.fresh(old or self._stem(ref))
            self.record(f"rename {self._role([ref]) or 'tensor'}", node.graph, ref, old, self.tensor_names[ref])

    def rename_alias(self, ref: TensorId, old: str, new: str) -> None:
        """Change one of the further names of a tensor."""
        self.alias_names[ref, old] = new
        self.record("rename alias", self.network.graph_of(ref).id, ref, old, new)

    def rename_key(self, side: Side, position: int, key: str) -> None:
        """Change the signature key of one of the main graph's inputs or outputs."""
        use = self.network.main.ports(side)[position]
        self.signature_keys[side, position] = key
        self.record(f"rename {side} key", 0, use.source, use.signature_key, key)

    def rename_node(self, number: int, name: str | None = None) -> None:
        """Give a node `name`, or else a fresh one. Only the first new name of a node counts."""
        node = self.network.nodes[number]
        named_after_it = node.refs if self.network.names_follow_nodes else []
        if number not in self.node_names and self.frozen.isdisjoint(named_after_it):
            self.node_names[number] = name = name or self.fresh(node.name or node.op.lower())
            action = f"rename {self._role(named_after_it) or 'node'}"
            self.record(action, node.graph, next(iter(node.refs), None), node.name, name)

    def bind(self, site: UseSite, ref: TensorId) -> None:
        """Make a use read `ref`."""
        self.bindings[site] = ref
        network = self.network
        self.record(f"connect {network.describe(site)}", site.graph, ref, network.use(site).name, network.key(ref))

    def merge(self, ref: TensorId, into: TensorId) -> None:
        """Drop a tensor, and make its readers read an equal one."""
        self.merged[ref] = into
        self.record("drop equal copy", self.network.graph_of(ref).id, ref, self.network.slot(ref).name, None)

    def copy_output(self, site: UseSite, name: str | None = None) -> None:
        """Give one position of a graph's output list a tensor of its own."""
        if site not in self.copies and (ref := self.source(site)):
            self.copies[site] = name = name or self.fresh(self.network.slot(ref).name or "output")
            self.record(f"copy to output {site.number}", site.graph, ref, self.network.use(site).name, name)

    def patch(
        self, edit: Any, action: str, graph: int, ref: TensorId | None, old: str | None, new: str | None = None
    ) -> None:
        """Add an edit that only the format's own writer understands, and log it as `record` does."""
        self.patches.append(edit)
        self.record(action, graph, ref, old, new)

    def record(self, action: str, graph: int, ref: TensorId | None, old: str | None, new: str | None) -> None:
        """Log a change, for the rule whose finding is being repaired. This edits nothing."""
        self.changes.append(Change(action, graph, ref and self.network.key(ref), old, new, self.questions.rule))

    def _role(self, refs: list[TensorId]) -> str | None:
        """The side on which the model's callers know one of these tensors by name, if they do."""
        if any(ref in self.network.input_positions for ref in refs):
            return "input"
        outputs = {self.source(site) for site in self.bindings if site.is_model_output}
        return "output" if any(ref in self.network.output_positions or ref in outputs for ref in refs) else None

    def _stem(self, ref: TensorId) -> str:
        return self._role([ref]) or f"{self.network.nodes[ref[0]].op.lower()}_out"


def _lowest_spelling(name: str) -> str:
    """Names that some target confuses are equal in this spelling."""
    return re.sub("[^a-z0-9]+", "_", unicodedata.normalize("NFC", name).casefold()).strip("_")
