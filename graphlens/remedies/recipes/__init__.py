"""The quantisers and converters that people use, one a module. Each works out from b how it was called."""

from __future__ import annotations

from ..conversion import Conversion
from .base import Recipe
from .blocks import Blocks
from .float16 import Float16
from .integers import Dynamic, Static
from .others import Nncf, TensorFlow

_TOOLS: dict[str, tuple[type[Recipe], ...]] = {
    "onnx": (Blocks, Dynamic, Static, Float16),
    "openvino": (Nncf,),
    "tflite": (TensorFlow,),
}
"""By the format that they write."""


def recipe_of(conversion: Conversion) -> Recipe | None:
    """The call that turns a into b, as far as b shows it. None if b rounds nothing, or the tool is unknown."""
    tools = _TOOLS.get(conversion.b.model.format.name, ()) if conversion.roundings else ()
    if conversion.subjects.matching.across_formats:
        tools = tuple(tool for tool in tools if not tool.reads_a)
    return next(filter(None, (tool.shown_by(conversion) for tool in tools)), None)
