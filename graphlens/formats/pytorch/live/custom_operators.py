"""Where the operators that are not torch's own come from, so that a worker can import them."""

from __future__ import annotations

import sys
from typing import Any

_OWN = ("aten", "prims", "quantized_decomposed", "higher_order")


def defining_module(op: Any) -> str | None:
    """The module to import for a custom operator, if there is one on disk."""
    if (namespace := getattr(op, "namespace", "aten")) in _OWN:
        return None
    kernel = _python_kernel(op)
    name = kernel.__module__ if kernel else namespace
    is_inner = kernel and "<locals>" in kernel.__qualname__
    return name if name != "__main__" and not is_inner and _is_installed(name) else None


def is_local(op: Any) -> bool:
    """Whether it is written in Python where no worker can import it: in a script, a notebook or a function."""
    return getattr(op, "namespace", "aten") not in _OWN and bool(_python_kernel(op)) and not defining_module(op)


def _python_kernel(op: Any) -> Any:
    from torch._library.custom_ops import OPDEFS

    definition = OPDEFS.get(op.name())
    return definition and definition._init_fn  # noqa: SLF001 (torch has no public way from an operator to its code)


def _is_installed(name: str) -> bool:
    """Whether it is part of an installed package. Importing any other file could start the user's program again."""
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return "site-packages" in file or "dist-packages" in file
