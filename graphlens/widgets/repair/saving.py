"""Where a repaired model is saved, and going on with it once it has replaced the file that was loaded."""

from __future__ import annotations

from pathlib import Path

from ...api.facade import wrap
from ...api.model import Model
from ...api.run import Run
from ...files.paths import expanded, resolved
from ...formats.source import Source
from ...model import LoadedModel
from ...values.run import RunValues
from ..state import ExplorerState

_TEXT_SUFFIXES = {".json", ".onnxjson", ".onnxtext", ".onnxtxt", ".pbtxt", ".prototxt", ".textproto", ".txtpb"}


def default_file_name(model: LoadedModel) -> str:
    """Suggest a name for the repaired file that the format's runtimes can load, so never one of a text encoding."""
    path = model.path if model.path and model.path.is_file() else Path("model")
    suffix = model.format.suffix if path.suffix.lower() in {"", *_TEXT_SUFFIXES} else path.suffix
    return f"{path.stem.removesuffix(model.format.stem_ending)}.fixed{model.format.stem_ending}{suffix}"


def is_source_of(path: str, model: LoadedModel) -> bool:
    """Return whether the model was loaded from this existing file, or from the folder that holds it."""
    target = resolved(expanded(path))
    return model.path is not None and target.is_file() and resolved(model.path) in (target, target.parent)


def reloaded(state: ExplorerState, path: str, original: LoadedModel) -> ExplorerState:
    """Return the state with its model read from `path`, where it was just saved over `original`.

    A large model reads its weights from its file on demand, so it cannot outlive that file. Saving has verified that
    the new file has the same nodes and weights, so the run stays valid.
    """
    model = LoadedModel.read(Source(path, signature=original.signature), original.format.name)
    run = Run(RunValues(model, state.values.store)) if state.values else None
    return ExplorerState(wrap(Model, model), run, data=state.data)
