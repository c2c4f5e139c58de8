"""The recorded fixtures, and short ways to write and run a model."""

import copy
import io
import json
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import onnxruntime

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"
ONNX_TRUTH = json.loads((DATA / "onnx" / "truth.json").read_text("utf-8"))
TVM_CASES = sorted(path.parent for path in DATA.glob("tvm/*/*/graph.json"))
_MODEL_FILES = (
    "onnx/*.onnx",
    "tvm/*/*/graph.json",
    "mxnet/*/model-symbol.json",
    "tflite/*/*.tflite",
    "circle/*/*.circle",
    "tensorflow/*/model*",
    "pytorch/*/model.pt2",
    "openvino/*/model.xml",
    "relax/*/module.json",
)
MODELS = sorted(path for pattern in _MODEL_FILES for path in DATA.glob(pattern))


def case_id(path):
    return "/".join(path.relative_to(DATA).parts)


def truth(folder):
    return json.loads((folder / "truth.json").read_text("utf-8"))


def onnx_fixture(name):
    return DATA / "onnx" / f"{name}.onnx"


def recorded(name, prefix):
    """The arrays of an ONNX fixture: prefix "in" or "out", or "alt0_out" for a reading of an ambiguous one."""
    with np.load(DATA / "onnx" / f"{name}.npz") as arrays:
        return [arrays[f"{prefix}_{i}"] for i in range(sum(key.startswith(f"{prefix}_") for key in arrays))]


def edited_archive(path, edit):
    """The bytes of a .pt2 file after `edit` has changed its members, which it gets by name, with JSON parsed."""
    with zipfile.ZipFile(path) as archive:
        members = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    edit(members := {name: json.loads(data) if name.endswith(".json") else data for name, data in members.items()})
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(f"model/{name}", data if isinstance(data, bytes) else json.dumps(data))
    return buffer.getvalue()


def parse(text, opset=18, ir=10):
    """A ModelProto from ONNX's text form, without the header."""
    return onnx.parser.parse_model(f'<ir_version: {ir}, opset_import: ["": {opset}, "local": 1]>\n{text}')


def function(text, opset=18):
    return f'\n<domain: "local", opset_import: ["": {opset}, "local": 1]>\n{text}'


def run_directly(model, inputs, expose=(), optimise=False):
    """What onnxruntime itself gives for a ModelProto or a path. `inputs` is a dict or a list."""
    if expose:
        model = (
            onnx.ModelProto.FromString(model.SerializeToString())
            if isinstance(model, onnx.ModelProto)
            else onnx.load(model)
        )
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in expose)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    if not isinstance(inputs, dict):
        inputs = {port.name: value for port, value in zip(session.get_inputs(), inputs, strict=True)}
    # onnxruntime 1.23 returns an input that is also an output in the input's own memory, which may then be freed.
    return copy.deepcopy(session.run(list(expose) or None, inputs))


def chain(count, name=lambda i: "", width=4, op="Neg"):
    """`count` operators in a row."""
    nodes = [onnx.helper.make_node(op, [f"t{i}"], [f"t{i + 1}"], name=name(i)) for i in range(count)]
    ports = [[onnx.helper.make_tensor_value_info(f"t{i}", onnx.TensorProto.FLOAT, [width])] for i in (0, count)]
    graph = onnx.helper.make_graph(nodes, "chain", *ports)
    return onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 18)])


def elements(diagram, kind):
    """The parts of a diagram's SVG that have this class."""
    return [part for part in ElementTree.fromstring(diagram.svg).iter() if kind in part.get("class", "").split()]


def words(element):
    return " ".join(text.text.strip() for text in element.findall(".//{*}text") if text.text.strip())


def slot_keys(diagram):
    return {slot.get("data-key") for slot in elements(diagram, "slot")}


def floats(*values):
    return np.array(values, np.float32)


def same(actual, expected):
    """Equal in dtype, shape and every element."""
    np.testing.assert_array_equal(actual, expected, strict=True)
