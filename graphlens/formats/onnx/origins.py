"""The module and line of source behind a node, as either of PyTorch's exporters records them."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import accumulate

from onnx import NodeProto

from ...graph.origin import Module, Origin, module_scope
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


@lru_cache(maxsize=1024)
def _traced_modules(scope: tuple[str, ...]) -> tuple[Module, ...]:
    """The TorchScript exporter names a node in the module `block.seq.1` "/block/seq/seq.1/Add"."""
    parts = (
        part.removeprefix(f"{outer}.") if re.fullmatch(r"(\.\d+)+", part.removeprefix(outer)) else part
        for outer, part in zip(("", *scope), scope, strict=False)
    )
    return tuple(map(Module, ("", *accumulate(parts, "{}.{}".format))))
