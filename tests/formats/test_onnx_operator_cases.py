"""onnx's own operator cases. All of them load; GRAPHLENS_ALL_CASES=1 also runs them all, not only a sample."""

import os
import random
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import graphlens as gl
from samples import run_directly

SAMPLE = 40
ALWAYS = (
    "test_attention_4d_causal_fp16",
    "test_attention_4d_gqa_with_past_and_present_fp16",
    "test_if",
    "test_loop",
    "test_scan",
    "test_range",
    "test_optional_get",
    "test_sequence_insert",
)


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        return sorted(collect_testcases(None), key=lambda case: case.name)


def plain(value):
    if isinstance(value, list):
        return [plain(item) for item in value]
    return (
        onnx.numpy_helper.to_array(value)
        if isinstance(value, onnx.TensorProto)
        else value
        if value is None
        else np.asarray(value)
    )


def agrees(actual, expected, case):
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(agrees(*pair, case) for pair in zip(actual, expected, strict=True))
    if expected is None or actual is None:
        return actual is expected
    if expected.dtype.kind in "OU":
        return actual.tolist() == expected.tolist()
    return (actual.shape, actual.dtype) == (expected.shape, expected.dtype) and np.allclose(
        actual.astype(np.complex128), expected.astype(np.complex128), case.rtol, case.atol, equal_nan=True
    )


def test_tables_agree_with_the_protobuf(cases):
    assert len(cases) > 1500
    for case in cases:
        model, graph = gl.load(case.model), case.model.graph
        listed = model.nodes.query("graph == 0").dropna(subset="file_index")
        assert list(listed.op) == [node.op_type for node in graph.node], case.name
        protos = list(zip(listed.index, graph.node, strict=True))
        tensors, edges = model.tensors, model.edges
        defined = {(number, slot, name) for number, node in protos for slot, name in enumerate(node.output) if name}
        assert {
            row for row in zip(tensors.node, tensors.slot, tensors.name, strict=True) if row[0] in listed.index
        } == defined
        read = {(number, slot, name) for number, node in protos for slot, name in enumerate(node.input) if name}
        assert {
            row for row in zip(edges.consumer, edges.input_slot, edges.key, strict=True) if row[0] in listed.index
        } == read
        assert list(model.inputs.key) == [port.name for port in graph.input], case.name
        assert list(model.outputs.key) == [port.name for port in graph.output], case.name


def test_outputs_are_right_wherever_onnxruntimes_are(cases):
    if not os.environ.get("GRAPHLENS_ALL_CASES"):
        cases = random.Random(0).sample(cases, SAMPLE) + [case for case in cases if case.name.startswith(ALWAYS)]
    checked, wrong = 0, []
    for case in cases:
        inputs, expected = map(plain, map(list, case.data_sets[0]))
        try:
            if not agrees(run_directly(case.model, inputs), expected, case):
                continue
        except Exception:  # onnxruntime lacks the operator, the opset or the dtype.
            continue
        checked += 1
        model = gl.load(case.model)
        try:
            run = model.run(inputs)
            assert agrees([run[key] for key in model.outputs.key], expected, case)
        except (gl.GraphLensError, AssertionError) as error:
            wrong.append((case.name, str(error)[:300]))
    print(f"{checked} of {len(cases)} cases pass in onnxruntime")
    assert not wrong
    assert checked > len(cases) / 2
