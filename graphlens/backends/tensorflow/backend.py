"""The kernel's side of TensorFlow."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...errors import Advice
from ...execution.backend import Backend, RunRequest

if TYPE_CHECKING:
    from ...formats.tensorflow.document import TensorFlowDocument
    from .program import Program


def _prepare(document: TensorFlowDocument, request: RunRequest[None]) -> Program:
    from .prepare import RunPlanner

    return RunPlanner(document.parsed, request).program()


TENSORFLOW = Backend(
    name="tensorflow",
    title="TensorFlow",
    formats=("tensorflow",),
    prepare=_prepare,
    worker=f"{__package__}.worker",
    package="tensorflow",
    install=Advice.option(
        "python",
        "Run: pip install tensorflow (or tensorflow-cpu, which is smaller, on x86-64 Linux and Windows). "
        "Or pass {} the interpreter of an environment that has it.",
    ),
)
