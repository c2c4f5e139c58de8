"""The options of `gl.Runtime("litert")`, which docs/runtimes.md describes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Options:
    delegate: Literal["auto", "none", "xnnpack"] = "auto"
