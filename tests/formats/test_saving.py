"""A save gives a model that works, or changes nothing."""

import os
import stat
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import graphlens as gl
from samples import MODELS, floats, parse, run_directly, same

WEIGHT = np.arange(2000, dtype=np.float32)
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")


def with_external_data(folder):
    proto = parse("g (float[2000] x) => (float[2000] y) { y = Add(x, w) }")
    proto.graph.initializer.append(numpy_helper.from_array(WEIGHT, "w"))
    folder.mkdir(exist_ok=True)
    onnx.save(proto, folder / "model.onnx", save_as_external_data=True, location="model.onnx_data")
    return folder / "model.onnx"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@posix_only
@pytest.mark.parametrize("name", ["fixed.onnx", "model.onnx"])
def test_in_the_hugging_face_cache_the_weights_come_along_and_the_blobs_stay(tmp_path, name):
    blobs, snapshot = with_external_data(tmp_path / "blobs").parent, tmp_path / "snapshot"
    snapshot.mkdir()
    for file, blob in (("model.onnx", "aa"), ("model.onnx_data", "bb")):
        (snapshot / file).symlink_to((blobs / file).rename(blobs / blob))
    before = contents(blobs)
    gl.load(snapshot / "model.onnx").rename({"y": "z"}).save(snapshot / name, overwrite=True)
    same(run_directly(snapshot / name, [WEIGHT])[0], 2 * WEIGHT)
    assert contents(blobs) == before


@posix_only
def test_a_links_data_may_lie_beside_its_target(tmp_path):
    (tmp_path / "latest.onnx").symlink_to(with_external_data(tmp_path / "v3"))
    model = gl.load(tmp_path / "latest.onnx")
    same(model.run([WEIGHT])["y"], 2 * WEIGHT)
    model.save(tmp_path / "copy.onnx")
    same(run_directly(tmp_path / "copy.onnx", [WEIGHT])[0], 2 * WEIGHT)


def test_a_model_is_not_saved_over_its_own_weights(tmp_path):
    model, before = gl.load(with_external_data(tmp_path)), contents(tmp_path)
    with pytest.raises(gl.GraphLensError, match="holds the weights"):
        model.save(tmp_path / "model.onnx_data", overwrite=True)
    assert contents(tmp_path) == before


def test_a_data_file_is_replaced_unless_another_model_uses_it(tmp_path):
    def save_over(scale):
        proto = onnx.load(with_external_data(tmp_path / str(scale)))
        proto.graph.initializer[0].raw_data = (scale * WEIGHT).tobytes()
        onnx.save(proto, source := tmp_path / str(scale) / "m.onnx", save_as_external_data=True)
        gl.load(source).save(tmp_path / "m.onnx", overwrite=True)
        same(run_directly(tmp_path / "m.onnx", [0 * WEIGHT])[0], scale * WEIGHT)
        return sorted(path.name for path in tmp_path.glob("*.data"))

    assert save_over(2) == save_over(3) == ["m.onnx.data"]
    gl.load(tmp_path / "m.onnx").rename({"y": "z"}).save(tmp_path / "sibling.bak")
    assert save_over(4) == save_over(5) == ["m.onnx.1.data", "m.onnx.data"]
    same(run_directly(tmp_path / "sibling.bak", [0 * WEIGHT])[0], 3 * WEIGHT)


@pytest.mark.parametrize(
    ("kind", "suffix", "first", "second"),
    [("openvino", ".bin", "m.xml", "m.v2"), ("mxnet", ".params", "m-symbol.json", "m.json"), ("tvm", ".params", "m.json", "m.graph")],
)  # fmt: skip
def test_a_save_that_needs_the_name_of_another_models_weights_is_refused(tmp_path, kind, suffix, first, second):
    model = gl.load(
        next(path for path in MODELS if kind in path.parts[-4:] and list(path.parent.glob(f"[gm]*{suffix}")))
    )
    model.save(tmp_path / first)
    model.save(tmp_path / first, overwrite=True)
    before = contents(tmp_path)
    with pytest.raises(gl.GraphLensError, match=f"belongs to {first}"):
        model.save(tmp_path / second, overwrite=True)
    assert contents(tmp_path) == before


def test_training_graphs_take_their_external_data_along(tmp_path):
    proto = parse("g (float x) => (float y) { y = Neg(x) }")
    state = onnx.TensorProto(name="momentum", data_type=1, dims=[2], data_location=onnx.TensorProto.EXTERNAL)
    state.external_data.add(key="location", value="state.bin")
    proto.training_info.add().algorithm.initializer.append(state)
    (tmp_path / "state.bin").write_bytes(floats(1, 2).tobytes())
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    (new := tmp_path / "new").mkdir()
    gl.load(tmp_path / "m.onnx").save(new / "m.onnx")
    (saved,) = onnx.load(new / "m.onnx", load_external_data=False).training_info[0].algorithm.initializer
    same(numpy_helper.to_array(saved, str(new)), floats(1, 2))


def test_a_text_form_that_loses_weights_replaces_nothing(tmp_path):
    proto = parse("g () => (y) { y = Identity(w) }", opset=21)
    proto.graph.initializer.append(helper.make_tensor("w", onnx.TensorProto.INT4, [3], [1, -2, 3]))
    (tmp_path / "m.onnxtxt").write_bytes(b"old")
    with pytest.raises(gl.GraphLensError, match=r"not saved.*\.onnx instead"):
        gl.load(proto).save(tmp_path / "m.onnxtxt", overwrite=True)
    assert contents(tmp_path) == {"m.onnxtxt": b"old"}


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [("Sub(x, t)", "Sub(t, x)", "Sub"), ("{1, 2}", "{1, 3}", "value of 'w'"), ("0.5", "0.25", "Elu")],
)
def test_a_writer_that_changes_the_model_is_caught(tmp_path, monkeypatch, old, new, lost):
    text = "g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { t = Elu<alpha = 0.5>(w) y = Sub(x, t) }"
    changed = parse(text.replace(old, new)).SerializeToString()
    monkeypatch.setattr("graphlens.formats.onnx.save._serialised", lambda *_: changed)
    with pytest.raises(gl.GraphLensError, match=f"would not keep .*{lost}"):
        gl.load(parse(text)).save(tmp_path / "m.onnx")
    assert not contents(tmp_path)


@pytest.mark.parametrize("kind", ["onnx", "tvm", "mxnet", "tflite", "circle", "tensorflow"])
def test_every_format_is_read_back(tmp_path, monkeypatch, kind):
    source = next(path for path in MODELS if kind in path.parts[-4:] and path.is_file())
    monkeypatch.setattr("graphlens.files.atomic._write", lambda draft, *_, **__: draft.write_bytes(b"cut short"))
    with pytest.raises(gl.GraphLensError, match="would not load"):
        gl.load(source).save(tmp_path / source.name)
    assert not contents(tmp_path)


@posix_only
def test_a_private_model_stays_private_with_its_new_data_file(tmp_path):
    model = gl.load(with_external_data(tmp_path / "old"))
    (tmp_path / "m.onnx").touch(0o600)
    model.save(tmp_path / "m.onnx", overwrite=True)
    assert [stat.S_IMODE(os.stat(tmp_path / name).st_mode) for name in ("m.onnx", "m.onnx.data")] == [0o600] * 2


@posix_only
def test_paths_that_pathlib_cannot_expand_or_resolve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = gl.load(with_external_data(tmp_path))
    model.save("~copy.onnx")
    same(gl.load("~copy.onnx").constant("w"), WEIGHT)
    (tmp_path / "loop").symlink_to("loop")
    for use in (gl.load, model.read_run, model.save):
        for path in ("loop", "loop/m.onnx", "~nobody-here/m.onnx", "a\0b"):
            with pytest.raises(gl.GraphLensError):
                use(path)
