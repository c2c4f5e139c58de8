"""The kernel's side of torch."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...execution.backend import Backend, RunRequest
from .options import Options

if TYPE_CHECKING:
    from ...formats.pytorch.document import PyTorchDocument
    from .program import Program


def _prepare(document: PyTorchDocument, request: RunRequest[Options]) -> Program:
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
    takes_seed=True,
    runs_regions=True,
    shares_workers=True,
)
