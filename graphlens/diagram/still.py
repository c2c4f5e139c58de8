"""A small copy of a diagram to store in a notebook, for viewers that have no kernel."""

from __future__ import annotations

from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ..graph.records import TensorId
from ..graph.text import printable, ref_text
from . import palette
from .dot import FONT

_CAPTION_HEIGHT, _LETTER_WIDTH = 22, 5.4
_WIDEST, _TALLEST = 720, 620  # In points.
_NEEDLESS = ("class", "data-", "font-family", "{http://www.w3.org/XML/1998/namespace}space")


def still(svg: str, caption: str, selected: TensorId | None) -> str:
    """Return a diagram's SVG without what only serves clicks, with a caption, and with the selected slot outlined."""
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    for slot in root.iterfind(f".//g[@data-ref='{ref_text(selected)}']") if selected else ():
        for shape in slot.iterfind("path") if "slot" in slot.get("class", "").split() else ():
            shape.attrib |= {"stroke": palette.SELECTED, "stroke-width": "2.4"}
    for element in list(root.iter()):
        element[:] = filter(_is_visible, element)
        element.attrib = {name: value for name, value in element.attrib.items() if not name.startswith(_NEEDLESS)}
    width, height = map(float, root.attrib["viewBox"].split()[2:])
    scale = min(1, _WIDEST / width, max(_TALLEST / height, 0.5))
    wide, high = max(width * scale, _LETTER_WIDTH * len(caption) + 16), height * scale + _CAPTION_HEIGHT
    picture = Element("g", transform=f"translate({(wide - width * scale) / 2:.0f}) scale({scale:.3f})")
    picture.extend(root)
    text = Element("text", {"x": "8", "y": f"{high - 7:.0f}", "font-size": "10", "fill": palette.MUTED})
    text.text = printable(caption)
    size = {"width": f"{wide:.0f}pt", "height": f"{high:.0f}pt", "viewBox": f"0 0 {wide:.0f} {high:.0f}"}
    page = Element("svg", size | {"xmlns": "http://www.w3.org/2000/svg", "font-family": f"{FONT},sans-serif"})
    page.extend(
        [Element("rect", width="100%", height="100%", fill="#fff", stroke=palette.CLUSTER_BORDER), picture, text]
    )
    return ElementTree.tostring(page, encoding="unicode")


def _is_visible(element: Element) -> bool:
    is_padding = element.tag == "text" and not (element.text or "").strip()
    return not (is_padding or element.tag == "title" or element.get("class") in ("hit-area", "background"))
