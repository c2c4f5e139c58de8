"""GreedySearch finds the inputs and outputs of its decoder by name."""

import numpy as np
import pytest

import graphlens as gl
from samples import parse, run_directly, same

FEEDS = {"input_ids": np.array([[0, 1]], np.int32), "max_length": np.array([6], np.int32)}


def greedy_search(before=""):
    proto = parse(
        f"""g (int32[B,S] input_ids, int32[1] max_length) => (int32[B,L] sequences) {{
            {before}
            sequences = com.microsoft.GreedySearch(input_ids, max_length) <eos_token_id = 3, pad_token_id = 3,
                decoder = gpt (
                    int32[b,s] input_ids, int32[b,s] position_ids, int32[b,t] attention_mask, float[2,b,1,p,2] past_0
                ) => (float[b,s,4] logits, float[2,b,1,p,2] present_0)
                <float[4,4] next = {{0,1,0,0, 0,0,1,0, 1,0,0,0, 1,0,0,0}}> {{
                    logits = Gather(next, input_ids)
                    present_0 = Identity(past_0)
                }}>
        }}"""
    )
    proto.opset_import.add(domain="com.microsoft", version=1)
    return proto


@pytest.fixture(scope="module")
def expected():
    return run_directly(greedy_search(), FEEDS)[0]


def test_the_prescribed_names_are_no_fault_and_keep_their_own_types():
    model = gl.load(greedy_search())
    assert model.check().empty
    assert list(model.tensors.query("name == 'input_ids'")["shape"]) == [("B", "S"), ("b", "s")]


@pytest.mark.parametrize("before", ["", "logits = Neg(max_length)"])
def test_a_run_a_repair_and_a_part_give_onnxruntimes_result(before, expected, tmp_path):
    model = gl.load(greedy_search(before))
    run = model.run(FEEDS)
    same(run["sequences"], expected)
    for result in (model.fix(), model.extract("sequences", run=run)):
        result.save(tmp_path / "m.onnx", overwrite=True)
        same(run_directly(tmp_path / "m.onnx", FEEDS)[0], expected)


@pytest.mark.parametrize("name", ["position_ids", "logits"])
def test_renaming_a_prescribed_name_is_refused(name):
    with pytest.raises(gl.GraphLensError, match=f"'{name}' must keep its name"):
        gl.load(greedy_search()).rename({name: "other"})
