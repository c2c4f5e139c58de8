"""The forecast, from a's own values, of the tensors that are too large for float16."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from ..backends.runtime import RuntimeLike
from ..execution.capture import RunArguments
from ..graph.records import TensorId
from ..model import LoadedModel
from .samples import Samples, Steps

FLOAT16_MAX = 65504.0
_MASKS_FROM = 1e30  # Numbers near float32's own limit stand for minus infinity.


def overflows(
    a: LoadedModel, refs: Collection[TensorId], samples: Samples, runtime: RuntimeLike, steps: Steps
) -> dict[TensorId, float]:
    """The largest magnitude over all samples, for those of `refs` that exceed float16's range, in order."""
    peaks = dict.fromkeys(refs, 0.0)
    for feed in samples.feeds() if refs else ():
        run = a.run(RunArguments(feed, only=refs), runtime, progress=steps.poll)
        for ref in filter(run.has, refs):
            sizes = np.abs(run.value(ref))
            peaks[ref] = float(sizes.max(where=sizes < _MASKS_FROM, initial=peaks[ref]))
    return {ref: peak for ref, peak in peaks.items() if peak > FLOAT16_MAX}
