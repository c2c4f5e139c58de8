"""A format needs nothing but a reader. Everything else works, or says what the format cannot do."""

import json

import numpy as np
import pytest

import graphlens as gl
from graphlens.formats import registry
from graphlens.formats.base import Format
from graphlens.graph.network import Network
from graphlens.graph.operators import OpTable
from graphlens.graph.records import Slot, Use
from samples import slot_keys


class Chain:
    """The document of {"chain": [op, ...]}: one input, one weight, and the operators in a row."""

    rules = ()

    def __init__(self, source):
        self.network, self.facts = Network(source.label, OpTable()), {}
        graph = self.network.add_graph("chain", "main")
        for kind, name in (("constant", "w"), ("input", "x")):
            last = self.network.add_node(graph, kind, kind, name, outputs={0: Slot(name, "float32", (2,))})
        graph.inputs.append(use := Use("x", (last.id, 0)))
        for op in source.json["chain"]:
            last = self.network.add_node(
                graph, "op", op, op, inputs={0: use, 1: Use("w", (0, 0))}, outputs={0: Slot(op)}
            )
            use = Use(op, (last.id, 0))
        graph.outputs.append(use)

    def constant(self, ref):
        return np.array([1, 2], np.float32)


@pytest.fixture
def model(monkeypatch, tmp_path):
    monkeypatch.setitem(registry.FORMATS, "chain", Format("chain", "Chain", ".json", lambda _: False, Chain, ()))
    (tmp_path / "model.json").write_text(json.dumps({"chain": ["a/b", "a_b"]}))
    return gl.load(tmp_path / "model.json", format="chain")


def test_it_is_listed_drawn_checked_compared_explored_and_reported(model, tmp_path):
    assert list(model.tensors.index) == ["w", "x", "a/b", "a_b"] and model.constant("w").tolist() == [1, 2]
    assert {"a/b", "a_b"} <= slot_keys(model.draw())
    assert model.check().empty and len(model.check("torch-fx")) == 1
    assert gl.compare(model, model).unmatched.empty
    np.savez(tmp_path / "values.npz", a_b=np.array([3, 4], np.float32))
    explorer = gl.explore(model, model.read_run(tmp_path / "values.npz"))
    explorer.select("a_b")
    assert explorer.value.tolist() == [3, 4]
    gl.report(model, tmp_path / "page.html")
    assert "model.json" in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda model: model.run(), "has no runtime"),
        (lambda model: model.fix("torch-fx"), "does not edit"),
        (lambda model: model.rename({"x": "y"}), "does not edit"),
        (lambda model: model.extract("a_b"), "cannot be cut out of Chain"),
        (lambda model: model.save(model.path.with_name("copy.json")), "Chain"),
    ],
)
def test_it_says_what_it_cannot_do(model, attempt, message):
    with pytest.raises(gl.GraphLensError, match=message):
        attempt(model)
