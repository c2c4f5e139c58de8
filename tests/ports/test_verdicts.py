"""What compare, diagnose and the command line make of swapped names."""

import numpy as np
import onnx
import onnxruntime
import pytest
from typer.testing import CliRunner

import graphlens as gl
import needs
from graphlens.cli.main import app
from port_models import exchanged, inputs_for, quantised, renamed, spoilt, towers
from samples import run_directly

A = towers()
FEED = inputs_for(A)
INPUTS, OUTPUTS = ("left", "right"), ("start", "end")


def error_by_name(model):
    """Of the worst output, as onnxruntime alone shows it to a caller who uses a's names."""
    session = onnxruntime.InferenceSession(model.SerializeToString() if isinstance(model, onnx.ModelProto) else model)
    pairs = zip(run_directly(A, FEED), session.run(list(OUTPUTS), FEED), strict=True)
    return max(np.linalg.norm(x - y) / np.linalg.norm(x) for x, y in pairs)


def test_a_swap_leads_the_verdict_and_no_operator_is_blamed(tmp_path):
    comparison = gl.compare(A, exchanged(A, INPUTS, OUTPUTS), inputs=FEED)
    assert (bool(comparison), comparison.agrees, comparison.outputs_agree) == (False, False, False)
    assert comparison.culprit is None
    assert comparison.outputs.values.tolist() == [[0, 0, "start", "end", "swapped"], [1, 1, "end", "start", "swapped"]]
    assert repr(comparison).splitlines()[1].startswith("Swapped input names: 'left' and 'right'.")
    comparison.fix().save(tmp_path / "m.onnx")
    assert error_by_name(tmp_path / "m.onnx") < 1e-6


def test_new_names_and_positions_are_told_but_agree():
    b = renamed(A, {"left": "in0", "start": "out0"}, inputs=[1, 0], outputs=[1, 0])
    comparison = gl.compare(A, b, inputs=FEED)
    assert comparison and list(comparison.inputs.status) == list(comparison.outputs.status) == ["renamed", "moved"]
    assert "Input positions differ" in repr(comparison) and "'start' -> 'out0'" in repr(comparison)
    assert not gl.compare(A, b) and gl.compare(A, b).agrees is None


def test_a_swap_is_found_from_runs_and_without_any():
    b = gl.load(exchanged(A, INPUTS))
    run_a, run_b = gl.load(A).run(FEED), b.run(FEED)
    assert list(gl.compare(A, b).inputs.status) == ["swapped"] * 2
    assert list(gl.compare(run_a, b.run(list(FEED.values()))).inputs.status) == ["swapped"] * 2
    comparison = gl.compare(A, run_b, run=True)
    assert list(comparison.inputs.status) == ["swapped"] * 2 and comparison.culprit is None


def test_names_are_the_cause(tmp_path):
    b = exchanged(A, OUTPUTS)
    diagnosis = gl.diagnose(A, b, inputs=FEED)
    assert diagnosis.causes[["key", "kind", "share"]].values.tolist() == [["start", "name", 0.5], ["end", "name", 0.5]]
    assert diagnosis.error == pytest.approx(error_by_name(b), rel=1e-4)
    diagnosis.remedy().model.save(tmp_path / "m.onnx")
    assert error_by_name(tmp_path / "m.onnx") < 1e-6


def test_a_fault_behind_a_swap_is_found_too(tmp_path):
    faulty = spoilt(A, "x", lambda weight: 1.5 * weight)
    diagnosis = gl.diagnose(A, exchanged(faulty, INPUTS), inputs=FEED)
    causes = diagnosis.causes
    assert causes[["key", "kind"]].values.tolist() == [["left", "name"], ["right", "name"], ["end", "weight"]]
    assert causes.error_alone[2] == pytest.approx(error_by_name(faulty), rel=1e-4)
    assert causes.share.sum() == pytest.approx(1)
    diagnosis.remedy().model.save(tmp_path / "m.onnx")
    assert error_by_name(tmp_path / "m.onnx") < 1e-6


def test_fix_like(tmp_path):
    onnx.save(A, a := tmp_path / "a.onnx")
    onnx.save(quantised(exchanged(A, INPUTS, OUTPUTS)), b := tmp_path / "b.onnx")
    result = CliRunner().invoke(app, ["fix", str(b), "--like", str(a), "-o", str(tmp_path / "m.onnx")])
    assert result.exit_code == 0 and "Swapped output names" in result.output
    assert error_by_name(tmp_path / "m.onnx") < 0.05


@pytest.mark.filterwarnings("ignore")
def test_only_a_modules_keys_are_its_names(tmp_path):
    torch = needs.package("torch")

    class Pair(torch.nn.Module):
        def __init__(self, pack):
            super().__init__()
            self.pack = pack

        def forward(self, x):
            return self.pack(x.relu(), x.tanh())

    x, path = torch.linspace(-2, 2, 8), tmp_path / "m.onnx"
    keyed, plain = Pair(lambda p, q: {"relu": p, "tanh": q}), Pair(lambda p, q: (p, q))
    torch.onnx.export(plain, (x,), path, input_names=["x"], output_names=["tanh", "relu"], dynamo=False)
    assert list(gl.compare(keyed, path, inputs=[x]).outputs.status) == ["swapped"] * 2
    assert gl.compare(plain, path, inputs=[x])
