"""The measures of error that a diagnosis can judge by. Each takes both models' outputs for one sample.

The default is KL divergence for outputs that are plainly logits, since relative L2 can rank language models in another
order than perplexity does.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..errors import GraphLensError
from ..graph.types import Value
from ..values.distance import Distance, distance

ErrorFunction = Callable[[list[Any], list[Any]], float]

_HUGE = 1e100
"""Stands for an infinite error where errors are added."""
_MANY_CLASSES = 64
_LOGITS = re.compile(r"logits$", re.IGNORECASE)
_CACHE = re.compile(r"present|past|cache", re.IGNORECASE)


class Metric(NamedTuple):
    """A measure of error. `title` names it in a sentence."""

    title: str
    function: ErrorFunction
    power: int = 2
    """Independent errors add when raised to this power: lengths add in quadrature, and divergences as they are."""
    is_guess: bool = False
    """Whether it was chosen from the outputs' names, so that it must give way if it misses a fault."""

    def loss(self, error: float) -> float:
        """The error in a form that can be added to others."""
        return min(max(error, 0.0), _HUGE) ** self.power


MetricLike = str | ErrorFunction | Metric | None


def worst_output(a: list[Value], b: list[Value]) -> Distance:
    """The distance of the output that differs most."""
    return max(map(distance, a, b), key=lambda each: (each.exceeds_rounding, each.rel_l2), default=Distance())


def require_valid(asked: object, label: str) -> None:
    if not (asked is None or callable(asked) or isinstance(asked, Metric) or asked in ("l2", "cosine", "kl", "top1")):
        raise GraphLensError(
            f"{label}: metric is 'l2', 'cosine', 'kl', 'top1' or a function of two lists of outputs, not {asked!r}."
        )


def metric_for(asked: MetricLike, names: Sequence[str], outputs: Sequence[Value], label: str) -> Metric:
    """The metric that was `asked` for or, for None, the one that suits a's `outputs`, which have these `names`."""
    if isinstance(asked, Metric):
        return asked
    if callable(asked):
        return Metric("your metric", asked)
    if asked == "cosine":
        return Metric("cosine distance", _cosine, 1)
    if asked == "l2" or (asked is None and not _are_plainly_logits(names, outputs)):
        return Metric("relative L2", lambda a, b: worst_output(a, b).rel_l2)
    scores = [at for at, each in enumerate(outputs) if _holds_scores(each)]
    places = [at for at in scores if _LOGITS.search(names[at])] or scores
    if asked == "top1":
        return Metric("top-1 disagreement", partial(_worst, _top1, places or range(len(outputs))), 1)
    if not places:
        raise GraphLensError(f"{label}: metric='kl' needs a float output whose last axis has two classes or more.")
    return Metric("KL divergence", partial(_worst, _divergence, places), 1, is_guess=asked is None)


def _are_plainly_logits(names: Sequence[str], outputs: Sequence[Value]) -> bool:
    """Whether the model gives scores for many classes and nothing else, other than a language model's cache.

    With four axes, the last is more likely a picture's width than the classes.
    """
    results = [(name, value) for name, value in zip(names, outputs, strict=True) if not _CACHE.search(name)]
    return bool(results) and all(
        _LOGITS.search(name) and _holds_scores(value) and value.ndim <= 3 and value.shape[-1] >= _MANY_CLASSES
        for name, value in results
    )


def _holds_scores(value: Value) -> bool:
    return isinstance(value, np.ndarray) and "float" in value.dtype.name and value.ndim > 0 and value.shape[-1] > 1


def _cosine(a: list[Value], b: list[Value]) -> float:
    errors = (1 - each.cosine if math.isfinite(each.rel_l2) else math.inf for each in map(distance, a, b))
    return max((1.0 if math.isnan(error) else max(error, 0.0) for error in errors), default=0.0)  # NaN: one is all 0.


def _worst(measure: Callable[[Value, Value], float], places: Sequence[int], a: list[Value], b: list[Value]) -> float:
    if any(np.shape(left) != np.shape(right) for left, right in zip(a, b, strict=True) if isinstance(left, np.ndarray)):
        return math.inf
    errors = [measure(a[at], b[at]) for at in places]
    return math.inf if any(map(math.isnan, errors)) else max(errors)


def _top1(a: Value, b: Value) -> float:
    """The share of rows whose best class differs. An output that is not scores is taken for the classes themselves."""
    if not _holds_scores(a):
        return float(np.mean(np.asarray(a) != np.asarray(b))) if np.size(a) else 0.0
    if np.isnan(b).any() and not np.isnan(a).any():
        return math.inf
    return float(np.mean(a.argmax(-1) != b.argmax(-1))) if a.size else 0.0


@np.errstate(all="ignore")
def _divergence(a: np.ndarray, b: np.ndarray) -> float:
    """KL(a || b) in nats, as the mean over rows. Rows of a that are probabilities already are taken as such."""
    if not a.size:
        return 0.0
    left, right = a.astype(np.float64), b.astype(np.float64)
    if left.min() >= 0 and np.allclose(left.sum(-1), 1, atol=1e-2):
        left, right = np.log(left), np.log(np.maximum(right, 1e-12))  # A quantised probability is often 0.
    left, right = _log_softmax(left), _log_softmax(right)
    terms = np.exp(left) * (left - right)
    terms[~(left > -np.inf)] = 0  # Masked classes, and rows that are NaN in a too.
    return max(float(terms.sum(-1).mean()), 0.0)


def _log_softmax(scores: np.ndarray) -> np.ndarray:
    scores = scores - scores.max(-1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(-1, keepdims=True))
