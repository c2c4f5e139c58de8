"""Graphviz's SVG, with classes and data attributes in place of its ids and links."""

from __future__ import annotations

import re
from itertools import pairwise
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ..graph.network import Network
from ..graph.records import TensorId
from ..graph.text import printable, ref_text
from ..hierarchy.tree import Group
from .cards import Card, Cell, Link, Row
from .dot import FONT, SceneItem

_SVG = "http://www.w3.org/2000/svg"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def annotated(svg: bytes, parts: dict[str, SceneItem], network: Network) -> str:
    """Return Graphviz's SVG with the classes, data attributes and tooltips that the canvas needs for picking."""
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        element.tag = element.tag.removeprefix(f"{{{_SVG}}}")
        element.tail = None
        if element.tag != "text":
            element.text = None
        else:
            element.set("font-family", f"{FONT},Helvetica,sans-serif")
    for element in list(root.iter("g")):
        unlinked = [inner for child in element for inner in (child if child.tag == "a" else [child])]
        element[:] = [child for child in unlinked if child.tag != "title"]
        if part := parts.get(element.attrib.pop("id", "").removeprefix("a_")):
            _mark(element, part, network)
    if (background := root.find("g/polygon")) is not None:
        background.set("class", "background")
    root.attrib |= {"xmlns": _SVG, "class": "graphlens-diagram"}
    return ElementTree.tostring(root, encoding="unicode")


def _mark(element: Element, part: SceneItem, network: Network) -> None:
    def picks(kind: str, ref: TensorId, with_key: bool = True) -> None:
        key = network.key(ref)
        element.attrib |= {"class": kind, "data-ref": ref_text(ref)}
        if with_key:
            element.set("data-key", _NOT_IN_XML.sub("\ufffd", key))
            _tooltip(element, f"{printable(key)}\nslot {ref[1]}{f', {part.type}' if isinstance(part, Cell) else ''}")

    def toggles(kind: str, group: Group, tooltip: str) -> None:
        element.attrib |= {"class": kind, "data-group": str(group.id)}
        _tooltip(element, printable(tooltip))

    match part:
        case Cell(more=more, ref=ref):
            picks("more" if more else "slot flagged" if part.flagged else "slot", ref, with_key=not more)
            _keep_name_in_place(element, part.name)
        case Row(group=Group() as group):
            toggles("body", group, f"{'Open' if part.kind == 'part' else 'Open or close'} {group.label}")
        case Row(ref=ref) if ref:
            picks("slot weight" if part.kind == "weight" else "stub", ref)
        case Link(ref=ref) if ref:
            picks("edge", ref, with_key=False)
            _tooltip(element, printable(network.key(ref)))
            if (line := element.find("path")) is not None:  # A line is too thin to click.
                element.append(
                    Element("path", {"class": "hit-area", "d": line.attrib["d"]}, fill="none", stroke="none")
                )
        case Card(group=Group() as group):
            toggles("group", group, part.tooltip)
            element.set("data-kind", group.kind)
        case Card(ref=ref):
            if ref:
                picks("node" if part.cells else "node result", ref, with_key=False)
            _tooltip(element, printable(part.tooltip))
        case Group():
            toggles("cluster", part, f"Close {part.label}")
    if isinstance(part, Card) and part.marks:
        element.set("data-marks", " ".join(part.marks))


def _keep_name_in_place(cell: Element, name: str) -> None:
    """Graphviz rounds the width of each letter and a browser does not, so a long name would run into its type."""
    for text, following in pairwise(cell.iter("text")):
        if text.text == name and text.get("y") == following.get("y"):
            text.set("textLength", f"{float(following.attrib['x']) - float(text.attrib['x']):g}")


def _tooltip(element: Element, text: str) -> None:
    element.insert(0, title := Element("title"))
    title.text = text
