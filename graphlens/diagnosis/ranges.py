"""Why a tensor suffers from rounding: how a's values lie in the range that b gives them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..comparison.compared_model import ComparedModel
from ..comparison.regions.cuts import SIDES, A, B, Cut
from ..graph.records import TensorId
from ..graph.text import percent, quoted
from .differences import ChangedRegion
from .overflow import FLOAT16_MAX
from .subjects import Subjects

TOO_WIDE = 4
"""A range that is so many times as wide as its values wastes two bits."""
_OUTLIER = 5
_LONG_TAIL = 12
_MOST_ELEMENTS = 1 << 22
_BINS = 48


class RangeUse(NamedTuple):
    """A histogram of one of a's tensors, from `low` to `high`, and the range that b has for it."""

    tensor: TensorId
    reason: str
    """A sentence on why it suffers. Empty if its values show nothing special."""
    counts: tuple[int, ...]
    low: float
    high: float
    limits: tuple[float, float] | None
    """None if b has many ranges for it, or computes one in each run."""


class _Grid(NamedTuple):
    """The numbers that b can hold for a tensor."""

    limits: tuple[float, float] | None = None
    steps: int = 0
    is_symmetric: bool = False
    free_axis: int | None = None
    """The axis of a's tensor along which each channel has a scale of its own."""


def range_use(subjects: Subjects, difference: ChangedRegion) -> RangeUse | None:
    """For the tensor that best explains a rounding: the first with a reason, or else the one that is rounded."""
    first = None
    for use in _uses(subjects, difference) if difference.is_rounding else ():
        if use.reason:
            return use
        first = first or use
    return first


def extremes(subjects: Subjects, ref: TensorId) -> tuple[float, float] | None:
    """The least and the greatest finite value that matters of one of a's activations, over all samples."""
    found = [(float(each.min()), float(each.max())) for each in _activations(subjects, ref)]
    return (min(low for low, _ in found), max(high for _, high in found)) if found else None


def _uses(subjects: Subjects, difference: ChangedRegion) -> Iterator[RangeUse]:
    (a, b), pair = (subjects.matching.a, subjects.matching.b), subjects.alignment.pairs[difference.cuts[0]]

    def activation(cut: Cut, subject: str, grid: _Grid) -> Iterator[RangeUse]:
        arrays = list[np.ndarray]()
        for array in _activations(subjects, cut.refs[A]):
            if sum(each.size for each in arrays) > _MOST_ELEMENTS:
                break
            arrays.append(array)
        if arrays:
            yield _use(cut.refs[A], subject, arrays, grid, channel_axes=(-1, 1))

    inputs = {cut: f"its input {quoted(a.network.key(cut.refs[A]))}" for cut in pair.sources[A].values()}
    if difference.kind == "weight":
        mine, theirs = (
            _largest_constant(model, pair.regions[side].nodes) for side, model in zip(SIDES, (a, b), strict=True)
        )
        if mine and theirs and (values := a.values(mine)):
            rows = np.nan_to_num(values[0][:: 1 + values[0].size // _MOST_ELEMENTS], posinf=0, neginf=0)
            axes = (0, 1) if len(rows) == len(values[0]) else (1,)
            yield _use(mine, "the weight", [rows], _grid(b, theirs, values[0].shape), axes, is_weight=True)
        for cut, subject in inputs.items():
            for use in activation(cut, subject, _Grid()):
                if use.reason:
                    yield use._replace(reason=f"{use.reason} That magnifies the rounding of the weights that it meets.")
    elif pair.cut.rounds:
        yield from activation(pair.cut, "it", _grid(b, difference.refs[B]))
    elif difference.kind == "activation":
        for cut, subject in ({pair.cut: "its result"} | inputs).items():
            if cut.quantizations[B] or cut is not pair.cut:  # A dynamic quantiser rounds only what a node reads.
                held = (cut.refs[B], *filter(b.converted_from, b.network.first_refs(b.network.consumers(cut.refs[B]))))
                grids = (_grid(b, ref) for ref in held)
                yield from activation(cut, subject, next((each for each in grids if each.limits), _Grid()))
    else:
        for cut in (cut for cut in (pair.cut, *inputs) if cut.dtypes[B] == "float16"):
            overflowing = (use for use in activation(cut, "", _Grid()) if max(-use.low, use.high) > FLOAT16_MAX)
            yield from (use._replace(reason="", limits=(-FLOAT16_MAX, FLOAT16_MAX)) for use in overflowing)


def _activations(subjects: Subjects, ref: TensorId) -> Iterator[np.ndarray]:
    """a's values on each sample. What a Relu or Clip is about to cut off does not matter, so its results stand in."""
    a = subjects.matching.a
    readers = a.network.first_refs(a.network.consumers(ref))
    if len(readers) == 1 and a.meaning(readers[0]) in ("relu", "clip") and ref not in a.network.output_positions:
        ref = readers[0] if subjects.recorded(0).has(readers[0]) else ref
    for number in range(len(subjects.samples)):
        for value in subjects.recorded(number).values(ref) or ():
            if isinstance(value, np.ndarray) and value.size and "float" in value.dtype.name:
                value = np.array(value, np.float32)
                yield np.where(np.abs(value) < 1e30, value, 0)  # Masks and NaN have no place in a range.


def _largest_constant(model: ComparedModel, nodes: frozenset[int]) -> TensorId | None:
    refs = (node.refs[0] for node in model.in_order(nodes) if node.kind == "constant")
    return max(refs, key=lambda ref: np.prod(model.shape(ref) or 0), default=None)  # type: ignore[arg-type,return-value]


def _grid(b: ComparedModel, ref: TensorId, shape_in_a: tuple[int, ...] = ()) -> _Grid:
    quantization, dtype, node = b.quantization(ref), b.type(ref)[0] or "", b.node(ref)
    if not quantization:  # A fake quantiser reads its limits.
        bounds = [b.values(use.source) for slot, use in node.inputs.items() if slot in (1, 2) and use.source]
        if b.meaning(ref) == "quantize" and len(bounds) == 2 and all(each and each[0].size == 1 for each in bounds):
            low, high = (float(each[0].item()) for each in bounds if each)
            return _Grid((low, high), int(node.attrs().get("levels", 256)) - 1)
        return _Grid()
    if not quantization.scale:
        encoding = b.model.encodings.get(ref)
        return _Grid(is_symmetric=bool(encoding and encoding.packing and not encoding.zero_point), free_axis=1)
    zero = (*quantization.zero_point, 0)[0]
    is_symmetric = dtype.startswith("int") and not any(quantization.zero_point)
    if len(quantization.scale) > 1:
        axes = [axis for axis, size in enumerate(shape_in_a) if size == len(quantization.scale)]
        return _Grid(None, 0, is_symmetric, quantization.axis if quantization.axis in axes else (*axes, None)[0])
    if dtype not in ("int8", "uint8", "int16", "uint16"):
        return _Grid()
    limits, scale = np.iinfo(dtype), quantization.scale[0]
    return _Grid(((limits.min - zero) * scale, (limits.max - zero) * scale), limits.max - limits.min, is_symmetric)


def _use(
    ref: TensorId,
    subject: str,
    arrays: list[np.ndarray],
    grid: _Grid,
    channel_axes: tuple[int, ...],
    *,
    is_weight: bool = False,
) -> RangeUse:
    values = np.concatenate([each.ravel() for each in arrays]).astype(np.float32, copy=False)
    low, high = float(values.min()), float(values.max())
    counts = np.histogram(values.astype(np.float64), _BINS, (low, high))[0]
    axes = tuple(axis for axis in channel_axes if axis != grid.free_axis)
    reason = (
        (grid.limits and _badly_placed(subject, values, grid, is_weight))
        or _outlier_channels(subject, arrays, axes)
        or (is_weight and grid.is_symmetric and _off_centre(subject, low, high))
        or (grid.free_axis is None and _long_tail(subject, values))
        or ""
    )
    return RangeUse(ref, reason[:1].upper() + reason[1:], tuple(counts.tolist()), low, high, grid.limits)


def _badly_placed(subject: str, values: np.ndarray, grid: _Grid, is_weight: bool) -> str | None:
    """A sentence, if clipping loses more than rounding does, or if most of the range is unused."""
    assert grid.limits
    (least, most), low, high = grid.limits, float(values.min()), float(values.max())
    step, spans = (most - least) / grid.steps, f"{subject} spans {low:.3g} to {high:.3g}"
    beyond = np.abs(values - np.clip(values, least, most)).astype(np.float64)
    if np.mean(beyond**2) > step**2 / 12:
        share = percent(float(np.mean(beyond > step)))
        return f"{spans}, so b's range of {least:.3g} to {most:.3g} clips {share} of its values."
    used = max(high, 0) - min(low, 0)
    if not is_weight and most - least > TOO_WIDE * used > 0:
        return (
            f"{spans}, so b's range of {least:.3g} to {most:.3g} is far too wide: "
            f"it uses {1 + used / step:.0f} of {grid.steps + 1} levels."
        )
    return None


def _outlier_channels(subject: str, arrays: list[np.ndarray], axes: tuple[int, ...]) -> str | None:
    """A sentence, if along some axis a few channels reach far beyond the typical one. The fewest say most."""
    found = []
    for axis in dict.fromkeys(axis % arrays[0].ndim for axis in axes if axis < arrays[0].ndim > 0):
        if len({each.shape[axis : axis + 1] for each in arrays}) > 1 or arrays[0].shape[axis] < 4:
            continue
        others = tuple(other for other in range(arrays[0].ndim) if other != axis)
        peaks = np.max([np.abs(each).max(axis=others) for each in arrays], axis=0)
        typical = float(np.median(peaks[peaks > 0])) if peaks.any() else np.inf
        if 0 < (count := int(np.sum(peaks > _OUTLIER * typical))) <= max(1, len(peaks) // 6):
            found.append((count / len(peaks), count, axis, int(peaks.argmax()), float(peaks.max()), typical))
    if not found:
        return None
    _, count, axis, channel, peak, typical = min(found)
    which = "an outlier channel" if count == 1 else f"{count} outlier channels"
    return (
        f"{subject} has {which} on axis {axis}: channel {channel} reaches {peak:.3g}, and a typical one {typical:.3g}."
    )


def _off_centre(subject: str, low: float, high: float) -> str | None:
    peak = max(-low, high)
    if not 0 < high - low < 1.25 * peak:
        return None
    unused = percent(1 - (high - low) / (2 * peak))
    return f"{subject} is not centred: it spans {low:.3g} to {high:.3g}, so {unused} of a symmetric range is unused."


def _long_tail(subject: str, values: np.ndarray) -> str | None:
    sizes = np.abs(values[values != 0])
    if not (sizes.size and sizes.max() > _LONG_TAIL * (bulk := float(np.quantile(sizes, 0.9)))):
        return None
    return (
        f"{subject} has a few outliers: they reach {sizes.max():.3g}, while nine in ten values are within {bulk:.3g}."
    )
