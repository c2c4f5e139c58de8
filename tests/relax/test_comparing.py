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
def test_a_sound_module_agrees(compare, a, stage):
    result = compare(a, f"sound{stage}")
    assert result.first_divergence is None and result.agrees and result.outputs_agree


@PAIRS
def test_a_planted_weight_is_found(compare, load_module, a, stage):
    nodes = load_module(f"planted{stage}").nodes
    second_product = nodes.index[nodes.op.isin(["relax.matmul", "matmul1"])][-1]
    assert compare(a, f"planted{stage}").culprit.node == second_product
