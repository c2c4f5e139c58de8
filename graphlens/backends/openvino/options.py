"""The options of `gl.Runtime("openvino")`, which docs/runtimes.md describes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Options:
    device: str = "CPU"
    precision: Literal["f32", "f16", "bf16"] = "f32"
