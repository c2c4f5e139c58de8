"""Findings, lookups and repairs, with TensorFlow as the judge."""

import json

import numpy as np
import pytest

import graphlens as gl
from graphdefs import FIXTURES, SAVED_MODEL, call, floating, function, graph, halves, in_tensorflow, placeholder, values

NEG, SQUARE = floating("a", "Neg", "x"), floating("a", "Square", "x")
COLLIDE = FIXTURES / "collide_after_sanitising"


def colocated(name):
    return {"_class": {"list": {"s": [f"loc:@{name}".encode()]}}}


def with_x(*nodes, functions=()):
    return graph(placeholder(), *nodes, functions=functions)


# The graph, its one finding, the choices, and the repaired graph's values for x = [1, -2].
FAULTS = {
    "twins": (with_x(NEG, SQUARE), "dup_node_name", {}, {"a:0": [-1, 2], "a_1:0": [1, 4]}),
    "read twins": (with_x(NEG, SQUARE, floating("y", "Neg", "a")), "dup_node_name", {"node 3 input 0": "a#2:0"}, {"y:0": [-1, -4]}),
    "awaited twins": (with_x(NEG, SQUARE, floating("y", "Abs", "x", "^a")), "dup_node_name", {"node 3 after a": "a#2"}, {"y:0": [1, 2]}),
    "one twin has the slot": (with_x(NEG, *halves("a", "x"), floating("y", "Neg", "a:1")), "dup_node_name", {}, {"y:0": [2], "a_2:1": [-2]}),
    "twins in a function": (
        with_x(call("y", "f", "x"), functions=[function("f", floating("a", "Neg", "v"), floating("a", "Square", "v"), returns="a:y:0", control_ret={"a": "a"})]),
        "dup_node_name", {"graph 1 output 0": "a#4:0"}, {"y:0": [1, 4]},
    ),
    "illegal": (with_x(floating("_a b", "Neg", "x"), floating("y", "Neg", "_a b")), "illegal_node_name", {}, {"a_b_1:0": [-1, 2], "y:0": [1, -2]}),
    "node named like a tensor": (with_x(NEG, floating("a:0", "Square", "x"), floating("y", "Neg", "a:0")), "op_or_tensor", {"node 3 input 0": "a:0:0"}, {"y:0": [-1, -4], "a:0": [-1, 2]}),
    "tensor as control": (with_x(NEG, floating("y", "Abs", "x", "^a:0")), "op_or_tensor", {}, {"y:0": [1, 2]}),
    "slot": (with_x(*halves("s", "x"), floating("y", "Neg", "s:2")), "missing_slot", {"node 3 input 0": "s:1"}, {"y:0": [2]}),
    "node": (with_x(NEG, floating("y", "Neg", "A", "^A", **colocated("A"))), "dangling_reference", {"node 2 input 0": "a:0", "node 2 after A": "drop"}, {"y:0": [1, -2]}),
    "colocation": (with_x(floating("y", "Neg", "x", **colocated("gone"))), "dangling_reference", {}, {"y:0": [-1, 2]}),
}  # fmt: skip
ASKED = ["top:1", "top:01", "top:-1", "top", "TOP:0", "top:2", "split:3", "output:0"]
JUDGE = """
def fetched(path, feeds, names):
    try:
        with tf.Graph().as_default() as graph, v1.Session() as session:
            tf.import_graph_def(v1.GraphDef.FromString(open(path, "rb").read()), name="")
            return {name: session.run(name, feeds).tolist() if feeds else found(graph, name) for name in names}
    except (ValueError, tf.errors.OpError):
        return "refused"

def found(graph, name):
    try:
        return graph.get_tensor_by_name(name).name
    except (KeyError, ValueError):
        return None

print(json.dumps({path: fetched(path, *job) for path, job in json.loads(sys.argv[1]).items()}))
"""


def renamed_everywhere():
    body = function(
        "f", floating("n", "Neg", "v"), floating("m", "Square", "n:y:0", "^n"), returns="m:y:0", control_ret={"n": "n"}
    )
    model = gl.load(
        with_x(
            *halves("s", "x"),
            floating("t", "Abs", "s:1", "^s", **colocated("s")),
            call("y", "f", "t"),
            functions=[body],
        )
    )
    return model.rename({"x:0": "in:0", "s:1": "parts", "v": "arg"}, nodes={"n": "minus", "m": "squared"})


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    """What TensorFlow makes of every file in this module, from one start."""
    folder, jobs = tmp_path_factory.mktemp("judged"), {}

    def submit(name, model, feeds, fetches):
        model.save(folder / name)
        jobs[name] = feeds, list(fetches)

    for case, (faulty, _, choices, expected) in FAULTS.items():
        submit(case, gl.load(faulty), {"x:0": [1, -2]}, ["y:0"] * ("y:0" in expected))
        submit(f"{case} fixed", gl.load(faulty).fix(choices=choices), {"x:0": [1, -2]}, expected)
    submit("renamed", renamed_everywhere(), {"in:0": [1, -2]}, ["parts:1", "y:0"])
    submit("lookups", gl.load(FIXTURES / "frozen_split_bn" / "model.pb"), {}, ASKED)
    repair = gl.load(COLLIDE / "model.pbtxt").fix("c-identifier", also="case_only_names")
    submit("collide", repair, {"x:0": values(COLLIDE)["x:0"].tolist()}, repair.model.tensors.name)
    return in_tensorflow(JUDGE, folder, json.dumps(jobs))


@pytest.mark.parametrize("case", FAULTS)
def test_one_cause_gives_one_finding_and_only_the_user_chooses(case):
    faulty, rule, choices, _ = FAULTS[case]
    model = gl.load(faulty)
    assert model.check()[["rule", "severity"]].values.tolist() == [[rule, "error"]]
    assert set(model.fix().unresolved.index) == set(choices)
    assert model.fix(choices=choices).model.check().empty
    assert model.lookup("x:0", "tensorflow", "input").index == (0 if "function" in case else None)


@pytest.mark.parametrize("case", FAULTS)
def test_tensorflow_refuses_the_fault_and_runs_the_repair(verdicts, case):
    assert verdicts[case] == "refused" and verdicts[f"{case} fixed"] == FAULTS[case][3]


def test_a_rename_reaches_every_mention(verdicts, tmp_path):
    assert verdicts["renamed"] == {"parts:1": [-2], "y:0": [4]}
    renamed_everywhere().save(tmp_path / "model.pbtxt")
    text = (tmp_path / "model.pbtxt").read_text()
    assert all(
        f'"{mention}"' in text for mention in ("loc:@parts", "^parts", "^minus", "minus:y:0", "squared:y:0", "arg")
    )


def test_each_repaired_name_finds_its_own_tensor(verdicts):
    original = gl.load(COLLIDE / "model.pb").tensors.name
    assert len(set(verdicts["collide"]) - set(original)) == 3
    for old, value in zip(original, verdicts["collide"].values(), strict=True):
        np.testing.assert_allclose(value, values(COLLIDE)[old], rtol=1e-6)


@pytest.mark.parametrize("name", ASKED)
def test_lookups_answer_as_tensorflow_does(verdicts, name):
    model, found = gl.load(FIXTURES / "frozen_split_bn" / "model.pb"), verdicts["lookups"][name]
    answer, outputs = model.lookup(name, "tensorflow"), list(model.outputs.name)
    assert (answer.tensor and answer.tensor.name) == found
    assert answer.index == (found and (outputs.index(found) if found in outputs else -1))


@pytest.mark.parametrize("case", ["read twins", "awaited twins"])
def test_neither_a_rename_nor_a_converter_settles_an_open_question(case):
    model = gl.load(FAULTS[case][0])
    with pytest.raises(gl.GraphLensError, match="would change"):
        model.rename(nodes={1: "b"})
    assert len(model.check("file-name")) == 1 and model.fix("file-name").changes.empty


def test_a_name_that_tensorflow_refuses_is_not_given():
    with pytest.raises(gl.GraphLensError, match="as in 'my_input'"):
        gl.load(with_x()).rename({"x": "my input"})


def test_a_signature_that_names_a_node_is_a_warning():
    data = (SAVED_MODEL / "saved_model.pb").read_bytes()
    bare = data.replace(b"\n\tembed_x:0", b"\n\x07embed_x\x10\x01")  # A repeated dtype field keeps the length.
    assert gl.load(bare, signature="embed").check()[["rule", "severity"]].values.tolist() == [
        ["op_or_tensor", "warning"]
    ]


@pytest.mark.parametrize("name", [b"embed_q:0", b"embed_x:7"])
def test_a_signature_that_leads_nowhere_is_not_said_to_stop_the_import(name):
    data = (SAVED_MODEL / "saved_model.pb").read_bytes().replace(b"\n\tembed_x:0", b"\n\t" + name)
    (message,) = gl.load(data, signature="embed").check().message
    assert "raises when that signature is used" in message and "refuses" not in message


def test_a_saved_model_is_not_edited():
    with pytest.raises(gl.GraphLensError, match=r"SavedModel.*gl\.load\(tf\.saved_model\.load"):
        gl.load(SAVED_MODEL).rename({"x": "y"})
