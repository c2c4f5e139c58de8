"""The options of `gl.Runtime("openvino")`, which docs/runtimes.md describes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Options:
    device: str = "CPU"
    precision: Literal["f32", "f16", "bf16"] = "f32"
    properties: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not all("=" in each for each in self.properties):
            raise ValueError("each of properties is a name and a value, such as 'KV_CACHE_PRECISION=f16'")
