"""From untrusted text to a tree of XML elements, and from its attributes to numbers and names."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder, tostring
from xml.parsers import expat

MAX_BYTES = 128 << 20
MAX_ELEMENTS = 3_000_000
MAX_DEPTH = 100

_INTEGER = re.compile(r"\s*-?[0-9]{1,20}\s*")
_FLOAT = re.compile(r"\s*-?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?\s*")

# OpenVINO writes and reads characters that XML forbids. While expat reads, private-use characters stand in for them.
_FORBIDDEN = re.compile("[\x01-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_CHARACTER = re.compile(f"{_FORBIDDEN.pattern}|&#([0-9]{{1,2}});|&#x([01]?[0-9a-fA-F]);")
_PRIVATE_USE = range(0xF0000, 0xFFFFE)


def parse(text: str) -> Element:
    """Return the root element. Raises ValueError for malformed XML, and for a tree beyond the limits.

    A document type declaration is refused. Only there can entities be declared, so none is expanded or fetched.
    """
    builder, parser = TreeBuilder(insert_comments=True), expat.ParserCreate()
    count = depth = 0
    text, originals = _with_stand_ins(text)

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal count, depth
        count, depth = count + 1, depth + 1
        if depth > MAX_DEPTH:
            raise ValueError(f"its XML is nested more than {MAX_DEPTH} deep")
        if count > MAX_ELEMENTS:
            raise ValueError(f"its XML has more than {MAX_ELEMENTS:,} elements")
        if originals:
            attributes = {name: value.translate(originals) for name, value in attributes.items()}
        builder.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def refuse_doctype(*_: object) -> None:
        raise ValueError("it has a DOCTYPE, which OpenVINO never writes, and graphlens expands no XML entities")

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = (lambda data: builder.data(data.translate(originals))) if originals else builder.data
    parser.CommentHandler = lambda comment: builder.comment(comment.translate(originals))
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        parser.Parse(text.lstrip(), True)  # OpenVINO allows blank lines before the declaration, and expat does not.
    except expat.ExpatError as error:
        line = error.lineno + text[: len(text) - len(text.lstrip())].count("\n")
        raise ValueError(f"its XML is malformed at line {line:,} ({expat.ErrorString(error.code)})") from error
    return builder.close()


def _with_stand_ins(text: str) -> tuple[str, dict[int, str]]:
    """The text without forbidden characters or references to them, and the character that each stand-in replaced."""
    taken = set(re.findall("[\U000f0000-\U000ffffd]", text))
    unused = (code for code in _PRIVATE_USE if chr(code) not in taken)
    stand_ins: dict[str, int] = {}

    def replace(match: re.Match[str]) -> str:
        character = chr(int(match[1])) if match[1] else chr(int(match[2], 16)) if match[2] else match[0]
        if not _FORBIDDEN.match(character):
            return match[0]
        if character not in stand_ins:
            stand_ins[character] = next(unused, 1)
        return chr(stand_ins[character])

    return _CHARACTER.sub(replace, text), {code: character for character, code in stand_ins.items()}


def written(root: Element) -> str:
    """The inverse of `parse`. Control characters become references, as OpenVINO writes them."""
    text = tostring(root, "unicode")
    return _FORBIDDEN.sub(lambda match: f"&#{ord(match[0]):02};" if match[0] < " " else match[0], text)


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
