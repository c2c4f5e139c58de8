"""The module and line of source behind a node, as either of PyTorch's exporters records them.

The TorchScript exporter's node names leave out a parent module that is never called.
"""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import accumulate
from typing import Any

from google.protobuf.message import Message
from onnx import ModelProto, NodeProto

from ...graph.origin import Module, Origin, module_scope
from ...graph.redaction import Redaction
from ...graph.scopes import scope_of
from ..torch_metadata import NO_MODULE, modules, source_line

_NAMES, _CLASSES, _TRACE = (f"pkg.torch.onnx.{key}" for key in ("name_scopes", "class_hierarchy", "stack_trace"))
_QUOTED = re.compile("'([^']*)'")


def torch_scope(proto: NodeProto) -> tuple[str, ...]:
    """The scope that the node's modules give it, if its metadata names any."""
    for entry in proto.metadata_props:
        if entry.key == _NAMES:
            return _scope_within(*_QUOTED.findall(str(entry.value))[:-1])
    return ()


@lru_cache(maxsize=1024)  # Neighbouring nodes share their scope, and so one tuple.
def _scope_within(*names: str) -> tuple[str, ...]:
    return module_scope(name for name in names if name != NO_MODULE)


def origin_of(proto: NodeProto, producer: str) -> Origin | None:
    notes = {entry.key: str(entry.value) for entry in proto.metadata_props}
    if names := _QUOTED.findall(notes.get(_NAMES, "")):
        # Both lists have the enclosing modules, and last the node itself.
        classes = _QUOTED.findall(notes.get(_CLASSES, ""))
        if len(classes) != len(names):
            classes = [""] * len(names)
        stack = modules(zip(names[:-1], classes, strict=False))
        return Origin(stack, source_line(notes.get(_TRACE, "")), names[-1], classes[-1] or None)
    if proto.name.startswith("/") and (producer == "pytorch" or f"{proto.name}_output_0" in proto.output):
        origin = Origin(_traced_modules(scope_of(proto.name)), source_line(str(proto.doc_string)))
        return origin if origin.module or origin.source else None
    return None


def strip_sources(model: ModelProto) -> None:
    """Remove local folders and source code from a model's metadata and doc strings, in place, so it can be shared.

    A node keeps its modules, its file's name and its line. Doc strings are free text, so nothing else of them stays.
    """
    redacted, pending = Redaction(), list[Message]([model])
    while pending:
        proto: Any = pending.pop()
        fields = proto.DESCRIPTOR.fields_by_name
        if "doc_string" in fields and proto.doc_string:
            line = source_line(str(proto.doc_string))
            proto.doc_string = f"{line.file_name}({line.line}): forward" if line else ""
        for entry in proto.metadata_props if "metadata_props" in fields else ():
            if entry.key == _TRACE:
                line = source_line(str(entry.value))
                entry.value = f'File "{line.file_name}", line {line.line}, in forward' if line else ""
            elif isinstance(entry.value, str):
                entry.value = redacted(entry.value)
        for name, field in fields.items():
            if field.message_type and name not in ("metadata_props", "type"):
                value = getattr(proto, name)
                pending += ([value] if proto.HasField(name) else []) if isinstance(value, Message) else value


@lru_cache(maxsize=1024)
def _traced_modules(scope: tuple[str, ...]) -> tuple[Module, ...]:
    """The TorchScript exporter names a node in the module `block.seq.1` "/block/seq/seq.1/Add"."""
    parts = (
        part.removeprefix(f"{outer}.") if re.fullmatch(r"(\.\d+)+", part.removeprefix(outer)) else part
        for outer, part in zip(("", *scope), scope, strict=False)
    )
    return tuple(map(Module, ("", *accumulate(parts, "{}.{}".format))))
