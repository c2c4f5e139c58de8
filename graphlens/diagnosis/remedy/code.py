"""Python that applies a remedy, or shows a fault, with the user's own tools and without graphlens.

Text from a model enters it only through `repr`.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from ...backends.runtime import Runtime, with_options
from ...graph.types import Value
from ...model import LoadedModel
from ...values.distance import typical_size
from ...values.statistics import is_real

_LEVELS = {"none": "DISABLE_ALL", "basic": "ENABLE_BASIC", "extended": "ENABLE_EXTENDED", "all": "ENABLE_ALL"}


class Name(str):
    """A setting that is written as it stands, and not as a string."""

    def __repr__(self) -> str:
        return str(self)


class Tool(NamedTuple):
    kind: Literal["static", "dynamic", "blocks", "float16", "nncf", "nncf weights", "tensorflow"]
    settings: Mapping[str, object]


_CONVERSIONS = {
    "static": """from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

{exclude}
# `reader` is your CalibrationDataReader.
quantize_static(
    {source},
    "mended.onnx",
    reader,
{settings}    nodes_to_exclude=exclude,
)
""",
    "dynamic": """from onnxruntime.quantization import QuantType, quantize_dynamic

{exclude}
quantize_dynamic(
    {source},
    "mended.onnx",
{settings}    nodes_to_exclude=exclude,
)
""",
    "blocks": """import onnx
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

{exclude}
quantizer = MatMulNBitsQuantizer(
    onnx.load({source}),
{settings}    nodes_to_exclude=exclude,
)
quantizer.process()
quantizer.model.save_model_to_file("mended.onnx")
""",
    "float16": """import onnx
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

{exclude}
model = convert_float_to_float16(
    onnx.load({source}),
{settings}    node_block_list=exclude,
)
# Between two blocked nodes the converter casts to float16 and back, which would still overflow.
casts = {{node.output[0]: node for node in model.graph.node if node.op_type == "Cast"}}
blocked = {{name for node in model.graph.node if node.name in exclude for name in node.output}}
for node in casts.values():
    if node.input[0] in casts and casts[node.input[0]].input[0] in blocked:
        node.input[0] = casts[node.input[0]].input[0]
mended = OnnxModel(model)
mended.prune_graph()
mended.save_model_to_file("mended.onnx")
""",
    "nncf": """import nncf
import openvino as ov

{exclude}
# `dataset` is your nncf.Dataset. Add any other arguments that you gave the first time.
model = nncf.quantize(ov.Core().read_model({source}), dataset, ignored_scope=nncf.IgnoredScope(names=exclude))
ov.save_model(model, "mended.xml", compress_to_fp16=False)
""",
    "nncf weights": """import nncf
import openvino as ov

{exclude}
# Add the mode, and any other arguments, that you gave the first time.
model = nncf.compress_weights(ov.Core().read_model({source}), ignored_scope=nncf.IgnoredScope(names=exclude))
ov.save_model(model, "mended.xml", compress_to_fp16=False)
""",
    "tensorflow": """import tensorflow as tf

{exclude}
# `converter` is your TFLiteConverter, with its optimizations and its representative_dataset.
debugger = tf.lite.experimental.QuantizationDebugger(
    converter=converter,
    debug_dataset=converter.representative_dataset,
    debug_options=tf.lite.experimental.QuantizationDebugOptions(denylisted_nodes=exclude),
)
with open("mended.tflite", "wb") as file:
    file.write(debugger.get_nondebug_quantized_model())
""",
}

_REPRODUCTION = """from pathlib import Path

import numpy as np
{imports}

folder = Path(__file__).parent
model, inputs = str(folder / "model.onnx"), dict(np.load(folder / "inputs.npz"))
expected = np.load(folder / "expected.npz")
typical_sizes = {sizes}
{run}
for number, output in enumerate(outputs):
    right = expected[f"output_{{number}}"]
    np.testing.assert_equal((output.dtype, output.shape), (right.dtype, right.shape))
    np.testing.assert_allclose(output, right, rtol={rtol:.3g}, atol={rtol:.3g} * typical_sizes[number])
"""


def conversion(tool: Tool | None, a: LoadedModel, names: Sequence[str], left_out: Sequence[str]) -> str:
    """Converts a again, with the settings that b shows, without these nodes and those that were `left_out` of b."""
    if tool is None:
        return node_list(names)
    settings = "".join(f"    {name}={value!r},\n" for name, value in tool.settings.items())
    exclude = _assignment("exclude =", names)
    if left_out:
        exclude += f"\n# The first conversion left these out already.\n{_assignment('exclude +=', left_out)}"
    return _CONVERSIONS[tool.kind].format(exclude=exclude, source=_path(a), settings=settings)


def node_list(names: Sequence[str]) -> str:
    return f"# The nodes to compute as a does.\n{_assignment('exclude =', names)}\n"


def session(model: LoadedModel, runtime: Runtime) -> str:
    return f"import onnxruntime as ort\n\n{_session(_path(model), runtime)}\n"


def for_a_script(runtime: Runtime) -> Runtime:
    """The runtime as a script can set it up. In place of `strict`, a reproducer's model rounds by itself."""
    return with_options(runtime, strict=False) if runtime.options.get("strict") else runtime


def reproduction(runtime: Runtime, expected: list[Value], error: float) -> str:
    """Runs the files that a reproducer saves, and fails for as long as the outputs have about this relative `error`."""
    options = runtime.options
    if runtime.name == "onnxruntime":
        imports = "import onnxruntime as ort"
        run = f"{_session('model', runtime, os.path.basename)}\noutputs = session.run(None, inputs)"
    elif runtime.name == "openvino":
        imports, settings = "import openvino as ov", {"INFERENCE_PRECISION_HINT": options["precision"]}
        run = f"outputs = ov.Core().compile_model(model, {options['device']!r}, {settings})(inputs).to_tuple()"
    else:
        imports = "from onnx.reference import ReferenceEvaluator"
        run = "outputs = ReferenceEvaluator(model).run(None, inputs)"
    sizes = [float(f"{typical_size(each):.3g}") if is_real(each) and each.dtype.kind == "f" else 0 for each in expected]
    # If every element keeps this tolerance, the relative error is below twice as much.
    rtol = 0 if not any(sizes) else min(1e-4, error / 4)
    return _REPRODUCTION.format(imports=imports, run=run, sizes=sizes, rtol=rtol)


def _session(path: str, runtime: Runtime, place: Callable[[str], str] = str) -> str:
    options = runtime.options
    disabled = f", disabled_optimizers={list(options['disable'])!r}" if options["disable"] else ""
    lines = [
        "options = ort.SessionOptions()",
        f"options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_{_LEVELS[options['optimize']]}",
        *(f"options.register_custom_ops_library({place(library)!r})" for library in options["custom_ops"]),
        f"session = ort.InferenceSession({path}, options, {list(options['providers'])!r}{disabled})",
    ]
    return "\n".join(lines)


def _assignment(start: str, names: Sequence[str]) -> str:
    return f"{start} [\n" + "".join(f"    {name!r},\n" for name in names) + "]" if names else f"{start} []"


def _path(model: LoadedModel) -> str:
    return repr(str(model.path or "model.onnx"))
