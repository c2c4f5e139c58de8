"""Reading GraphDefs and SavedModels, against what TensorFlow reported for them."""

import io
import random
import subprocess
import sys
from contextlib import suppress

import ml_dtypes
import numpy as np
import pytest

import graphlens as gl
from graphdefs import FIXTURES, FLOAT, SAVED_MODEL, STRING, const, floating, graph, node, placeholder, shape, values
from graphlens.formats.wire import encode, fields
from samples import MODELS, ROOT, case_id, parse, same, truth

FILES = [path for path in MODELS if FIXTURES in path.parents]
each_file = pytest.mark.parametrize("path", FILES, ids=case_id)


@each_file
def test_nodes_slots_and_edges_are_tensorflows(path):
    model, expected = gl.load(path), {entry["name"]: entry for entry in truth(path.parent)["nodes"]}
    nodes, tensors, edges = model.nodes.query("graph == 0"), model.tensors, model.edges
    assert dict(zip(nodes.name, nodes.op, strict=True)) == {name: entry["op"] for name, entry in expected.items()}
    for number, name in nodes.name.items():
        entry, slots, uses = expected[name], tensors[tensors.node == number], edges[edges.consumer == number]
        assert list(slots.index) == list(slots.name) == [output["name"] for output in entry["outputs"]]
        assert list(uses.key.dropna()) == entry["inputs"]
        assert set(nodes.name[uses.node[uses.key.isna()]]) == set(entry["control_inputs"])
        for (_, slot), output in zip(slots.iterrows(), entry["outputs"], strict=True):
            assert slot["dtype"] == {"string": "object", "resource": "opaque<resource>"}.get(
                output["dtype"], output["dtype"]
            )
            if slot["shape"] is not None or "with_output_shapes" in path.parent.name:
                assert slot["shape"] == (None if output["shape"] is None else tuple(output["shape"]))
    if not path.is_dir():
        unread = [e for e in expected.values() if not any(output["consumers"] for output in e["outputs"])]
        assert set(model.outputs.name) == {output["name"] for entry in unread for output in entry["outputs"]}
        assert set(model.inputs.name) == {f"{name}:0" for name, e in expected.items() if e["op"] == "Placeholder"}


@each_file
def test_constants_are_the_recorded_ones_and_nothing_is_wrong(path):
    model = gl.load(path)
    for name, value in values(path.parent).items():
        if not name.startswith("sig/") and model.nodes.kind[model.tensor(name).node] == "constant":
            same(model.constant(name), value)
    assert list(model.check().rule) == ["case_only_names"] * ("collide" in path.parent.name)


@pytest.mark.parametrize("key", [None, "embed"])
@pytest.mark.parametrize("path", [SAVED_MODEL, SAVED_MODEL / "saved_model.pb"])
def test_a_signature_gives_the_inputs_and_outputs(path, key):
    model, signature = gl.load(path, signature=key), truth(SAVED_MODEL.parent)["signatures"][key or "serving_default"]
    for side, table in (("input", model.inputs), ("output", model.outputs)):
        assert list(zip(table.signature_key, table.name, strict=True)) == list(signature[f"{side}s"].items())
        for position, (alias, name) in enumerate(signature[f"{side}s"].items()):
            assert model.tensor(alias) == model.tensor(name)
            assert (
                model.lookup(alias, "tensorflow", side).index
                == model.lookup(name, "tensorflow", side).index
                == position
            )


def test_an_unknown_signature_lists_the_real_ones():
    with pytest.raises(gl.GraphLensError, match=r"Choose from 'embed' and 'serving_default'\."):
        gl.load(SAVED_MODEL, signature="__saved_model_init_op")


def test_function_bodies_count_within_an_output_argument():
    model = gl.load(SAVED_MODEL)
    nodes, edges, tensors = model.nodes, model.edges.dropna(subset="key"), model.tensors
    for name, body in truth(SAVED_MODEL.parent)["functions"].items():
        inner = nodes[(nodes.graph == model.graphs.index[model.graphs.name == name][0]) & nodes.file_index.notna()]
        for number, entry in zip(inner.index, body["nodes"], strict=True):
            assert list(tensors.name[edges.key[edges.consumer == number]]) == [
                text for text in entry["inputs"] if text[0] != "^"
            ]
    assert model.tensor("TopKV2:indices:0").slot == 1 and model.tensor("split:output:2").slot == 2


def test_a_bare_name_does_not_pick_a_slot():
    with pytest.raises(gl.AmbiguousName, match="7 tensors"):
        gl.load(FIXTURES / "frozen_split_bn" / "model.pb").tensor("split")


@pytest.mark.parametrize(
    ("code", "data", "expected"),
    [
        (FLOAT, {}, np.zeros(3, "f")),
        (FLOAT, {"float_val": [1, 2]}, np.float32([1, 2, 2])),
        (2, {"tensor_content": np.float64([1, 2, 3]).tobytes()}, np.float64([1, 2, 3])),
        (19, {"half_val": [0x3C00, 0xC000]}, np.float16([1, -2, -2])),
        (14, {"half_val": [0x3F80]}, np.ones(3, ml_dtypes.bfloat16)),
        (25, {"float8_val": b"\x38"}, np.ones(3, ml_dtypes.float8_e4m3fn)),
        (29, {"int_val": [-3]}, np.full(3, -3, ml_dtypes.int4)),
        (8, {"scomplex_val": [1, 2, 3, 4]}, np.complex64([1 + 2j, 3 + 4j, 3 + 4j])),
        (6, {"int_val": [-1, 5]}, np.int8([-1, 5, 5])),
        (23, {"uint64_val": [1, 2**64 - 1]}, np.uint64([1, 2**64 - 1, 2**64 - 1])),
        (10, {"bool_val": [False, True]}, np.array([False, True, True])),
        (STRING, {}, np.array([b""] * 3, object)),
        (STRING, {"string_val": [b"a", b"b\0"]}, np.array([b"a", b"b\0", b"b\0"], object)),
        (STRING, {"tensor_content": b"\x01\x00\x02abc"}, np.array([b"a", b"", b"bc"], object)),
    ],
)
def test_every_encoding_of_a_constant(code, data, expected):
    same(gl.load(graph(const("c", code, 3, **data))).constant("c"), expected)


def test_sizes_in_the_file_allocate_nothing():
    model = gl.load(graph(const("huge", FLOAT, 2**40, float_val=[1]), const("short", FLOAT, 4, tensor_content=b"1234")))
    assert model.nodes["attrs"][0]["value"] == f"float32 [{2**40}]"
    for name in ("huge", "short"):
        with pytest.raises(gl.ValueUnavailable):
            model.constant(name)
    for nodes in (
        [floating("s", "Split", num_split={"i": 2**40})],
        [floating("s", "Split", num_split={"i": 60000})] * 1000,
        [node("a", "MyOwnOp"), floating("b", "Neg", "a:99999999999")],
    ):
        with pytest.raises(gl.GraphLensError, match="claim"):
            gl.load(graph(*nodes))


def test_an_unknown_op_has_the_outputs_that_the_file_shows():
    declared = node("b", "MyOwnOp", _output_shapes={"list": {"shape": [shape(1), shape(2)]}})
    model = gl.load(graph(node("a", "MyOwnOp"), declared, floating("c", "Neg", "a:2")))
    assert list(model.tensors.index) == ["a:0", "a:1", "a:2", "b:0", "b:1", "c:0"]
    assert list(model.check().rule) == ["unknown_outputs"]


def test_a_live_graph_is_copied():
    live = graph(placeholder())
    model = gl.load(live)
    live.node[0].name = "later"
    assert list(model.rename({"x": "y"}).changes.old) == ["x"]


def test_look_alikes_are_told_apart():
    files = (graph(placeholder("x" * length)).SerializeToString() for length in range(1, 130))
    assert {gl.load(data).format for data in files} == {"tensorflow"}  # One of them starts like JSON.
    onnx_model = parse("g (float[2] x) => (float[2] y) { y = Neg(x) }", ir=1)
    onnx_model.producer_name = "tensorflow"
    assert gl.load(onnx_model.SerializeToString()).format == "onnx"
    with pytest.raises(gl.GraphLensError, match="is not a model"):
        gl.load(onnx_model.graph.SerializeToString())
    with pytest.raises(gl.GraphLensError):
        gl.load(onnx_model.SerializeToString(), format="tensorflow")


@each_file
def test_damage_gives_our_own_error_or_a_model_that_works(path):
    data, dice = (path / "saved_model.pb" if path.is_dir() else path).read_bytes(), random.Random(0)
    with pytest.raises(gl.GraphLensError, match="truncated"):
        gl.load(data[: len(data) // 2 + 1].rstrip(b"}\n "))
    for _ in range(15):
        damaged = bytearray(data)
        damaged[dice.randrange(len(data))] = dice.randrange(128)
        with suppress(gl.GraphLensError):
            model = gl.load(damaged)
            assert len(model.nodes) and model.tensors.index.is_unique
            model.fix()


def test_without_tensorboard_the_error_says_how_to_get_it():
    script = f"import sys; sys.modules['tensorboard'] = None; import graphlens; graphlens.load({str(SAVED_MODEL)!r})"
    assert (
        "pip install tensorboard"
        in subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True).stderr
    )


@pytest.mark.parametrize("version_first", [True, False])
def test_a_saved_model_opens_whatever_the_order_of_its_fields(version_first):
    def reversed_fields(data):
        return [data[field.start : field.end] for field in fields(io.BytesIO(data), 0, len(data))][::-1]

    data = (SAVED_MODEL / "saved_model.pb").read_bytes()
    version, meta = fields(io.BytesIO(data), 0, len(data))
    parts = [data[: version.end], encode(2, b"".join(reversed_fields(data[meta.payload :])))]
    assert gl.load(b"".join(parts if version_first else parts[::-1])).outputs.equals(gl.load(data).outputs)
