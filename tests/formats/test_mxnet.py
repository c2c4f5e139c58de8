"""Reading, checking and repairing MXNet models, against what MXNet 1.9.1 recorded."""

import json
import shutil
import struct

import numpy as np
import pytest

import graphlens as gl
from graphlens.files.content import Content
from graphlens.formats.mxnet.params import read_params
from samples import floats, same, truth
from symbols import CASES, MXNET, arrays, load, node, params_file, symbol, variable

PROBLEMS = {
    "derived_name_clash": ["derived_name_clash"],
    "duplicate_node_names": ["repeated_operator_name"],
    "duplicate_variables": ["dup_input"],
    "gluon_reused_block": ["repeated_operator_name"] * 2,
    "same_output_twice": ["output_listed_twice"],
    "subgraph_duplicates": ["subgraph_repeated_input", "subgraph_repeated_output"],
    "subgraph_name_clash_before": ["repeated_operator_name"],
    "subgraph_name_clash_kept": ["repeated_operator_name"],
}


def problems(model, target=None):
    return list(model.check(target).query("severity != 'note'").rule)


def reading(*names):
    return symbol([variable(name) for name in names], *range(len(names)))


@pytest.mark.parametrize("case", CASES)
def test_names_positions_and_weights_agree_with_the_runtime(case):
    model, recorded = load(case), truth(MXNET / case)
    main = model.tensors.query("graph == 0")
    assert list(model.inputs.name) == recorded["list_inputs"]
    assert list(model.outputs.name) == recorded["list_outputs"]
    assert list(model.nodes.query("op == 'AuxState'").name) == recorded["list_auxiliary_states"]
    assert [model.tensor(tuple(ref)).name for ref in recorded["internals_node_slot"]] == recorded[
        "internals_list_outputs"
    ]
    every = recorded["names_of_all_slots_including_hidden"]
    assert list(main.name) == (every if isinstance(every, list) else recorded["internals_list_outputs"])
    saved = MXNET / case / ("upgraded-symbol.json" if case == "legacy_downgraded" else "model-symbol.json")
    starts = json.loads(saved.read_text())["node_row_ptr"]
    assert list(main.flat_index) == [starts[n] + slot for n, slot in zip(main.node, main.slot, strict=True)]
    weights = model.inputs.query("has_default")
    assert set(weights.name) == {key[4:] for key in recorded.get("params", ())}
    for number in weights.node:
        same(model.constant((number, 0)), arrays(case, "inputs")[number, 0])


@pytest.mark.parametrize("case", CASES)
def test_lookups_agree_with_the_runtime(case):
    model, recorded = load(case), truth(MXNET / case)
    for name, answer in recorded["getitem"].items():
        assert model.lookup(name, "mxnet").index == answer.get("position")
    for name, answer in recorded["internals_getitem"].items():
        if "error" in answer:
            with pytest.raises(gl.AmbiguousName):
                model.tensor(name)
        else:
            tensor = model.tensor(name)
            assert [tensor.node, tensor.slot] == recorded["internals_node_slot"][answer["position"]]
    merged = any(model.lookup(name, "mxnet", "input").shadowed for name in recorded["list_inputs"])
    assert merged == ("error" in recorded["arg_dict"])


@pytest.mark.parametrize("recorded", truth(MXNET / "slot_names").values(), ids=truth(MXNET / "slot_names"))
def test_slot_names_and_which_are_hidden(recorded):
    """A variable meets a slot's name only if MXNet shows that slot."""
    nodes = [node(recorded["op"], "n", **recorded["attrs"]), *map(variable, recorded["all"])]
    model = gl.load({**symbol(nodes), "node_row_ptr": [0, *range(recorded["slots"], 2 * recorded["slots"] + 1)]})
    assert list(model.tensors.query("node == 0").name) == recorded["all"]
    assert list(model.check().name) == recorded["visible"]


@pytest.mark.parametrize("case", CASES)
def test_one_cause_gives_one_finding_and_all_are_repaired(case):
    model = load(case)
    assert problems(model) == problems(model, "file-name") == PROBLEMS.get(case, [])
    assert problems(model.fix().model) == []


def test_a_repeated_name_is_one_finding_however_many_slots_and_outputs_have_it():
    splits = [node("SliceChannel", "s", 0, num_outputs=2)] * 3
    model = gl.load(symbol([variable("x"), *splits], (1, 0), (2, 0), (3, 1)))
    assert problems(model) == ["repeated_operator_name"] and problems(model.fix().model) == []


def test_a_name_repeated_inside_a_partition_is_mended_there():
    body = symbol([variable("x0"), node("exp", "act", 0), node("sin", "act", 0)], 1, 2)
    model = gl.load(symbol([variable("x"), node("_CachedOp", "p", 0, subgraphs=[body])], (1, 0), (1, 1)))
    assert problems(model) == ["repeated_operator_name"]
    assert list(model.fix().model.outputs.name) == ["p_act_output", "p_act_1_output"]


def test_collapsing_a_partition_gives_what_mxnet_makes_with_dedup_subgraph(tmp_path):
    load("subgraph_duplicates").fix().save(tmp_path / "fixed.json")
    assert json.loads((tmp_path / "fixed.json").read_text()) == json.loads(load("subgraph_dedup").path.read_text())


def test_different_tensors_of_one_name_are_never_collapsed():
    model = load("subgraph_name_clash_kept")
    assert "would merge 'act#1:0' and 'act#2:0'" in model.check().message[0]
    assert list(model.fix().model.edges.query("consumer == 3").node) == [1, 2]
    assert list(load("subgraph_name_clash_dedup").check().rule) == ["subgraph_deduplicated"]


def test_a_fused_operator_may_take_one_tensor_twice():
    body = symbol([variable("a"), variable("b"), node("elemwise_add", "sum", 0, 1)])
    assert problems(gl.load(symbol([variable("x"), node("_sg_mkldnn_conv", "f", 0, 0, subgraphs=[body])]))) == []


def test_a_dangling_reference_is_an_error_that_stops_a_run():
    model = gl.load(symbol([variable("x"), node("exp", "y", 7)]))
    assert problems(model) == ["dangling_reference"] and model.lookup("y_output", "mxnet").index is None
    with pytest.raises(gl.GraphLensError, match="does not exist"):
        model.run([floats(1)])


def test_states_that_an_old_file_lacks_have_no_place_in_it():
    assert list(load("legacy_downgraded").nodes.file_index.fillna(-1)) == [0, 1, 2, -1, -1, 3, 4, 5]


def test_zero_in_a_declared_shape_is_unknown_except_in_numpy_mode():
    graph = symbol([variable("w", __shape__="(4, 0, -1)", __dtype__=2)])
    classic, numpy_mode = (gl.load({**graph, "attrs": {"is_np_shape": ["int", flag]}}).tensor("w") for flag in (0, 1))
    assert (classic.dtype, classic.shape, numpy_mode.shape) == ("float16", (4, None, None), (4, 0, None))


def test_params_of_every_dtype_and_storage():
    for key, expected in np.load(MXNET / "params_formats/expected.npz").items():
        file, name = key.split(".")
        path = MXNET / f"params_formats/{file}.params"
        if file == "unnamed":
            same(read_params(Content.of_file(path))[1][int(name)].array(), expected)
        else:
            same(gl.load(reading(name), params=path).constant(name), expected)


@pytest.mark.parametrize("header", [struct.pack("<Ii2q", 0xF993FAC8, 2, 1, 2), struct.pack("<3I", 2, 1, 2)])
def test_params_in_older_layouts(header):
    weight = floats([3, 4])
    same(gl.load(reading("w"), params=params_file(("arg:w", weight), header=lambda _: header)).constant("w"), weight)


def test_an_argument_and_a_state_of_one_name_keep_their_own_arrays():
    graph = symbol([variable("v"), variable("v"), node("IdentityAttachKLSparseReg", "k", 0, 1)])
    graph["nodes"][2]["inputs"][1][2] = 1
    model = gl.load(graph, params=params_file(("aux:v", floats(2)), ("arg:v", floats(1))))
    for each in (model, model.fix().model):
        assert [each.constant((number, 0))[0] for number in (0, 1)] == [1, 2]


def test_weights_that_shared_a_name_both_keep_the_array():
    fixed = gl.load(reading("w", "w"), params=params_file(("arg:w", floats(5)))).fix().model
    assert fixed.constant("w") == fixed.constant("w_1") == 5


def test_a_new_name_may_not_pick_up_an_unused_array():
    model = gl.load(reading("x", "w"), params=params_file(("arg:w", floats(1)), ("arg:spare", floats(2))))
    with pytest.raises(gl.GraphLensError, match="taken"):
        model.rename({"x": "spare"})


def test_one_epoch_is_found_and_several_are_not_chosen_among(tmp_path):
    (tmp_path / "net[1]-symbol.json").write_text(json.dumps(reading("w")))
    (tmp_path / "net[1]-0007.params").write_bytes(params_file(("arg:w", floats(7))))
    assert gl.load(tmp_path).constant("w") == 7
    shutil.copy(tmp_path / "net[1]-0007.params", tmp_path / "net[1]-0000.params")
    with pytest.raises(gl.GraphLensError, match="several epochs"):
        gl.load(tmp_path)
    assert gl.load(tmp_path, params=tmp_path / "net[1]-0007.params").constant("w") == 7


@pytest.mark.parametrize(
    ("case", "params", "reason"),
    [
        ("gluon_convnet", MXNET / "gluon_convnet/save_parameters.params", "another model.*export"),
        ("gluon_reused_block", params_file(("arg:shared_bias", floats(1))), r"declares float32 \[3\]"),
        ("batchnorm", MXNET / "params_formats/unnamed.params", "no names"),
        ("batchnorm", params_file(("arg:bn_beta", floats(1)), ("arg:bn_beta", floats(2))), "several arrays"),
        ("batchnorm", struct.pack("<QQQ", 0x112, 0, 1 << 60), "cannot be read"),
        ("batchnorm", params_file(("arg:bn_beta", floats(1, 2)))[:-25], "cannot be read"),
    ],
    ids=["other names", "other shape", "unnamed", "repeated", "huge count", "truncated"],
)
def test_params_that_do_not_fit_are_refused(case, params, reason):
    with pytest.raises(gl.GraphLensError, match=reason):
        gl.load(MXNET / case, params=params)


def test_a_weight_must_fit_the_operator_that_reads_it():
    graph = symbol([variable("x"), variable("w"), node("FullyConnected", "fc", 0, 1, num_hidden=3, no_bias=True)])
    with pytest.raises(gl.GraphLensError, match="num_hidden=3"):
        gl.load(graph, params=params_file(("arg:w", floats([1, 2]))))


def test_a_count_in_the_file_does_not_size_the_model():
    with pytest.raises(gl.GraphLensError, match=r"claims? .*outputs"):
        gl.load(symbol([node("SliceChannel", "s", num_outputs=10**12)]))


def test_a_live_symbol():
    text = (MXNET / "split/model-symbol.json").read_text()
    live = type("Symbol", (), {"__module__": "mxnet.symbol.symbol", "tojson": lambda _: text})()
    assert list(gl.load(live).outputs.name) == truth(MXNET / "split")["list_outputs"]


def test_the_example_has_mxnets_values():
    model = gl.example("duplicate_subgraph_outputs")
    run = model.read_run(model.path / "values.npz")
    assert all(key in run for key in model.tensors.index)
    for ref, expected in arrays("subgraph_duplicates", "internals").items():
        same(run[ref], expected)
