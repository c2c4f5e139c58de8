"""Shape inference runs on demand, in a child process, and gives what one plain call of onnx gives."""

import subprocess
import sys

import onnx
import psutil
import pytest

import graphlens as gl
from graphlens.formats.onnx.dtypes import described
from graphlens.formats.onnx.inference import pieces, process
from samples import chain, parse

BRANCHES = """
g (float[n,6] x, bool c) => (float[?,?] y) <int64[1] two = {2}, int64[1] zero = {0}, int64[1] three = {3}> {
    s = Shape(x)
    rows = Gather(s, zero)
    found = NonZero(x)
    a = If(c) <then_branch = t1 () => (p1) { p1 = Neg(x) }, else_branch = e1 () => (q1) { q1 = Abs(x) }>
    target = Concat <axis = 0> (rows, two, three)
    k = Constant <value = int64[2] {3, 4}> ()
    b = If(c) <then_branch = t2 () => (p2) { p2 = Neg(found) }, else_branch = e2 () => (q2) { q2 = Abs(found) }>
    cube = Reshape(a, target)
    d = If(c) <then_branch = t3 () => (p3) { p3 = NonZero(a) }, else_branch = e3 () => (q3) { q3 = NonZero(x) }>
    filled = ConstantOfShape(k)
    e = If(c) <then_branch = t4 () => (p4) { p4 = Neg(cube) }, else_branch = e4 () => (q4) { q4 = Abs(cube) }>
    other = NonZero(e)
    y = Relu(a)
}"""


@pytest.fixture
def passes(monkeypatch):
    """Lists the models that are sent to inference, from now on."""
    sent, send = [], process.Request.__init__

    def counting(self, model, **options):
        sent.append(model)
        send(self, model, **options)

    monkeypatch.setattr(process.Request, "__init__", counting)
    return sent


def inferred_by_onnx(proto):
    graph = onnx.shape_inference.infer_shapes(proto, data_prop=True).graph
    graphs = [graph, *(attribute.g for node in graph.node for attribute in node.attribute)]
    return {info.name: described(info.type) for each in graphs for info in (*each.value_info, *each.output)}


def test_inference_waits_until_a_type_is_read_and_serves_check_too(passes):
    model = gl.load(onnx.shape_inference.infer_shapes(chain(3)))
    assert len(model.nodes) == 4 and len(model.edges) == 3 and not passes
    assert model.tensor("t2").shape == (4,)
    assert model.check().empty and model.draw() and len(passes) == 1


@pytest.mark.parametrize("before", ["", "q = local.Unknown(x)"], ids=["standard", "after an unknown operator"])
@pytest.mark.parametrize("annotation", ["float[3] t", "int64[2] t", "float[3] x"])
def test_a_wrong_annotation_is_found_although_types_believe_it(before, annotation):
    model = gl.load(parse(f"g (float[2] x) => (float[?] y) <{annotation}> {{ {before} t = Neg(x) y = Neg(t) }}"))
    assert list(model.check().rule) == ["stale_value_info"]


@pytest.mark.parametrize("subgraphs_per_piece", [2, 200])
def test_types_are_those_of_onnx_whole_or_in_pieces(monkeypatch, passes, subgraphs_per_piece):
    monkeypatch.setattr(pieces, "SUBGRAPHS_PER_PIECE", subgraphs_per_piece)
    expected, document = inferred_by_onnx(parse(BRANCHES)), gl.load(parse(BRANCHES))._inner.document
    types, network = document.types.annotated(), document.network
    assert (expected["cube"][1], expected["filled"][1]) == (("n", 2, 3), (3, 4))
    assert {name: types.described(network.ref(name)) for name in expected} == expected
    assert len(passes) == (5 if subgraphs_per_piece == 2 else 1)


def assert_unchecked(model):
    assert list(model.check().rule) == ["inference_failed"]
    assert (model.tensor("t1").dtype, model.tensor("t0").dtype) == (None, "float32")


def test_inference_that_runs_too_long_is_stopped(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(process, "TIME_LIMIT", 1e-6)
        patch.setattr(process, "_BYTES_PER_SECOND", float("inf"))
        assert_unchecked(gl.load(chain(20_000)))
    assert gl.load(chain(2)).tensor("t1").dtype == "float32"


def test_a_crash_of_inference_costs_only_the_types(monkeypatch):
    model, wait = gl.load(chain(20_000)), process.Request.result

    def crashing(self):
        psutil.Process(self._process.pid).kill()  # Its answer is too long for the pipe, so it cannot have finished.
        return wait(self)

    with monkeypatch.context() as patch:
        patch.setattr(process.Request, "result", crashing)
        assert_unchecked(model)
    assert gl.load(chain(2)).tensor("t1").dtype == "float32"


def test_the_process_ends_with_python():
    code = "import graphlens as gl, psutil\ngl.example('attention').tensors\nprint(psutil.Process().children()[0].pid)"
    done = subprocess.run([sys.executable, "-W", "error::ResourceWarning", "-c", code], capture_output=True, check=True)
    assert not psutil.pid_exists(int(done.stdout)) and not done.stderr
