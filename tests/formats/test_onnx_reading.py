import io
import os
import sys

import ml_dtypes
import numpy as np
import onnx
import psutil
import pytest
from google.protobuf.internal.encoder import _VarintBytes
from onnx import helper, numpy_helper

import graphlens as gl
from samples import floats, function, onnx_fixture, parse, run_directly, same


def weighted(seed=0, size=1200):
    """Its weight is too large to be read at load time."""
    weight = np.random.default_rng(seed).random((size, size), np.float32)
    proto = parse(f"g (float[1,{size}] x) => (float[1,{size}] y) {{ y = MatMul(x, w) }}")
    proto.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    return proto, weight


@pytest.mark.filterwarnings("ignore:The onnxtxt format")
@pytest.mark.parametrize("form", ["protobuf", "textproto", "json", "onnxtxt"])
def test_the_content_decides_the_form(tmp_path, form):
    proto = onnx.load(onnx_fixture("ok_outer_capture"))
    onnx.save(proto, tmp_path / "model.bin", format=form)
    data = (tmp_path / "model.bin").read_bytes()
    for source in (tmp_path / "model.bin", data, io.BytesIO(data)):
        assert gl.load(source).tensors.equals(gl.load(proto).tensors)


def test_node_ids_and_graphs_follow_the_documented_order():
    model = gl.load(
        parse(
            """g (bool c, float[2] w) => (float[2] y) <float[2] k = {1, 2}, float[2] w = {3, 4}> {
                t = local.F(w)
                y = If(c) <then_branch = a () => (float[2] p) { p = Add(t, k) }, else_branch = b () => (float[2] q) { q = Neg(t) }>
            }"""
            + function("F (u) => (v) { v = Abs(u) }")
        )
    )
    assert list(model.tensors.name) == ["c", "w", "k", "t", "y", "p", "q", "u", "v"]
    assert list(model.nodes.kind[:4]) == ["input", "constant", "constant", "op"]
    assert list(model.nodes.file_index.fillna(-1)) == [-1, -1, -1, 0, 1, 0, 0, -1, 0]
    assert list(model.graphs.role) == ["main", "then_branch", "else_branch", "function"]
    assert list(model.graphs.parent.fillna(-1)) == [-1, 0, 0, -1]
    assert list(model.inputs.has_default) == [False, True]
    assert model.tensors.loc["t", "consumers"] == (5, 6)


def test_omitted_slots_keep_the_numbers_of_the_others():
    model = gl.load(parse("g (float[4] x, float m) => (int64[?] n) { c = Clip(x, , m) u, , , n = Unique(c) }"))
    assert list(model.tensors.query("op == 'Unique'").slot) == [0, 3]
    assert list(model.edges.query("consumer == 2").input_slot) == [0, 2]


def test_shapes_are_inferred_and_keep_only_real_symbols():
    model = gl.load(
        parse(
            "g (float[n,3] x) => (float[?] y) { t = Transpose(x) z = NonZero(t) s = SequenceConstruct(t) y = Relu(x) }"
        )
    )
    assert model.tensor("t").shape == (3, "n")
    assert (model.tensor("z").dtype, model.tensor("z").shape) == ("int64", (2, None))
    assert model.tensor("s").dtype == "sequence<float32>"


def test_a_model_opens_when_inference_fails():
    model = gl.load(
        parse("g (float[2] x, int64[3] i) => (float[2] y) { a = Add(x, i) b = other.Mystery(a) y = Neg(b) }")
    )
    assert (model.tensor("b").dtype, model.tensor("y").shape) == (None, (2,))


@pytest.mark.parametrize(
    ("body", "sources"),
    [
        ("t = Neg(x) t = Abs(t) y = Relu(t)", [0, 1, 2]),
        ("y = Relu(t) t = Neg(x)", [2, 0]),
        ("t = Shape(x) t = Neg(x) y = Sqrt(t)", [0, 0, 2]),
        ("t = Neg(x) t = Shape(x) y = Sqrt(t)", [0, 0, 1]),
        ("t = Neg(x) t = Abs(x) y = Relu(t)", [0, 0, -1]),
        ("y = Relu(gone)", [-1]),
    ],
)
def test_what_a_use_binds_to(body, sources):
    assert list(gl.load(parse(f"g (float[2] x) => (float[2] y) {{ {body} }}")).edges.node.fillna(-1)) == sources


def test_an_undecided_use_lists_its_candidates():
    edges = gl.load(onnx_fixture("non_ssa_e")).edges
    assert list(edges.candidates) == [(), (), ("#1:0", "#2:0"), ("#1:0", "#2:0")]
    assert list(edges.key.isna()) == [False, False, True, True]


def test_outputs_under_one_name_are_undecided_even_if_a_node_reads_the_first():
    model = gl.load(parse("g (float[2] x) => (float[2] o, float[2] o) { o = Neg(x) o = Abs(o) }"))
    assert list(model.outputs.candidates) == [("#1:0", "#2:0")] * 2


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "int4", "uint64", "bool", "complex64"])
@pytest.mark.parametrize("size", [3, 20_001])
def test_constants_of_every_kind(dtype, size):
    value = (np.arange(size) % 7).astype(getattr(ml_dtypes, dtype, dtype))
    proto = parse("g () => (y) { y = Identity(w) }", opset=21)
    proto.graph.initializer.append(numpy_helper.from_array(value, "w"))
    constant = gl.load(proto).constant("w")
    assert (constant.dtype, constant.tobytes()) == (value.dtype, value.tobytes())


def test_typed_fields_sparse_tensors_and_constant_nodes():
    proto = parse(
        'g () => (float[2,3] y) { s = Constant<value_strings = ["é"]>() i = Constant<value_int = 7>() y = Neg(sparse) }'
    )
    proto.graph.initializer.append(helper.make_tensor("typed", onnx.TensorProto.FLOAT, [3000], range(3000)))
    parts = numpy_helper.from_array(floats(5, 6), "sparse"), numpy_helper.from_array(np.array([[0, 1], [1, 2]]))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    model = gl.load(proto)
    same(model.constant("typed"), np.arange(3000, dtype=np.float32))
    same(model.constant("i"), np.array(7))
    assert model.constant("s").tolist() == ["é"]
    same(model.run()["y"], -floats([0, 5, 0], [0, 0, 6]))
    with pytest.raises(gl.ValueUnavailable, match="no stored value"):
        model.constant("y")


@pytest.mark.parametrize("external", [False, True])
def test_weights_on_disk_give_onnxruntimes_own_result(tmp_path, external):
    proto, weight = weighted()
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=external, location="m.data")
    model = gl.load(tmp_path / "m.onnx")
    run = model.run()
    same(model.constant("w"), weight)
    same(run["y"], run_directly(tmp_path / "m.onnx", [run["x"]])[0])


@pytest.mark.parametrize(("external", "size"), [(False, 1200), (False, 1100), (True, 1200)])
def test_a_replaced_file_is_an_error_and_never_a_mix(tmp_path, external, size):
    def save(proto):
        (tmp_path / "m.data").unlink(missing_ok=True)
        onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=external, location="m.data")

    save(weighted()[0])
    model = gl.load(tmp_path / "m.onnx")
    run = model.run()
    save(weighted(1, size)[0])
    for ask in (lambda: model.constant("w"), lambda: run["w"], model.run):
        with pytest.raises(gl.GraphLensError, match="changed since it was loaded"):
            ask()
    assert run["y"].shape == (1, 1200)


@pytest.mark.parametrize(
    ("location", "cause"), [("gone", "missing"), ("../secret", "outside"), ("link", "outside"), (None, "outside")]
)
def test_external_data_that_is_missing_or_elsewhere(tmp_path, location, cause):
    (tmp_path / "secret").write_bytes(bytes(8))
    (tmp_path / "model").mkdir()
    os.symlink(tmp_path / "secret", tmp_path / "model" / "link")
    proto = parse("g (float[2] x) => (float[2] y) { t = Neg(x) y = Add(t, w) }")
    weight = proto.graph.initializer.add(name="w", dims=[2], data_type=1, data_location=onnx.TensorProto.EXTERNAL)
    weight.external_data.add(key="location", value=location or str(tmp_path / "secret"))
    (tmp_path / "model" / "m.onnx").write_bytes(proto.SerializeToString())
    model = gl.load(tmp_path / "model" / "m.onnx")
    run = model.run([floats(1, 2)])
    same(run["t"], floats(-1, -2))
    for ask in (lambda: model.constant("w"), lambda: run["y"]):
        with pytest.raises(gl.ValueUnavailable, match=cause):
            ask()


def test_scopes_come_from_names_and_from_pytorch_metadata():
    proto = parse('g (float[1] x) => (float[1] y) { ["/enc/layer.0/Neg"] t = Neg(x) [node_abs] y = Abs(t) }')
    scopes = "['', 'dec', 'dec.layers.1', 'abs_1']"
    proto.graph.node[1].metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
    assert list(gl.load(proto).nodes.scope) == ["", "enc/layer.0", "dec/layers.1"]


def test_the_summary_is_short_and_keeps_names_as_text():
    model = gl.load(parse('g (float[n] "<img src=x>") => (float[n] y) { y = Neg("<img src=x>") }'))
    assert "&lt;img src=x&gt;: float32 [n]" in model._repr_html_()
    assert "1 operator, 2 tensors" in repr(model)


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files")
@pytest.mark.parametrize("external", [False, True])
def test_weights_above_2_gb_are_not_read_to_open_the_model(tmp_path, external):
    rows, last = 2_400_000, np.arange(256, dtype=np.float32)
    size = rows * last.nbytes
    proto = parse("g (int64 i) => (float[256] y) { y = Gather(table, i) }")
    table = onnx.TensorProto(name="table", dims=[rows, 256], data_type=1)
    if external:
        table.data_location = onnx.TensorProto.EXTERNAL
        table.external_data.add(key="location", value="m.data")
        proto.graph.initializer.append(table)
        onnx.save(proto, tmp_path / "m.onnx")
        head = b""
    else:  # Protobuf cannot write this: a second graph field, holding an initializer, holding raw_data.
        head = table.SerializeToString() + b"\x4a" + _VarintBytes(size)
        for tag in (b"\x2a", b"\x3a"):
            head = tag + _VarintBytes(len(head) + size) + head
        head = proto.SerializeToString() + head
    with (tmp_path / ("m.data" if external else "m.onnx")).open("wb") as stream:
        stream.write(head)
        stream.seek(size - last.nbytes, os.SEEK_CUR)
        stream.write(last.tobytes())
    before = psutil.Process().io_counters().read_chars
    model = gl.load(tmp_path / "m.onnx")
    assert model.tensor("table").shape == (rows, 256)
    assert psutil.Process().io_counters().read_chars - before < size / 20
    same(model.run([rows - 1])["y"], last)
    same(model.constant("table")[-1], last)


@pytest.mark.parametrize("size", [2, 2000])
def test_a_git_lfs_pointer_is_not_read_as_weights(tmp_path, size):
    proto = parse(f"g () => (float[{size}] y) {{ y = Neg(w) }}")
    proto.graph.initializer.append(numpy_helper.from_array(np.ones(size, np.float32), "w"))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    (tmp_path / "m.data").write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 8\n")
    model = gl.load(tmp_path / "m.onnx")
    for ask in (lambda: model.constant("w"), lambda: model.run()["y"]):
        with pytest.raises(gl.ValueUnavailable, match="Git LFS pointer"):
            ask()


def test_string_constants_keep_trailing_nuls():
    proto = parse('g () => (string[2] y) <string[2] k = {"", ""}> { y = Identity(k) }')
    proto.graph.initializer[0].string_data[:] = [b"a\0", b"\0"]
    assert gl.load(proto).constant("k").tolist() == run_directly(proto, {})[0].tolist() == ["a\0", "\0"]


@pytest.mark.parametrize(("depth", "shape"), [(3, (2,)), (40, None)])
def test_types_are_inferred_through_calls_unless_they_multiply_beyond_the_limit(depth, shape):
    text = f"g (float[2] x) => (float[2] y) {{ before = Neg(x) t = local.F{depth}(before) y = Neg(t) }}"
    text += function("F0 (a) => (b) { b = Neg(a) }")
    text += "".join(function(f"F{n + 1} (a) => (b) {{ m = local.F{n}(a) b = local.F{n}(m) }}") for n in range(depth))
    model = gl.load(parse(text))
    assert (model.tensor("before").shape, model.tensor("t").shape) == ((2,), shape)
    assert model.check().empty


def test_nodes_of_every_length_are_passed_over_and_weights_still_left_in_the_file():
    proto, weight = weighted(size=40)
    names = ["n" * length for length in (*range(100, 140), *range(230, 260), *range(4060, 4100), 16_370, 16_390)]
    proto.graph.node.extend(helper.make_node("Neg", ["y"], [f"t{at}"], name) for at, name in enumerate(names))
    model = gl.load(data := proto.SerializeToString())
    assert list(model.nodes.name[3:]) == names
    same(model.constant("w"), weight)
    assert not model._inner.document.parsed.proto.graph.initializer[0].raw_data
    with pytest.raises(gl.GraphLensError, match="too early"):
        gl.load(data[:2000])
