"""Python that applies a remedy, or shows a fault, with the user's own tools and without graphlens.

Text from a model enters it only through `repr`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from ..backends.runtime import Runtime
from ..model import LoadedModel

_LEVELS = {"none": "DISABLE_ALL", "basic": "ENABLE_BASIC", "extended": "ENABLE_EXTENDED", "all": "ENABLE_ALL"}


class Name(str):
    """A setting that is written as it stands, and not as a string."""

    def __repr__(self) -> str:
        return str(self)


class Tool(NamedTuple):
    kind: Literal["static", "dynamic", "blocks", "float16"]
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
}

_REPRODUCTION = """import numpy as np
{imports}

inputs = dict(np.load("inputs.npz"))
expected = np.load("expected.npz")
{run}
for number, output in enumerate(outputs):
    right = expected[f"output_{{number}}"]
    np.testing.assert_equal((output.dtype, output.shape), (right.dtype, right.shape))
    np.testing.assert_allclose(output, right, rtol=1e-4, atol=1e-6)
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


def reproduction(runtime: Runtime | None) -> str:
    """Runs the files that a reproducer saves, and fails where their outputs are not the expected ones."""
    runtime = runtime or Runtime("onnxruntime")
    options = runtime.options
    if runtime.name == "onnxruntime":
        imports = "import onnxruntime as ort"
        run = f"{_session(repr('model.onnx'), runtime)}\noutputs = session.run(None, inputs)"
    elif runtime.name == "openvino":
        imports, settings = "import openvino as ov", {"INFERENCE_PRECISION_HINT": options["precision"]}
        run = f'outputs = ov.Core().compile_model("model.onnx", {options["device"]!r}, {settings})(inputs).to_tuple()'
    else:
        imports = "from onnx.reference import ReferenceEvaluator"
        run = 'outputs = ReferenceEvaluator("model.onnx").run(None, inputs)'
    return _REPRODUCTION.format(imports=imports, run=run)


def _session(path: str, runtime: Runtime) -> str:
    options = runtime.options
    disabled = f", disabled_optimizers={list(options['disable'])!r}" if options["disable"] else ""
    lines = [
        "options = ort.SessionOptions()",
        f"options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_{_LEVELS[options['optimize']]}",
        *(f"options.register_custom_ops_library({library!r})" for library in options["custom_ops"]),
        f"session = ort.InferenceSession({path}, options, {list(options['providers'])!r}{disabled})",
    ]
    return "\n".join(lines)


def _assignment(start: str, names: Sequence[str]) -> str:
    return f"{start} [\n" + "".join(f"    {name!r},\n" for name in names) + "]" if names else f"{start} []"


def _path(model: LoadedModel) -> str:
    return repr(str(model.path or "model.onnx"))
