"""The forecast, from a's own values, of the tensors that are too large for float16."""

from __future__ import annotations

import numpy as np

from ..comparison.regions.alignment import RegionPair
from ..comparison.regions.cuts import A, B
from ..graph.text import counted, listed
from ..values.distance import without_masks
from .samples import Steps
from .subjects import Subjects

FLOAT16_MAX = 65504.0


class Overflows:
    """The largest magnitude over all samples of each tensor that b holds in float16, where that is beyond its range."""

    def __init__(self, subjects: Subjects, steps: Steps) -> None:
        self._key = subjects.models[A].network.key
        peaks = {cut.refs[A]: 0.0 for cut in subjects.alignment.cuts if cut.converts and cut.dtypes[B] == "float16"}
        for number in range(len(subjects.samples)) if peaks else ():
            steps.poll()
            recorded = subjects.recorded(number)
            for ref in peaks:
                arrays = (without_masks(value, value)[0] for value in recorded.values(ref) or () if value.size)
                peaks[ref] = max([peaks[ref], *(float(np.abs(array).max()) for array in arrays)])
        self._peaks = {ref: peak for ref, peak in peaks.items() if peak > FLOAT16_MAX}
        keys = listed((f"{self._key(ref)!r} ({peak:.3g})" for ref, peak in self._peaks.items()), 3)
        self.notes = [f"In a, {counted(len(self._peaks), 'tensor')} would overflow float16: {keys}."] * bool(keys)

    def about(self, pair: RegionPair) -> str:
        """A sentence, if a region's result or one of its inputs overflows."""
        for ref in (pair.cut.refs[A], *pair.sources[A]):
            if ref in self._peaks:
                subject = "Its result" if ref == pair.cut.refs[A] else f"Its input {self._key(ref)!r}"
                return f"{subject} reaches {self._peaks[ref]:.3g} in a, and overflows beyond {FLOAT16_MAX:.0f}."
        return ""
