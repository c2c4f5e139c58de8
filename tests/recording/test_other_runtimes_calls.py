"""Recording programs that use OpenVINO, LiteRT or a PyTorch module."""

import copy

import numpy as np
import pytest

import graphlens as gl
import needs
from flat import build, make, require_litert, tensor, tflite
from samples import floats, parse, same
from stateful import stateful_attention

F32 = {"INFERENCE_PRECISION_HINT": "f32"}


def scaling(factor):
    """y = -(x * factor)."""
    op = (ov := needs.openvino()).opset13
    x = op.parameter([1, 64], np.float32)
    y = op.negative(scaled := op.matmul(x, np.eye(64, dtype=np.float32) * factor, False, False))
    for node, name in ((x, "x"), (scaled, "scaled"), (y, "y")):
        node.output(0).set_names({name})
    return ov.Model([y], [x])


def row(value):
    return np.full((1, 64), value, np.float32)


def test_every_way_to_call_openvino(tmp_path):
    (ov := needs.openvino()).save_model(scaling(2), path := tmp_path / "scaling.xml")
    with gl.record() as recording:
        compiled = ov.Core().compile_model(path, "CPU", F32)
        request, queue = compiled.create_infer_request(), ov.AsyncInferQueue(compiled, 2)
        same(compiled(row(0))[0], row(0))
        compiled.infer_new_request({compiled.input(0): row(1).astype(np.float64)})
        request.set_input_tensor(ov.Tensor(row(2)))
        request.infer()
        request.start_async({"x": row(3)})
        request.wait()
        for value in range(4, 9):
            queue.start_async([row(value)])
        with pytest.raises(RuntimeError):
            request.infer([floats(1)])
    assert set(recording.calls.model) == {"scaling.xml"} and not recording.notes
    for call in range(9):
        same(recording.inputs(call)["x"], row(call))
        same(recording.outputs(call)["y"], row(-2 * call))
    same(recording.run(7)["scaled"], row(14))
    assert recording.calls.error.notna().tolist() == [False] * 9 + [True]


@pytest.mark.parametrize("is_read_first", [False, True])
def test_openvino_running_an_onnx_file(tmp_path, is_read_first):
    model = parse("g (float[2] x) => (float[2] y) { minus = Neg(x) y = Mul(minus, x) }")
    (path := tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    core = needs.openvino().Core()
    with gl.record() as recording:
        core.compile_model(core.read_model(path) if is_read_first else path, "CPU", F32)(floats(2, 3))
    assert recording.calls.model[0] == "model.onnx"
    same(recording.run()["minus"], floats(-2, -3))


def test_the_models_behind_earlier_openvino_sessions_are_told_apart_by_their_outputs(tmp_path):
    core = (ov := needs.openvino()).Core()
    ov.save_model(scaling(2), path := tmp_path / "twice.xml", compress_to_fp16=False)
    kept = scaling(3)
    sessions = [core.compile_model(model, "CPU", F32) for model in (path, kept, scaling(5))]
    with gl.record() as recording:
        for compiled in sessions:
            compiled(row(1))
    assert [recording.run(call)["scaled"][0, 0] for call in (0, 1)] == [2, 3]
    with pytest.raises(gl.GraphLensError, match="files="):
        recording.model(2)
    same((unknown := recording.run(2))["y"], row(-5))
    assert len(unknown.stats) == 2 and "files=" in unknown.notes[0]
    ov.save_model(scaling(5), path := tmp_path / "five.xml")
    with gl.record(files=[path]) as recording:
        sessions[2](row(1))
    assert recording.model().path == path


@pytest.mark.parametrize("settings", [{}, {**F32, "KV_CACHE_PRECISION": "f16"}], ids=["defaults", "float16 cache"])
def test_a_stateful_model_is_replayed_with_its_state_and_settings(settings):
    core, random = needs.openvino().Core(), np.random.default_rng(0)
    steps = [
        [*random.standard_normal((3, 1, 2, length, 32), np.float32), np.zeros(1, np.int32)] for length in (4, 1, 1)
    ]

    def program():
        request = core.compile_model(stateful_attention(), "CPU", settings).create_infer_request()
        return [request.infer(step)[0] for step in steps]

    with gl.record() as recording:
        outputs = program()
    for call, expected in enumerate(program()):
        same(outputs[call], expected)
        keys = np.concatenate([step[1] for step in steps[: call + 1]], 2)
        np.testing.assert_allclose(recording.run(call)["keys"], keys, atol=0.05)


def test_litert_interpreters_made_before_and_inside_and_their_signatures():
    module = require_litert()
    earlier = module.Interpreter(str(tflite("int8_conv")))
    earlier.allocate_tensors()
    (image,), (scores,) = earlier.get_input_details(), earlier.get_output_details()
    earlier.set_tensor(image["index"], np.random.default_rng(0).integers(-128, 128, image["shape"], image["dtype"]))
    with gl.record() as recording:
        earlier.invoke()
        inside = module.Interpreter(model_content=tflite("two_signatures").read_bytes())
        runner = inside.get_signature_runner(list(inside.get_signature_list())[-1])
        results = runner(**{key: np.ones(d["shape"], d["dtype"]) for key, d in runner.get_input_details().items()})
    same((run := recording.run(0))[scores["name"]], earlier.get_tensor(scores["index"]))
    assert "xnnpack" in run.runtime and len(run.stats) > 2
    run = recording.run(1)
    assert "LiteRT" in run.runtime
    for key, value in results.items():
        same(run[key], value)


def test_the_variables_of_a_litert_model_are_replayed_and_compared(tmp_path):
    random = np.random.default_rng(0)
    (w, u), steps = random.standard_normal((2, 3, 3), np.float32), random.standard_normal((2, 1, 3), np.float32)
    weights = [tensor("w", (3, 3), data=w), tensor("u", (3, 3), data=u), tensor("bias", data=bytes(12))]
    tensors = [tensor("x", (1, 3)), *weights, tensor("h", (1, 3), isVariable=True), tensor("hidden", (1, 3))]
    operators = [("RNN", [0, 1, 2, 3, 4], [5], make("RNNOptions")), ("NEG", [5], [6])]
    (path := tmp_path / "rnn.tflite").write_bytes(build([*tensors, tensor("y", (1, 3))], operators, [0], [6]))

    def program(resets):
        (interpreter := require_litert().Interpreter(str(path))).allocate_tensors()
        with gl.record() as recording:
            for x in steps:
                if resets:
                    interpreter.reset_all_variables()
                interpreter.set_tensor(0, x)
                interpreter.invoke()
        return recording

    recording = program(False)
    np.testing.assert_allclose(recording.run(1)["hidden"], steps[1] @ w.T + steps[0] @ w.T @ u.T, rtol=1e-5)
    assert gl.diagnose(program(True), recording).causes[["key", "kind"]].values.tolist() == [["h", "input"]]


def test_litert_compiled_models(tmp_path):
    kind = needs.package("ai_edge_litert.compiled_model").CompiledModel
    operators = [("NEG", [0], [1]), ("MUL", [1, 0], [2], make("MulOptions"))]
    (path := tmp_path / "m.tflite").write_bytes(build(list(map(tensor, ["x", "minus", "y"])), operators, [0], [2]))
    original = vars(kind)["from_file"]
    with gl.record() as recording:
        model = kind.from_file(str(path))
        (x,), (y,) = model.create_input_buffers(0), model.create_output_buffers(0)
        x.write(floats(1, 2, 3))
        model.run_by_index(0, [x], [y])
        x.write(floats(4, 5, 6))
        model.run_by_name(model.get_signature_by_index(0)["key"], {"x": x}, {"y": y})
    assert recording.calls.model.tolist() == ["m.tflite"] * 2 and vars(kind)["from_file"] is original
    same(recording.outputs(0)["y"], floats(-1, -4, -9))
    same(recording.run(1)["minus"], floats(-4, -5, -6))


def test_a_module_that_changes_its_argument_and_is_called_at_two_sizes():
    torch = needs.package("torch")

    class Doubler(torch.nn.Module):
        def forward(self, x, shift=0.0):
            return {"y": torch.relu(x.mul_(2)) + shift}

    module, other = Doubler(), Doubler()
    with gl.record(module) as recording:
        module(torch.tensor([1.0, -2.0]))
        other(torch.ones(1))
        copy.deepcopy(module)(torch.ones(1))
        module(torch.tensor([1.0, 2.0, 3.0]), shift=1.0)
        with pytest.raises(AttributeError):
            module(None)
    assert "__call__" not in vars(Doubler)
    assert recording.calls.shapes.tolist() == [{"x": (2,)}, {"x": (3,)}, {}]
    same(recording.inputs(0)["x"], floats(1, -2))
    same(recording.run(0)["relu"], floats(2, 0))
    same(recording.run(1)["relu"], floats(2, 4, 6))
    assert recording.calls.error[2].startswith("AttributeError")


def test_a_module_whose_weights_changed_since_shows_only_what_was_recorded():
    torch = needs.package("torch")
    module = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Tanh()).requires_grad_(False)
    with gl.record(module) as recording:
        y = module(torch.ones(1, 2))
    module[0].bias += 1
    same((run := recording.run())["tanh"], y.numpy())
    assert "linear" not in run


def test_calls_of_one_shape_that_take_different_paths():
    torch = needs.package("torch")

    class Branching(torch.nn.Module):
        def forward(self, x):
            return (x.neg() if x.sum() > 0 else x.abs()) * 2

    with gl.record(module := Branching()) as recording:
        module(torch.tensor([1.0]))
        module(torch.tensor([-3.0]))
    same(recording.run(0)["neg"], floats(-1))
    assert "neg" not in set(recording.model(1).tensors.name) and not recording.run(1).notes
