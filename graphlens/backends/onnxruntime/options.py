"""The options of `gl.Runtime("onnxruntime")`, which docs/runtimes.md describes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

CPU = "CPUExecutionProvider"


@dataclass(frozen=True)
class Options:
    optimize: Literal["none", "basic", "extended", "all"] = "none"
    disable: tuple[str, ...] = ()
    providers: tuple[str | tuple[str, dict[str, Any]], ...] = (CPU,)
    custom_ops: tuple[str, ...] = ()
    threads: int | None = None
    strict: bool = False

    def __post_init__(self) -> None:
        if self.strict and self.optimize != "none":
            raise ValueError(
                "strict rounds after every node, which an optimiser would fuse, so it needs optimize='none'"
            )
        if self.threads is not None and self.threads < 1:
            raise ValueError("threads is a whole number from 1 up")
        if not self.providers:
            raise ValueError("providers needs at least one name")

    @property
    def provider_names(self) -> list[str]:
        return [provider if isinstance(provider, str) else provider[0] for provider in self.providers]

    @property
    def rewrites_graph(self) -> bool:
        """Whether the runtime may run other nodes than the model's. Any provider but the CPU's may fuse them."""
        return not self.strict and (self.optimize != "none" or self.provider_names != [CPU])


@dataclass(frozen=True)
class SingleSession(Options):
    """For a run that wants only the outputs: one session, whose branches and loops the runtime takes by itself."""

    @property
    def rewrites_graph(self) -> bool:
        return not self.strict


class Script(NamedTuple):
    """The code of a remedy, the folder to run it in, and for each calibration sample its inputs' files by name."""

    code: str
    folder: str
    samples: list[dict[str, str]]
