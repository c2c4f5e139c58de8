"""Random healthy models get collisions planted in them. The healthy model, run by onnxruntime, is the reference."""

import numpy as np
import onnx
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from onnx import helper

import graphlens as gl
from samples import floats, run_directly

OPSETS = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]


def port(name, code=onnx.TensorProto.FLOAT, shape=(2,)):
    return helper.make_tensor_value_info(name, code, shape)


class Builder:
    """Builds one program twice: with unique names, and with some results named after the value that they replace.

    A name is reused only by the last reader of its value, so that the faulty file still has exactly one meaning.
    """

    def __init__(self, data):
        self.draw, self.count, self.planted = data.draw, 0, set()
        self.functions = ([], [])

    def fresh(self):
        self.count += 1
        return f"v_{self.count}"  # As a repair would spell its new names.

    def body(self, value, depth, may_capture=True):
        """Nodes for both versions that compute a new value. A value is a pair of names, healthy and faulty."""
        nodes, names, is_own = ([], []), [], False
        for _ in range(self.draw(st.integers(1, 3))):
            kind = self.draw(st.sampled_from(["Sin", "Neg", "Add", "If", "Loop", "call"][: 6 if depth else 3]))
            result = (name := self.fresh(), value[1] if self.draw(st.booleans()) and (is_own or may_capture) else name)
            title = (name, self.draw(st.sampled_from([name, *names])))
            self.planted |= {pair[1] for pair in (result, title) if pair[0] != pair[1]}
            names.append(title[1])
            for version, (op, inputs, attributes) in enumerate(self.node(kind, value, depth)):
                nodes[version].append(helper.make_node(op, inputs, [result[version]], title[version], **attributes))
            value, is_own = result, True
        return nodes, value

    def node(self, kind, value, depth):
        if kind == "If":
            branches = {role: self.body(value, depth - 1) for role in ("then_branch", "else_branch")}
            flag = self.draw(st.sampled_from(["yes", "no"]))
            return [
                (
                    "If",
                    [flag],
                    {role: helper.make_graph(n[v], role, [], [port(r[v])]) for role, (n, r) in branches.items()},
                )
                for v in (0, 1)
            ]
        if kind == "Loop":
            state = (name := self.fresh(), self.draw(st.sampled_from([name, value[1]])))
            self.planted |= {state[1]} - {name}
            nodes, result = self.body(state, depth - 1)
            count, go = port(self.fresh(), onnx.TensorProto.INT64, ()), port(self.fresh(), onnx.TensorProto.BOOL, ())
            graphs = [
                helper.make_graph(nodes[v], "body", [count, go, port(state[v])], [go, port(result[v])]) for v in (0, 1)
            ]
            return [("Loop", ["two", "", value[v]], {"body": graphs[v]}) for v in (0, 1)]
        if kind == "call":
            name, parameter = f"F{self.fresh()}", self.fresh()
            nodes, result = self.body((parameter, parameter), depth - 1, may_capture=False)
            for v in (0, 1):
                body = [*constants(), *nodes[v]]
                self.functions[v].append(helper.make_function("local", name, [parameter], [result[v]], body, OPSETS))
            return [(name, [value[v]], {"domain": "local"}) for v in (0, 1)]
        return [(kind, [value[v]] * (2 if kind == "Add" else 1), {}) for v in (0, 1)]


def constants():
    values = {"yes": np.array(True), "no": np.array(False), "two": np.array(2)}
    return [
        helper.make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(v)) for name, v in values.items()
    ]


@settings(max_examples=80)
@given(data=st.data())
def test_planted_collisions_are_found_and_repaired(data, tmp_path_factory):
    builder = Builder(data)
    nodes, result = builder.body(("x", "x"), depth=2)
    assume(builder.planted)
    healthy, faulty = (
        helper.make_model(
            helper.make_graph([*constants(), *nodes[v]], "main", [port("x")], [port(result[v])]),
            functions=builder.functions[v], opset_imports=OPSETS, ir_version=10,
        )
        for v in (0, 1)
    )  # fmt: skip
    assert gl.load(healthy).check().empty
    model = gl.load(faulty)
    assert set(model.check().query("severity == 'error'").name) == builder.planted
    path = tmp_path_factory.mktemp("planted") / "fixed.onnx"
    model.fix().save(path)
    onnx.checker.check_model(path, full_check=True)
    np.testing.assert_array_equal(run_directly(path, {"x": floats(0.3, -2)}), run_directly(healthy, [floats(0.3, -2)]))
    assert gl.load(path).fix().changes.empty
