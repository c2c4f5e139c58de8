"""Files as people really have them: damaged ones get a message, and merely unusual ones just work."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import random
import shutil
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import onnx
import pytest

import graphlens as gl
from samples import DATA, MODELS, case_id, onnx_fixture, parse

CONVNET = DATA / "tvm/convnet/v0.16"
# The largest file of each kind has the most to go wrong.
KINDS = {
    (case_id(path).split("/")[0], path.suffix): path
    for path in sorted(filter(lambda p: p.is_file(), MODELS), key=lambda p: p.stat().st_size)
}
SAMPLES = [*KINDS.values(), CONVNET / "mlf.tar"]
TEXT_FILES = [path for path in SAMPLES if path.suffix in (".json", ".pbtxt")] + [gl.example("attention").path]
SMALL_ONNX = onnx_fixture("ok_outer_capture").read_bytes()
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, b"x")
    return buffer.getvalue()


def tarred(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for member, data in members:
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (LFS_POINTER, "Git LFS"),
        (b"\n<!DOCTYPE html><html><body>404</body></html>", "web page"),
        ((CONVNET / "graph.params").read_bytes(), "TVM weights"),
        ((0x112).to_bytes(8, "little") + bytes(24), "MXNet weights"),
        (b'\x40\0\0\0\0\0\0\0{"w":{"dtype":"F32"}}', "safetensors"),
        (zipped("model/data.pkl"), "PyTorch"),
        (pickle.dumps({}), "pickle"),
        (zipped("x.npy"), "numpy"),
        (b"\x89HDF\r\n\x1a\n", "Keras"),
        (b"GGUF\x03\0\0\0", "GGUF"),
        (b'{"root_index": 1, "nodes": []}', "unknown version of TVM"),
        (b'{"architectures": ["Bert"]}', "not a model"),
        (b'```json\n{"nodes": []}\n```', "starts '```json"),
        (bytes(range(200, 256)), "damaged, or is not a model"),
        (b'{"nodes": [', "truncated JSON"),
        (b'{"a":' * 100_000, "JSON"),
        (tarred([(tarfile.TarInfo("codegen/host/src/lib0.c"), b"")]), "no TVM graph"),
        (tarred([(tarfile.TarInfo("model.onnx"), SMALL_ONNX)]), "tar archive. Unpack"),
        (gzip.compress(tarred([(tarfile.TarInfo("model.onnx"), SMALL_ONNX)])), "gzip. Unpack"),
        (gzip.compress(SMALL_ONNX), "gzip. Unpack"),
        (gzip.compress(SMALL_ONNX)[:30], "gzip. Unpack"),
        (bz2.compress(SMALL_ONNX), "bzip2. Unpack"),
        (lzma.compress(SMALL_ONNX), "xz. Unpack"),
        (onnx_fixture("ok_outer_capture").read_bytes()[:200], "truncated"),
        (b"<ir_version: 10> g (float[1] x) => (", "ONNX"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_message_names_the_file_and_the_cause(tmp_path, data, cause):
    (tmp_path / "model.onnx").write_bytes(data)
    with pytest.raises(gl.GraphLensError, match=rf"model\.onnx: .*{cause}"):
        gl.load(tmp_path / "model.onnx")


@pytest.mark.parametrize("path", [CONVNET / "graph.json", DATA / "mxnet/split/model-symbol.json"], ids=case_id)
@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda graph: graph.pop("heads"), "missing required field `heads`"),
        (lambda graph: graph["nodes"].append(None), r"got `null` - at `\$\.nodes\[\d+\]`"),
        (lambda graph: graph["nodes"][0].update(name=7), r"got `int` - at `\$\.nodes\[0\]\.name`"),
        (lambda graph: graph["heads"].insert(0, ["1", 0]), r"at `\$\.heads\[0\]\[0\]`"),
        (lambda graph: graph["nodes"][-1].update(control_deps=[-1]), "control_deps has node -1"),
        (lambda graph: graph["arg_nodes"].append(999), "has node 999"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_message_names_the_field_of_a_graph_in_json(path, edit, cause):
    edit(graph := json.loads(path.read_text()))
    with pytest.raises(gl.GraphLensError, match=cause):
        gl.load(graph)


@pytest.mark.parametrize(
    "files",
    [
        {"mxnet/gluon_convnet/model-symbol.json": "M-SYMBOL.JSON", "mxnet/gluon_convnet/model-0000.params": "M-0000.PARAMS"},
        {"tvm/convnet/v0.16/graph.json": "graph.JSON", "tvm/convnet/v0.16/graph.params": "graph.PARAMS"},
    ],
)  # fmt: skip
def test_weights_are_found_under_upper_case_extensions(tmp_path, files):
    copies = [shutil.copy(DATA / old, tmp_path / new) for old, new in files.items()]
    expected = gl.load(DATA / next(iter(files))).inputs
    assert expected.has_default.any() and all(gl.load(path).inputs.equals(expected) for path in (copies[0], tmp_path))


def test_two_weights_of_one_name_are_refused():
    data = (CONVNET / "graph.params").read_bytes().replace(b"p1", b"p0", 1)
    with pytest.raises(gl.GraphLensError, match="several arrays named 'p0'"):
        gl.load(CONVNET / "graph.json", params=data)


def test_things_that_are_not_files(tmp_path):
    for source, cause in [
        (tmp_path, "folder"),
        (tmp_path / "gone", "Check the path"),
        (np.ones(2), "object"),
        (io.StringIO("x"), "text mode"),
    ]:
        with pytest.raises(gl.GraphLensError, match=cause):
            gl.load(source)


@pytest.mark.parametrize("path", TEXT_FILES, ids=lambda path: path.name)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_as_windows_saves_it(tmp_path, path, encoding):
    (tmp_path / "Mon Modèle.TXT").write_bytes(f"\n{path.read_text('utf-8')}".replace("\n", "\r\n").encode(encoding))
    assert gl.load(tmp_path / "Mon Modèle.TXT").tensors.equals(gl.load(path.read_bytes()).tensors)


def test_archive_members_never_become_paths(tmp_path, monkeypatch):
    link = tarfile.TarInfo("mod.params")
    link.type, link.linkname = tarfile.SYMTYPE, str(CONVNET / "graph.params")
    members = [
        (tarfile.TarInfo("mod.json"), (CONVNET / "graph.json").read_bytes()),
        (tarfile.TarInfo("../out.params"), b"x"),
        (link, b""),
    ]
    (tmp_path / "inner").mkdir()
    monkeypatch.chdir(tmp_path / "inner")
    assert not gl.load(tarred(members)).inputs.has_default.any()
    assert [path.name for path in tmp_path.rglob("*")] == ["inner"]


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data))
        edit = chance.choice(
            [b"", b"\0", b"\xff\xff\xff\x7f", b"9", b"-1", chance.randbytes(1), data[chance.randrange(len(data)) :][:6]]
        )
        data[at : at + chance.choice([len(edit), 1])] = edit
    return bytes(data[: chance.randrange(len(data))] if chance.random() < 0.1 else data)


def use(model):
    for table in ("tensors", "nodes", "edges", "inputs", "outputs", "graphs"):
        getattr(model, table)
    repr(model.fix() if model._inner.is_editable else model.check())
    model._repr_html_()
    for node in model._inner.network.nodes:
        if node.kind == "constant" and node.outputs:
            try:
                model.constant(node.refs[0])
            except gl.GraphLensError as error:
                assert "bug in graphlens" not in str(error)


@pytest.mark.parametrize("path", [*SAMPLES, CONVNET / "graph.params"], ids=case_id)
def test_damage_gives_a_model_or_our_own_error(path):
    refused = 0
    for seed in range(60):
        data = mutated(path.read_bytes(), random.Random(seed))
        try:
            use(gl.load(CONVNET / "graph.json", params=data) if path.suffix == ".params" else gl.load(data))
        except gl.GraphLensError as error:
            assert "bug in graphlens" not in str(error), f"seed {seed}"
            refused += 1
    assert refused


def json_fields(parent):
    for key in parent if isinstance(parent, dict) else range(len(parent)):
        yield parent, key
        if isinstance(parent[key], dict | list):
            yield from json_fields(parent[key])


@pytest.mark.parametrize("name", ["tvm/seven_slots/v0.16/graph.json", "mxnet/split/model-symbol.json"])
def test_a_wrong_field_in_json_is_never_taken_for_a_bug(name):
    chance, errors = random.Random(0), []
    for _ in range(150):
        graph = json.loads((DATA / name).read_text())
        if chance.random() < 0.5:
            del graph["node_row_ptr"]
        parent, key = chance.choice(list(json_fields(graph)))
        parent[key] = chance.choice([None, [], {}, "x", -1])
        try:
            gl.load(graph).fix()
        except gl.GraphLensError as error:
            errors.append(str(error))
    assert errors and not [error for error in errors if "bug in graphlens" in error]


@pytest.mark.parametrize("bug", [AttributeError, IndexError, KeyError, TypeError, ZeroDivisionError])
def test_a_bug_in_a_reader_is_not_blamed_on_the_file(monkeypatch, bug):
    def faulty(*_):
        raise bug("planted")

    monkeypatch.setattr("graphlens.formats.tvm.document.read_network", faulty)
    with pytest.raises(gl.GraphLensError, match=f"bug in graphlens .{bug.__name__}.*planted") as caught:
        gl.load(CONVNET / "graph.json")
    assert "damaged" not in str(caught.value) and isinstance(caught.value.__cause__, bug)


@pytest.mark.parametrize(
    ("folder", "pointer"),
    [
        ("tvm/convnet/v0.16", "graph.params"),
        ("tvm/convnet/v0.16", "graph.json"),
        ("tvm/convnet/v0.16", "output_tensors.params"),
        ("mxnet/gluon_convnet", "model-0000.params"),
        ("mxnet/gluon_convnet", "model-symbol.json"),
        ("tensorflow/saved_model/model", "saved_model.pb"),
        ("tensorflow/saved_model/model", "variables.index"),
        ("tensorflow/saved_model/model", "variables.data-00000-of-00001"),
    ],
)
def test_a_git_lfs_pointer_among_a_models_files_is_named(tmp_path, folder, pointer):
    copy = shutil.copytree(DATA / folder, tmp_path / "model")
    next(copy.rglob(pointer)).write_bytes(LFS_POINTER)
    with pytest.raises(gl.GraphLensError, match=f"{pointer}: is a Git LFS pointer"):
        model = gl.load(copy)
        model.read_run(copy) if model.format == "tvm" else model.run()


def test_a_compressed_tvm_archive_opens():
    packed = gzip.compress((CONVNET / "mlf.tar").read_bytes())
    assert gl.load(packed).tensors.equals(gl.load(CONVNET / "mlf.tar").tensors)


@pytest.mark.parametrize("has_row_pointers", [False, True])
def test_an_mxnet_node_has_at_most_100_000_outputs(has_row_pointers):
    split = {"op": "SliceChannel", "name": "s", "attrs": {"num_outputs": "100001"}, "inputs": [[0, 0]]}
    symbol = {"nodes": [{"op": "null", "name": "x", "inputs": []}, split], "arg_nodes": [0], "heads": [[1, 0]]}
    with pytest.raises(gl.GraphLensError, match="100,001 outputs, and graphlens reads up to 100,000"):
        gl.load(symbol | ({"node_row_ptr": [0, 1, 100_002]} if has_row_pointers else {}))


def nested(depth):
    proto = parse("g (bool c) => (float y) { y = Constant<value_float = 1.0>() }")
    graph = proto.graph
    for _ in range(depth):
        graph = graph.node.add(op_type="If", input=["c"], output=["r"]).attribute.add(name="then_branch", type=5).g
    graph.name = "innermost"
    return proto.SerializeToString()


def oversized():
    """Small files that claim to be vast."""
    graph = json.loads((CONVNET / "graph.json").read_text())
    graph["node_row_ptr"][-1] = 10**12
    sparse = parse("g () => (y) { y = Identity(s) }")
    parts = onnx.numpy_helper.from_array(np.ones(1), "s"), onnx.numpy_helper.from_array(np.zeros(1, np.int64))
    sparse.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [10**6, 10**6]))
    header = tarfile.TarInfo("mod.json")
    header.size = 10**11
    return {
        "slots": json.dumps(graph).encode(),
        "archive": header.tobuf(tarfile.GNU_FORMAT) + bytes(1024),
        "nesting": nested(40),
        "sparse": sparse.SerializeToString(),
        "input": parse("g (float[1000000,1000000] x) => (y) { y = Neg(x) }").SerializeToString(),
        "count.params": (CONVNET / "graph.params").read_bytes()[:16] + b"\xff" * 7 + b"\x0f",
    }


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory and time with Linux's resource limits")
def test_limits_hold_under_a_cap_on_memory_and_time(tmp_path):
    for name, data in oversized().items():
        (tmp_path / name).write_bytes(data)
    code = f"""
import pathlib, resource, graphlens as gl
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for path in sorted(pathlib.Path().iterdir()):
    try:
        model = gl.load({str(CONVNET / "graph.json")!r}, params=path) if path.suffix else gl.load(path)
        model.constant("s") if path.name == "sparse" else model.run()
    except gl.GraphLensError:
        print(path.name)
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split() == sorted(oversized())


@pytest.mark.skipif(sys.platform != "linux", reason="fills the disk with Linux's limit on file size")
def test_a_full_disk_gets_a_message_and_leaves_nothing(tmp_path):
    code = """
import resource, signal, tempfile, onnx, graphlens as gl
tempfile.tempdir = "."
proto = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 18]> g (float[200000] x) => (y) { y = Neg(x) }')
run = gl.load(proto).run()
resource.setrlimit(resource.RLIMIT_FSIZE, (1_200_000, 1_200_000))
for attempt in (gl.load(proto).run, lambda: run.save("saved")):
    try:
        attempt()
    except gl.GraphLensError as error:
        print(repr(str(error)))
"""
    ran, saved = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).splitlines()
    assert "disk" in ran and "TMPDIR" in ran and "cannot be written" in saved
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("fixture", "name"), [("ok_outer_capture", b"then_branch"), ("stale_value_info_a", b"old")])
def test_a_name_that_is_not_utf_8(fixture, name):
    with pytest.raises(gl.GraphLensError, match="not UTF-8"):
        gl.load(onnx_fixture(fixture).read_bytes().replace(name, b"\xff" + name[1:]))


def test_a_repair_refuses_a_graph_whose_lists_have_spare_entries():
    graph = json.loads((DATA / "tvm/seven_slots/v0.16/graph.json").read_text())
    graph["attrs"]["shape"][1].append([1])
    with pytest.raises(gl.GraphLensError, match="more shapes"):
        gl.load(graph).fix()
