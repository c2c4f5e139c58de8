"""Exporting a module with torch.export, and saving a program."""

from __future__ import annotations

import copy
import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ....errors import GraphLensError
from ....graph.text import shortened
from .. import nesting
from .arguments import Arguments
from .state import restored

Axes = list[list[int]]
"""Some axes of each tensor among a call's arguments."""


def export(module: Any, arguments: Arguments, dynamic: Axes | None = None) -> tuple[Any, list[nesting.Path]]:
    """The module's program, and where each of its outputs lies in the module's result. The module is not changed.

    torch.export takes and returns only plain containers. So any other object, such as a cache, is passed as a list of
    its tensors, and put together again by a hook. A second hook flattens the result.
    """
    arguments, paths = arguments.copy(), list[nesting.Path]()

    def unpack(_: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        rebuilt = {key: _unpacked(value, arguments.kwargs[key]) for key, value in kwargs.items()}
        return tuple(map(_unpacked, args, arguments.args)), rebuilt

    def flatten(_: Any, __: Any, result: Any) -> tuple[Any, ...]:
        found = [(path, leaf) for path, leaf in nesting.flattened(result) if nesting.is_array(leaf)]
        paths[:] = [path for path, _ in found]
        return tuple(leaf for _, leaf in found)

    with restored(module):
        module.register_forward_pre_hook(unpack, prepend=True, with_kwargs=True)
        module.register_forward_hook(flatten)
        return _export(module, arguments, dynamic, strict=False), paths


def export_strictly(module: Any, arguments: Arguments, dynamic: Axes) -> Any:
    """A program from the module's bytecode. That is slower, but follows a size through `int()` and `float()`."""
    with restored(module):
        return _export(module, arguments.copy(), dynamic, strict=True)


def call(program: Any, arguments: Arguments) -> list[Any]:
    """The program's outputs. The caller checks them, so the program's own conditions on sizes are left out."""
    args, kwargs = _packed_arguments(arguments.copy())
    with torch.no_grad(), quietly(), torch.random.fork_rng(devices=[]):
        results = pytree.tree_leaves(program.module(check_guards=False)(*args, **kwargs))
    return [result for result in results if isinstance(result, torch.Tensor)]


def operators(program: Any) -> set[Any]:
    graphs = (each.graph for each in program.graph_module.modules() if hasattr(each, "graph"))
    return {node.target for graph in graphs for node in graph.nodes if node.op == "call_function"}


def save(program: Any, path: Path, label: str) -> None:
    """Write a .pt2 file of the program as it is now."""
    program = copy.copy(program)
    program._example_inputs = None  # noqa: SLF001 (they would be pickled)
    try:
        for tree in program.call_spec:
            pytree.treespec_dumps(tree)
    except (NotImplementedError, TypeError):  # A namedtuple, for example. Only the labels of the outputs are lost.
        program._module_call_graph = []  # noqa: SLF001
    try:
        with quietly():
            torch.export.save(program, path)
    except Exception as error:
        raise GraphLensError(f"{label}: torch.export cannot save its program: {reason(error)}") from error


@contextmanager
def quietly() -> Iterator[None]:
    """torch logs its doubts, and prints the partial graph of an export that fails."""
    disabled = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)


def reason(error: Exception) -> str:
    return shortened(f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}", 400)


def _export(module: Any, arguments: Arguments, dynamic: Axes | None, *, strict: bool) -> Any:
    shapes = torch.export.ShapesCollection() if dynamic else None
    for tensor, axes in zip(arguments.tensors, dynamic or (), strict=False):
        shapes[tensor] = dict.fromkeys(axes, torch.export.Dim.AUTO)  # type: ignore[index]
    with torch.no_grad(), quietly():
        return torch.export.export(module, *_packed_arguments(arguments), dynamic_shapes=shapes, strict=strict)


def _packed_arguments(arguments: Arguments) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return tuple(map(_packed, arguments.args)), {key: _packed(value) for key, value in arguments.kwargs.items()}


def _packed(value: Any) -> Any:
    return value if _is_plain(value) else [leaf for _, leaf in nesting.flattened(value) if nesting.is_array(leaf)]


def _unpacked(value: Any, original: Any) -> Any:
    if _is_plain(original):
        return value
    tensors = iter(value)
    return nesting.mapped(lambda _: next(tensors), original)


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, torch.Tensor | int | float | str | None)
