"""The formats, and the choice among them.

To add a format (`relax/` is the smallest to learn from):

1. Make a folder here, and write a `Document` (base.py). It fills a `Network` with nodes in a documented order, and
   reads constants on demand. A reader says what is wrong with a file by raising `ValueError`.
2. List its operators in `meanings.py`.
3. Add its `Format` to `FORMATS`. Recognise it by content, and import heavy packages late.
4. Put fixtures in tests/data/, their pattern in tests/support/samples.py, and their hashes in tests/data/runs/.
   The conformance, damage and encoding tests then cover it.

That gives it the tables, the diagram, the explorer and comparison. The rest is optional, and a format that lacks it
says so when asked:

- `lookup` and `check` need a `Target` for its runtime's lookups, and its faults as functions under `@rule`.
- `save` needs `Savable.files`. `fix` and `rename` need `Editable.edited`, which applies a plan to a copy.
- `extract`, `read_run`, dequantising and default attributes need the fields of `Format` that name them.
- `run` needs a runtime; see backends/registry.py.
"""

from __future__ import annotations

from ..errors import Advice, GraphLensError
from ..graph.bulk import in_bulk
from ..graph.text import listed
from ..naming.converters import CONVERTERS
from ..naming.targets import Target
from .base import Document, Format
from .damage import reading
from .file_kinds import describe_unreadable
from .mxnet.format import MXNET
from .onnx.format import ONNX
from .openvino.format import OPENVINO
from .pytorch.format import PYTORCH
from .relax.format import RELAX
from .source import Source
from .tensorflow.format import TENSORFLOW
from .tflite.format import CIRCLE, TFLITE
from .tvm.format import TVM

# The first two go before those that try JSON: a state dict is none, and a binary GraphDef can start like it.
FORMATS = {format.name: format for format in (PYTORCH, TENSORFLOW, RELAX, TVM, MXNET, TFLITE, CIRCLE, ONNX, OPENVINO)}
TARGETS = {target.name: target for target in (*(t for f in FORMATS.values() for t in f.targets), *CONVERTERS)}


def target_for(format: Format, name: str, label: str) -> Target:
    """Returns the named target, or raises GraphLensError if there is none for this format.

    A runtime applies to its own format only, since names are rarely the same after conversion.
    """
    usable = [target.name for target in (*format.targets, *CONVERTERS)]
    if name not in usable:
        is_known = name in list(TARGETS)  # A list, since the name may be something that cannot be hashed.
        fault = f"{name} does not read {format.title} models" if is_known else f"there is no target {name!r}"
        choices = listed(usable, len(usable))
        advice = Advice(
            *(f"Choose from {choices}, which {table} describes." for table in ("gl.targets()", "graphlens targets"))
        )
        raise GraphLensError(f"{label}: {fault}.", advice)
    return TARGETS[name]


def recognise(source: Source) -> Format | None:
    """Returns the format of the source, judged by its content, or None."""
    with reading(source.label, "a model"):
        return next((format for format in FORMATS.values() if format.recognises(source)), None)


@in_bulk()
def read(source: Source, name: str | None) -> tuple[Format, Document]:
    """Reads the source in the named format, or in the one that is recognised. Failure raises GraphLensError."""
    if name is not None and name not in FORMATS:
        raise GraphLensError(
            f"{source.label}: there is no format {name!r}. Choose from {listed(FORMATS, len(FORMATS))}."
        )
    format = FORMATS[name] if name else recognise(source)
    if format is None:
        known = listed([format.title for format in FORMATS.values()], len(FORMATS))
        unknown = f"is damaged, or is not a model in a format that graphlens reads: {known}"
        raise GraphLensError(f"{source.label}: {describe_unreadable(source) or unknown}.")
    with reading(source.label, format.title):
        return format, format.read(source)
