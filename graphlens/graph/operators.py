"""What operators mean, apart from their names. Each format maps its operators to these meanings in `meanings.py`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal

from . import macs
from .macs import MacRule

Family = Literal["arithmetic", "layer", "activation", "summary", "layout", "control"]


@dataclass(frozen=True)
class OpInfo:
    """What is known about an operator. Nothing is assumed of one that its format's table lacks."""

    family: Family = "arithmetic"
    """Decides its colour in a diagram."""
    meaning: str = ""
    """Operators of any format that have the same meaning do the same kind of work, such as Gemm and FULLY_CONNECTED."""
    commutative: bool = False
    random: bool = False
    passes_through: bool = False
    """It gives its first input's numbers, at most in another layout or dtype. Converters add and drop such nodes."""
    fusible: bool = False
    """A converter may fold it into the node before it."""
    reads_shape: bool = False
    """It looks only at its input's shape."""
    keeps_shapes: bool = False
    """Given shapes, it gives a shape."""
    absorbs_mask: bool = False
    """It turns -inf into a finite result, as softmax does."""
    places_mask: bool = False
    """It can put a given constant, such as -inf, into a tensor."""
    macs: MacRule | None = None
    """Counts its multiply-accumulates, if it is a convolution, a matrix product, attention or a recurrent layer."""


_ELEMENTWISE = OpInfo(fusible=True, keeps_shapes=True)
_ACTIVATION = OpInfo("activation", fusible=True)
_VIEW = OpInfo("layout", passes_through=True, keeps_shapes=True)
_INDEXING = OpInfo("layout", keeps_shapes=True)

MEANINGS: dict[str, OpInfo] = {
    "add": replace(_ELEMENTWISE, commutative=True),
    "mul": replace(_ELEMENTWISE, commutative=True),
    "sub": _ELEMENTWISE,
    "div": _ELEMENTWISE,
    "pow": OpInfo(),
    "equal": OpInfo(commutative=True, keeps_shapes=True),
    "where": OpInfo(keeps_shapes=True, places_mask=True),
    "where by rows": OpInfo(places_mask=True),
    "fill": OpInfo("layout", keeps_shapes=True, places_mask=True),
    "pad": OpInfo("layout", places_mask=True),
    "conv": OpInfo("layer", macs=macs.conv()),
    "transposed conv": OpInfo("layer", macs=macs.transposed_conv()),
    "matmul": OpInfo("layer", macs=macs.matmul()),
    "recurrent": OpInfo("layer", macs=macs.unknown),
    "attention": OpInfo("layer", absorbs_mask=True, macs=macs.attention),
    "relu": _ACTIVATION,
    "clip": _ACTIVATION,
    "tanh": _ACTIVATION,
    "sigmoid": OpInfo("activation"),
    "softmax": OpInfo("activation", absorbs_mask=True),
    "log softmax": OpInfo("activation", absorbs_mask=True),
    "log sum exp": OpInfo("summary", absorbs_mask=True),
    "batch norm": OpInfo("summary", fusible=True),
    "layer norm": OpInfo("summary"),
    "max pool": OpInfo("summary"),
    "average pool": OpInfo("summary"),
    "identity": OpInfo("layout", passes_through=True),
    "dropout": OpInfo(passes_through=True),
    "cast": _VIEW,
    "reshape": _VIEW,
    "transpose": _VIEW,
    "quantize": OpInfo("layout", passes_through=True),
    "dequantize": OpInfo("layout", passes_through=True),
    "concat": _INDEXING,
    "shape": OpInfo("layout", reads_shape=True),
    # Operators of the classes below differ from each other, so each keeps its own name for a meaning.
    "other commutative": OpInfo(commutative=True),
    "other random": OpInfo(random=True),
    "other layer": OpInfo("layer"),
    "other product": OpInfo("layer", macs=macs.unknown),
    "other activation": OpInfo("activation"),
    "other fusible activation": _ACTIVATION,
    "other summary": OpInfo("summary"),
    "other view": _VIEW,
    "other indexing": _INDEXING,
    "other layout": OpInfo("layout"),
    "other shape reader": OpInfo("layout", reads_shape=True),
    "other control": OpInfo("control"),
}


class OpTable:
    """A format's operators: for each key of `MEANINGS`, their names, separated by spaces.

    A name may hold `*` for any text. A name in full wins over those, and among them the first that fits does.
    `macs` has the rules of operators, named in the same way, for which their meaning's own rule is wrong.
    """

    def __init__(self, names: Mapping[str, str] | None = None, macs: Mapping[str, MacRule] | None = None) -> None:
        listed = [(op, meaning) for meaning, ops in (names or {}).items() for op in ops.split()]
        self._meanings = {op: meaning for op, meaning in listed if "*" not in op}
        self._patterns = [(op, meaning) for op, meaning in listed if "*" in op]
        self._rules = [(op, rule) for ops, rule in (macs or {}).items() for op in ops.split()]
        self._known: dict[str, OpInfo] = {}

    def __getitem__(self, op: str) -> OpInfo:
        if op not in self._known:
            fitting = (meaning for pattern, meaning in self._patterns if fnmatchcase(op, pattern))
            info = _info(op, self._meanings.get(op) or next(fitting, None))
            rule = next((rule for pattern, rule in self._rules if fnmatchcase(op, pattern)), info.macs)
            self._known[op] = replace(info, macs=rule)
        return self._known[op]


def _info(op: str, meaning: str | None) -> OpInfo:
    own_name = re.sub("[^a-z0-9]", "", op.lower())
    if meaning is None:
        return OpInfo(meaning=own_name)
    return replace(MEANINGS[meaning], meaning=own_name if meaning.startswith("other ") else meaning)
