"""The kernel's side of torch."""

from __future__ import annotations

from typing import Any

from ...execution.backend import Backend, RunRequest
from .options import Options


def _prepare(document: Any, request: RunRequest) -> object:
    from .prepare import prepare

    return prepare(document, request)


TORCH = Backend(
    name="torch",
    title="PyTorch",
    formats=("pytorch",),
    prepare=_prepare,
    worker=f"{__package__}.worker",
    package="torch",
    install="Install it with: pip install torch",
    options=Options,
    takes_overrides=True,
    runs_regions=True,
)
