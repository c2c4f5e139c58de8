"""Between the nested arguments and results of `forward` and a program's flat inputs and outputs."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from ...errors import GraphLensError
from ...graph.grouping import repeats
from . import schema
from .arguments import Variable
from .nesting import Path, flattened, input_name, is_array, plain_name


@dataclass(frozen=True)
class Interface:
    """What loading a module has learned about it, beyond its program."""

    results: list[Path]
    """Where each output lies in what `forward` returns."""
    imports: tuple[str, ...]
    """The modules that define its custom operators."""
    is_traced: bool = False
    sizes: tuple[tuple[tuple[int, ...], ...], ...] = ()
    """If it has dynamic axes: each set of input shapes for which it was seen to give the module's results."""
    arguments: list[tuple[Path, Any]] = field(default_factory=list)
    """The leaves of the arguments that it was loaded with."""


class _Tree(msgspec.Struct):
    """torch's description of nested containers. A dict's context lists its keys."""

    type: str | None
    context: Any
    children_spec: list[_Tree]


def signature_paths(module: schema.GraphModule) -> tuple[list[Path], list[Path]]:
    """Where each flattened argument and result of `forward` lies. The lists are empty if the file does not say."""
    signature = next((call.signature for call in module.module_call_graph if not call.fqn), None)
    if signature is None:
        return [], []
    given, returned = (
        list(_paths(msgspec.json.decode(spec, type=tuple[int, _Tree])[1]))
        for spec in (signature.in_spec, signature.out_spec)
    )
    # A path starts with 0 for a positional argument, and with 1 for a keyword. torch numbers those of `*args`.
    names = {
        place: name for place, name in enumerate(signature.forward_arg_names or ()) if not re.match(r"args_\d", name)
    }
    return [(names.get(path[1], path[1]), *path[2:]) if len(path) > 1 else () for path in given], returned


def flat_inputs(label: str, arguments: list[tuple[str, Any]], examples: Any, given: Any) -> Any:
    """The inputs that a user gives, who may nest them as `forward` does and include what the export fixed.

    `arguments` has a Variable for each input, and the value of anything else, by name. Inputs that are flat already
    stay as they are. With none, the `examples` are taken.
    """
    if given is None:
        return examples
    if isinstance(given, Mapping):
        fixed = {name: value for name, value in arguments if not isinstance(value, Variable)}
        known = {plain_name(name): name for name, _ in arguments}
        named: list[tuple[Any, Any]] = []
        for key, value in given.items():
            leaves = flattened(value, (key,)) if isinstance(key, str) else ()
            parts = [(known.get(plain_name(name := input_name(path)), name), leaf) for path, leaf in leaves]
            named += parts if any(plain_name(name) in known for name, _ in parts) else [(key, value)]
        _require_fixed(label, [(name, fixed[name], value) for name, value in named if name in fixed])
        if repeated := repeats((name for name, _ in named), str):
            raise GraphLensError(f"{label}: input {min(repeated)!r} is given twice, under two names.")
        return {name: value for name, value in named if name not in fixed}
    items = given if isinstance(given, list | tuple) else [given]
    values = [value for item in items for _, value in flattened(item)]
    if len(values) != len(arguments):
        return values
    paired = [(name, exported, value) for (name, exported), value in zip(arguments, values, strict=True)]
    _require_fixed(label, [each for each in paired if not isinstance(each[1], Variable)])
    return [value for _, exported, value in paired if isinstance(exported, Variable)]


def _require_fixed(label: str, arguments: list[tuple[str, Any, Any]]) -> None:
    for name, exported, value in arguments:
        if is_array(value) or type(value) is not type(exported) or value != exported:
            raise GraphLensError(f"{label}: was exported with {name}={exported!r}. Export it again for another value.")


def _paths(tree: _Tree) -> Iterator[tuple[Any, ...]]:
    if tree.type is None:
        yield ()
    keys = json.loads(tree.context) if isinstance(tree.context, str) and tree.context.startswith("[") else []
    for place, child in enumerate(tree.children_spec):
        key = keys[place] if len(keys) == len(tree.children_spec) else place
        yield from ((key, *path) for path in _paths(child))
