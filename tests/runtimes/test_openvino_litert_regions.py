"""Regions on OpenVINO and LiteRT, and overrides on LiteRT, against those runtimes driven without graphlens."""

import numpy as np
import pytest

import graphlens as gl
import needs
from flat import build, by_index, litert, make, require_litert, tensor, tflite
from graphlens.api.facade import unwrap
from graphlens.graph.region import region_of
from ir_text import ir
from samples import DATA, floats, same

XNNPACK = gl.Runtime("litert", delegate="xnnpack")


def replayed(model, outputs, feed, runtime=None):
    """The run of the region that computes `outputs` from `feed`, which is keyed by tensor."""
    inner = unwrap(model)
    feed = {inner.network.ref(key): value for key, value in feed.items()}
    return inner.run_region(region_of(inner.network, map(inner.network.ref, outputs), feed), feed, runtime)


def value(run, key):
    return run.value(run.network.ref(key))


def arithmetic(*more):
    """b = -x, c = b * w, d = c + x, and a SPLIT of x. `more` may compute `extra` and `after`."""
    require_litert()
    tensors = [tensor("x", [2]), tensor("w", [2], data=floats(2, 3)), *(tensor(name, [2]) for name in "bcd")]
    tensors += [tensor("axis", [], "INT32", np.zeros(1, np.int32)), tensor("low", [1]), tensor("high", [1])]
    tensors += [tensor("sum", [1]), tensor("extra", [2]), tensor("after", [2])]
    operators = [("NEG", [0], [2]), ("MUL", [2, 1], [3], make("MulOptions")), ("ADD", [3, 0], [4], make("AddOptions"))]
    operators += [
        ("SPLIT", [5, 0], [6, 7], make("SplitOptions", numSplits=2)),
        ("ADD", [6, 7], [8], make("AddOptions")),
    ]
    return gl.load(build(tensors[: 11 if more else 9], [*operators, *more], [0], [4, 8]))


@pytest.mark.parametrize("runtime", [None, XNNPACK], ids=["kernels", "xnnpack"])
def test_litert_overrides_a_result_a_constant_and_one_output_of_two(runtime):
    overrides = {"b": floats(10, 20), "w": floats(5, 7), "low": floats(100)}
    run = arithmetic().run([floats(1, 2)], overrides=overrides, runtime=runtime)
    assert [run[name].tolist() for name in ("b", "c", "d", "high", "sum")] == [
        [10, 20],
        [50, 140],
        [51, 142],
        [2],
        [102],
    ]


def test_an_override_stands_in_for_an_operator_that_litert_lacks():
    model = arithmetic(("Unheard", [0], [9]), ("NEG", [9], [10]))
    same(model.run([floats(1, 2)], overrides={"extra": floats(3, 4)})["after"], floats(-3, -4))


@pytest.mark.parametrize("runtime", [None, XNNPACK], ids=["kernels", "xnnpack"])
def test_litert_replays_regions_each_on_its_own_inputs_and_survives_one_that_fails(runtime):
    model = arithmetic(("Unheard", [0], [9]), ("NEG", [9], [10]))
    feed = {"x": floats(1, 2), "b": floats(10, 20), "w": floats(5, 7), "extra": floats(3, 4)}
    run = replayed(model, ["b", "c", "extra", "after"], feed, runtime)
    assert [value(run, name).tolist() for name in ("b", "c", "after")] == [[-1, -2], [50, 140], [-3, -4]]
    with pytest.raises(gl.ValueUnavailable, match="Unheard"):
        value(run, "extra")


@pytest.mark.parametrize("case", ["int8_conv", "while_if", "buffer_offset"])
def test_every_litert_operator_replays_exactly(case):
    interpreter, model = litert(tflite(case)), gl.load(tflite(case))
    whole, keys = model.run(), by_index(model)
    for detail in interpreter.get_input_details():
        interpreter.set_tensor(detail["index"], whole[keys[detail["index"]]])
    interpreter.invoke()
    kinds = {key: unwrap(model).network.nodes[model.tensor(key).node].kind for key in keys.values() if key in whole}
    feed = {key: whole[key] for key in kinds}
    outputs = {
        index: key for index, key in keys.items() if kinds.get(key) == "op" and model.tensor(key).output_positions
    }
    inner = {index: key for index, key in keys.items() if kinds.get(key) == "op"} if case != "while_if" else {}
    run = replayed(model, (outputs | inner).values(), feed)
    assert outputs
    for index, key in (outputs | inner).items():
        same(value(run, key), interpreter.get_tensor(index))


def test_openvino_replays_regions_each_on_its_own_inputs_and_survives_one_that_fails():
    needs.openvino()
    layers = [("Parameter", "", "x"), ("Parameter", "", "unfed"), ("Negative", "", "b", 0), ("Multiply", "", "c", 2, 0)]
    layers += [
        ("Unheard", "", "extra", 0),
        ("Negative", "", "after", 4),
        ("Add", "", "y", 5, 1),
        ("Result", "", None, 6),
    ]
    feed = {"x": floats(1, 2), "b": floats(10, 20), "extra": floats(3, 4)}
    run = replayed(gl.load(ir(*layers)), ["b", "c", "extra", "after"], feed)
    assert [value(run, name).tolist() for name in ("b", "c", "after")] == [[-1, -2], [10, 40], [-3, -4]]
    with pytest.raises(gl.ValueUnavailable, match="Unheard"):
        value(run, "extra")


@pytest.mark.parametrize("case", ["detector", "compressed", "control", "iterator", "version_10"])
def test_every_openvino_layer_replays_with_its_constants_fed(case):
    needs.openvino()
    model = gl.load(path := DATA / "openvino" / case / "model.xml")
    whole, network = model.run(), unwrap(model).network
    feed = {ref: whole[ref] for ref in network.refs(network.main) if ref in whole}
    run = replayed(model, [ref for ref in feed if network.nodes[ref[0]].kind == "op"], feed)
    expected = needs.openvino_outputs(path, [whole[key] for key in model.inputs.key])
    for key, array in zip(model.outputs.key, expected, strict=True):
        if array.dtype.kind == "f":
            np.testing.assert_allclose(value(run, key), array, atol=1e-5)
