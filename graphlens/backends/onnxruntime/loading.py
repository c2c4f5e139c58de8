"""The worker's function that tries whether onnxruntime loads models."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...execution.job import Job, try_each
from ...execution.protocol import Candidate
from .loader import OrtSessions
from .options import Options

_PREAMBLE = re.compile(r"^\[ONNXRuntimeError\] : \d+ : \w+ : (Load model from .*? failed:|Exception during \w+: )?")
_PLACE_IN_SOURCE = re.compile(r"\S+\.(?:cc|h):\d+ [^()]*\((?:[^()]|\([^()]*\))*\)(?: const)?(?: \[with [^\]]*\])? ")


def try_loading(candidates: Sequence[Candidate], options: Options, job: Job) -> list[str | None]:
    sessions = OrtSessions(options, "")
    messages = try_each(candidates, lambda model: sessions.session(model, sessions.settings(options.optimize)))
    return [message and _PLACE_IN_SOURCE.sub("", _PREAMBLE.sub("", message)) for message in messages]
