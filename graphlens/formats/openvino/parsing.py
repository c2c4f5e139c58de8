"""From untrusted text to a tree of XML elements, and from its attributes to numbers and names."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

MAX_BYTES = 128 << 20
MAX_ELEMENTS = 3_000_000
MAX_DEPTH = 100

_INTEGER = re.compile(r"\s*-?[0-9]{1,20}\s*")
_FLOAT = re.compile(r"\s*-?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?\s*")


def parse(text: str) -> Element:
    """Return the root element. Raises ValueError for malformed XML, and for a tree beyond the limits.

    A document type declaration is refused. Only there can entities be declared, so none is expanded or fetched.
    """
    builder, parser = TreeBuilder(insert_comments=True), expat.ParserCreate()
    count = depth = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal count, depth
        count, depth = count + 1, depth + 1
        if depth > MAX_DEPTH:
            raise ValueError(f"its XML is nested more than {MAX_DEPTH} deep")
        if count > MAX_ELEMENTS:
            raise ValueError(f"its XML has more than {MAX_ELEMENTS:,} elements")
        builder.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def refuse_doctype(*_: object) -> None:
        raise ValueError("it has a DOCTYPE, which OpenVINO never writes, and graphlens expands no XML entities")

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.CommentHandler = builder.data, builder.comment
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        parser.Parse(text.lstrip(), True)  # OpenVINO allows blank lines before the declaration, and expat does not.
    except expat.ExpatError as error:
        line = error.lineno + text[: len(text) - len(text.lstrip())].count("\n")
        raise ValueError(f"its XML is malformed at line {line:,} ({expat.ErrorString(error.code)})") from error
    return builder.close()


def required(element: Element, attribute: str) -> str:
    if (text := element.get(attribute)) is None:
        raise ValueError(f"an element <{element.tag}> has no {attribute}")
    return text


def integer(element: Element, attribute: str, default: int | None = None) -> int:
    if default is not None and attribute not in element.attrib:
        return default
    return to_integer(required(element, attribute), f"the {attribute} of an element <{element.tag}>")


def to_integer(text: str, subject: str) -> int:
    if not _INTEGER.fullmatch(text):
        raise ValueError(f"{subject} is {text!r}, not a whole number")
    return int(text)


def typed(text: str) -> Any:
    """An attribute as the truth value, number or list of numbers that it spells, or else as it is."""
    if text in ("true", "false"):
        return text == "true"
    if not all(_FLOAT.fullmatch(part) for part in text.split(",")):
        return text
    numbers = [int(part) if _INTEGER.fullmatch(part) else float(part) for part in text.split(",")]
    return numbers if len(numbers) > 1 else numbers[0]


def split_names(text: str) -> tuple[str, ...]:
    """The names in a `names` or `output_names` attribute, where a backslash escapes a comma and nothing else."""
    return tuple(dict.fromkeys(name.replace("\\,", ",") for name in re.split(r"(?<!\\),", text) if name))


def join_names(names: Iterable[str]) -> str:
    """The inverse of `split_names`, except that a name that ends in a backslash goes last, where it escapes nothing."""
    ordered = sorted(dict.fromkeys(names), key=lambda name: name.endswith("\\"))
    return ",".join(name.replace(",", "\\,") for name in ordered)
