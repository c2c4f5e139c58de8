"""A user's own series as the diagram's colours, and drawing from left to right."""

import re

import numpy as np
import pandas as pd
import pytest

import graphlens as gl
from components import click, part
from graphlens.diagram import palette
from samples import chain, elements, parse, words


@pytest.fixture(scope="module")
def layers():
    """Three scopes of 40 nodes, `net/a`, `net/b` and `net/c`, whose tensors are t1 to t120."""
    proto = chain(120, lambda i: f"net/{'abc'[i // 40]}/n{i}")
    for at, node in enumerate(proto.graph.node):
        node.op_type = ["Neg", "Abs", "Relu"][at // 40]
    return gl.load(proto)


def cards(diagram, kind="group"):
    return {words(card).split()[0]: card for card in elements(diagram, kind)}


def fill(element):
    return next(shape.get("fill") for shape in element.iter() if shape.get("fill") in palette.TINTS)


def legend_fill(diagram, text):
    return re.search(rf'fill="(#\w+)"[^>]*/><text[^>]*>{text}<', diagram.svg)[1]


def test_numbers_stand_on_slots_and_weights_in_the_legends_colours():
    model = gl.load(parse("g (float[2] x) => (float[2] y) <float[2] w = {0, 2}> { h = Mul(x, w) y = Neg(h) }"))
    diagram = model.draw(color=pd.Series({"h": -4, "y": 4, "w": 0.5, "x": np.nan}, name="<b>mine"))
    slots = {slot.get("data-key"): slot for slot in elements(diagram, "slot")}
    assert [words(slots[key]).split()[-1] for key in "hywx"] == ["-4", "4", "0.5", "f32[2]"]
    assert [fill(slots[key]) for key in "hyw"] == [legend_fill(diagram, f"from {low}") for low in (-4, 2, 0)]
    assert "&lt;b&gt;mine" in diagram.svg


def test_a_folded_group_sums_up_its_tensors(layers):
    series = pd.Series(np.arange(1, 81), [f"t{i}" for i in range(1, 81)])
    found = cards(layers.draw(color=series))
    assert f"max 80 \u00b7 mean 60.5 \u00b7 sum {sum(range(41, 81)):,}" in words(found["b"])
    assert "max" not in words(found["c"]) and len({fill(found[name]) for name in "abc"}) == 3


def test_a_group_shows_its_own_value_and_not_its_parts_again(layers):
    series = pd.Series({"": 1000, "net.a": 7, "net/b": 30, "t41": 500, "t81": 2})
    found = cards(layers.draw(color=series))
    assert " 7 " in words(found["a"]) and " 30 " in words(found["b"]) and "2 in t81" in words(found["c"])
    assert "7 for all of net.a" in layers.draw("t3", color=series).svg
    assert "1,000" not in layers.draw("t100", color=series).svg


def test_categories(layers):
    series = pd.Series({"net/a": "npu", "t41": "cpu", "t42": "cpu", "t43": "npu"})
    found = cards(diagram := layers.draw(color=series))
    assert "2 \u00d7 cpu \u00b7 1 \u00d7 npu" in words(found["b"])
    assert [fill(found["a"]), fill(found["b"])] == [legend_fill(diagram, name) for name in ("npu", "cpu")]


@pytest.mark.parametrize(
    "values",
    [[True, False], [0, 0], [np.inf, -np.inf], [1e-300, 1e300], [-1.7e308, 1.7e308], ["a", 1], [" ", None], pd.array([1, None]), pd.Categorical([2, 1]), pd.to_timedelta([1, 2], "ms")],
)  # fmt: skip
def test_any_dtype_can_be_drawn_and_sorted(layers, values):
    explorer = gl.explore(layers, color=pd.Series(values, ["t1", "t2"], name="mine"))
    click(part(explorer, "tabs"), "tab table")
    click(table := part(explorer, "table"), "sort data")
    assert "mine" in part(explorer, "canvas").svg and "mine" in table.html and not table.error


def test_our_own_tables_serve_as_they_are():
    model = gl.example("attention")
    run = model.run()
    for series in (model.groups.parameters, run.stats["max"], model.profile().seconds, model.nodes.op):
        assert f">{series.name}<" in model.draw(color=series).svg
    assert "1.5" in words(cards(model.draw(color=pd.Series({"attention/split": 1.5})), "node")["Split"])


def test_unknown_keys_are_named_and_ambiguous_ones_raise(layers):
    with pytest.warns(UserWarning, match="2 keys of ms: 'nope' and 'gone'"):
        assert "nope" in layers.draw(color=pd.Series({"t1": 1, "nope": 2, "gone": 3}, name="ms")).svg
    with pytest.raises(gl.UnknownName, match="'0'"):
        layers.draw(color=pd.Series([1.0]))
    with pytest.raises(gl.GraphLensError, match="two values"):
        layers.draw(color=pd.Series({"t1": 1, "net/a/n0": 2}))
    with pytest.raises(gl.AmbiguousName):
        gl.example("seven_outputs").draw(color=pd.Series({"reshape_nop": 1}))
    both = gl.load(parse('g (float[2] s) => (float[2] y) { ["s/a"] h = Neg(s) ["s/b"] y = Abs(h) }'))
    with pytest.raises(gl.AmbiguousName, match="both a tensor and a group"):
        both.draw(color=pd.Series({"s": 1}))
    assert "for all of s" in both.draw(color=pd.Series({"s": 1}).rename_axis("group")).svg


def test_the_table_sorts_by_the_series_with_missing_values_last(layers):
    explorer = gl.explore(layers, color=pd.Series({"t5": 10, "t90": 9, "t7": -1}))
    click(part(explorer, "tabs"), "tab table")
    for expected in (["t7", "t90", "t5"], ["t5", "t90", "t7"]):
        click(table := part(explorer, "table"), "sort data")
        assert re.findall(r'title="(t\d+)">t', table.html)[:3] == expected


def test_values_follow_their_tensors_through_a_repair():
    explorer = gl.explore(gl.example("broken"), color=pd.Series({"y": 123.5}))
    click(part(explorer, "repair"), "preview", "apply")  # It drops a node, so the later ones get other ids.
    slots = elements(part(explorer, "canvas").picture.diagram, "slot")
    assert [slot.get("data-key") for slot in slots if "124" in words(slot)] == ["y"]


def test_left_to_right_each_edge_leaves_its_own_labelled_slot():
    model = gl.example("seven_outputs")
    diagram = model.draw(direction="LR")
    assert [words(slot) for slot in elements(diagram, "slot")] == [
        words(slot) for slot in elements(model.draw(), "slot")
    ]
    assert re.findall(r"n1:o1_(\d):e -> n(\d)", diagram.dot.source) == [(str(at), str(at + 2)) for at in range(7)]
    x = {slot.get("data-ref"): float(slot.find(".//{*}text").get("x")) for slot in elements(diagram, "slot")}
    assert x["0:0"] < x["1:0"] == x["1:6"] < x["2:0"]


@pytest.mark.parametrize(
    "arguments", [{"direction": "RL"}, {"color": "nope"}, {"color": "max"}, {"color": pd.Series()}]
)
def test_bad_arguments_are_refused_everywhere(layers, tmp_path, arguments):
    for call in (
        layers.draw,
        lambda **it: gl.explore(layers, **it),
        lambda **it: gl.report(layers, tmp_path / "r.html", **it),
    ):
        with pytest.raises(gl.GraphLensError):
            call(**arguments)
