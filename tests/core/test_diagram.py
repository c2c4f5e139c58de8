import re
import subprocess
from pathlib import Path

import onnx
import pytest

import graphlens as gl
from graphlens.diagram import layout
from needs import hub_model, program
from samples import DATA, chain, elements, onnx_fixture, parse, slot_keys, words

AWKWARD = [
    'a"b',
    "<b>&amp;&lt;",
    "\\N \\G \\",
    "two\nlines",
    "入力",
    "طبقة",
    "]]> {x|y}",
    "a:b:s",
    " ",
    "$x$",
    "\x07",
    "n" * 30_000,
]


def boxes(diagram):
    return len(elements(diagram, "node")) + len(elements(diagram, "group"))


def edges(diagram):
    return re.findall(r"(\S+) -> (\S+)", diagram.dot.source)


@pytest.fixture(params=["system", "bundled"])
def engine(request, monkeypatch):
    if request.param == "system":
        program("dot")
    else:
        monkeypatch.setenv("PATH", "")


def test_every_file_type_with_either_graphviz(engine, tmp_path):
    diagram = gl.example("attention").draw()
    for suffix, start in {"svg": b"<svg", "PNG": b"\x89PNG", "pdf": b"%PDF", "dot": b"digraph"}.items():
        diagram.save(tmp_path / f"d.{suffix}")
        assert (tmp_path / f"d.{suffix}").read_bytes().startswith(start)
    for name, message in {"d.svg": "exists", "d.bmp": ".png"}.items():
        with pytest.raises(gl.GraphLensError, match=message):
            diagram.save(tmp_path / name)


def test_awkward_names_stay_text(engine):
    proto = chain(len(AWKWARD) + 1)
    for before, after, name in zip(proto.graph.node, proto.graph.node[1:], AWKWARD, strict=False):
        before.name = before.output[0] = after.input[0] = name
    diagram = gl.load(proto).draw()
    labels = {slot.get("data-key"): words(slot) for slot in elements(diagram, "slot")}
    assert set(AWKWARD) - set(labels) == {"\x07"}  # XML cannot hold it.
    for name in ['a"b', "\\N \\G \\", "入力", "]]> {x|y}", "$x$", "<b>&amp;&lt;"]:
        assert labels[name] == f"0 {name} f32[4]"
    assert labels["two\nlines"] == "0 two\\nlines f32[4]"


def test_each_edge_leaves_its_own_slot_and_positions_show():
    diagram = gl.load(DATA / "tvm/split_reordered/v0.16/graph.json").draw()
    assert [edge for edge in edges(diagram) if edge[1][0] == "r"] == [
        ("n1:o1_2:s", "r0_0"),
        ("n1:o1_0:s", "r0_1"),
        ("n1:o1_1:s", "r0_2"),
    ]
    assert [words(slot) for slot in elements(diagram, "slot")][1:] == [f"{i} split f32[{i + 1},2]" for i in range(3)]
    assert {"Input 0", "Output 2"} <= {" ".join(words(card).split()[:2]) for card in elements(diagram, "node")}


def test_operand_order_weights_and_small_constants():
    diagram = gl.load(
        parse("g (float[2] a, float[2] b) => (float[2] y) <float[2] k = {1.5, 2}> { d = Sub(b, a) y = Div(k, d) }")
    ).draw()
    assert {("n1", "n3:i0:n"), ("n0", "n3:i1:n")} <= set(edges(diagram))
    assert [(row.get("data-key"), words(row)) for row in elements(diagram, "weight")] == [("k", "0: k = [1.5, 2]")]


def test_undecided_and_dangling_uses_are_marked():
    assert gl.load(onnx_fixture("non_ssa_e")).draw().dot.source.count("style=dashed") == 4
    assert "not defined" in gl.load(onnx_fixture("dangling_reference_a")).draw().svg


def test_a_run_fills_in_shapes():
    model = gl.example("attention")
    diagram = model.draw(run=gl.example("attention").run(dims={"tokens": 5}))
    assert "0 weights f32[5,5]" in map(words, elements(diagram, "slot"))
    with pytest.raises(gl.GraphLensError, match="another model"):
        gl.example("seven_outputs").draw(run=model.run())


def test_focus_marks_what_crosses_its_edge():
    diagram = gl.load(chain(20)).draw("t10", radius=1)
    assert slot_keys(diagram) == {"t9", "t10", "t11"}
    assert [words(stub) for stub in elements(diagram, "stub")] == ["from t8"]
    assert "to 1 elsewhere" in diagram.svg


def test_a_closed_subgraph_is_marked_and_opens():
    proto = chain(100)
    branch = "b () => (float[4] {0}) {{ {0} = Abs(t50) }}"
    extra = parse(
        f"g (bool c) => (y) {{ y = If(c) <then_branch = {branch.format('p')}, else_branch = {branch.format('q')}> }}"
    )
    proto.graph.MergeFrom(extra.graph)
    model = gl.load(proto)
    assert [words(row) for row in elements(model.draw("y"), "body")] == ["then_branch 1 op [+]", "else_branch 1 op [+]"]
    assert {"p", "q"} & slot_keys(model.draw(expand=1)) == {"p"}


@pytest.mark.parametrize(
    "name", [lambda i: "", lambda i: f"one/n{i}", lambda i: f"s{i // 2}/n{i}", lambda i: "d/" * (i % 90) + str(i)]
)
def test_any_tensor_of_a_large_model_shows_within_the_budget(name):
    model = gl.load(chain(5000, name))
    assert boxes(model.draw()) <= 50
    assert boxes(model.draw(expand=True)) <= 200
    wanted = [f"t{i}" for i in range(7, 5000, 450)]
    diagram = model.draw(expand=wanted)
    assert wanted[-1] in slot_keys(diagram) and boxes(diagram) <= 200


def test_folded_groups_account_for_every_node():
    counts = [re.search(r"([\d,]+) ops", words(group))[1] for group in elements(gl.load(chain(5000)).draw(), "group")]
    assert sum(int(count.replace(",", "")) for count in counts) == 5000


def test_a_node_with_hundreds_of_slots():
    names = ", ".join(f"s{i}" for i in range(400))
    ports = names.replace("s", "float[1] s")
    model = gl.load(
        parse(
            f"g (float[400] x) => (float[400] y, {ports}) {{ {names} = Split<num_outputs = 400>(x) y = Concat<axis = 0>({names}) }}"
        )
    )
    assert "384 more" in model.draw().svg and boxes(model.draw()) < 40
    assert any(words(slot).startswith("321 s321 f32[1] output 322") for slot in elements(model.draw("s321"), "slot"))


def test_minilm_folds_by_scope_and_sets_shape_arithmetic_aside():
    model = gl.load(hub_model("minilm"))
    titles = [words(group).split()[0] for group in elements(model.draw(), "group")]
    assert {"embeddings", "layer"} <= set(titles) and "layer \u00d7 6" in model.draw().svg
    layer, shape = "encoder/layer.2", "/encoder/layer.2/attention/self/Shape_output_0"
    opened = model.draw(expand=layer)
    assert "/encoder/layer.2/attention/self/Softmax_output_0" in slot_keys(opened)
    assert shape not in slot_keys(opened) and "shape arithmetic" in opened.svg
    assert shape in slot_keys(model.draw(expand=f"{layer}/attention/self", shapes=True))
    assert shape in slot_keys(model.draw(shape))
    with pytest.raises(gl.UnknownName, match="'embeddings'"):
        model.draw(expand="decoder")


def test_runs_are_labelled_by_what_they_hold():
    diagram = gl.load(Path(onnx.__file__).parent / "backend/test/data/light/light_inception_v2.onnx").draw()
    labels = [words(group) for group in elements(diagram, "group")]
    assert len(labels) <= 12 and labels[0].startswith("conv1 .. conv2 3 Conv")


def test_a_layout_that_runs_long_gives_way_to_a_coarser_view(monkeypatch):
    real = subprocess.run

    def slow_when_large(command, input, timeout, **options):
        return real(command, input=input, timeout=1e-4 if input.count(b"->") > 60 else timeout, **options)

    model = gl.load(chain(150, lambda i: f"s{i // 30}/n{i}"))
    assert boxes(model.draw(expand=True)) > 150
    monkeypatch.setattr(layout.subprocess, "run", slow_when_large)
    assert 0 < boxes(model.draw(expand=True)) < 60


def test_a_scope_that_holds_nearly_everything_starts_open():
    assert len(slot_keys(gl.load(chain(64, lambda i: f"net/n{i}")).draw())) == 65


def test_a_node_lists_its_inputs_in_order():
    steps = " ".join(f"h{i + 1} = Neg(h{i})" for i in range(16))
    header = "g (bool[2] far, float[2] h0) => (float[2] y, float[2] z) <float one = {1}>"
    model = gl.load(parse(f"{header} {{ z = Where(far, h0, h0) {steps} y = Where(far, one, h16) }}"))
    assert any(re.search("0: from far.* 1: one", words(node)) for node in elements(model.draw(), "node"))
