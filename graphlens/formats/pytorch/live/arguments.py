"""The arguments with which a module is called."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from ....errors import GraphLensError
from ..nesting import Path, flattened, is_array, mapped


class Arguments(NamedTuple):
    """`names` has the parameter that each of `args` is for, or for one of `*args` that name and a position."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    names: list[Path]

    @classmethod
    def of(cls, module: Any, inputs: Any, label: str) -> Arguments:
        """A copy of a user's `inputs`: a list of arguments, a dict of them by keyword, or one argument."""
        if inputs is None:
            raise GraphLensError(
                f"{label}: a module is exported by calling it. Pass example arguments, as inputs=[x] or "
                "inputs={'x': x}."
            )
        if isinstance(inputs, Mapping):
            return cls((), dict(inputs), []).copy()
        args = tuple(inputs) if isinstance(inputs, list | tuple) else (inputs,)
        return cls(args, {}, _positional_names(module, len(args))).copy()

    def copy(self) -> Arguments:
        """Arguments that a call may change. A tensor that is passed twice becomes two, as it is two inputs."""
        return Arguments(mapped(_own_tensor, self.args), mapped(_own_tensor, self.kwargs), self.names)

    @property
    def leaves(self) -> list[tuple[Path, Any]]:
        named = [*zip(self.names, self.args, strict=True), *(((key,), value) for key, value in self.kwargs.items())]
        return [leaf for path, value in named for leaf in flattened(value, path)]

    @property
    def tensors(self) -> list[torch.Tensor]:
        return [leaf for _, leaf in self.leaves if is_array(leaf)]

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(tensor.shape) for tensor in self.tensors)

    @property
    def structure(self) -> str:
        """Equal for arguments that differ only in their tensors' sizes and values."""
        return repr([(path, (leaf.dtype, leaf.ndim) if is_array(leaf) else leaf) for path, leaf in self.leaves])


def _positional_names(module: Any, count: int) -> list[Path]:
    try:
        parameters = list(inspect.signature(module.forward).parameters.values())
    except (TypeError, ValueError):  # TorchScript's methods have no signature.
        parameters = []
    names: list[Path] = [(each.name,) for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD][:count]
    rest = next((each.name for each in parameters if each.kind == each.VAR_POSITIONAL), "args")
    return names + [(rest, place) for place in range(count - len(names))]


def _own_tensor(value: Any) -> torch.Tensor:
    if not isinstance(value, np.ndarray):
        return value.detach().clone()
    if value.dtype.name.startswith(("bfloat", "float8")):  # torch does not know numpy's extra types.
        return torch.from_numpy(value.astype("float32")).to(getattr(torch, value.dtype.name))
    return torch.from_numpy(value.copy())
