"""The notes that PyTorch leaves on nodes, which read alike in its own files and in the ONNX files that it exports."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from ..graph.origin import Module, SourceLine

NO_MODULE = "_empty_nn_module_stack_from_metadata_hook"  # Marks the nodes that torch's own passes add.
_PYTHON_FRAME = re.compile(r'^ *File "([^"\n]+)", line (\d{1,9}), in .*(?:\n +(?!File ")(\S.*))?', re.MULTILINE)
_SCRIPT_FRAME = re.compile(r"^(.+)\((\d{1,9})\): \S+$", re.MULTILINE)
_INSIDE_TORCH = re.compile(r"(?:^|[\\/])torch[\\/](?:nn|_\w+|functional|jit|onnx|export|fx|utils|autograd|amp|ao)\b")
_GENERATED = re.compile(r"^<eval|torch[\\/]fx[\\/]")


@lru_cache(maxsize=1024)  # Every call of a module has the same trace.
def source_line(trace: str) -> SourceLine | None:
    """The innermost frame outside torch, or else the innermost, of a Python or TorchScript stack trace."""
    frames = _PYTHON_FRAME.findall(trace)[::-1] or _SCRIPT_FRAME.findall(trace)
    frames = [frame for frame in frames if not _GENERATED.search(frame[0])]
    if not frames:
        return None
    file, line, *code = next((frame for frame in frames if not _INSIDE_TORCH.search(frame[0])), frames[0])
    return SourceLine(file, int(line), "".join(code).strip())


def modules(stack: Iterable[tuple[str, str]]) -> tuple[Module, ...]:
    """Modules from pairs of a dotted name and a qualified class name."""
    return tuple(Module(name, qualified.rpartition(".")[2] or None) for name, qualified in stack if name != NO_MODULE)
