"""What the explorer sends to the browser, checked without one."""

import gc
import importlib.util
import json
import re
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from IPython.core.interactiveshell import InteractiveShell

import graphlens as gl
from components import click, code_of, evaluate, part, settled
from lab import until
from needs import environment, unavailable
from samples import DATA, chain, elements, floats, parse, run_directly, words


def sent(explorer):
    return len(json.dumps({name: value for name, value in explorer.get_state().items() if name[0] != "_"}))


def test_what_is_sent_does_not_grow_with_the_model_or_the_tensor():
    sizes = []
    for count, width in [(3000, 10_000), (20_000, 1_000_000)]:
        model = gl.load(chain(count, width=width))
        explorer = gl.explore(model, model.run(only=["t1"]))
        click(part(explorer, "tabs"), "tab table")
        click(part(explorer, "picker"), "search t")
        explorer.select("t1")
        assert "gl-stats" in part(explorer, "value").html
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
    assert "<svg" in explorer._repr_mimebundle_()[0]["image/svg+xml"]


def test_a_click_on_the_model_from_before_a_repair_picks_nothing():
    explorer = gl.explore(gl.example("broken"))
    message = {"kind": "canvas", "action": "pick", "value": "3:0", "revision": explorer.revision}
    click(part(explorer, "repair"), "preview", "apply")  # It drops a node, so the later ones get other ids.
    explorer._receive(None, message, None)
    assert explorer.selection is None
    explorer._receive(None, message | {"revision": explorer.revision}, None)
    assert explorer.selection.node == 3


def test_a_folded_group_carries_the_badge_of_a_collision_inside():
    proto = chain(200, lambda i: f"s{i // 20}/n{i}")
    proto.graph.node[71].name = proto.graph.node[70].name
    groups = map(words, elements(part(gl.explore(proto), "canvas").picture.diagram, "group"))
    assert [text.split()[0] for text in groups if "! 2 with a name problem" in text] == ["s"]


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
    click(part(explorer, "toolbar"), "run")
    until(lambda: explorer.run or part(explorer, "notice").html, 120)
    assert explorer.run and explorer.model.outputs.key[0] in explorer.run, part(explorer, "notice").html


@pytest.mark.parametrize(
    ("body", "first", "reaches"),
    [
        ("r = Sqrt(x) safe = Where(keep, r, x) y = Sqrt(safe)", "y", True),
        ("r = Sqrt(x) y = Where(keep, x, r)", "r", True),
        ("r = Sqrt(x) n = Neg(x) l = Log(n) y = Where(keep, r, n)", "r", False),
        ("r = Sqrt(x) n = Neg(x) l = Log(n) both = Where(keep, r, l) y = Where(keep, l, both)", "l", True),
        ("r = Sqrt(x) l = Log(x) y = Where(keep, r, l)", "l", True),
        ("r = Sqrt(x) y = Loop(two, , r) <body = b (int64 i, bool go, float[2] a) => (bool go, float[2] l) { s = Where(keep, x, a) l = Log(s) }>", "r", True),
        ("r = Sqrt(x) y = Loop(two, , r) <body = b (int64 i, bool go, float[2] a) => (bool go, float[2] l) { s = Where(keep, x, x) l = Log(s) }>", "l", True),
    ],
)  # fmt: skip
def test_first_nan_prefers_one_that_reaches_an_output(body, first, reaches):
    proto = parse(f"g (float[2] x) => (float[2] y) <bool[2] keep = {{0, 1}}, int64 two = {{2}}> {{ {body} }}")
    assert np.isnan(run_directly(proto, [floats(-1, 1)])[0]).any() == reaches
    model = gl.load(proto)
    explorer = gl.explore(model, model.run([floats(-1, 1)]))
    click(part(explorer, "toolbar"), "fault")
    assert explorer.selection.key == first and ("reaches no output" not in part(explorer, "notice").html) == reaches


@pytest.mark.parametrize(
    ("index", "only", "said"),
    [(0, None, "No operator gives"), (0, "a", "Not checked: 2 tensors"), (9, None, "Not checked: 2 tensors")],
)
def test_first_nan_says_what_it_did_not_check(index, only, said):
    model = gl.load(parse("g (float[2] x, int64 i) => (float y) { a = Abs(x) b = Gather(a, i) y = Sqrt(b) }"))
    explorer = gl.explore(model, model.run([floats(1, 2), index], only=only))
    click(part(explorer, "toolbar"), "fault")
    assert re.findall("No operator gives|Not checked: 2 tensors", part(explorer, "notice").html) == [said]


def test_shown_code_gives_its_own_explorers_value_with_no_variables():
    texts = [f"g (float[1] x) => (float[1] y) {{ y = {op}(x) }}" for op in ("Neg", "Abs")]
    runs = [gl.load(parse(text)).run([floats(2)]) for text in texts]
    explorers = [gl.explore(parse(texts[0]), runs[0]), gl.explore(gl.compare(*runs))]
    for explorer in explorers:
        explorer.select("y")
    assert [evaluate(code_of(part(explorer, "value"))).tolist() for explorer in explorers] == [[-2], [2]]


def test_shown_code_follows_the_notebooks_variables(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell(user_ns={"model": gl.load(parse("g (float[1] x) => (float[1] y) { y = Neg(x) }"))})
    monkeypatch.setattr("graphlens.widgets.base.code.get_ipython", lambda: shell)
    shell.run_cell("import graphlens as lens; mine = model.run([[2.0]]); first = lens.explore(model, mine)")
    first = shell.user_ns["first"]
    first.select("y")
    assert code_of(part(first, "value")) == 'mine["y"]'
    shell.run_cell("mine = model.run([[5.0]])")
    assert shell.ev(code_of(part(first, "value"))).tolist() == [-2]


def test_the_code_for_a_repair_writes_the_file_that_save_did(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    explorer, _ = gl.explore(gl.example("broken").path), gl.explore(gl.example("attention"))
    panel = part(explorer, "repair")
    click(part(explorer, "tabs"), "tab problems")
    click(panel, "preview", "choose 0=0", "apply")
    explorer.select("y")
    click(part(explorer, "inspector"), "rename")
    click(panel, "type name=result", "rename", "apply", "save")
    saved = tmp_path / "broken.fixed.onnx"
    assert run_directly(saved, [floats(-3, -1, 1, 2)], ["result"])[0].shape == (4,)
    by_clicks = saved.rename("by_clicks.onnx")
    exec(code_of(panel), {})
    assert saved.read_bytes() == by_clicks.read_bytes()


@pytest.mark.parametrize("blank", ["", "  ", " .onnx"])
def test_blank_names_are_refused(monkeypatch, tmp_path, blank):
    monkeypatch.chdir(tmp_path)
    explorer = gl.explore(chain(2))
    explorer.select("t1")
    click(part(explorer, "inspector"), "rename")
    click(part(explorer, "repair"), f"type name={blank.removesuffix('.onnx')}", "rename")
    assert "cannot be blank" in part(explorer, "repair").html
    click(part(explorer, "repair"), "type name=u", "rename", "apply", f"type path={blank}", "save")
    assert "Type a name for the file" in part(explorer, "repair").html and not list(tmp_path.iterdir())


def test_a_closed_explorer_leaves_no_values_on_disk():
    model = gl.example("broken")
    explorer = gl.explore(model, model.run())
    folder = explorer.run._inner.store.folder
    explorer.select("x")
    code = code_of(part(explorer, "value"))
    click(part(explorer, "tabs"), "tab problems")
    click(part(explorer, "repair"), "preview", "apply", "undo", "preview", "apply")
    assert folder.exists()
    explorer.close()
    gc.collect()
    assert not folder.exists()
    with pytest.raises(gl.GraphLensError, match="is gone"):
        evaluate(code)


def test_the_colour_menu_and_the_model_tab_show_costs_and_measured_times():
    layers = " ".join(f'["l{i}/mm"] m{i} = MatMul(t{i}, w{i}) ["l{i}/act"] t{i + 1} = Relu(m{i})' for i in range(2))
    weights = f"float[4,2] w0 = {{{','.join('1' * 8)}}}, float[2,3] w1 = {{{','.join('1' * 6)}}}"
    explorer = gl.explore(parse(f"g (float[5,4] t0) => (float[5,3] t2) <{weights}> {{ {layers} }}"))
    toolbar, summary = part(explorer, "toolbar"), part(explorer, "model")
    assert "14 params" in summary.html and f"{5 * 4 * 2 + 5 * 2 * 3} MACs" in summary.html
    click(toolbar, "colour macs")
    assert "40 MACs" in part(explorer, "canvas").svg
    click(toolbar, "colour time")
    settled(explorer)
    assert " ms" in part(explorer, "canvas").svg and " ms" in summary.html, part(explorer, "notice").html


def test_the_model_tab_lists_the_parts_of_a_wrapper_that_holds_every_weight():
    header = "g (float[2] x) => (float[2] y) <float[2] a = {1, 2}, float[2] b = {3, 4}>"
    proto = parse(header + "{ h = Mul(x, a) i = Neg(h) j = Add(i, b) k = Abs(j) y = Relu(k) }")
    for node, scope in zip(
        proto.graph.node, ["/net/first", "/net/first", "/net/second", "/net/second", ""], strict=True
    ):
        node.name = f"{scope}/{node.op_type}"
    assert re.findall(r'Show it alone">(\w+)', part(gl.explore(proto), "model").html) == ["first", "second"]


def test_a_weight_with_three_channels_starts_as_heat_maps_and_an_input_as_an_image():
    proto = parse("g (float[3, 24, 24] x) => (float[3, 24, 24] y) { v = Cast<to=1>(w) y = Mul(x, v) }")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((3, 24, 24), np.float16), "w"))
    model = gl.load(proto)
    explorer, kinds = gl.explore(model, model.run()), {}
    for key in "xwv":
        explorer.select(key)
        kinds[key] = json.loads(part(explorer, "value").picture)["kind"]
    assert kinds == {"x": "rgb", "w": "tiles", "v": "tiles"}


def test_the_stored_output_is_a_small_picture_without_a_local_folder(tmp_path):
    onnx.save(chain(60), path := tmp_path / "a<b.onnx")
    explorer = gl.explore(path)
    explorer.select("t30")
    stored, _ = explorer._repr_mimebundle_()
    texts = [text.text for text in ElementTree.fromstring(stored["image/svg+xml"]).iterfind(".//{*}text")]
    assert "t30" in texts and "t3" not in texts and texts[-1].startswith("a<b.onnx")
    assert str(tmp_path) not in json.dumps(stored) and len(json.dumps(stored)) < 12_000
