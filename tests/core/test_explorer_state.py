"""What the explorer sends to the browser, checked without one."""

import importlib.util
import json
import re

import ml_dtypes
import numpy as np
import pytest

import graphlens as gl
from graphlens.widgets.canvas import Canvas
from graphlens.widgets.grid import grid
from graphlens.widgets.picker import Picker
from graphlens.widgets.state import ExplorerState
from graphlens.widgets.value_view import ValueView
from lab import until
from needs import environment, unavailable
from samples import DATA, chain, elements, floats, parse, words


def sent(explorer):
    return len(json.dumps([part.get_state() for part in explorer._components]))


def cells(view):
    return re.findall(r'<td title="\[.*?>(.*?)</td>', view.html)


def test_what_is_sent_does_not_grow_with_the_model_or_the_tensor():
    sizes = []
    for count, width in [(3000, 100), (20_000, 100_000)]:
        model = gl.load(chain(count, width=width))
        explorer = gl.explore(model, model.run(only=["t1"]))
        explorer._tabs.actions["tab"]("table")
        explorer._picker.search("t")
        explorer.select("t1")
        assert len(cells(explorer._value_view)) == 48
        sizes.append(sent(explorer))
    assert sizes[1] < 1.5 * sizes[0]


def test_a_value_without_a_run():
    explorer = gl.explore(gl.example("broken"))
    assert explorer.selection is None and explorer.value is None
    explorer.selection = "bias#1:0"
    assert explorer.value.tolist() == [1, 2, 3, 4]
    explorer.select("y")
    with pytest.raises(gl.ValueUnavailable, match="no value yet"):
        _ = explorer.value
    with pytest.raises(gl.AmbiguousName):
        explorer.select("gate")
    assert explorer.selection.key == "y"
    assert "<svg" in explorer._repr_mimebundle_()["image/svg+xml"]


def test_occurrences_and_sequence_items_are_sliders():
    model = gl.load(
        parse("""g (int64 n, float[1] x) => (float[1] y) {
            y = Loop(n, , x) <body = b (int64 i, bool go, float[1] s) => (bool go, float[1] t) {
                t = Add(s, s) pair = SequenceConstruct(s, t) }> }""")
    )
    explorer = gl.explore(model, model.run([3, floats(1)]))
    explorer.select("pair")
    view = explorer._value_view
    view.actions["slide"]("occurrence=2")
    view.actions["slide"]("item=1")
    assert cells(view) == ["8"] and "iteration 2" in view.html and "occurrences(&#34;pair&#34;)[2][1]" in view.html
    assert [item.tolist() for item in explorer.value] == [[4], [8]]


@pytest.mark.parametrize(
    ("array", "texts"),
    [
        (np.array(2**63 - 1), ["9223372036854775807"]),
        (floats(np.nan, -np.inf, 1e-7), ["nan", "-inf", "1e-07"]),
        (np.array([1.5, -2], ml_dtypes.bfloat16), ["1.5", "-2"]),
        (np.array([-8, 7], ml_dtypes.int4), ["-8", "7"]),
        (np.array([[True], [False]]), ["True", "False"]),
        (np.array(["<a>", b"b"], object), ["'<a>'", "b'b'"]),
        (np.array([1 + 2j]), ["1+2j"]),
        (np.zeros((3, 0)), []),
    ],
)
def test_the_grid_spells_every_dtype(array, texts):
    assert [entry.text for _, row in grid(array, {}, 1).rows for entry in row] == texts


def test_no_part_overwrites_what_a_reloaded_page_restores_it_from():
    explorer = gl.explore(gl.example("attention"))
    for part in explorer._components:
        own = {name: value for name, value in part.get_state().items() if name.startswith(("_model_", "_view_"))}
        assert own == {name: part.trait_defaults(name) for name in own}


def test_the_parts_work_alone():
    model = gl.example("attention")
    view, canvas = ValueView(ExplorerState(model)), Canvas(model)
    Picker(model._network, view.show).submit("scale")
    assert cells(view) == ["2"]
    canvas._receive(None, {"action": "pick", "value": "3:0"}, None)
    assert canvas.selected == "3:0"
    canvas._receive(None, {"action": "toggle", "value": "99"}, None)
    assert canvas.error


def test_a_click_on_the_model_from_before_a_repair_picks_nothing():
    explorer = gl.explore(gl.example("broken"))
    click = {"action": "pick", "value": "3:0", "revision": explorer._canvas.revision}
    for action in ("preview", "apply"):  # It drops a node, so the later ones get other ids.
        explorer._repair_panel.actions[action]("")
    explorer._canvas._receive(None, click, None)
    assert explorer.selection is None
    explorer._canvas._receive(None, click | {"revision": explorer._canvas.revision}, None)
    assert explorer.selection.node == 3


def test_a_folded_group_carries_the_badge_of_a_collision_inside():
    proto = chain(200, lambda i: f"s{i // 20}/n{i}")
    proto.graph.node[71].name = proto.graph.node[70].name
    groups = map(words, elements(gl.explore(proto)._canvas.picture.diagram, "group"))
    assert [text.split()[0] for text in groups if "! 2 with a name problem" in text] == ["s3"]


@pytest.mark.parametrize(
    ("path", "runtime"),
    [
        ("tflite/split7/model.tflite", None),
        ("circle/tico_split7/model.circle", "tico"),
        ("tensorflow/frozen_split_bn/model.pb", "tensorflow"),
    ],
)
def test_the_run_button_reaches_other_runtimes(path, runtime):
    if not runtime and not importlib.util.find_spec("ai_edge_litert"):
        unavailable("LiteRT is not installed")
    explorer = gl.explore(DATA / path, python=runtime and environment(runtime))
    explorer._toolbar.actions["run"]("")
    until(lambda: explorer.run or explorer._notice.html, 120)
    assert explorer.run and explorer.model.outputs.key[0] in explorer.run, explorer._notice.html
