"""Repeats, bundles, costs and profiles, held against PyTorch's counters and real runs."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import graphlens as gl
from graphlens.api.facade import unwrap
from graphlens.diagram.overlay import Overlay
from graphlens.diagram.view import View
from needs import hub_model, package
from samples import chain, elements, parse, slot_keys, words

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
TIMES = "\u00d7"


def layers(count, *, named, odd=None, cache=False, shared=False):
    """Residual layers that all read one mask. `odd` maps a layer to the activation that it has instead."""
    info = helper.make_tensor_value_info
    nodes, weights = (
        [helper.make_node("Neg", ["mask"], ["m"]), helper.make_node("Abs", ["x"], ["h0"], "/stem/Abs" * named)],
        {},
    )
    inputs, outputs = [info("x", 1, ["batch", 8]), info("mask", 1, [8])], []
    for i in range(count):
        up, down = (f"{name}{0 if shared else i}" for name in ("up", "down"))
        weights |= {up: np.full((8, 16), 0.1, "f"), down: np.full((16, 8), 0.1, "f")}
        op, attrs = (odd or {}).get(i, ("LeakyRelu", {"alpha": 0.5}))
        steps = [
            ("Add", [f"h{i}", "m"], f"a{i}", {}),
            ("Add", [f"a{i}", f"past.{i}" if cache else f"a{i}"], f"present.{i}", {}),
            ("MatMul", [f"present.{i}", up], f"u{i}", {}),
            (op, [f"u{i}"], f"r{i}", attrs),
            ("MatMul", [f"r{i}", down], f"d{i}", {}),
            ("Add", [f"d{i}", f"h{i}"], f"h{i + 1}", {}),
        ]
        nodes += [helper.make_node(o, r, [w], f"/net/layer.{i}/{w}" * named, **a) for o, r, w, a in steps]
        inputs += [info(f"past.{i}", 1, ["batch", 8])] * cache
        outputs += [info(f"present.{i}", 1, ["batch", 8])] * cache
    stored = [numpy_helper.from_array(value, name) for name, value in weights.items()]
    graph = helper.make_graph(nodes, "g", inputs, [info(f"h{count}", 1, ["batch", 8]), *outputs], stored)
    return gl.load(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)]))


def cards(diagram):
    return [words(group) for group in elements(diagram, "group")]


def fits_a_screen(diagram):
    """Whether it fits 850 by 550 pixels with its smallest text, of 9 points, still 9.5 pixels high."""
    width, height = (int(size) * 4 / 3 for size in re.search(r'width="(\d+)pt" height="(\d+)pt"', diagram.svg).groups())
    return min(834 / width, 506 / height) >= 0.8


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("change", [None, ("Tanh", {}), ("LeakyRelu", {"alpha": 0.25})])
@pytest.mark.parametrize("place", [0, 5, 11])
def test_repeats_fold_and_the_one_that_differs_is_marked(named, change, place):
    model, name = layers(12, named=named, odd=change and {place: change}), "layer" if named else "block"
    [card] = [text for text in cards(model.draw()) if TIMES in text]
    assert card.startswith(f"{name} {TIMES} 12 ") and "3.07 k params" in card
    assert re.findall(r"\S+ differs?", card) == [f"{name}.{place} differs"] * bool(change)
    rows = model.groups.filter(like=f"{name}.", axis=0)
    first = 1 if change and place == 0 else 0
    expected = [None if i == first or (change and i == place) else rows.index[first] for i in range(12)]
    assert list(rows.repeat_of) == expected and set(rows.parameters) == {256}


def test_resnet_without_names_is_four_stages():
    model = gl.load(LIGHT / "light_resnet50.onnx")
    stages = [text for text in cards(model.draw()) if TIMES in text]
    assert [text.split()[2] for text in stages] == ["3", "4", "6", "3"] and all("differs" in text for text in stages)
    whole = model.groups.iloc[0]
    assert whole.macs == 4_089_184_256  # Half of what torch.utils.flop_counter gives for ResNet-50.
    assert whole.parameters == pytest.approx(25_557_032, rel=0.005) and fits_a_screen(model.draw())


def test_blocks_that_grow_are_repeats_too():
    stages = [text for text in cards(gl.load(LIGHT / "light_densenet121.onnx").draw()) if TIMES in text]
    assert [text.split()[2] for text in stages] == ["6", "12", "24", "16"]


@pytest.mark.parametrize(
    ("name", "parts"),
    [("piper", "enc_p dp flow dec"), ("kokoro", "encoder decoder"), ("minilm", "embeddings layer")],
)
def test_the_first_picture_of_a_real_model_fits_one_screen(name, parts):
    diagram = gl.load(hub_model(name)).draw()
    assert set(parts.split()) <= {text.split()[0] for text in cards(diagram)} and fits_a_screen(diagram)


def test_a_cache_is_bundled_and_opens():
    model = layers(12, named=True, cache=True)
    diagram = model.draw()
    assert {"past.* 12 inputs [+]", "present.* 12 outputs [+]"} <= set(cards(diagram))
    assert {"x", "mask"} <= slot_keys(diagram) and len(elements(diagram, "result")) == 1
    assert "past.7" in slot_keys(model.draw(expand="past.*"))
    assert len(elements(model.draw(expand="present.*"), "result")) == 13
    assert len(elements(model.draw("present.*"), "result")) == 12


def test_sums_count_a_shared_weight_once_and_macs_need_sizes():
    model = layers(12, named=True, shared=True)
    groups, seen = model.groups, model.run(dims={"batch": 3}).groups
    assert groups.loc[["", "net/layer.4"], ["parameters", "bytes"]].values.tolist() == [[256, 1024]] * 2
    assert groups.macs.drop("stem").isna().all() and list(seen.macs[["", "net/layer.4"]]) == [12 * 3 * 256, 3 * 256]
    assert groups.parent["net/layer.4"] == "net" and groups.nodes[""] == len(model.nodes)
    assert groups.nodes["net/layer.4"] == (model.nodes.group == "net/layer.4").sum() == 6


def test_macs_are_what_pytorch_counts():
    torch = package("torch")
    from torch.nn import functional
    from torch.utils.flop_counter import FlopCounterMode

    def attend(q, k, v):
        return (q @ k.transpose(-1, -2)) @ v

    def lstm(x, w, r):
        return [x[step] @ w[side].T + torch.ones(2, 5) @ r[side].T for step in range(7) for side in range(2)]

    cases = [
        ("Conv<group=2, strides=[2,1]>", [(2, 4, 9, 7), (6, 2, 3, 2)], lambda x, w: functional.conv2d(x, w, None, (2, 1), groups=2)),
        ("ConvTranspose<group=2, strides=[3]>", [(2, 4, 9), (4, 3, 5)], lambda x, w: functional.conv_transpose1d(x, w, None, 3, groups=2)),
        ("Gemm<transA=1, transB=1>", [(3, 5), (7, 3)], lambda a, b: a.T @ b.T),
        ("MatMul", [(2, 1, 3, 5), (4, 5, 6)], torch.matmul),
        ('Einsum<equation="...ij,...kj->...ik">', [(2, 3, 5), (2, 4, 5)], lambda a, b: torch.einsum("...ij,...kj->...ik", a, b)),
        ("Attention", [(2, 4, 3, 8), (2, 4, 5, 8), (2, 4, 5, 6)], attend),
        ('LSTM<hidden_size=5, direction="bidirectional">', [(7, 2, 3), (2, 20, 3), (2, 20, 5)], lstm),
    ]  # fmt: skip
    for op, shapes, function in cases:
        names = "abc"[: len(shapes)]
        ports = ", ".join(f"float{list(shape)} {name}" for name, shape in zip(names, shapes, strict=True))
        text = f'<ir_version: 11, opset_import: ["": 23]> g ({ports}) => (y) {{ y = {op}({", ".join(names)}) }}'
        with FlopCounterMode(display=False) as counter:
            function(*map(torch.ones, shapes))
        assert gl.load(onnx.parser.parse_model(text)).groups.macs[""] == counter.get_total_flops() // 2, op


def test_a_loop_costs_what_its_run_did():
    body = "b (int64 i, bool c, float[2,2] a) => (bool d, float[2,2] p) { d = Identity(c) p = MatMul(a, a) }"
    model = gl.load(
        parse(f'g (float[2,2] x) => (float[2,2] y) <int64 n = {{3}}> {{ y = Loop(n, "", x) <body = {body}> }}')
    )
    assert model.groups.macs.isna().all() and list(model.run().groups.macs) == [3 * 8] * 2


def test_a_profile_times_each_node_and_fusions_keep_their_layer():
    model = gl.load(
        parse(
            "g (float[1,16,n,n] x) => (y) <int64[4] s = {16,16,3,3}> { w = ConstantOfShape(s) "
            "c = Conv(x, w) r = Relu(c) y = Neg(r) }"
        )
    )
    plain = model.profile(dims={"n": 130}).set_index("op")
    assert plain.seconds.notna().all() and plain.seconds.idxmax() == "Conv"
    assert (plain.macs["Conv"], plain.bytes["Relu"]) == (128 * 128 * 16 * 16 * 9, 128 * 128 * 16 * 4)
    fused = model.profile(dims={"n": 130}, runtime=gl.Runtime("onnxruntime", optimize="all")).set_index("op")
    assert fused.seconds.idxmax() == "Conv" and fused.macs.equals(plain.macs)
    assert np.isnan(fused.seconds["ConstantOfShape"])
    with pytest.raises(gl.GraphLensError, match="cannot profile with"):
        model.profile(runtime="onnx-reference")


def test_colours_say_their_figure_and_share():
    model = layers(12, named=True)
    run, repeat = model.run(dims={"batch": 3}), f"layer {TIMES} 12"
    assert sum("768 MACs \u00b7 8%" in text for text in cards(model.draw(repeat, run=run, color="macs"))) == 12
    assert "MACs unknown" in model.draw(color="macs").svg
    assert "1.79 kB" in model.draw(repeat, run=run, color="memory").svg  # 256 weights, and 3 rows of 64 outputs.
    assert re.search(r"[\d.]+ m?s ", " ".join(cards(model.draw(run=run, color="time"))))
    with pytest.raises(gl.GraphLensError, match="parameters, macs"):
        model.draw(color="flops")


def test_a_group_is_a_focus():
    for model, name in [(layers(12, named=True), "net/layer.3"), (layers(12, named=False), "block.3")]:
        assert slot_keys(model.draw(name)) == {"a3", "present.3", "u3", "r3", "d3", "h4", "up3", "down3"}


def test_marks_rise_to_folded_cards_in_words():
    model = layers(12, named=True)
    drawing, node = unwrap(model).drawing, lambda key: model.tensor(key).node
    overlay = Overlay(marks={node("r3"): ["added"], node("r7"): ["added"], node("up5"): ["changed"]})
    folded = drawing.picture(View.overview(drawing.tree()), overlay).diagram
    [card] = [card for card in elements(folded, "group") if card.get("data-marks")]
    assert "+ 2 added ~ 1 changed" in words(card)
    assert "+ added" in drawing.picture(drawing.view("r3", 0, None, None), overlay).diagram.svg


def test_long_names_keep_what_tells_them_apart():
    proto = chain(6)
    for i, (before, after) in enumerate(zip(proto.graph.node, proto.graph.node[1:], strict=False)):
        before.output[0] = after.input[0] = f"/encoder/layer.{i}/attention/self/a_long_name_of_Softmax_output_0"
    diagram = gl.load(proto).draw(proto.graph.node[2].output[0])
    labels = {slot.get("data-key"): words(slot) for slot in elements(diagram, "slot")}
    assert len(labels) == 5 and all(key.split("/")[2] in label for key, label in labels.items())
