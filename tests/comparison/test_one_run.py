import json
import shutil
import zipfile

import numpy as np
import onnx
import pytest

import graphlens as gl
from needs import hub_model
from samples import DATA, chain, elements, floats, parse, run_directly, same, words

HASHES_IN_VERSION_1 = json.loads((DATA / "runs/models.v1.json").read_text())
MASK = "m = Where(keep, x, low) "
EVERY_KIND = """g (float[2] x, bool c, int64 n) => (float[2] y) <float[2] w = {1, 2}, string[1] s = {"é"}> {
    half = Cast<to = 16>(x)
    text = Identity(s)
    items = SequenceConstruct(x, w)
    bad = Gather(x, n)
    y = Loop(n, , x) <body = b (int64 i, bool go, float[2] a) => (bool go, float[2] r) {
        r = If(c) <then_branch = p () => (float[2] sum) { sum = Add(a, w) }, else_branch = q () => (float[2] neg) { neg = Neg(a) }>
    }>
}"""


@pytest.mark.parametrize(
    ("body", "roles", "first", "cause"),
    [
        ("y = Abs(x)", {}, None, ""),
        ("r = Sqrt(x) s = Neg(r) y = Exp(s)", {"r": "makes", "s": "passes on", "y": "passes on"}, "r", "from finite inputs"),
        ("z = Sub(x, x) l = Log(z) y = Neg(l)", {"l": "makes", "y": "passes on"}, "l", "2 -inf"),
        (MASK + "s = Add(m, x) y = Softmax(s)", {"m": "mask", "s": "mask"}, None, ""),
        (MASK + "p = Softmax(m) y = Sqrt(x)", {"m": "mask", "y": "makes"}, "y", "1 NaN"),
        ("s = Add(x, low) y = Softmax(s)", {"s": "mask", "y": "makes"}, "y", "-inf from 's'"),
        ("t = Abs(x) y = Mul(t, bad)", {"y": "makes"}, "y", "constant 'bad'"),
        (
            "y = Loop(three, , x) <body = b (int64 i, bool go, float[2] a) => (bool go, float[2] l) { p = Abs(a) q = Mul(p, one) e = Exp(q) l = Exp(e) }>",
            {"l": "makes", "p": "passes on", "q": "passes on", "e": "passes on", "y": "passes on"}, "l", "iteration 1",
        ),
    ],
)  # fmt: skip
def test_who_makes_a_nan(body, roles, first, cause):
    constants = "<bool[2] keep = {1, 0}, float low = {-inf}, float bad = {nan}, int64 three = {3}, float one = {1}>"
    run = gl.load(parse(f"g (float[2] x) => (float[2] y) {constants} {{ {body} }}")).run([floats(-1, 1)])
    assert list(run.nonfinite.role.items()) == list(roles.items())
    found = run.first_nonfinite()
    assert found is None if first is None else (found.key == first and cause in found.explanation)


def test_a_folded_group_shows_the_worst_inside():
    proto = chain(200, lambda i: f"s{i // 20}/n{i}")
    proto.graph.node[70].op_type = "Exp"
    model = gl.load(proto)
    run = model.run([floats(1, 0, 0, 0)])
    assert "worst inside: 2.72 in s3" in model.draw(run=run, color="max").svg
    diagram = model.draw(run=run, color="max", expand="s \u00d7 10")
    worst = [words(group).split("worst inside: ")[1].split()[0] for group in elements(diagram, "group")]
    assert worst == ["1"] * 3 + ["2.72"] * 7 and "from 1" in diagram.svg
    with pytest.raises(gl.GraphLensError, match="needs values"):
        model.draw(color="max")


def holds_every_kind(run):
    assert [value.tolist() for value in run.occurrences("sum")] == [[2.5, 0], [3.5, 2]]
    assert (run["half"].dtype.name, run["half"].tolist(), run["text"].tolist()) == ("bfloat16", [1.5, -2], ["é"])
    assert [item.tolist() for item in run["items"]] == [[1.5, -2], [1, 2]]
    assert list(run.failures.op) == ["Gather"]
    with pytest.raises(gl.ValueUnavailable, match="not taken"):
        run["neg"]


def test_a_run_survives_saving(tmp_path):
    gl.load(parse(EVERY_KIND)).run([floats(1.5, -2), True, 2]).save(tmp_path / "r.glrun")
    run = gl.load(parse(EVERY_KIND)).read_run(tmp_path / "r.glrun")
    run.save(tmp_path / "r.glrun", overwrite=True)
    holds_every_kind(gl.load(parse(EVERY_KIND)).read_run(tmp_path / "r.glrun"))


def test_a_run_of_format_version_1_still_opens():
    holds_every_kind(gl.load(DATA / "runs/every_kind.onnx").read_run(DATA / "runs/every_kind.v1.glrun"))


@pytest.mark.parametrize("name", HASHES_IN_VERSION_1)
def test_a_run_of_format_version_1_still_finds_its_model(tmp_path, name):
    manifest = {"version": 1, "model": HASHES_IN_VERSION_1[name], "runtime": "the old one", "otherwise": "it is empty"}
    lists = {field: [] for field in ("values", "generated", "unavailable", "skipped", "failures")}
    with zipfile.ZipFile(tmp_path / "r.glrun", "w") as archive:
        archive.writestr("values.bin", b"")
        archive.writestr("graphlens-run.json", json.dumps(manifest | lists))
    assert "from the old one" in repr(gl.load(DATA / name).read_run(tmp_path / "r.glrun"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("{1, 2}", "{1, 3}", "weights differ"), ("Neg", "Abs", "graph differs"), ("to = 16", "to = 10", "graph differs")],
)
def test_a_run_of_another_model_is_refused(old, new, message):
    with pytest.raises(gl.GraphLensError, match=message):
        gl.load(parse(EVERY_KIND.replace(old, new))).read_run(DATA / "runs/every_kind.v1.glrun")


def test_a_run_of_a_saved_model_with_other_variables_is_refused(tmp_path):
    original = DATA / "tensorflow/saved_model/model"
    data = shutil.copytree(original, tmp_path / "retrained") / "variables/variables.data-00000-of-00001"
    data.write_bytes(b"\1" + data.read_bytes()[1:])
    np.savez(tmp_path / "none.npz")
    run = gl.load(original).read_run(tmp_path / "none.npz")
    run.save(tmp_path / "r.glrun")
    gl.load(original).read_run(tmp_path / "r.glrun")
    for attempt in (lambda model: model.read_run(tmp_path / "r.glrun"), lambda model: model.draw(run=run)):
        with pytest.raises(gl.GraphLensError, match="variables or assets differ"):
            attempt(gl.load(tmp_path / "retrained"))


@pytest.mark.parametrize(
    ("damage", "message"), [("version", "newer graphlens"), ("shape", "does not fit"), ("cut", "damaged")]
)
def test_a_damaged_or_newer_run_is_refused(tmp_path, damage, message):
    with zipfile.ZipFile(DATA / "runs/every_kind.v1.glrun") as old, zipfile.ZipFile(tmp_path / "r", "w") as new:
        manifest = json.loads(old.read("graphlens-run.json"))
        manifest["version"] += damage == "version"
        manifest["values"][0][2]["shape"] = [10**12] if damage == "shape" else [2]
        new.writestr("graphlens-run.json", json.dumps(manifest))
        new.writestr("values.bin", old.read("values.bin"))
    if damage == "cut":
        (tmp_path / "r").write_bytes((tmp_path / "r").read_bytes()[:-40])
    with pytest.raises(gl.GraphLensError, match=message):
        gl.load(DATA / "runs/every_kind.onnx").read_run(tmp_path / "r")


def test_a_part_of_minilm_reproduces_its_values_by_itself(tmp_path):
    model = gl.load(hub_model("minilm"))
    run, scope = model.run(), "/encoder/layer.3/intermediate"
    end, start = (
        f"{scope}/intermediate_act_fn/Mul_1_output_0",
        "/encoder/layer.3/attention/output/LayerNorm/Add_1_output_0",
    )
    model.extract(end, start, run=run).save(tmp_path / "part.onnx")
    onnx.checker.check_model(tmp_path / "part.onnx", full_check=True)
    same(run_directly(tmp_path / "part.onnx", {})[0], run[end])
    assert (tmp_path / "part.onnx").stat().st_size < 3e6


def test_a_part_keeps_what_subgraphs_capture_and_cuts_between_slots():
    part = gl.load(parse(EVERY_KIND)).extract(["y"])
    assert list(part.inputs.name) == ["x", "c", "n"] and "bad" not in part.tensors.index
    same(part.run([floats(0, 0), True, 2])["y"], floats(2, 4))
    split = gl.load(parse("g (float[2] x) => (float[1] y) { a, b = Split<num_outputs = 2>(x) y = Sub(a, b) }"))
    part = split.extract("y", "b")
    assert part.check().empty
    same(part.run({"b": floats(10), "x": floats(1, 2)})["y"], floats(-9))


@pytest.mark.parametrize(
    ("name", "output", "message"),
    [("broken", "y", "fix"), ("seven_outputs", "x", "cannot be cut"), ("attention", [], "at least one")],
)
def test_what_cannot_be_cut_out(name, output, message):
    with pytest.raises(gl.GraphLensError, match=message):
        gl.example(name).extract(output)


def test_a_run_under_another_opset_is_refused():
    text = "g (float[2,2,2] x) => (float[2,2,2] y) { y = Softmax<axis = 1>(x) }"
    with pytest.raises(gl.GraphLensError, match="another model"):
        gl.explore(parse(text, opset=13), gl.load(parse(text, opset=11)).run())
