"""Models that were edited, the search among many differences, and the arguments."""

import json
import math

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

import graphlens as gl
from diagnosed import bare, bare_error, normal, parsed
from graphlens.api.facade import unwrap
from graphlens.cli.main import app
from graphlens.diagnosis.diagnose import DiagnoseArguments, diagnose_models
from graphlens.diagnosis.remedy.ranking import restoring_order
from graphlens.diagnosis.search import fewest, sensitivities
from needs import openvino

BODY = "h = MatMul(x, w0) r = Relu(h) m = MatMul(r, w1) l = LeakyRelu<alpha=0.1>(m) s = Sub(l, x) y = Tanh(s)"
WEIGHTS = {"w0": normal(0, 8, 8, scale=0.4), "w1": normal(1, 8, 8, scale=0.4)}
FEED = {"x": normal(2, 8, 8)}


def edited(old="", new="", opset=18, **weights):
    return parsed(f"g (float[8,8] x) => (float[8,8] y) {{ {BODY.replace(old, new)} }}", opset, **WEIGHTS | weights)


EDITS = {
    "weight": (edited(w1=WEIGHTS["w1"] + 0.01), "m", "weight", "other values for its weight 'w1'"),
    "attribute": (edited("0.1", "0.3"), "l", "operator", "'alpha' is 0.3, and 0.1 in a"),
    "operator": (edited("Relu(h)", "Sigmoid(h)"), "r", "operator", "Sigmoid where a has Relu"),
    "dropped node": (edited("r = Relu(h) m = MatMul(r,", "m = MatMul(h,"), "r", "operator", "Relu"),
    "dropped last node": (edited("s = Sub(l, x) y = Tanh(s)", "y = Sub(l, x)"), "y", "operator", "Tanh"),
    "stray node": (edited("m = MatMul(r,", "t = Transpose(r) m = MatMul(t,"), "m", "operator", "Transpose"),
    "swapped inputs": (edited("Sub(l, x)", "Sub(x, l)"), "s", "operator", "other inputs"),
    "other opset": (edited("0.1", "0.3", opset=21), "l", "operator", "alpha"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_the_only_cause_and_is_undone(edit, tmp_path):
    b, key, kind, words = EDITS[edit]
    diagnosis = gl.diagnose(edited(), b, inputs=FEED)
    (cause,) = diagnosis.causes.itertuples()
    assert (cause.key, cause.name, cause.kind, cause.share) == (key, f"{key}_node", kind, 1)
    assert words in cause.explanation
    assert cause.error_alone == pytest.approx(bare_error(edited(), b, [FEED]), rel=1e-4)
    remedy = diagnosis.remedy()
    remedy.model.save(tmp_path / "mended.onnx")
    assert (
        remedy.exclude == [cause.name] and remedy.error == bare_error(edited(), tmp_path / "mended.onnx", [FEED]) == 0
    )


def test_two_edits_are_measured_apart_and_cut_out(tmp_path):
    diagnosis = gl.diagnose(edited(), edited("0.1", "0.3", w0=WEIGHTS["w0"] * 1.01), inputs=FEED)
    alone = [bare_error(edited(), b, [FEED]) for b in (edited("0.1", "0.3"), edited(w0=WEIGHTS["w0"] * 1.01))]
    assert list(diagnosis.causes.key) == ["l", "h"]
    assert list(diagnosis.causes.error_alone) == pytest.approx(alone, rel=1e-4)
    assert diagnosis.remedy(nodes=1).error == pytest.approx(alone[1], rel=1e-4)
    assert diagnosis.remedy(error=2 * alone[1]).exclude == ["l_node"]
    assert diagnosis.remedy(error=10).exclude == diagnosis.remedy(nodes=0).exclude == []
    assert {unwrap(diagnosis).b.network.key(ref) for ref in (c.tensor_b for c in unwrap(diagnosis).causes)} == {
        "l",
        "h",
    }

    reproducer = diagnosis.reproducer()
    reproducer.save(tmp_path)
    assert [node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node] == ["LeakyRelu"]
    np.testing.assert_array_equal(bare(tmp_path / "reference.onnx", reproducer.inputs)[0], reproducer.expected[0])
    assert not np.allclose(bare(tmp_path / "model.onnx", reproducer.inputs)[0], reproducer.expected[0])


def test_differences_that_undo_each_other_are_no_cause():
    moved = {"w0": WEIGHTS["w0"] * 4, "w1": WEIGHTS["w1"] / 4}
    assert gl.diagnose(edited(), edited(**moved), inputs=FEED).causes.empty
    assert list(gl.diagnose(edited(), edited("0.1", "0.11", **moved), inputs=FEED).causes.key) == ["l"]


def test_differences_that_do_harm_only_together_are_found():
    text = "g (float[8,8] x) => (float[8,8] y) { p = Mul(x, u) q = Mul(p, v) y = Add(q, x) }"
    a, b = (parsed(text, u=np.float32(value), v=np.float32(value)) for value in (0, 1))
    diagnosis = gl.diagnose(a, b, inputs=FEED)
    assert len(diagnosis.causes) == 1 and "without the others" in diagnosis.causes.explanation[0]
    assert diagnosis.remedy().error == 0


def test_an_output_of_another_shape_has_a_cause():
    text = "g (float[8,8] x) => (float[?,?] y) { e = Exp(x) r = Reshape(e, to) y = Neg(r) }"
    diagnosis = gl.diagnose(*(parsed(text, to=np.array(to)) for to in ([4, 16], [16, 4])), inputs=FEED)
    assert list(diagnosis.causes.key) == ["r"] and diagnosis.error == math.inf
    assert diagnosis.remedy().error == 0


def test_edits_in_a_branch_and_in_a_function_are_found():
    text = """g (float[8,8] x, bool c) => (float[8,8] y) {{
        e = Tanh(x) i = If(c) <then_branch = t () => (float[8,8] p) {{ p = {}(e) }},
                               else_branch = f () => (float[8,8] q) {{ q = Neg(e) }}>
        y = local.F(i) }}
        <domain: "local", opset_import: ["": 18]> F (u) => (v) {{ v = {}(u) }}"""
    a, feed = parsed(text.format("Exp", "Sin")), FEED | {"c": np.array(True)}
    diagnosis = gl.diagnose(a, parsed(text.format("Abs", "Cos")), inputs=feed)
    alone = {"p": text.format("Abs", "Sin"), "v": text.format("Exp", "Cos")}
    expected = {key: pytest.approx(bare_error(a, parsed(b), [feed]), rel=1e-4) for key, b in alone.items()}
    assert diagnosis.causes.set_index("key").error_alone.to_dict() == expected
    assert diagnosis.remedy().error == 0


def test_many_differences_are_searched_by_groups_and_can_be_interrupted():
    count = 400
    text = " ".join(f"t{n + 1} = Add(t{n}, w{n})" for n in range(count))
    text = f"g (float[8] t0) => (float[8] t{count}) {{ {text} }}"
    weights = {f"w{n}": normal(n, 8, scale=0.01) for n in range(count)}
    changed = {name: value + {"w77": 0.5, "w301": 0.1}.get(name, 1e-9) for name, value in weights.items()}
    models = [unwrap(gl.load(parsed(text, **each))) for each in (weights, changed)]
    done = []
    result = diagnose_models(*models, DiagnoseArguments(), lambda count, _: done.append(count))
    assert [result.a.network.key(cause.tensor_a) for cause in result.causes] == ["t78", "t302"]
    assert max(done) < count / 4

    def interrupt(count, _):
        if count == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        result.curve(interrupt)
    assert result.error_left(result.nodes_of(result.causes)) < 1e-5


def test_the_metric_decides_the_ranking():
    text = "g (float[8,8] x) => (float[8,8] y, float[8,8] z) { y = Mul(x, u) z = Mul(x, v) }"
    a, b = parsed(text, u=np.float32(1), v=np.float32(1)), parsed(text, u=np.float32(2), v=np.float32(1.1))
    assert list(gl.diagnose(a, b, inputs=FEED).causes.key) == ["y", "z"]
    causes = gl.diagnose(a, b, inputs=FEED, metric=lambda left, right: np.abs(left[1] - right[1]).max()).causes
    assert list(causes.key) == ["z"] and causes.error_alone[0] == pytest.approx(np.abs(FEED["x"]).max() / 10, rel=1e-4)


def test_across_formats_causes_and_remedies_are_measured():
    text = "g (float[8,8] x) => (float[8,8] y) { h = MatMul(x, w) y = Tanh(h) }"
    a = openvino().Core().read_model(model=parsed(text, w=WEIGHTS["w0"]).SerializeToString())
    diagnosis = gl.diagnose(a, parsed(text.replace("Tanh", "Sigmoid"), w=WEIGHTS["w0"]), samples=iter([FEED]))
    h = FEED["x"] @ WEIGHTS["w0"]
    expected = np.linalg.norm(np.tanh(h) - 1 / (1 + np.exp(-h))) / np.linalg.norm(np.tanh(h))
    assert not diagnosis.is_estimate and list(diagnosis.causes.op) == ["Tanh"]
    assert diagnosis.causes.error_alone[0] == pytest.approx(expected, rel=1e-4)
    assert diagnosis.remedy().error < 1e-5 and diagnosis.remedy().model is None


def test_names_are_data_in_html_and_code():
    a, b = edited(), edited("0.1", "0.3")
    a.graph.node[3].name = name = "<img src=x>\"'\nraise SystemExit"
    a.graph.node[3].output[0] = a.graph.node[4].input[0] = "<img src=y>"
    diagnosis = gl.diagnose(a, b, inputs=FEED)
    assert "<img" not in diagnosis._repr_html_()
    exec(diagnosis.remedy().code, names := {})
    assert names["exclude"] == [name]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"inputs": FEED, "samples": [FEED]}, "not both"),
        ({"samples": []}, "samples is empty"),
        ({"samples": FEED}, "Pass one set as inputs"),
        ({"metric": "mse"}, "metric is .* or a function"),
        ({"metric": lambda a, b: "far"}, "must give one number"),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    with pytest.raises(gl.GraphLensError, match=words):
        gl.diagnose(edited(), edited("0.1", "0.3"), **arguments)


def test_the_searches():
    assert fewest(range(100), lambda items: {7, 60} <= set(items) or {80, 90} <= set(items)) == [7, 60]
    alone, groups = sensitivities(
        range(5000), lambda group: math.hypot(*(100 if n % 999 == 0 else 1 for n in group)), 0
    )
    assert {n for n, error in alone.items() if error == 100} == set(range(0, 5000, 999))
    assert len(alone) + sum(map(len, groups)) == 5000
    losses = {frozenset([1]): 3.0, frozenset([2, 3]): 10.0, frozenset([3, 4]): 2.0}
    assert restoring_order(losses) == [2, 3, 1, 4] and restoring_order(losses, 1) == [1]


def test_the_command_saves_the_mended_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(edited(), "a.onnx")
    onnx.save(edited("0.1", "0.3"), "b.onnx")
    np.savez("x.npz", **FEED)
    done = CliRunner().invoke(
        app,
        [
            "diagnose",
            "a.onnx",
            "b.onnx",
            "--sample",
            "x.npz",
            "--sample",
            "x.npz",
            "-o",
            "c.onnx",
            "-o",
            "page.html",
            "-f",
            "json",
        ],
    )
    assert done.exit_code == 1 and "on 2 samples" in done.stderr
    assert [row["key"] for row in json.loads(done.stdout)] == ["l"]
    assert bare_error("a.onnx", "c.onnx", [FEED]) == 0
    assert "Worst cause" in (tmp_path / "page.html").read_text()
    assert CliRunner().invoke(app, ["diagnose", "a.onnx", "c.onnx"]).exit_code == 0
