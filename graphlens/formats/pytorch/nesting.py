"""The tensors in a module's nested arguments and results, and their names. None of this imports torch."""

from __future__ import annotations

import copy
import re
import sys
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from enum import Enum
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...graph.records import Side

Path = tuple[Any, ...]
"""The keys, fields, attributes and positions that lead to a value. An argument's starts with its parameter's name."""

_CACHE = re.compile(r".*?(?:(self|cross)_attention_cache\.)?layers\.(\d+)\.(keys|values|(?:conv|recurrent)_states.*)")
_CACHE_WORDS = {
    "input": "past_key_values",
    "output": "present",
    "self": "decoder",
    "cross": "encoder",
    "keys": "key",
    "values": "value",
}


def named_inputs(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The tensors among arguments, given by parameter, under the names of the loaded model's inputs."""
    found = (pair for name, value in arguments.items() for pair in flattened(value, (name,)))
    return {input_name(path): leaf for path, leaf in found if is_array(leaf)}


def named_outputs(result: Any) -> list[tuple[str | None, Any]]:
    """The tensors that a module returned, in the order of its model's outputs, each with its `signature_key`."""
    return [(output_key(path), leaf) for path, leaf in flattened(result) if is_array(leaf)]


def input_name(path: Path) -> str:
    """torch.export calls `past[0]["key"]` `past_0_key`. Exported files call a cache's `past_key_values.0.key`."""
    return _cache_name(path, "input") or plain_name("_".join(map(str, path)))


def output_key(path: Path) -> str | None:
    """Such as `hidden_states.2` or `present.0.key`. A result that only positions lead to has none."""
    dotted = ".".join(map(str, path)) if any(isinstance(key, str) for key in path) else None
    return _cache_name(path, "output") or dotted


def caller_name(path: Path, side: Side) -> str | None:
    """The parameter, key or field by which a caller gives or takes this tensor. It has none in a list or tuple."""
    return _cache_name(path, side) or (path[-1] if path and isinstance(path[-1], str) else None)


def plain_name(name: str) -> str:
    return re.sub("[^a-z0-9]", "_", name.lower())


def _cache_name(path: Path, side: Side) -> str | None:
    """The name of a tensor in one of transformers' caches, as ONNX exports have it."""
    if not (found := _CACHE.fullmatch(".".join(map(str, path)))):
        return None
    parts = (_CACHE_WORDS.get(word, word) for word in (side, *found.group(2, 1, 3)))
    return ".".join(filter(None, parts))


def flattened(value: Any, path: Path = (), outer: tuple[int, ...] = ()) -> Iterator[tuple[Path, Any]]:
    """Each leaf with its path. A container that has only plain values in it, such as a list of numbers, is one leaf."""
    if id(value) in outer:
        return
    if not _is_nested(value):
        yield path, value
        return
    for key, item in _children(value):
        yield from flattened(item, (*path, key), (*outer, id(value)))


def mapped(change: Callable[[Any], Any], value: Any, outer: tuple[int, ...] = ()) -> Any:
    """A copy of the containers and objects in `value`, with `change` applied to its arrays in `flattened`'s order."""
    if is_array(value):
        return change(value)
    if id(value) in outer or not (isinstance(value, Mapping | list | tuple) or is_record(value)):
        return value
    items = {key: mapped(change, item, (*outer, id(value))) for key, item in _children(value)}
    if isinstance(value, list | tuple):
        return type(value)(*items.values()) if hasattr(value, "_fields") else type(value)(list(items.values()))
    if isinstance(value, Mapping) and not isinstance(value, MutableMapping):
        return items
    result = copy.copy(value)
    for key, item in items.items():
        (result if isinstance(value, Mapping) else vars(result))[key] = item
    return result


def is_array(value: Any) -> bool:
    """Whether it is a tensor, a numpy array, or a size that torch.export follows."""
    kind = type(value)
    is_symbolic = kind.__module__ == "torch" and kind.__name__.startswith("Sym")
    return isinstance(value, np.ndarray) or (hasattr(kind, "detach") and hasattr(kind, "shape")) or is_symbolic


def is_record(value: Any) -> bool:
    """Whether it is an object that holds data in its attributes, such as a dataclass or a cache."""
    is_standard = type(value).__module__.partition(".")[0] in sys.stdlib_module_names
    is_data = hasattr(value, "__dict__") and not (callable(value) or isinstance(value, Enum) or hasattr(value, "ndim"))
    return isinstance(value, SimpleNamespace) or (is_data and not is_standard)


def _is_nested(value: Any) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return any(is_array(item) or _is_nested(item) for _, item in _children(value))
    return is_record(value)


def _children(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    return [(name, item) for name, item in vars(value).items() if not name.startswith("_")]
