"""Exporting a module and saving a program. It is imported only for an object of torch's, so torch is loaded already."""

from __future__ import annotations

import copy
import io
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from ...errors import GraphLensError
from ...graph.text import shortened


def exported(module: Any, inputs: Any, label: str) -> tuple[Any, list[Any]]:
    """The module's program for these arguments, and copies of the tensors among them. The module is not changed."""
    if inputs is None:
        raise GraphLensError(
            f"{label}: a module is exported by calling it. Pass example arguments, as inputs=[x] or inputs={{'x': x}}."
        )
    positional = tuple(inputs) if isinstance(inputs, list | tuple) else (inputs,)
    args, kwargs = pytree.tree_map(_own_tensor, ((), dict(inputs)) if isinstance(inputs, Mapping) else (positional, {}))
    try:
        with torch.no_grad(), _quietly():
            program = torch.export.export(module, args, kwargs, strict=False)
    except Exception as error:  # The module's own code runs here, and may raise anything.
        raise GraphLensError(f"{label}: torch.export cannot export it: {_reason(error)}") from error
    return program, [leaf.detach() for leaf in pytree.tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]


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
        with _quietly():
            torch.export.save(program, path)
    except Exception as error:
        raise GraphLensError(f"{label}: torch.export cannot save its program: {_reason(error)}") from error


@contextmanager
def _quietly() -> Iterator[None]:
    """torch logs its doubts, and prints the partial graph of an export that fails."""
    disabled = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)


def _own_tensor(value: Any) -> Any:
    """A copy, since the export would take one tensor that is passed twice for one input."""
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value.copy())
    return value.detach().clone() if isinstance(value, torch.Tensor) else value


def _reason(error: Exception) -> str:
    return shortened(f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}", 400)
