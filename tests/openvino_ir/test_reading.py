"""Reading an IR, which needs no OpenVINO. The real one says what the file means."""

import random
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import graphlens as gl
import needs
from ir_text import ir
from samples import DATA, elements, parse, same, words

FOLDER = DATA / "openvino"
DETECTOR = FOLDER / "detector/model.xml"
PACKED = ["u1", "u2", "u3", "u4", "u6", "i4", "nf4", "f4e2m1"]
SMALL = ir(("Parameter", "X", "x"), ("Exp", "E", "y", 0), ("Result", "sink", None, 1))


def test_slots_ports_friendly_names_and_tensor_names_are_apart():
    model = gl.load(DETECTOR)
    logits = model.tensor("logits")
    assert (logits.slot, logits.flat_index, model.nodes.name[logits.node]) == (1, 4, "head/Split")
    assert model.tensor("head/Split:1") == logits and model.tensor("relu") == model.tensor("features")
    assert model.input_index("pixel_values") == 0 and model.output_index("scores/sink") == 1
    assert list(model.find("PIXEL").index) == ["image"] and model.tensors.aliases["image"] == ("pixel_values",)
    with pytest.raises(gl.AmbiguousName):
        model.tensor("head/Split")


@pytest.mark.parametrize("name", ["control", "iterator", "compressed", "detector"])
def test_types_and_names_are_those_that_openvino_reads(name):
    real, model = needs.openvino().Core().read_model(FOLDER / name / "model.xml"), gl.load(FOLDER / name)
    tensors = model.tensors.query("graph == 0").set_index(["node_name", "slot"])
    for op in (op for op in real.get_ops() if op.get_type_name() != "Result"):
        for slot, port in enumerate(op.outputs()):
            row = tensors.loc[op.friendly_name, slot]
            assert {row["name"], *row.aliases} - {""} == port.names
            assert row["shape"] == tuple(size.get_length() if size.is_static else None for size in port.partial_shape)
    assert list(model.outputs.name) == [port.any_name for port in real.outputs]


def test_subgraphs_belong_to_their_layers():
    model = gl.load(FOLDER / "control")
    owners = [(row.role, model.nodes.op[row.node]) for row in model.graphs[1:].itertuples()]
    assert owners == [("then_body", "If"), ("else_body", "If"), ("body", "Loop")]
    assert model.graphs.role[model.tensors.graph["neg"]] == "else_body"


@pytest.mark.parametrize("type", [*PACKED, "f8e4m3", "f8e5m2", "f8e8m0", "bf16", "f16", "f64", "boolean", "i64"])
def test_every_element_type_reads_as_openvino_converts_it(type):
    ov = needs.openvino()
    stored = ov.Tensor(getattr(ov.Type, type), [3, 43])
    codes = np.frombuffer(stored.data, np.uint8)
    codes[:] = np.random.default_rng(0).integers(0, 2 if type == "boolean" else 256, codes.size)
    constant, expected = ov.op.Constant(stored), ov.Tensor(ov.Type.f32, [3, 43])
    constant.friendly_name = "w"
    if type == "nf4":
        assert ov.opset13.convert(constant, "f32").evaluate([expected], [stored])
    else:
        expected = ov.Tensor(constant.get_data(dtype=np.float32, copy=True))
    with np.errstate(all="ignore"):
        same(gl.load(ov.Model([constant], [])).constant("w").astype(np.float32), expected.data)


def test_strings():
    assert gl.load(FOLDER / "compressed").constant("labels").tolist() == ["cat", "", "élan"]


def test_a_live_model_keeps_its_own_names_and_an_unknown_rank_is_no_scalar():
    ov = needs.openvino()
    x = ov.opset13.parameter(ov.PartialShape.dynamic(), np.float32, name="x")
    bounded = ov.opset13.parameter(ov.PartialShape("[1..8,?]"), np.float32, name="bounded")
    layers = [ov.opset13.exp(x), ov.opset15.squeeze(bounded), ov.opset13.gather(ov.opset13.shape_of(bounded), 0, 0)]
    for layer in layers:
        layer.friendly_name = "twin"
    model = gl.load(ov.Model(layers, [x, bounded]))
    assert [layer.friendly_name for layer in layers] == ["twin"] * 3
    assert list(model.inputs["shape"]) == [None, ("1..8", None)] and list(model.outputs["shape"]) == [None, None, ()]


def test_costs():
    inputs = "float[1,4,8,8] x, float[6,2,3,3] w, float[6,2,2,2] t, float[12,5] m, float[3,1,4] s, float[1,8,4] W, float[1,8,2] R"
    source = parse(f"""g ({inputs}) => (y, z) {{
        a = Conv<group = 2>(x, w)
        b = ConvTranspose<strides = [2, 2]>(a, t)
        y = MatMul(b, m)
        z = LSTM<hidden_size = 2>(s, W, R)
    }}""")
    model = gl.load(needs.openvino().Core().read_model(source.SerializeToString()))
    assert model.groups.macs.iloc[0] == 36 * 108 + 36 * 48 + 2 * 12 * 12 * 5 + 3 * (32 + 16)


def test_the_weights_file(tmp_path):
    alone, weights = shutil.copy(DETECTOR, tmp_path / "m.xml"), DETECTOR.with_suffix(".bin").read_bytes()
    for attempt in (lambda: gl.load(alone).constant("weight"), gl.load(alone).run):
        with pytest.raises(gl.GraphLensError, match=r"\.bin.*beside the \.xml"):
            attempt()
    same(gl.load(alone, params=weights).constant("weight"), gl.load(DETECTOR).constant("weight"))
    for data, cause in [(weights[:-1], "truncated, or belongs to another"), (b"version https://git-lfs", "Git LFS")]:
        (tmp_path / "m.bin").write_bytes(data)
        with pytest.raises(gl.GraphLensError, match=cause):
            gl.load(alone)
    shutil.copy(DETECTOR, tmp_path / "other.xml")
    with pytest.raises(gl.GraphLensError, match=r"several models: 'm\.xml' and 'other\.xml'"):
        gl.load(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"<net", b'<!DOCTYPE net [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><net', "expands no XML entities"),
        (b"<net", b'<!DOCTYPE net SYSTEM "absent.dtd"><net', "expands no XML entities"),
        (b'name="E"', b'name="&b;"', "undefined entity"),
        (b"<layers>", b"<a>" * 200, "nested more than 100 deep"),
        (b"</net>", b"", "malformed at line 1"),
        (b'version="11"', b'version="7"', "IR version 7"),
        (b'layer id="1"', b'layer id="0"', "several layers have the id 0"),
        (b'layer id="1"', b'layer id="one"', "'one', not a whole number"),
        (b'to-layer="2"', b'to-layer="1"', "several edges lead to port 0 of layer 1"),
        (b'to-port="0"', b'to-port="5"', "no such port"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_xml_is_refused_with_its_cause(old, new, cause):
    with pytest.raises(gl.GraphLensError, match=cause):
        gl.load(SMALL.replace(old, new))


@pytest.mark.parametrize("limit", ["parsing.MAX_ELEMENTS", "bundle.MAX_BYTES"])
def test_the_size_limits(monkeypatch, limit):
    monkeypatch.setattr(f"graphlens.formats.openvino.{limit}", 10)
    with pytest.raises(gl.GraphLensError, match=r"more than 10 elements|up to 10\."):
        gl.load(SMALL)


def test_a_wrong_attribute_is_never_taken_for_a_bug():
    text, weights = (FOLDER / "control/model.xml").read_text(), (FOLDER / "control/model.bin").read_bytes()
    chance, attributes, refused = random.Random(0), list(re.finditer(r' [\w-]+="([^"]*)"', text)), 0
    for found in chance.sample(attributes, 150):
        wrong = chance.choice(["", "x", "-1", "1", "9" * 19, "...", "Const", "Result", "string", "u4"])
        try:
            model = gl.load((text[: found.start(1)] + wrong + text[found.end(1) :]).encode(), params=weights)
            model.fix()
            for node in model.nodes.query("kind == 'constant'").index:
                model.constant((node, 0))
        except gl.GraphLensError as error:
            assert "bug in graphlens" not in str(error)
            refused += 1
    assert refused


def test_reading_does_not_import_openvino():
    code = (
        "import sys, graphlens as gl; gl.example('renamed_on_load').fix().model.constant('weight'); print(*sys.modules)"
    )
    assert not {"openvino", "onnx"} & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_a_weight_without_a_tensor_name_is_drawn_by_its_friendly_name():
    assert "sizes" in " ".join(map(words, elements(gl.load(DETECTOR).draw(), "node")))
