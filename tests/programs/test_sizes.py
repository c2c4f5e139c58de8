"""Samples of several shapes, and other sizes of symbolic axes."""

import warnings

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

import graphlens as gl
import needs
from graphlens.cli.main import app
from samples import parse

X = np.random.default_rng(0).standard_normal((2, 5, 4), np.float32)
HEAD = "pool (float[batch,length,4] x) => (float[batch,1,4] y) <int64[1] one = {1}, float five = {5}, "
MEAN = HEAD + "int64[3] shape = {-1, 5, 4}> { positive = Relu(x) y = ReduceMean(positive, one) }"
BAKED = MEAN.replace("y = ReduceMean(positive, one)", "total = ReduceSum(positive, one) y = Div(total, five)")
RESHAPED = MEAN.replace("positive = Relu(x)", "rows = Reshape(x, shape) positive = Relu(rows)")
DECODER = """decoder (int64[batch,new] input_ids, float[batch,total] %s, float[batch,past] past_key) => (float[batch,all] y)
    { key = Cast<to=1>(input_ids) present = Concat<axis=1>(past_key, key) y = Mul(present, %s) }"""


def test_each_sample_has_a_row():
    samples = gl.compare(parse(MEAN), parse(BAKED), samples=({"x": X[:, :n]} for n in (5, 4))).samples
    assert samples.index.name == "sample" and samples.agrees.tolist() == [True, False]
    assert samples.error.tolist() == pytest.approx([0, 1 / 5], abs=1e-6) and samples.shapes[1] == {"x": (2, 4, 4)}


def test_a_plain_verdict_says_which_sizes_it_tried():
    for function in (gl.compare, gl.diagnose):
        assert "Sizes tried: batch = 2; length = 5." in repr(function(parse(MEAN), parse(BAKED), inputs=[X]))


@pytest.mark.parametrize(("faulty", "node"), [(BAKED, "Div"), (RESHAPED, "Reshape")], ids=["divided", "reshaped"])
def test_resize_names_the_symbol_and_the_node(faulty, node):
    comparison = gl.compare(parse(MEAN), parse(faulty), inputs=[X], resize=True)
    assert comparison.agrees is False and node in comparison.culprit.explanation
    assert "'length' (axis 1 of 'x'): it agrees at 5" in repr(comparison) and "'batch' (" not in repr(comparison)
    diagnosis = gl.diagnose(parse(MEAN), parse(faulty), inputs=[X], resize=True)
    assert "'length' (axis 1 of 'x')" in repr(diagnosis) and len(diagnosis.causes) == 1


@pytest.mark.parametrize("past", [0, 3])
def test_a_mask_stays_as_long_as_the_cache_and_the_new_tokens(past):
    model, ones = parse(DECODER % (("attention_mask",) * 2)), np.ones((1, 9), np.float32)
    inputs = [np.array([[1, 2]]), ones[:, : past + 2], ones[:, :past]]
    comparison = gl.compare(model, model, inputs=inputs, resize=True)
    ids, masks, caches = np.array([list(each.values()) for each in comparison.samples.shapes]).transpose(1, 2, 0)
    assert comparison.agrees and (masks[1] == ids[1] + caches[1]).all() and "Not resized" not in repr(comparison)
    assert all(len(set(sizes)) > 1 for sizes in (ids[0], ids[1], caches[1]))


def test_the_command_line_takes_resize(tmp_path):
    paths = [str(tmp_path / name) for name in ("a.onnx", "b.onnx")]
    for text, path in zip((MEAN, BAKED), paths, strict=True):
        onnx.save(parse(text), path)
    for command in ("compare", "diagnose"):
        result = CliRunner().invoke(app, [command, *paths, "--dim", "length=5", "--resize"])
        assert result.exit_code == 1 and "depends on the size of 'length'" in result.output


def test_a_module_takes_samples_of_two_lengths_and_is_resized(tmp_path):
    torch = needs.package("torch")

    class Pool(torch.nn.Module):
        def forward(self, x):
            return x.relu().sum(1) / int(x.shape[1])

    module, x, path = Pool(), torch.from_numpy(X), tmp_path / "pool.onnx"
    with warnings.catch_warnings(action="ignore"):
        axes = {"x": {0: "batch", 1: "length"}}
        torch.onnx.export(module, (x,), path, input_names=["x"], dynamic_axes=axes, dynamo=False)
    comparison = gl.compare(module, path, samples=[[x], [x[:, :3]], [x + 1]])
    assert comparison.samples.agrees.tolist() == [True, False, True] and "Div" in comparison.culprit.explanation
    assert comparison.tensors.query("diverges").worst_sample.tolist() == [1]
    diagnosis = gl.diagnose(module, path, inputs=[x], resize=True)
    assert "'length' (axis 1 of 'x')" in repr(diagnosis) and "div" in diagnosis.causes.op[0]
