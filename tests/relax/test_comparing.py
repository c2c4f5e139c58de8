import numpy as np
import pytest

import graphlens as gl
from samples import DATA

RECORDED = np.load(DATA / "relax/values.npz")


@pytest.fixture
def compare(load_module, relax_runtime):
    """The two inputs have one shape, and the importer gives the first the name of the second."""

    def compare(a, b):
        source = gl.load(DATA / "relax/source.onnxtxt") if a == "source" else load_module(a)
        runtimes = None if a == "source" else relax_runtime, relax_runtime
        return gl.compare(source, load_module(b), inputs=[RECORDED["in_0"], RECORDED["in_1"]], runtime=runtimes)

    return compare


PAIRS = pytest.mark.parametrize(
    ("a", "stage"),
    [("source", ""), ("source", "_fused"), ("sound", "_legalized"), ("sound", "_fused"), ("sound", "_kernels")],
)


@PAIRS
def test_a_sound_module_agrees_but_for_the_importers_names(compare, a, stage):
    result = compare(a, f"sound{stage}")
    assert result.first_divergence is None and result.agrees is result.outputs_agree is (a != "source")
    assert list(result.inputs.status[:2]) == (["renamed", "swapped"] if a == "source" else ["same", "same"])


@PAIRS
def test_a_planted_weight_is_found(compare, load_module, a, stage):
    nodes = load_module(f"planted{stage}").nodes
    second_product = nodes.index[nodes.op.isin(["relax.matmul", "matmul1"])][-1]
    result = compare(a, f"planted{stage}")
    assert result.culprit.node == second_product and "at [1, 0] is 1.74, and -0.26 in a" in result.culprit.explanation


@pytest.mark.parametrize(
    ("a", "stage", "counterpart"),
    [("source", "_fused", "product"), ("source", "_kernels", "hidden"), ("sound", "_kernels", "lv3")],
)
def test_a_fused_culprit_is_set_against_what_it_computes(compare, a, stage, counterpart):
    result = compare(a, f"early{stage}")
    assert result.tensors.set_index("key_b").key_a[result.culprit.key] == counterpart
    assert "at [0, 0] is 2.35, and 0.35 in a" in result.culprit.explanation


def test_a_changed_weight_is_named_without_a_run(load_module):
    for name, expected in {"sound": [], "planted": [(1, 0)]}.items():
        changes = gl.compare(DATA / "relax/source.onnxtxt", load_module(name)).changes
        assert list(changes.element[changes.what == "weight"]) == expected


def test_a_module_without_its_weights_gets_the_source_s(compare):
    result = compare("source", "detached")
    assert "no divergence in 8" in repr(result) and list(result.inputs.name_b[:2]) == ["x_1", "x_1_1"]
