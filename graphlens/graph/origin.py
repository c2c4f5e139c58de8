"""Where a node came from: the PyTorch module and the line of Python that made it."""

from __future__ import annotations

import linecache
import os
import re
import tokenize
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from .scopes import MAX_SCOPE_DEPTH

QUOTED_LINE = " That line is: "
"""Comes before a line of source at the end of an explanation. A report leaves out both."""

_LARGEST_SOURCE = 4 << 20
_NOTEBOOK_CELL = re.compile(r"ipykernel_\d+[\\/]\d+\.py$")  # No such file is ever written.


class Module(NamedTuple):
    """A module's dotted name, which is empty for the whole model, and its class without the package, if known."""

    name: str
    class_name: str | None = None


class SourceLine(NamedTuple):
    """A line of Python. `file` is a path on the machine that exported the model, and `code` the text recorded there."""

    file: str
    line: int
    code: str = ""

    def __str__(self) -> str:
        return f"{self.file_name}:{self.line}"

    @property
    def file_name(self) -> str:
        return _short_name(self.file)

    def context(self, radius: int = 3) -> list[tuple[int, str]]:
        """The numbered lines around this one.

        The path comes from a model, so nothing is returned unless it is absolute, and leads to a Python source file
        here, or to a cell that this kernel has run, that has exactly the recorded code on this line.
        """
        if not self.code or not os.path.isabs(self.file):
            return []
        first = max(1, self.line - radius)
        lines = dict(enumerate(map(str.rstrip, _python_lines(self.file)[first - 1 : self.line + radius]), first))
        return list(lines.items()) if self.line in lines and lines[self.line].strip() == self.code else []


@lru_cache(maxsize=1024)
def _short_name(file: str) -> str:
    """A Windows path splits at either kind of slash."""
    return "<cell>" if _NOTEBOOK_CELL.search(file) else PureWindowsPath(file).name


def _python_lines(file: str) -> list[str]:
    if not file.endswith(".py") or file.replace("\\", "/").startswith("//"):  # Looking at a share would connect to it.
        return []
    if _NOTEBOOK_CELL.search(file) and file in linecache.cache:
        return linecache.getlines(file)
    with suppress(OSError, SyntaxError, ValueError, RuntimeError):
        path = Path(file).resolve()
        if path.suffix == ".py" and path.is_file() and path.stat().st_size <= _LARGEST_SOURCE:
            with tokenize.open(path) as stream:
                return stream.readlines()
    return []


@dataclass(frozen=True)
class Origin:
    """What a model's file records about the code behind a node. `str` gives it in one line."""

    modules: tuple[Module, ...] = ()
    """The modules that were running, outermost first."""
    source: SourceLine | None = None
    """The innermost line outside torch itself, where there is one."""
    fx_name: str | None = None
    """The name of the node in PyTorch's graph. The ONNX exporter may make several nodes of one."""
    fx_op: str | None = None
    """That node's operator, such as `aten.linear.default`."""

    @property
    def module(self) -> str | None:
        """The innermost module's dotted name."""
        return self.modules[-1].name if self.modules else None

    @property
    def module_class(self) -> str | None:
        return self.modules[-1].class_name if self.modules else None

    def __str__(self) -> str:
        """Such as "LayerNorm encoder.layer.7.norm2, modeling_dinov2.py:412"."""
        module = " ".join(filter(None, (self.module_class, self.module)))
        return ", ".join(filter(None, (module, self.source and str(self.source))))


def module_scope(names: Iterable[str]) -> tuple[str, ...]:
    """The scope of nested modules: `encoder` and `encoder.layer.7` give ("encoder", "layer.7")."""
    nested = ["", *dict.fromkeys(filter(None, names))]
    return tuple(name.removeprefix(f"{outer}.") for outer, name in pairwise(nested))[:MAX_SCOPE_DEPTH]
