"""Live values. TensorFlow is slow to import, so one graph holds many traps and its run is shared."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import tensorboard

import graphlens as gl
import needs
from graphdefs import (
    BOOL,
    FIXTURES,
    FLOAT,
    SAVED_MODEL,
    STRING,
    call,
    const,
    floating,
    function,
    graph,
    in_tensorflow,
    node,
    placeholder,
    shape,
    values,
)  # fmt: skip
from samples import ROOT, floats, same, truth

X = floats(1, -2)


def run(model, inputs=None, **options):
    return model.run(inputs, python=needs.environment("tensorflow"), **options)


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)


def reason(run, ref):
    with pytest.raises(gl.ValueUnavailable) as caught:
        run[ref]
    return str(caught.value)


FROZEN = sorted(path.parent.name for path in FIXTURES.glob("*/model.pb"))


@pytest.fixture(scope="module")
def frozen():
    """All the frozen fixtures side by side in one graph, each in a scope of its own."""
    joined, feeds = graph(), {}
    for case in FROZEN:
        part = joined.FromString((FIXTURES / case / "model.pb").read_bytes())
        for member in part.node:
            member.name = f"{case}/{member.name}"
            member.input[:] = [re.sub(r"^\^?", rf"\g<0>{case}/", text) for text in member.input]
        joined.MergeFrom(part)
        feeds |= {f"{case}/{name}": values(FIXTURES / case)[name] for name in truth(FIXTURES / case)["feeds"]}
    model = gl.load(joined)
    return model, run(model, feeds)


@pytest.mark.parametrize("case", FROZEN)
def test_values_are_the_recorded_ones_and_the_rest_have_a_reason(frozen, case):
    model, result = frozen
    for name, value in values(FIXTURES / case).items():
        if name in ("bn:3", "bn:4", "bn:5"):  # Reserve spaces: their contents differ between kernels and runs.
            assert "uninitialised" in reason(result, f"{case}/{name}")
        else:
            close(result[f"{case}/{name}"], value)
    for name in truth(FIXTURES / case)["unreadable"]:
        if model.nodes.kind[model.tensor(f"{case}/{name}").node] == "op":
            in_loop = name.startswith(("while/", "Func/while/"))
            assert ("lowered loop" if in_loop else "not taken") in reason(result, f"{case}/{name}")


def test_the_body_of_a_while_has_no_values(frozen):
    assert "inside StatelessWhile" in reason(frozen[1], "while/Tanh")


def test_a_saved_model_shows_its_variables_and_the_inside_of_its_functions():
    model, expected = gl.load(SAVED_MODEL), values(SAVED_MODEL.parent)
    x, w = expected["sig/serving_default/in/x"], expected["w/Read/ReadVariableOp:0"]
    result = run(model, {"x": x})
    for key in ("best", "boxes", "scores"):
        close(result[key], expected[f"sig/serving_default/out/{key}"])
    same(result["w/Read/ReadVariableOp"], w)
    close(result["split:output:1"], (x @ w)[:, 2:4])
    same(result["TopKV2:indices:0"], expected["sig/serving_default/out/best"])
    assert "no input of this signature" in reason(result, "StatefulPartitionedCall:0")
    assert "handle" in reason(result, "w:0") and "StatefulPartitionedCall_2:0" not in result


@pytest.fixture(scope="module")
def traps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    path = const("path", STRING, string_val=[str(folder / "file").encode()])
    writer = function(
        "writer",
        path,
        node("write", "WriteFile", "path:output:0", "path:output:0"),
        floating("same", "Identity", "v"),
        returns="same:output:0",
        control_ret={"write": "write"},
    )
    branch = {"func": {"name": "writer"}}
    types = {"list": {"type": [FLOAT]}}
    model = gl.load(graph(
        placeholder(),
        floating("twin", "Neg", "x"), floating("twin", "Square", "x"), floating("reader", "Abs", "twin"),
        floating("waiter", "Abs", "x", "^twin"), floating("not legal", "Abs", "x"),
        const("sizes", 3, 1, int_val=[2]), node("random", "RandomUniform", "sizes", T={"type": 3}, dtype={"type": FLOAT}),
        floating("minus_random", "Neg", "random"),
        floating("log", "Log", "x"), floating("check", "CheckNumerics", "log", message={"s": b"bad log"}), floating("checked", "Neg", "check"),
        const("three", FLOAT, 3), floating("misfit", "AddV2", "x", "three"), node("custom", "MyOwnOp", "x"),
        path, node("write", "WriteFile", "path", "path"), floating("written", "Neg", "x", "^write"), call("writes", "writer", "x"),
        const("yes", BOOL, bool_val=[True]), node("if", "If", "yes", "x", Tcond={"type": BOOL}, Tin=types, Tout=types, then_branch=branch, else_branch=branch),
        call("first", "double", "x"), call("second", "double", "first"),
        const("text", STRING, string_val=[b"a\0"]), node("echo", "Identity", "text", T={"type": STRING}),
        node("brain", "Cast", "x", SrcT={"type": FLOAT}, DstT={"type": 14}),
        const("q", 11, 2, int_val=[-3, 4]), node("quantised", "Identity", "q", T={"type": 11}),
        node("pick", "Switch", "text", "yes", T={"type": STRING}),
        const("one", FLOAT, float_val=[1]), node("scale", "PlaceholderWithDefault", "one", dtype={"type": FLOAT}, shape={"shape": shape()}), floating("scaled", "Mul", "x", "scale"),
        node("empty", "VariableV2", dtype={"type": FLOAT}, shape={"shape": shape(2)}),
        node("state", "VariableV2", dtype={"type": FLOAT}, shape={"shape": shape(2)}), floating("set", "Assign", "state", "x"),
        floating("before", "Identity", "set"), floating("bump", "AssignAdd", "set", "x", "^negated"), floating("after", "AddV2", "bump", "keep"),
        floating("stacked", "Pack", "before", N={"i": 1}), floating("summed", "AddN", "stacked", N={"i": 1}), floating("negated", "Neg", "summed"),
        node("kept", "VariableV2", dtype={"type": FLOAT}, shape={"shape": shape(2)}), floating("keep", "Assign", "kept", "negated_x"), floating("negated_x", "Neg", "x"),
        floating("own", "Square", "x"), floating("view", "AddN", "own", N={"i": 1}), floating("minus_view", "Neg", "view"),
        const("row", 3, 1, int_val=[0]), const("ten", FLOAT, 1, float_val=[10]), floating("in_place", "InplaceAdd", "own", "row", "ten", "^minus_view"), floating("changed", "Neg", "in_place"),
        const("texts", STRING, 3, string_val=[b"\0", b"b\0\0"]), node("echoes", "Identity", "texts", T={"type": STRING}),
        node("words", "Placeholder", dtype={"type": STRING}, shape={"shape": shape(2)}), node("lengths", "StringLength", "words"),
        const("nowhere", STRING, string_val=[str(folder / "absent.txt").encode()]), node("load", "ReadFile", "nowhere"),
        floating("ouroboros", "Neg", "tail"), floating("tail", "Neg", "ouroboros"),
        functions=[writer, function("double", floating("sum", "AddV2", "v", "v"), returns="sum:z:0"), function("idle", floating("unused", "Neg", "v"), returns="unused:y:0")],
    ))  # fmt: skip
    return run(model, {"x": X, "scale": np.float32(3), "words": np.array([b"a\0", b"\0\0\0"], object)}), folder


def test_namesakes_keep_their_own_values_and_their_readers_have_none(traps):
    result, _ = traps
    same(result["twin#1:0"], -X)
    same(result["twin#2:0"], X * X)
    same(result["not legal"], abs(X))
    assert "several tensors" in reason(result, "reader") and "several nodes" in reason(result, "waiter")


def test_values_come_from_one_execution(traps):
    same(traps[0]["minus_random"], -traps[0]["random"])


def test_failing_nodes_are_named_and_upstream_values_stay(traps):
    result, _ = traps
    assert set(result.failures.name) == {"check", "misfit", "custom", "load"}
    same(result["log"], floats(0, np.nan))
    assert "bad log" in reason(result, "checked") and "graphlens_" not in "".join(result.failures.message)
    assert "cycle" in reason(result, "tail")


def test_no_file_is_written(traps):
    result, folder = traps
    assert not list(folder.iterdir())
    assert all("writes files" in reason(result, name) for name in ("written", "writes", "if"))


def branching_to(op, *others):
    """A model whose node "if" calls a function that has a node of this op."""
    body = function("body", node("effect", op, "v"), floating("same", "Identity", "v"), returns="same:output:0")
    types, branch = {"list": {"type": [FLOAT]}}, {"func": {"name": "body"}}
    choice = node("if", "If", "yes", "x", Tcond={"type": BOOL}, Tin=types, Tout=types, then_branch=branch, else_branch=branch)  # fmt: skip
    return gl.load(graph(placeholder(), const("yes", BOOL, bool_val=[True]), choice, *others, functions=[body]))


@pytest.mark.parametrize("op", ["WriteNewKindOfSummary", "CollectiveNewKind"])
def test_a_branch_with_a_side_effect_is_not_run_though_the_op_is_unknown(op):
    assert "so it is never run" in reason(run(branching_to(op), {"x": X}), "if")


def test_an_unknown_op_in_a_branch_costs_only_its_caller():
    result = run(branching_to("MyOwnOp", floating("minus", "Neg", "x")), {"x": X})
    assert list(result.failures.name) == ["if"] and "has no op 'MyOwnOp'" in reason(result, "if")
    same(result["minus"], -X)


def test_the_only_node_that_computes_is_named_when_it_fails():
    result = run(gl.load(graph(placeholder(), node("custom", "MyOwnOp", "x"))), {"x": X})
    assert list(result.failures.name) == ["custom"] and "has no op 'MyOwnOp'" in reason(result, "custom")


def test_a_function_has_a_value_for_each_call(traps):
    result, _ = traps
    same(np.stack(result.occurrences("sum")), np.stack([2 * X, 4 * X]))
    assert "2 times" in reason(result, "sum") and "nothing calls" in reason(result, "unused")


def test_unusual_dtypes_and_defaults(traps):
    result, _ = traps
    assert result["echo"].item() == result["pick:1"].item() == b"a\0" and "not taken" in reason(result, "pick:0")
    assert (result["brain"].dtype.name, result["brain"].tolist()) == ("bfloat16", [1, -2])
    same(result["quantised"], np.int8([-3, 4]))
    same(result["scaled"], 3 * X)


def test_memory_that_is_overwritten_or_never_written_has_no_value(traps):
    result, _ = traps
    assert "overwritten" in reason(result, "before") and "no stored value" in reason(result, "empty")
    same(result["after"], X)


def test_a_tensor_that_shares_overwritten_memory_never_shows_the_later_value(traps):
    result, _ = traps
    assert all("overwritten" in reason(result, name) for name in ("stacked", "summed", "own", "view"))
    same(result["negated"], -X[None])
    same(result["minus_view"], -X * X)
    same(result["changed"], floats(-11, -4))


def test_strings_keep_their_trailing_nuls(traps):
    result, _ = traps
    assert result["texts"].tolist() == result["echoes"].tolist() == [b"\0", b"b\0\0", b"b\0\0"]
    assert result["text"].item() == b"a\0" and result["lengths"].tolist() == [2, 3]


def test_a_failure_names_no_folder_of_this_machine(traps):
    result, folder = traps
    assert "absent.txt" in reason(result, "load") and folder.name not in reason(result, "load")


EXPORT = """
with tf.Graph().as_default(), v1.Session() as session:
    x = v1.placeholder(tf.float32, [2], name="x")
    w = v1.get_variable("w", initializer=[1.0, 1.0], use_resource=False)
    open("words.txt", "w").write("a\\nb\\n")
    table = tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer("words.txt", tf.string, -2, tf.int64, -1), -1)
    outputs = {"y": x * w, "index": table.lookup(tf.constant("b"))}
    session.run(w.assign([5.0, 7.0]))
    v1.saved_model.simple_save(session, "old", {"x": x}, outputs, v1.tables_initializer())

v1.disable_control_flow_v2()
with tf.Graph().as_default() as graph:
    x = v1.placeholder(tf.float32, [2], name="x")
    total = v1.assign(v1.get_variable("total", [2], use_resource=False), x)
    stacked = tf.stack([total], name="stacked")
    def body(i, carried):
        with tf.control_dependencies([carried]):
            added = v1.assign_add(total, x)
        with tf.control_dependencies([added]):
            return i + 1, -carried
    carried = v1.while_loop(lambda i, _: i < 3, body, [0, stacked], parallel_iterations=1)[1]
    with tf.control_dependencies([carried]):
        v1.cond(x[0] > 0, lambda: tf.add(total, x, name="taken"), lambda: tf.subtract(total, x, name="dead"))
    open("looped.pb", "wb").write(graph.as_graph_def().SerializeToString())
v1.enable_control_flow_v2()

count, offset = tf.Variable([10.0, 20.0]), tf.constant([0.5, 0.25])
@tf.function(input_signature=[tf.TensorSpec([2], name="x")], autograph=False)
def step(x):
    before = tf.identity(count, name="before")
    count.assign_add(x)
    return tf.add(count, offset, name="sum") + before

sys.path += sys.argv[1:]
from graphlens.formats.tensorflow.live import graph_of
concrete = step.get_concrete_function()
open("live.pb", "wb").write(graph_of(concrete).SerializeToString())
assert "ConcreteFunction" in [c.__name__ for c in type(concrete).__mro__]
print(json.dumps(concrete(tf.constant([1.0, -2.0])).numpy().tolist()))
"""


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    return folder, in_tensorflow(EXPORT, folder, ROOT, Path(tensorboard.__file__).parents[1])


def test_initialisers_do_not_overwrite_restored_weights(exported):
    result = run(gl.load(exported[0] / "old"), [X])
    same(result["y"], X * floats(5, 7))
    assert result["index"] == 1 and "would change a variable" in reason(result, "w/Assign")


def test_updates_in_a_lowered_loop_and_a_dead_branch_after_them(exported):
    result = run(gl.load(exported[0] / "looped.pb"), [X])
    same(result["cond/taken"], 5 * X)
    assert set(result.failures.name) <= {"total/read"}  # Nothing makes that read wait for the first assignment.
    assert "not taken" in reason(result, "cond/dead")
    assert all("overwritten" in reason(result, name) for name in ("stacked", "while/Enter_1"))


def test_a_concrete_function_brings_what_it_captured(exported):
    result = run(gl.load(exported[0] / "live.pb"), [X], only=["before", "sum", "Identity"])
    same(result["before"], floats(10, 20))
    same(result["sum"], floats(11.5, 18.25))
    assert result["Identity"].tolist() == exported[1]


@pytest.mark.skipif(find_spec("tensorflow") is not None, reason="TensorFlow is installed here")
def test_a_missing_runtime_gets_the_install_command():
    with pytest.raises(gl.GraphLensError, match="pip install tensorflow"):
        gl.load(SAVED_MODEL).run(python=sys.executable)
