"""The kernel's side of TICO."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...errors import Advice
from ...execution.backend import Backend, RunRequest

if TYPE_CHECKING:
    from ...formats.tflite.document import TFLiteDocument
    from ..tflite.program import Program


def _prepare(document: TFLiteDocument, request: RunRequest[None]) -> Program:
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
