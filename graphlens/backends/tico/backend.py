"""The kernel's side of TICO."""

from __future__ import annotations

from typing import Any

from ...errors import Advice
from ...execution.backend import Backend, RunRequest


def _prepare(document: Any, request: RunRequest) -> object:
    from ..tflite.prepare import prepare

    return prepare(document.network, request)


TICO = Backend(
    name="tico",
    title="TICO",
    formats=("circle",),
    prepare=_prepare,
    worker=f"{__package__}.worker",
    package="tico",
    install=Advice.option(
        "python",
        "Install it with: pip install torch tico==0.3.0 (a CPU build of torch will do). "
        "Or pass {} the interpreter of an environment that has it.",
    ),
)
