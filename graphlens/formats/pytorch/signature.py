"""Between the nested arguments and results of `forward` and a program's flat inputs and outputs."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from ...errors import GraphLensError
from ...graph.grouping import repeats
from . import schema
from .arguments import Variable


class _Tree(msgspec.Struct):
    """torch's description of nested containers. A dict's context lists its keys."""

    type: str | None
    context: Any
    children_spec: list[_Tree]


def result_paths(module: schema.GraphModule) -> list[str]:
    """Where each flattened result lies in what `forward` returns, such as `hidden_states.2`, if it is under a key."""
    signature = next((call.signature for call in module.module_call_graph if not call.fqn), None)
    if signature is None:
        return []
    paths = _paths(msgspec.json.decode(signature.out_spec, type=tuple[int, _Tree])[1])
    return [".".join(map(str, path)) if any(isinstance(key, str) for key in path) else "" for path in paths]


def flat_inputs(label: str, arguments: list[tuple[str, Any]], examples: Any, given: Any) -> Any:
    """The inputs that a user gives, who may nest them as `forward` does and include what the export fixed.

    Inputs that are flat already stay as they are. With none, the `examples` are taken.
    """
    if given is None:
        return examples
    if isinstance(given, Mapping):
        fixed = {name: value for name, value in arguments if not isinstance(value, Variable)}
        known = {name for name, _ in arguments}
        named: list[tuple[Any, Any]] = []
        for key, value in given.items():
            parts = list(_named(key, value)) if isinstance(key, str) and key not in known else []
            named += parts if any(name in known for name, _ in parts) else [(key, value)]
        _require_fixed(label, [(name, fixed[name], value) for name, value in named if name in fixed])
        if repeated := repeats((name for name, _ in named), str):
            raise GraphLensError(f"{label}: input {min(repeated)!r} is given twice, under two names.")
        return {name: value for name, value in named if name not in fixed}
    items = given if isinstance(given, list | tuple) else [given]
    values = [value for item in items for _, value in _named("", item)]
    if len(values) != len(arguments):
        return values
    paired = [(name, exported, value) for (name, exported), value in zip(arguments, values, strict=True)]
    _require_fixed(label, [each for each in paired if not isinstance(each[1], Variable)])
    return [value for _, exported, value in paired if isinstance(exported, Variable)]


def _require_fixed(label: str, arguments: list[tuple[str, Any, Any]]) -> None:
    for name, exported, value in arguments:
        if type(value) is not type(exported) or value != exported:
            raise GraphLensError(f"{label}: was exported with {name}={exported!r}. Export it again for another value.")


def _named(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The leaves of an argument, named as torch names them: `past[0]["key"]` is `past_0_key`."""
    if _holds_arrays(value):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _named(f"{name}_{key}", item)
    else:
        yield re.sub("[^a-z0-9]", "_", name.lower()), value


def _holds_arrays(value: Any) -> bool:
    """A list of plain numbers is one tensor."""
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    return any(getattr(item, "ndim", 0) or hasattr(item, "detach") or _holds_arrays(item) for item in items)


def _paths(tree: _Tree) -> Iterator[tuple[Any, ...]]:
    if tree.type is None:
        yield ()
    keys = json.loads(tree.context) if isinstance(tree.context, str) and tree.context.startswith("[") else []
    for place, child in enumerate(tree.children_spec):
        key = keys[place] if len(keys) == len(tree.children_spec) else place
        yield from ((key, *path) for path in _paths(child))
