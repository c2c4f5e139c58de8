import contextlib
import random
import shutil
import struct
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from flatbuffers import flexbuffers

import graphlens as gl
from flat import TFLITE_CASES, build, by_index, litert, make, packed, tensor, tflite, unpacked
from samples import ROOT, case_id, floats, same, truth


def constant(*description, identifier=b"TFL3", **fields):
    return gl.load(build([tensor("w", *description, **fields)], [], [], [0], identifier)).constant("w")


@pytest.mark.parametrize("case", TFLITE_CASES, ids=case_id)
def test_names_positions_slots_and_constants_agree_with_litert(case):
    model, recorded, values = gl.load(case / "model.tflite"), truth(case), np.load(case / "values.npz")
    nodes, edges = model.nodes, model.edges
    for graph, subgraph in enumerate(recorded["subgraphs"]):
        keys = by_index(model, graph)
        assert sorted(keys) == list(range(subgraph["tensors_in_file"]))
        for details in subgraph["tensors"][: len(keys)]:
            found = model.tensor(keys[details["index"]])
            assert (found.name, found.dtype) == (details["name"], details["dtype"])
            assert [-1 if dim is None else dim for dim in found.shape] == details["shape_signature"]
            if nodes.kind[found.node] == "constant":
                same(model.constant(found), values[f"s{graph}_t{found.flat_index}"])
    keys = by_index(model)
    for side, table in ("inputs", model.inputs), ("outputs", model.outputs):
        assert table[["key", "name"]].values.tolist() == [[keys[d["index"]], d["name"]] for d in recorded[side]]
    operators = nodes.query("graph == 0 and kind == 'op'")
    for (node, row), details in zip(operators.iterrows(), recorded["ops_subgraph0"], strict=True):
        assert (row.op, row.file_index) == (details["op_name"], details["index"])
        for slot, index in enumerate(details["outputs"]):  # LiteRT blanks a WHILE's unread results.
            assert index == -1 or model.tensor((node, slot)).key == keys[index]
        reads = edges[edges.consumer == node]
        assert dict(zip(reads.input_slot, reads.key, strict=True)) == {
            slot: keys[i] for slot, i in enumerate(details["inputs"]) if i >= 0
        }


@pytest.mark.parametrize("case", TFLITE_CASES, ids=case_id)
def test_signature_keys_and_lookups_agree_with_litert(case):
    recorded = truth(case)
    for name, signature in recorded["signatures"].items():
        model = gl.load(case / "model.tflite", signature=name)
        for side, table in ("input", model.inputs), ("output", model.outputs):
            assert set(table.signature_key) == signature[f"{side}s"].keys()
            for key, index in signature[f"{side}s"].items():
                answer = model.lookup(key, "litert", side)
                assert model.tensor(key).flat_index == answer.tensor.flat_index == index
                assert table.signature_key[answer.index] == key
    model = gl.load(case / "model.tflite")
    for side in "input", "output":
        for name, position in {d["name"]: at for at, d in enumerate(recorded[f"{side}s"]) if d["name"]}.items():
            assert model.lookup(name, "litert", side).index == position
    assert model.lookup("absent", "litert").index is None


def test_subgraphs_lie_in_their_operators_and_signatures_pick_the_main_graph():
    assert list(gl.load(tflite("while_if")).graphs.role) == ["main", "else", "then", "cond", "body"]
    assert list(gl.load(tflite("two_signatures"), signature="encode").graphs.name) == ["encode", "decode"]
    with pytest.raises(gl.GraphLensError, match="'decode' and 'encode'"):
        gl.load(tflite("two_signatures"), signature="serving_default")


def test_options_are_attrs():
    options = make("Conv2DOptions", padding=1, strideW=2, strideH=3, fusedActivationFunction=3)
    operators = [
        ("CONV_2D", [0], [1], options),
        ("RESHAPE", [1], [2], make("ReshapeOptions", newShape=[-1, 2])),
        ("CAST", [2], [3], make("CastOptions", outDataType=9)),
    ]
    conv, reshape, cast = gl.load(build([tensor(name) for name in "abcd"], operators, [0], [3])).nodes["attrs"][1:]
    assert (
        conv.items()
        >= {
            "padding": "VALID",
            "stride_w": 2,
            "stride_h": 3,
            "dilation_w_factor": 1,
            "fused_activation_function": "RELU6",
        }.items()
    )
    assert (reshape, cast["out_data_type"]) == ({"new_shape": (-1, 2)}, "int8")


def test_a_custom_operator_and_an_old_one_byte_code():
    edited = unpacked(tflite("edit_base"))
    first, second = edited.subgraphs[0].operators[:2]
    edited.operatorCodes[first.opcodeIndex] = make("OperatorCode", deprecatedBuiltinCode=32, customCode="Mine")
    first.customOptions = list(flexbuffers.Dumps({"size": 3, "mode": "fast"}))
    edited.operatorCodes[second.opcodeIndex].builtinCode = 0
    nodes = gl.load(packed(edited)).nodes.set_index("file_index")
    assert (nodes.op[0], nodes["attrs"][0], nodes.op[1]) == ("Mine", {"size": 3, "mode": "fast"}, "LOGISTIC")


def test_a_dynamic_axis_is_not_one():
    model = gl.load(build([tensor("x", (1, 3), shapeSignature=[-1, 3])], [], [0], [0]))
    assert model.tensor("x").shape == (None, 3)


def test_packed_and_string_constants():
    same(constant((3,), "INT4", [0x8F, 0x07]), np.array([-1, -8, 7], ml_dtypes.int4))
    same(constant((3,), "UINT4", [0x8F, 0x07], identifier=b"CIR0"), np.array([15, 8, 7], ml_dtypes.uint4))
    same(constant((2,), "STRING", struct.pack("<4i", 2, 16, 18, 19) + b"a\0c"), np.array([b"a\0", b"c"], object))


@pytest.mark.parametrize(
    ("description", "fields", "reason"),
    [
        (((3,), "FLOAT32", bytes(8)), {}, "8 bytes"),
        (((2**30, 2**30), "INT4", bytes(8)), {}, "8 bytes"),
        (((4,), "INT8", bytes(4)), {"compressionType": 1, "identifier": b"CIR0"}, "compressed"),
        (((32,), "GGML_Q4_0", bytes(18)), {"identifier": b"CIR0"}, "ggml_q4_0"),
    ],
)
def test_a_constant_that_cannot_be_decoded_is_unavailable(description, fields, reason):
    with pytest.raises(gl.ValueUnavailable, match=reason):
        constant(*description, **fields)


def test_shuffled_weights_are_unavailable():
    tensors = [tensor("x"), tensor("w", (4, 16), "UINT8", range(64)), tensor("y")]
    operator = "FULLY_CONNECTED", [0, 1, -1], [2], make("FullyConnectedOptions", weightsFormat=1)
    with pytest.raises(gl.ValueUnavailable, match="shuffled"):
        gl.load(build(tensors, [operator], [0], [2])).constant("w")


def test_a_block_sparse_constant_is_what_litert_densifies_it_to():
    def indices(*values):
        return make("Uint8Vector", values=list(values))

    compressed = make(
        "DimensionMetadata",
        format=1,
        arraySegmentsType=3,
        arraySegments=indices(0, 2, 3),
        arrayIndicesType=3,
        arrayIndices=indices(0, 2, 1),
    )
    dense = make("DimensionMetadata", denseSize=2)
    sparsity = make(
        "SparsityParameters",
        traversalOrder=[0, 1, 2, 3],
        blockMap=[0, 1],
        dimMetadata=[dense, compressed, dense, dense],
    )
    stored = tensor(None, (4, 6), data=np.arange(1, 13, dtype="f4").tobytes(), sparsity=sparsity)
    data = build([stored, tensor("y", (4, 6))], [("DENSIFY", [0], [1])], [], [1])
    interpreter = litert(data)
    interpreter.invoke()
    same(gl.load(data).constant((0, 0)), interpreter.get_tensor(1))
    same(gl.load(data).fix().model.constant((0, 0)), interpreter.get_tensor(1))


def test_each_channel_has_its_own_scale(tmp_path):
    case = tflite("int8_conv").parent
    model, values = gl.load(case), np.load(case / "values.npz")
    np.savez(tmp_path / "none.npz")
    scales = truth(case)["subgraphs"][0]["tensors"][7]["quantization_parameters"]["scales"]
    expected = values["s0_t7"] * np.reshape(scales, (4, 1, 1, 1))
    np.testing.assert_allclose(model.read_run(tmp_path / "none.npz").dequantized(by_index(model)[7]), expected, 1e-6)


def test_blockwise_integers_do_not_pass_for_real_values(tmp_path):
    blockwise = make("QuantizationParameters", detailsType=2, details=make("BlockwiseQuantization", blockSize=2))
    model = gl.load(build([tensor("w", (2,), "INT8", [1, 2], quantization=blockwise)], [], [], [0]))
    np.savez(tmp_path / "none.npz")
    with pytest.raises(gl.ValueUnavailable, match="only its raw value"):
        model.read_run(tmp_path / "none.npz").dequantized("w")
    explorer = gl.explore(model)
    explorer.select("w")
    same(explorer.value, np.array([1, 2], np.int8))


def test_large_weights_are_read_when_asked_for_and_never_from_a_changed_file(tmp_path):
    path, weights = tmp_path / "large.tflite", np.arange(2 << 20, dtype="f4")
    path.write_bytes(build([tensor("w", weights.shape, data=weights.tobytes())], [], [], [0]))
    model = gl.load(path)
    same(model.constant("w"), weights)
    path.write_bytes(build([tensor("w", data=floats(1, 2, 3).tobytes())], [], [], [0]))
    assert len(model.nodes) == 1
    with pytest.raises(gl.GraphLensError, match="has changed"):
        model.constant("w")


def test_a_folder_with_two_models_is_not_guessed_at(tmp_path):
    shutil.copy(tflite("split7"), tmp_path / "a")
    shutil.copy(tflite("edit_base"), tmp_path / "b")
    with pytest.raises(gl.GraphLensError, match="holds a and b"):
        gl.load(tmp_path)


@pytest.mark.parametrize("name", ["while_if", "int8_conv", "buffer_offset"])
def test_a_damaged_file_gives_only_our_error(name):
    data, chance = tflite(name).read_bytes(), random.Random(0)
    with pytest.raises(gl.GraphLensError, match=r"damaged"):
        gl.load(data[: len(data) // 2])
    for _ in range(100):
        damaged, at = bytearray(data), chance.randrange(8, len(data) - 4, 4)
        damaged[at : at + 4] = struct.pack("<I", chance.choice([0, 1, 2**31 - 1, 2**32 - 1, chance.randrange(5000)]))
        with contextlib.suppress(gl.GraphLensError):
            model = gl.load(damaged)
            model.fix(also=["signature_order"])
            for node in model.nodes.query("kind == 'constant'").index:
                model.constant((node, 0))


def test_the_schema_is_not_imported_until_a_model_needs_it():
    code = "import sys, graphlens; graphlens.targets(); assert not {'circle_schema', 'flatbuffers'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
