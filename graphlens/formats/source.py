"""Whatever a user hands to `load`, in a form that each format can look at."""

from __future__ import annotations

import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import Advice, GraphLensError
from ..files.content import Content
from ..files.paths import expanded

LEAVE_PARAMS_OUT = Advice.option("params", "Leave {} out.")
LEAVE_SIGNATURE_OUT = Advice.option("signature", "Leave {} out.")
_HEAD = 4096


class SeveralWeights(GraphLensError):
    """The graph is sound, but more than one weights file lies beside it."""


class Source:
    """A path, bytes, an open file or a live object, with the `params`, `signature` and `inputs` given with it.

    Exactly one of `content`, `folder` and `live` is set. A Git LFS pointer raises GraphLensError.
    """

    def __init__(self, given: Any, params: Any = None, signature: str | None = None, inputs: Any = None) -> None:
        self.params = None if params is None else _content(params, "<params>")
        if params is not None and self.params is None:
            raise TypeError(f"params is a path, bytes or a binary file, not {type(params).__name__}.")
        self.signature, self.inputs = signature, inputs
        self.path = expanded(given).absolute() if isinstance(given, str | os.PathLike) else None
        if self.path is None and isinstance(name := getattr(given, "name", None), str) and os.path.isfile(name):
            self.path = Path(name).absolute()  # An open file: its weights may lie beside it.
        self.folder = self.path if self.path and os.path.isdir(self.path) else None
        self.content = None if self.folder else _content(given, "<bytes>")
        self.live = None if self.folder or self.content else given
        self.label = self.content.label if self.content else _label(given)
        if inputs is not None and not is_module(given):
            raise GraphLensError(f"{self.label}: only a PyTorch module is loaded with inputs. Pass them to run().")
        for content in filter(None, (self.content, self.params)):
            refuse_lfs_pointer(content)

    @cached_property
    def head(self) -> bytes:
        return self.content.read(0, min(_HEAD, self.content.size)) if self.content else b""

    @cached_property
    def opening(self) -> str:
        """The start of the file as text, for recognising it."""
        return self.head.decode(json.detect_encoding(self.head), "replace").lstrip()

    @cached_property
    def text(self) -> str:
        assert self.content
        return self.content.read().decode(json.detect_encoding(self.head))

    @cached_property
    def json(self) -> dict[str, Any]:
        """The JSON object that this is, or an empty one."""
        if isinstance(self.live, dict):
            return json.loads(json.dumps(self.live))  # A copy, which the caller's later edits do not reach.
        try:
            return json.loads(self.text) if self.opening.startswith("{") else {}
        except (ValueError, RecursionError) as error:
            raise GraphLensError(f"{self.label}: is damaged or truncated JSON ({error}). Export it again.") from error

    def is_instance(self, package: str, *classes: str) -> bool:
        """Whether `live` is of one of a package's classes, without importing the package."""
        return _is_instance(self.live, package, *classes)

    def refuse_params(self, format: str) -> None:
        if self.params:
            raise GraphLensError(f"{self.label}: {format} models have no separate weights file.", LEAVE_PARAMS_OUT)

    def refuse_signature(self) -> None:
        if self.signature is not None:
            raise GraphLensError(f"{self.label}: has no signatures.", LEAVE_SIGNATURE_OUT)


def is_module(given: Any) -> bool:
    """Whether it is a PyTorch module, which has a graph only once it is called with some inputs."""
    return _is_instance(given, "torch", "Module")


def _is_instance(given: Any, package: str, *classes: str) -> bool:
    return any(c.__module__.split(".")[0] == package and c.__name__ in classes for c in type(given).__mro__)


def refuse_lfs_pointer(content: Content) -> None:
    if content.is_lfs_pointer:
        raise GraphLensError(f"{content.label}: is a Git LFS pointer, not the file itself. Run: git lfs pull")


def _content(given: Any, label: str) -> Content | None:
    if isinstance(given, str | os.PathLike):
        return Content.of_file(given)
    if isinstance(given, bytes | bytearray | memoryview):
        return Content(bytes(given), label)
    if callable(getattr(given, "read", None)):
        label = str(getattr(given, "name", label))
        if not isinstance(given.read(0), bytes):
            raise GraphLensError(f"{label}: is open in text mode. Open it with mode 'rb', or pass its path.")
        return Content(given.read(), label)
    return None


def _label(given: Any) -> str:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else f"<{type(given).__name__}>"
