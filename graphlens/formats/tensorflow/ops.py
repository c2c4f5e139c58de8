"""Which outputs a node has. The file does not say: that follows from the op's definition and the node's attributes.

Definitions come from a SavedModel, or else from op_outputs.json, which lists the output arguments of TensorFlow 2.22's
ops (copyright The TensorFlow Authors, Apache-2.0).
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from .attributes import attribute
from .tensors import Proto

Argument = dict[str, Any]
"""An output argument as op_outputs.json has it: its `name`, and where its dtype and its length come from."""

_MAX_OUTPUTS = 1 << 16


class Output(NamedTuple):
    """One output slot of a node, as its op's definition gives it."""

    spelling: str
    """`argument:index`, by which a function's body refers to it."""
    dtype: int = 0


@cache
def _registered() -> dict[str, list[Argument]]:
    groups = json.loads(files(__package__).joinpath("op_outputs.json").read_bytes())["ops"]
    return {op: arguments for ops, arguments in groups for op in ops.split()}


class Ops:
    """The definitions that a file carries, and TensorFlow's own for the rest."""

    def __init__(self, definitions: Iterable[Proto]) -> None:
        self._arguments = _registered() | {op.name: list(_arguments(op)) for op in definitions}

    def outputs(self, node: Proto) -> list[Output] | None:
        """Returns the node's outputs, or None if its op is unknown or an attribute that counts them is missing."""
        if node.op not in self._arguments:
            return None
        outputs: list[Output] = []
        for argument in self._arguments[node.op]:
            if (dtypes := _dtypes(node, argument)) is None:
                return None
            outputs += [Output(f"{argument['name']}:{index}", dtype) for index, dtype in enumerate(dtypes)]
            require_plausible(node, len(outputs))
        return outputs


def require_plausible(node: Proto, count: int) -> None:
    if not 0 <= count <= _MAX_OUTPUTS:
        raise ValueError(f"node {node.name!r} claims {count:,} outputs")


def _dtypes(node: Proto, argument: Argument) -> list[int] | None:
    def setting(kind: str, field: str) -> Any:
        value = attribute(node, argument[f"{kind}_attr"])
        if value is None:  # A SavedModel leaves out the attributes that have their default.
            return argument.get(f"{kind}_default")
        return None if value.placeholder else list(value.list.type) if field == "list" else getattr(value, field)

    if "list_attr" in argument:
        return setting("list", "list")
    dtype = setting("dtype", "type") if "dtype_attr" in argument else argument.get("dtype")
    count = setting("count", "i") if "count_attr" in argument else 1
    if count is None:
        return None
    require_plausible(node, count)
    return [dtype or 0] * count


def _arguments(op: Proto) -> Iterator[Argument]:
    defaults = {attr.name: attr.default_value for attr in op.attr if attr.HasField("default_value")}
    for output in op.output_arg:
        argument = {"name": output.name, "dtype": output.type}
        for kind, name in (("dtype", output.type_attr), ("count", output.number_attr), ("list", output.type_list_attr)):
            if name:
                argument[f"{kind}_attr"] = name
            if default := defaults.get(name):
                values = {"dtype": default.type, "count": default.i, "list": list(default.list.type)}
                argument[f"{kind}_default"] = values[kind]
        yield argument


def functions_named(node: Proto) -> Iterator[str]:
    """What the node may call: the op itself can be a function, and so can any attribute."""
    yield node.op
    pending = [node.attr[name] for name in sorted(node.attr)]
    for value in pending:
        for function in [value.func] if value.HasField("func") else value.list.func:
            yield function.name
            pending += [function.attr[name] for name in sorted(function.attr)]
