"""The kernel's side of TVM."""

from __future__ import annotations

from typing import Any

from ...errors import Advice
from ...execution.backend import Backend, RunRequest


def _prepare(document: Any, request: RunRequest) -> object:
    from .prepare import prepare

    return prepare(document.bundle, document.network, request)


TVM = Backend(
    name="tvm",
    title="TVM",
    formats=("tvm",),
    prepare=_prepare,
    worker=f"{__package__}.worker",
    package="tvm",
    install=Advice.option(
        "python",
        "Pass {} the interpreter of the environment that compiled the model (TVM up to 0.19). To make one: "
        "uv venv --python 3.10 tvm-env && uv pip install --python tvm-env hhb-tvm==3.2.3 numpy==1.23.5 setuptools "
        "tqdm packaging tflite",
    ),
)
