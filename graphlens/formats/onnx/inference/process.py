"""Running onnx's shape inference in a child process: it is native code, which a damaged model can crash or stall."""

from __future__ import annotations

import atexit
import os
import pickle
import sys
import weakref
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

from onnx import onnx_cpp2py_export

TIME_LIMIT = 20.0
"""In seconds. A model gets one more for each `_BYTES_PER_SECOND` of its size without weights."""

_BYTES_PER_SECOND = 500_000
_KEPT_UP_TO = 8 << 20  # After a larger model the process ends, to give its memory back.

_idle: list[Popen[bytes]] = []
"""The process that waits for the next model, if there is one. Whoever pops it owns it, so no lock is needed."""


class InferenceFailed(Exception):
    """The process crashed, or ran out of time or memory."""


class Request:
    """One serialised model on its way through onnx's `infer_shapes`, which works while the caller goes on.

    With `without_nodes`, the answer is only a GraphProto with the main graph's types, which takes far less memory.
    """

    def __init__(self, model: bytes, *, without_nodes: bool = False, **options: bool) -> None:
        self._process: Popen[bytes] | None = None
        self._is_small = len(model) <= _KEPT_UP_TO
        with suppress(OSError):  # `result` reports it.
            self._process = process = _take_idle() or _start()
            self._end = weakref.finalize(self, _end, process)
            assert process.stdin
            pickle.dump((model, options, without_nodes, TIME_LIMIT + len(model) / _BYTES_PER_SECOND), process.stdin)
            process.stdin.flush()

    def result(self) -> bytes | None:
        """Wait for the inferred model, or for None if onnx raises an error. Call it once."""
        if (process := self._process) is None:
            raise InferenceFailed
        try:
            assert process.stdout
            inferred: bytes | None = pickle.load(process.stdout)
            if self._is_small and not _idle:
                self._end.detach()
                _idle.append(process)
            return inferred
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise InferenceFailed from error
        finally:
            self._end()


def _start() -> Popen[bytes]:
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("server.py")), onnx_cpp2py_export.__file__]
    # In a session of its own, so that interrupting the kernel does not pass for a crash.
    return Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True)


def _take_idle() -> Popen[bytes] | None:
    with suppress(IndexError):
        while (process := _idle.pop()).poll() is not None:
            _end(process)
        return process
    return None


def _end(process: Popen[bytes]) -> None:
    with suppress(OSError), process:  # Leaving the block closes the pipes, and waits.
        process.kill()


@atexit.register
def _end_idle() -> None:
    while process := _take_idle():
        _end(process)


if hasattr(os, "register_at_fork"):  # A forked child must not talk to its parent's process.
    os.register_at_fork(after_in_child=_idle.clear)
