"""A repaired file answers to a's names and positions in its own runtime."""

import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest

import flat
import graphlens as gl
import needs
import symbols
from graphlens.api.model import Repair
from graphlens.ports.matcher import PortMatcher
from graphlens.ports.repair import repair_ports
from port_models import exchanged, inputs_for, renamed, towers
from samples import ROOT, parse, run_directly, same

A = towers()
FEED = inputs_for(A)
START, END = run_directly(A, FEED)
MUDDLED = renamed(exchanged(A, ("left", "right"), ("start", "end")), {}, inputs=[1, 0], outputs=[1, 0])


def repaired(a, b, inputs=None, outputs=None):
    """`inputs` and `outputs` give b's position for each of a's, where the structure is not to decide."""
    pairing = PortMatcher(gl.load(a)._inner, gl.load(b)._inner).structural
    for side, order in {"input": inputs, "output": outputs}.items():
        pairing = pairing.having(side, {}).completed(side, enumerate(order)) if order else pairing
    return Repair(repair_ports(pairing))


def close(actual, expected):
    np.testing.assert_allclose(np.array(actual), np.array(expected), atol=1e-5)


def test_onnx(tmp_path):
    repair = repaired(A, MUDDLED)
    repair.save(path := tmp_path / "m.onnx")
    assert repair.unresolved.empty
    close(onnxruntime.InferenceSession(path).run(["start", "end"], FEED), [START, END])
    close(run_directly(path, list(FEED.values())), [START, END])
    assert repaired(A, path).changes.empty


def test_inner_tensors_give_way_and_shared_outputs_are_copied(tmp_path):
    a = parse(
        "g (float[2] x) => (float[2] y, float[2] again, float[2] same) { y = Neg(x) again = Neg(x) same = Identity(x) }"
    )
    b = parse("g (float[2] in) => (float[2] out, float[2] out, float[2] in) { [same] y = Identity(in) out = Neg(y) }")
    repair = repaired(a, b, outputs=[0, 1, 2])
    repair.save(path := tmp_path / "m.onnx")
    onnx.checker.check_model(path, full_check=True)
    x = np.float32([1, 2])
    assert repair.unresolved.empty
    close(onnxruntime.InferenceSession(path).run(["y", "again", "same"], {"x": x}), [-x, -x, x])


def test_a_guess_is_left_alone():
    a, b = (parse(f"g (float {x}, float {y}) => (float z) {{ z = Sub({x}, {y}) }}") for x, y in ("xy", "pq"))
    repair = repaired(a, b)
    assert repair.changes.empty and list(repair.unresolved.index) == ["input 0", "input 1"]


@pytest.mark.parametrize("has_aliases", [False, True])
def test_openvino(tmp_path, has_aliases):
    ov = needs.openvino()
    model = ov.Core().read_model(MUDDLED.SerializeToString())
    for number, port in enumerate([*model.inputs, *model.outputs] if has_aliases else ()):
        port.get_tensor().add_names({f"alias{number}"})
        port.get_node().set_friendly_name(f"alias{number}")
    ov.save_model(model, tmp_path / "b.xml", compress_to_fp16=False)
    repair = repaired(A, tmp_path / "b.xml")
    repair.save(tmp_path / "m.xml")
    assert repair.unresolved.empty
    compiled = ov.Core().compile_model(tmp_path / "m.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    close([compiled(FEED)[name] for name in ("start", "end")], [START, END])
    close(compiled(list(FEED.values())).to_tuple(), [START, END])


DIFFERENCE = parse("g (float[3] x, float[3] y) => (float[3] less, float[3] more) { less = Sub(x, y) more = Add(x, y) }")
X, Y = np.float32([1, 2, 3]), np.float32([7, 5, 0])


def muddled_flatbuffer(tmp_path, identifier):
    """Its names, its keys and its order are all wrong."""
    tensors = [flat.tensor(name) for name in ("y", "x", "more", "less")]
    (path := tmp_path / "b").write_bytes(
        flat.build(tensors, [("SUB", [0, 1], [2]), ("ADD", [0, 1], [3])], [1, 0], [3, 2])
    )
    model = flat.unpacked(path)
    keys = [flat.make("TensorMap", name=name, tensorIndex=at) for at, name in enumerate(["y", "in", "more", "less"])]
    model.signatureDefs = [flat.make("SignatureDef", inputs=keys[1::-1], outputs=keys[:1:-1], signatureKey="main")]
    return flat.packed(model, identifier)


@pytest.mark.parametrize("identifier", [b"TFL3", b"CIR0"])
def test_tflite_and_circle(tmp_path, identifier):
    repair = repaired(DIFFERENCE, muddled_flatbuffer(tmp_path, identifier), inputs=[1, 0])
    assert repair.unresolved.empty and repair.model.check().empty
    interpreter = flat.litert(flat.saved(repair, tmp_path).replace(identifier, b"TFL3", 1))
    results = interpreter.get_signature_runner()(x=X, y=Y)
    close([results["less"], results["more"]], [X - Y, X + Y])
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
    assert [port["name"] for port in inputs + outputs] == ["x", "y", "less", "more"]
    for port, value in zip(inputs, (X, Y), strict=True):
        interpreter.set_tensor(port["index"], value)
    interpreter.invoke()
    close([interpreter.get_tensor(port["index"]) for port in outputs], [X - Y, X + Y])


def drive(environment, script, *arguments):
    subprocess.run(
        [needs.environment(environment), ROOT / "tests/support" / script, *arguments], check=True, capture_output=True
    )


def test_mxnet_holds_only_what_it_can(tmp_path):
    nodes = [
        symbols.variable("y"),
        symbols.variable("x"),
        symbols.node("elemwise_sub", "more", 0, 1),
        symbols.node("elemwise_add", "less", 1, 0),
    ]
    repair = repaired(renamed(DIFFERENCE, {"less": "less_output"}), symbols.symbol(nodes, 3, 2), [0, 1], [1, 0])
    assert list(repair.unresolved.message) == [
        "Output 'more' of a is called 'more_output' in b, as MXNet cannot give it that name."
    ]
    assert list(repair.model.inputs.name) == ["x", "y"] and list(repair.model.outputs.name) == [
        "less_output",
        "more_output",
    ]
    repair.save(tmp_path / "m-symbol.json")
    np.savez(tmp_path / "m.in.npz", x=X, y=Y)
    drive("mxnet", "drive_mxnet.py", tmp_path)
    with np.load(tmp_path / "m.out.npz") as results:
        close([results["output less_output"], results["output more_output"]], [X - Y, X + Y])


def test_mxnet_cannot_reorder_its_inputs():
    nodes = [symbols.variable("y"), symbols.variable("x"), symbols.node("elemwise_add", "sum", 0, 1)]
    a = parse("g (float x, float y) => (float sum_output) { sum_output = Add(x, y) }")
    assert list(repaired(a, symbols.symbol(nodes)).unresolved.message) == [
        "Input 'x' of a is input 1 in b, and not 0.",
        "Input 'y' of a is input 0 in b, and not 1.",
    ]


BUILD = """
import sys, numpy as np, tvm
from tvm import relay
from tvm.contrib import graph_executor
step, folder = sys.argv[1:]
if step == "build":
    x, y = relay.var("y", shape=(3,)), relay.var("x", shape=(3,))
    parts = relay.split(relay.concatenate([x + y, x - y], 0), 2)
    built = relay.build(tvm.IRModule.from_expr(relay.Function([y, x], relay.Tuple([parts[0], parts[1]]))), "llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64")
    open(f"{folder}/b.json", "w").write(built.get_graph_json())
    built.get_lib().export_library(f"{folder}/b.so")
else:
    executor = graph_executor.create(open(f"{folder}/m.json").read(), tvm.runtime.load_module(f"{folder}/m.so"), tvm.cpu())
    found = []
    for inputs, outputs in (("xy", ("less", "more")), ((0, 1), (0, 1))):
        for key, value in zip(inputs, np.load(f"{folder}/in.npy")):
            executor.set_input(key, value)
        executor.run()
        found.append([executor.module["get_output"](key).numpy() for key in outputs])
    np.save(f"{folder}/out.npy", found)
"""


def test_tvm(tmp_path):
    command = [needs.environment("tvm-0.16"), "-c", BUILD]
    subprocess.run([*command, "build", tmp_path], check=True, capture_output=True)
    repair = repaired(DIFFERENCE, tmp_path / "b.json", [1, 0], [1, 0])
    repair.save(tmp_path / "m.json")
    assert repair.unresolved.empty
    np.save(tmp_path / "in.npy", [X, Y])
    subprocess.run([*command, "run", tmp_path], check=True, capture_output=True)
    same(np.load(tmp_path / "out.npy"), np.array([[X - Y, X + Y]] * 2))
