import json
import random

import numpy as np
import onnx
import pytest

import graphlens as gl
from graphlens.formats.relax.objects import is_integer_field
from graphlens.naming import spelling
from samples import DATA, parse, same

FIXTURES = DATA / "relax"
SOURCE = onnx.parser.parse_model((FIXTURES / "source.onnxtxt").read_text())
WEIGHTS = {weight.name: onnx.numpy_helper.to_array(weight) for weight in SOURCE.graph.initializer}


def load(name, **options):
    return gl.load(FIXTURES / name / "module.json", **options)


def saved(name):
    return json.loads((FIXTURES / name / "module.json").read_text())


def entries(module, kind):
    return [entry for entry in module["nodes"] if entry["type"] == kind]


def attrs(model, tensor):
    return model._inner.network.nodes[model.tensor(tensor).node].attrs()


@pytest.mark.parametrize("name", ["imported", "v0.26"])
def test_bindings_are_nodes_and_a_tuples_items_are_slots(name):
    model = load(name)
    assert list(model.inputs.key) == ["x_1", "x_1_1"] and model.tensor("x_1").shape == ("N", 4)
    assert list(model.outputs.key) == ["lv8", "lv7"]
    assert (model.tensor("lv5:0"), model.tensor("lv5:1")) == (model.tensor("lv6"), model.tensor("lv7"))
    assert attrs(model, "lv7") == {"indices_or_sections": 2, "axis": 1}
    for number, weight in enumerate(WEIGHTS.values()):
        same(model.constant(f"const[{number}]"), weight)


def test_weights_that_are_kept_as_parameters_are_inputs_with_a_default():
    model = load("weights_as_parameters")
    assert list(model.inputs.has_default) == [False, False, True, True, True]
    for name, weight in WEIGHTS.items():
        same(model.constant(name), weight)


def test_branches_and_called_functions_are_subgraphs():
    model = load("control")
    assert list(model.graphs.role) == ["main", "function", "then_branch", "else_branch"]
    assert list(model.inputs.key) == ["x", "flag", "pair[0]", "pair[1]"]
    assert list(model.outputs.key) == ["narrow", "size", "result[1][1]", "narrow"]
    assert model.tensor("first:1").name == "minus_x" and model.tensor("first:0").name == "first[0]"
    assert model.tensor("joined").shape == ("n * 2",) and attrs(model, "joined") == {"axis": 0}


def test_a_signature_chooses_the_function():
    assert "also has double" in load("control")._repr_html_()
    assert list(load("control", signature="double").tensors.index) == ["a", "twice"]
    with pytest.raises(gl.GraphLensError, match=r"no function 'triple', only 'double', 'main' and 'both_signs'"):
        load("control", signature="triple")


def test_variables_that_share_a_name_are_kept_apart():
    model = gl.load((FIXTURES / "control/module.json").read_bytes().replace(b'"narrow"', b'"joined"'))
    with pytest.raises(gl.AmbiguousName):
        model.tensor("joined")
    assert model.outputs["dtype"][0] == "float16"


def test_a_kernels_hash_follows_what_it_computes():
    def hashes(module):
        network = gl.load(module)._inner.network
        return {node.op: node.attrs().get("kernel_hash") for node in network.nodes}

    renamed, changed = saved("fused"), saved("fused")
    next(entry for entry in entries(renamed, "ffi.String") if entry["data"] == "T_subtract")["data"] = "other"
    entries(changed, "prim.Sub")[-1]["type"] = "prim.Add"
    before = hashes(saved("fused"))
    assert hashes(renamed) == before and len(hashes(changed).items() - before.items()) == 1


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (json.loads((FIXTURES / "saved_by_0.25.json").read_text()), r"saved by TVM 0\.25\.0\.post1.*0\.26 and 0\.27"),
        (saved("imported") | {"metadata": {"tvm_version": "0.28.dev0"}}, r"saved by TVM 0\.28\.dev0"),
        ({"root": 1, "nodes": [], "b64ndarrays": [], "attrs": {"tvm_version": "0.16.0"}}, r"saved by TVM 0\.16\.0"),
        (saved("imported") | {"root_index": 1}, "not an IRModule"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_layout_is_refused_by_name(module, cause):
    with pytest.raises(gl.GraphLensError, match=cause):
        gl.load(module)


@pytest.mark.parametrize("name", ["control", "weights_as_parameters"])
def test_a_wrong_reference_or_type_is_never_taken_for_a_bug(name):
    chance, refused = random.Random(0), 0
    for _ in range(120):
        nodes = (module := saved(name))["nodes"]
        entry = chance.choice(
            [entry for entry in nodes if entry.get("data") and isinstance(entry["data"], dict | list)]
        )
        if chance.random() < 0.2:
            entry["type"] = chance.choice(nodes)["type"]
        else:
            key = chance.choice(list(entry["data"]) if isinstance(entry["data"], dict) else range(len(entry["data"])))
            entry["data"][key] = chance.choice([None, "x", -1, *chance.sample(range(len(nodes)), 6)])
        try:
            model = gl.load(module)
            model._inner.fingerprint(), model.groups, model.check()
        except gl.GraphLensError as error:
            assert "bug in graphlens" not in str(error)
            refused += 1
    assert refused


def test_a_small_file_cannot_unfold_without_end():
    nodes = (module := saved("control"))["nodes"]
    variable = entries(module, "relax.expr.VarBinding")[0]["data"]["var"]
    for _ in range(60):
        nodes.append({"type": "ffi.Array", "data": [nodes[variable]["data"]["ty"]] * 2})
        nodes.append({"type": "ir.TupleType", "data": {"fields": len(nodes) - 1}})
        nodes[variable]["data"]["ty"] = len(nodes) - 1
    with pytest.raises(gl.GraphLensError, match="too often"):
        gl.load(module)


def test_a_module_whose_kernels_write_into_allocations_is_refused(load_module):
    with pytest.raises(gl.GraphLensError, match="CallTIRRewrite"):
        load_module("lowered")


def test_costs(load_module):
    convolution, attention = 3 * 6 * 5 * 3 * 2 * 2, 2 * 3 * 3 * 6 * 5
    assert load_module("convolutions").groups.macs.iloc[0] == convolution + attention


def test_the_fields_that_hold_integers_are_tvms(real_tvm):
    assert len(real_tvm.fields) > 100
    assert [field for *field, is_integer in real_tvm.fields if is_integer_field(*field) != is_integer] == []


def test_a_live_module_is_read(real_tvm):
    assert real_tvm.live == ["relax", ["lv8", "lv7"], WEIGHTS["bias"].tolist()]


def test_the_target_agrees_with_the_real_importer(real_tvm):
    assert real_tvm.names[:2] == [["x_1", "x_1_1"], ["x_1", "x_1_1"]]
    for names, real in zip(real_tvm.given, real_tvm.names, strict=True):
        assert list(spelling.relax(names)) == real
        ports = ", ".join(f'float[1] "{name}"' for name in names)
        model = gl.load(parse(f'g ({ports}) => (float[1] "y.1") {{ y_1 = Neg("{names[0]}") "y.1" = Neg(y_1) }}'))
        taken = [name for name, new in zip(names, real, strict=True) if name != new and name in real]
        assert set(map(frozenset, model.check("tvm-relax")["keys"])) == {
            frozenset((name, names[real.index(name)])) for name in taken
        }
        repaired = list(model.fix("tvm-relax").model.inputs.name)
        spelled = list(spelling.relax(repaired))
        assert all(name == new or name not in spelled for name, new in zip(repaired, spelled, strict=True))


def test_the_example_comes_with_tvms_values():
    model, recorded = gl.example("relax_mlp"), np.load(FIXTURES / "values.npz")
    run = model.read_run(model.path.with_suffix(".npz"))
    assert all(key in run for key in model.tensors.index)
    same(run[model.outputs.key[0]], recorded["out_0"])
