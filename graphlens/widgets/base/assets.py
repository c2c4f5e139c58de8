"""Loading the templates, scripts and styles that ship with the package."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.resources import files
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from ...diagram.labels import type_label
from ...diagram.overlay import MARK_SIGNS
from ...diagram.palette import dark_rules
from ...diagram.user_data import value_text
from ...graph import text
from ...remedies.summary import size_text, time_text

_PACKAGE = "graphlens.widgets"
_STATIC = files(_PACKAGE) / "static"
_REDACT: ContextVar[Callable[[str], str]] = ContextVar("redact", default=lambda text: text)


def static(*names: str) -> str:
    """Return these static files joined into one text."""
    return "\n".join((_STATIC / name).read_text("utf-8") for name in names)


def script() -> str:
    """Return the JavaScript of all components. A widget's module is sent as one string, so it cannot import."""
    names = sorted(file.name for file in _STATIC.iterdir() if file.name.endswith(".js"))
    return static(*(name for name in names if name != "report.js"))


@cache
def stylesheet() -> str:
    """Return the CSS of all widgets, with the dark theme's colours for the diagram."""
    sheets = static("style.css", "layout.css", "tensor.css", "causes.css", "calls.css", "names.css")
    return f"{sheets}\n{dark_rules('.gl-dark .graphlens-diagram')}"


def render(template: str, **values: Any) -> str:
    """Fill in the template of that name. All values are HTML-escaped."""
    return _TEMPLATES.get_template(f"{template}.html").render(values).strip()


@contextmanager
def redacting(redact: Callable[[str], str]) -> Iterator[None]:
    """Have templates pass a text through `redact` before they shorten it, after which a path cannot be recognised."""
    token = _REDACT.set(redact)
    try:
        yield
    finally:
        _REDACT.reset(token)


def _breakable(name: str) -> Markup:
    """Return a name as HTML that wraps after its slashes, and not in the middle of a word."""
    return Markup("/<wbr>").join(name.split("/"))


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Keeps compiled templates where Python keeps compiled modules, so that a new kernel need not compile them."""

    def load_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        if not sys.dont_write_bytecode:
            with suppress(OSError):
                super().dump_bytecode(bucket)


_TEMPLATES = jinja2.Environment(
    bytecode_cache=_CompiledTemplates(str(Path(cache_from_source(__file__)).parent), f"{jinja2.__version__}-%s.jinja"),
    loader=jinja2.PackageLoader(_PACKAGE),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.filters |= {
    "printable": text.printable,
    "shortened": lambda value, width: text.shortened(_REDACT.get()(value), width),
    "breakable": _breakable,
    "ending": lambda value, width: text.ending(_REDACT.get()(value), width),
    "number": text.element_text,
    "counted": text.counted,
    "percent": text.percent,
    "setting": lambda value, *width: text.setting_text(
        _REDACT.get()(value) if isinstance(value, str) else value, *width
    ),
    "listed": text.listed,
    "size": size_text,
    "time": time_text,
    "datum": value_text,
    "ref": text.ref_text,
}
_TEMPLATES.globals |= {"type_text": text.type_text, "type_label": type_label, "infinity": math.inf}
_TEMPLATES.globals["signs"] = MARK_SIGNS | {"decomposed": "=", "fused": "=", "renamed": "="}
