"""Reading .pt2 files and the exporters' metadata. None of this needs torch."""

import io
import linecache
import pickle
import random
import subprocess
import sys
import zipfile

import pytest

import graphlens as gl
from graphlens.graph.origin import SourceLine
from samples import DATA, edited_archive, parse

ENCODER, STATEFUL, CONTROL = (DATA / "pytorch" / name / "model.pt2" for name in ("encoder", "stateful", "control"))


def test_reading_does_not_import_torch():
    code = f"import sys, graphlens as gl; m = gl.load({str(ENCODER)!r}); m.nodes, m.constant('stem.bias'); print(*sys.modules)"
    assert "torch" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_nodes_know_their_module_and_line():
    model = gl.load(ENCODER)
    norm = model.nodes.query("module == 'layer.1.norm'").iloc[0]
    assert (norm.op, norm.scope, norm.module_class) == ("aten.layer_norm.default", "layer.1/norm", "LayerNorm")
    assert norm.source.startswith("torch_models.py:") and norm["attrs"]["eps"] == 1e-5
    assert list(model.find("LayerNorm layer.1").index) == [norm["name"]]
    assert list(model.find(norm.source).op) == [norm.op] * 2


def test_outputs_have_slots_and_the_keys_that_forward_gives_them():
    model = gl.load(ENCODER)
    assert list(model.outputs.signature_key) == ["hidden", "best.0", "best.1"]
    assert [(model.tensor(key).slot, model.tensor(key).dtype) for key in ("best.0", "best.1")] == [
        (0, "float32"),
        (1, "int64"),
    ]


def test_control_flow_is_subgraphs_and_gradient_blocks_are_not():
    assert list(gl.load(CONTROL).graphs.role) == ["main", "true branch", "false branch", "condition", *["body"] * 4]


def test_changes_in_place_and_repeated_outputs_are_shown():
    model = gl.load(STATEFUL)
    assert "changes in place calls" in " ".join(repr(model).split())
    assert list(model.outputs.key[:2]) == ["matmul@fill_", "getitem@fill_"]
    assert model.tensor(model.outputs.key[2]).output_positions == (2, 3)
    assert list(model.check().rule) == ["output_repeated"]


def test_an_archive_that_was_zipped_again_has_the_same_weights():
    with (
        zipfile.ZipFile(ENCODER) as source,
        zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as target,
    ):
        target.mkdir("model")
        for name in sorted(source.namelist()):
            target.writestr(name, source.read(name))
    assert gl.load(buffer.getvalue())._inner.fingerprint() == gl.load(ENCODER)._inner.fingerprint()


def test_a_pickled_weight_is_not_opened(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "opened"), "w")

    def edit(members):
        config = members["data/weights/model_weights_config.json"]["config"]["stem.bias"]
        config["use_pickle"], members[f"data/weights/{config['path_name']}"] = True, pickle.dumps(Trap())

    model = gl.load(edited_archive(ENCODER, edit))
    with pytest.raises(gl.ValueUnavailable, match="pickle"):
        model.constant("stem.bias")
    assert model.constant("stem.weight").shape == (8, 3, 3, 3) and not list(tmp_path.iterdir())


def test_a_weight_cannot_reach_beyond_its_member():
    def edit(members):
        members["data/weights/model_weights_config.json"]["config"]["stem.bias"]["tensor_meta"]["storage_offset"] = {
            "as_int": 1
        }

    with pytest.raises(gl.ValueUnavailable, match="do not hold"):
        gl.load(edited_archive(ENCODER, edit)).constant("stem.bias")


def test_a_wrong_field_is_never_taken_for_a_bug():
    chance, errors = random.Random(0), []

    def edit(members):
        parent = members["models/model.json"]
        while True:
            key = chance.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            child = parent[key]
            if not (child and isinstance(child, dict | list)) or chance.random() < 0.1:
                break
            parent = child["graph"] if "graph" in child and chance.random() < 0.8 else child
        parent[key] = chance.choice([None, [], {}, "x", -1, {"as_none": True}])

    for _ in range(300):
        try:
            model = gl.load(edited_archive(chance.choice([STATEFUL, CONTROL]), edit))
            assert len(model.nodes) and model.check() is not None
        except gl.GraphLensError as error:
            errors.append(str(error))
    assert errors and not [error for error in errors if "bug in graphlens" in error]


def test_one_of_several_programs_is_chosen_by_signature():
    data = edited_archive(ENCODER, lambda members: members.update({"models/other.json": members["models/model.json"]}))
    with pytest.raises(gl.GraphLensError, match=r"'model' and 'other'.*signature="):
        gl.load(data)
    assert gl.load(data, signature="model").constant("stem.bias").shape == (8,)


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        (["m/data.pkl", "m/data/0"], "PyTorch checkpoint.*inputs="),
        (["m/data/0", "m/data.pkl", "m/constants.pkl"], "TorchScript.*torch.export.save"),
        (["m/data/aotinductor/model/x.so", "m/archive_format"], "AOTInductor"),
    ],
)
def test_torchs_other_files_are_named(members, cause):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in members:
            archive.writestr(name, b"x")
    with pytest.raises(gl.GraphLensError, match=cause):
        gl.load(buffer.getvalue())


def test_metadata_does_not_change_which_runs_belong_to_an_onnx_model():
    plain, noted = (parse("g (float[2] x) => (float[2] y) { y = Relu(x) }") for _ in range(2))
    noted.graph.node[0].metadata_props.add(key="pkg.torch.onnx.name_scopes", value="['', 'a', 'a.b.0', 'relu']")
    assert list(gl.load(noted).nodes.loc[1, ["scope", "module"]]) == ["a/b.0", "a.b.0"]
    assert gl.load(noted)._inner.fingerprint() == gl.load(plain)._inner.fingerprint()


def test_lines_of_code_come_only_from_python_source_that_still_has_them(tmp_path):
    for name in ("net.py", "notes.txt"):
        (tmp_path / name).write_text("a = 1\nb = 2\nc = 3\nd = 4\n")
    assert SourceLine(str(tmp_path / "net.py"), 2, "b = 2").context(1) == [(1, "a = 1"), (2, "b = 2"), (3, "c = 3")]
    for name, line, code in [
        ("notes.txt", 2, "b = 2"),
        ("gone.py", 2, "b = 2"),
        ("net.py", 2, "c = 3"),
        ("net.py", 2, ""),
        ("net.py", 2, "b"),
        ("net.py", 9, "d = 4"),
        ("\0.py", 1, "a = 1"),
    ]:
        assert SourceLine(f"{tmp_path}/{name}", line, code).context() == []


def test_a_notebook_cell_is_named_as_one_and_its_lines_come_from_the_kernel(monkeypatch):
    source = SourceLine("/tmp/ipykernel_7/123.py", 2, "b = 2")
    assert (str(source), source.context()) == ("<cell>:2", [])
    monkeypatch.setitem(linecache.cache, source.file, (12, None, ["a = 1\n", "b = 2\n"], source.file))
    assert source.context() == [(1, "a = 1"), (2, "b = 2")]


@pytest.mark.parametrize("node", ["com.microsoft.MatMulBnb4(x, x)", "local.Experts(x, w)"])
def test_an_unknown_operator_that_may_multiply_has_no_macs(node):
    model = parse(f"g (float[2, 2] x) => (float[2, 2] y) <float[2, 2] w = {{1, 2, 3, 4}}> {{ y = {node} }}")
    assert gl.load(model).groups.macs.isna().iloc[0]
