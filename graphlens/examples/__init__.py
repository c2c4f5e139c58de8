"""A few tiny models, so that graphlens can be tried without a download."""

from __future__ import annotations

from pathlib import Path
from typing import overload

from ..api.model import Model
from ..errors import GraphLensError
from ..formats.source import Source
from ..graph.text import listed
from ..model import LoadedModel

_FOLDER = Path(__file__).parent
_NAMES = (
    "attention",
    "broken",
    "duplicate_subgraph_outputs",
    "lost_names",
    "relax_mlp",
    "renamed_on_load",
    "seven_outputs",
    "shuffled_outputs",
    "torch_encoder",
)


@overload
def example(name: None = None) -> list[str]: ...
@overload
def example(name: str) -> Model: ...
def example(name: str | None = None) -> Model | list[str]:
    """A bundled model or, with no name, the names of them all."""
    if name is None:
        return list(_NAMES)
    if name not in _NAMES:
        raise GraphLensError(f"There is no example {name!r}. Choose from {listed(map(repr, _NAMES), len(_NAMES))}.")
    source = Source(min(_FOLDER.glob(f"{name}*")))  # A model's file sorts before the .npz of its values.
    source.label = name
    return Model(LoadedModel.read(source))
