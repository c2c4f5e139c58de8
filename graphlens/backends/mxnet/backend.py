"""The kernel's side of MXNet."""

from __future__ import annotations

from typing import Any

from ...errors import Advice
from ...execution.backend import Backend, RunRequest


def _prepare(document: Any, request: RunRequest) -> object:
    from .prepare import prepare

    return prepare(document.parsed, document.weights, request)


MXNET = Backend(
    name="mxnet",
    title="MXNet",
    formats=("mxnet",),
    prepare=_prepare,
    worker=f"{__package__}.worker",
    package="mxnet",
    install=Advice.option(
        "python",
        "MXNet needs an environment of its own. Make one with: uv venv --python 3.11 mxnet-env && "
        "uv pip install --python mxnet-env mxnet==1.9.1 numpy==1.23.5, and pass {} the path mxnet-env/bin/python.",
    ),
)
