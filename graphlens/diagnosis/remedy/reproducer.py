"""A small model that shows a fault, and its files."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from zipfile import ZipFile

import numpy as np

from ...comparison.regions.cuts import A, B, Cut
from ...errors import GraphLensError
from ...files.atomic import destination, write_files
from ...formats.base import Savable
from ...graph.types import Value
from ...model import LoadedModel
from ..metrics import worst_output
from ..samples import Steps, outputs_of
from ..subjects import Subjects
from . import code


@dataclass(frozen=True)
class FaultyPart:
    """The smallest model found that shows a cause. It is the inner object of `gl.Reproducer`."""

    model: LoadedModel
    inputs: dict[str, Value]
    expected: list[Value]
    error: float
    code: str
    reference: LoadedModel | None = None
    """The same part of a, where b is another model."""

    def save(self, path: str | os.PathLike[str], *, overwrite: bool) -> None:
        folder = destination(path)
        files = {
            folder / "inputs.npz": [_npz(self.inputs)],
            folder / "expected.npz": [_npz({f"output_{number}": each for number, each in enumerate(self.expected)})],
            folder / "reproduce.py": [self.code.encode()],
        }
        for name, model in {"model.onnx": self.model, "reference.onnx": self.reference}.items():
            if model and isinstance(model.document, Savable):
                files |= model.document.files(folder / name)  # type: ignore[arg-type]
        try:
            folder.mkdir(exist_ok=True)
        except OSError as error:
            raise GraphLensError(f"{folder}: cannot be made a folder ({error.strerror}).") from error
        write_files(files, overwrite=overwrite)


def faulty_part(subjects: Subjects, cuts: list[Cut], number: int, steps: Steps) -> FaultyPart:
    """Extract b's regions for some cuts, with the values that a's read and give on the sample of that `number`."""
    alignment, (a, b), label = subjects.alignment, subjects.models, subjects.models[B].network.label
    if b.format.name != "onnx" or not cuts:
        why = f"parts cannot be cut out of {b.format.title} models" if cuts else "it takes the whole model"
        raise GraphLensError(f"{label}: there is no small model that shows this cause, as {why}.")
    from ..onnx.graph import CannotJoin  # Imports onnx, which is slow.
    from ..onnx.models import part

    chosen = [cut for cut in alignment.pairs if cut in cuts]
    read = (source for cut in chosen for sources in alignment.pairs[cut].sources for source in sources.values())
    inputs = [cut for cut in dict.fromkeys(read) if cut not in cuts]
    outputs = [cut for cut in chosen if cut in alignment.outputs or not set(alignment.readers[cut]) <= set(cuts)]
    like, recorded = A if a.format is b.format else B, subjects.recorded(number)
    try:
        model = part(subjects, chosen, inputs, outputs, B, like)
        reference = part(subjects, chosen, inputs, outputs, A, A) if like == A and a is not b else None
    except CannotJoin as reason:
        raise GraphLensError(f"{label}: there is no small model that shows this cause, as {reason}.") from reason

    def value(cut: Cut) -> Value:
        return np.array(cut.given(like, cut.refs[like], cut.taken(A, recorded.occurrences(cut.refs[A])[0])))

    feed, expected = (
        dict(zip(model.network.required_inputs, map(value, inputs), strict=True)),
        list(map(value, outputs)),
    )
    runtime = code.for_a_script(subjects.runtimes[B])
    try:
        error = worst_output(expected, outputs_of(model, feed, runtime, steps)).rel_l2
    except subjects.samples.failures:
        error = math.inf
    named = {model.network.slot(ref).name: each for ref, each in feed.items()}
    return FaultyPart(model, named, expected, error, code.reproduction(runtime, expected, error), reference)


def _npz(arrays: Mapping[str, Value]) -> bytes:
    """Not through np.savez, which takes some names for its own arguments."""
    stream = io.BytesIO()
    with ZipFile(stream, "w") as archive:
        for name, value in arrays.items():
            if not isinstance(value, np.ndarray):
                raise GraphLensError(f"{name!r} is a sequence or a map, which an .npz cannot hold.")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, value.astype(str) if value.dtype.hasobject else value, allow_pickle=False)
    return stream.getvalue()
