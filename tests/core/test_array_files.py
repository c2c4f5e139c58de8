"""Inputs from files, in a shell and on screen."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import graphlens as gl
from graphlens.cli.main import app
from graphlens.formats.array_files import read_inputs
from samples import floats, parse, same

SUBTRACT = "g (float[n] x, float[n] w) => (float[n] y) { y = Sub(x, w) }"
X, W = floats(5, 7), floats(1, 2)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(SUBTRACT), "m.onnx")
    np.save("x.npy", X)
    np.save("w=1.npy", W)
    np.save("pickled.npy", np.array([{}], object))
    np.savez("both.npz", w=W, x=X)
    for folder, tensors in {"unnamed": [(X, ""), (W, "")], "named": [(W, "w"), (X, "x")]}.items():
        (tmp_path / folder).mkdir()
        for place, tensor in enumerate(tensors):
            onnx.save_tensor(numpy_helper.from_array(*tensor), f"{folder}/input_{place}.pb")
    onnx.save(parse(SUBTRACT), "model.pb")
    (tmp_path / "short.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-3])
    return tmp_path


def test_a_shell_takes_every_kind_of_file(files):
    options = ["--inputs", "w=w=1.npy", "--inputs", "named/input_1.pb"]
    assert not app(["run", "m.onnx", *options, "-o", "r.glrun"], standalone_mode=False)
    same(gl.load("m.onnx").read_run("r.glrun")["y"], X - W)
    for given in (["both.npz"], ["named"]):
        np.testing.assert_equal(read_inputs(given), {"x": X, "w": W})
    for given in (["x.npy", "w=1.npy"], ["unnamed"]):
        np.testing.assert_equal(read_inputs(given), [X, W])


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (["pickled.npy"], "not a readable .npy of a plain array"),
        (["short.npy"], "not a readable .npy"),
        (["model.pb"], "cannot be read as an ONNX tensor"),
        (["m.onnx"], "is not an .npy"),
        (["unnamed/input_1.pb"], "would become input 0"),
        (["x.npy", "named/input_0.pb"], "has no name"),
        (["both.npz", "x=x.npy"], "'x' a second time"),
        (["x=both.npz"], "holds 2 arrays"),
        (["."], "has no input_0.pb"),
    ],
)
def test_doubtful_files_are_refused(files, given, said):
    with pytest.raises(gl.GraphLensError, match=said):
        read_inputs(given)
