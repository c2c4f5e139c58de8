"""The kernel's side of MXNet."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...errors import Advice
from ...execution.backend import Backend, RunRequest

if TYPE_CHECKING:
    from ...formats.mxnet.document import MxnetDocument
    from .program import Program


def _prepare(document: MxnetDocument, request: RunRequest[None]) -> Program:
    from .prepare import prepare

    return prepare(document.parsed, document.weights, request)


MXNET = Backend(
    name="mxnet",
    title="MXNet",
    formats=("mxnet",),
    prepare=_prepare,
    worker=f"{__package__}.worker",
    package="mxnet",
    takes_seed=True,
    install=Advice.option(
        "python",
        "MXNet needs an environment of its own. Make one with: uv venv --python 3.11 mxnet-env && "
        "uv pip install --python mxnet-env mxnet==1.9.1 numpy==1.23.5, and pass {} the path mxnet-env/bin/python.",
    ),
)
