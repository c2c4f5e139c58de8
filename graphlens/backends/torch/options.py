"""The options of `gl.Runtime("torch")`, which docs/formats/pytorch.md describes."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    imports: tuple[str, ...] = ()
