"""The summary of a model that its repr, the explorer and the report show."""

from __future__ import annotations

import math
from collections import Counter
from html import escape

from ..graph.network import Network
from ..graph.records import Side
from ..graph.text import counted, listed, printable, shortened, type_text

_PORTS_SHOWN = 8


def summary_lines(network: Network, title: str, facts: dict[str, str]) -> list[tuple[str, str]]:
    """Return pairs of a heading and a text, all printable. The first pair is the model's name and size."""
    ops = Counter(node.op for node in network.nodes if node.kind == "op")
    shapes = [node.outputs[0].shape or () for node in network.nodes if node.kind == "constant"]
    stored = sum(math.prod(dim for dim in shape if isinstance(dim, int)) for shape in shapes)
    sizes = [counted(ops.total(), "operator"), counted(len(network.refs()), "tensor")]
    sizes += [counted(stored, "stored value")] if stored else []
    sizes += [counted(len(network.graphs), "graph")] if len(network.graphs) > 1 else []
    lines = [(network.label, f"{title}: {', '.join(sizes)}"), *_ports(network, "input"), *_ports(network, "output")]
    commonest = listed((f"{count:,} {shortened(op, 40)}" for op, count in ops.most_common()), 6)
    lines += [("operators", commonest), *facts.items()]
    return [(printable(heading), shortened(text, 300)) for heading, text in lines if text]


def as_text(lines: list[tuple[str, str]]) -> str:
    """Format summary lines for a terminal."""
    (label, headline), *rest = lines
    return "\n".join([f"{label}: {headline}", *(f"  {heading:<10} {text}" for heading, text in rest)])


def as_html(lines: list[tuple[str, str]]) -> str:
    """Format summary lines for a notebook, with all model text escaped."""
    (label, headline), *rest = lines
    cell = 'style="text-align: left; padding: 1px 12px 1px 0"'
    rows = "".join(
        f"<tr><th {cell}>{escape(heading)}</th><td {cell}>{escape(text)}</td></tr>" for heading, text in rest
    )
    # The classes stop MathJax from reading dollar signs in names.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(label)}</b> &middot; {escape(headline)}'
        f'<table style="margin: 4px 0">{rows}</table></div>'
    )


def _ports(network: Network, side: Side) -> list[tuple[str, str]]:
    ports = list(enumerate(network.main.ports(side)))
    if side == "input":
        ports = [(at, use) for at, use in ports if use.source and network.nodes[use.source[0]].kind == "input"]
    lines = []
    for position, use in ports[:_PORTS_SHOWN]:
        slot = use.source and network.slot(use.source)
        about = type_text(*slot.type) if slot else "undecided" if use.candidates else "not defined"
        alias = f" (signature key {use.signature_key})" if use.signature_key else ""
        lines.append((f"{side} {position}", f"{use.name}{alias}: {about}"))
    if len(ports) > _PORTS_SHOWN:
        lines.append(("", f"and {counted(len(ports) - _PORTS_SHOWN, f'more {side}')}"))
    return lines
