"""What ONNX's rules look at."""

from __future__ import annotations

from typing import Protocol

from ....graph.network import Network
from ..binding import Definitions
from ..inference.lazy import LazyTypes
from ..read import ParsedModel

ORT = ("onnxruntime",)


class RuleContext(Protocol):
    """The parts of an ONNX document that its rules read."""

    network: Network
    parsed: ParsedModel
    defined: Definitions
    types: LazyTypes
