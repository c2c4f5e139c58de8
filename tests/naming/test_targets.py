import json
import random
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

import graphlens as gl
import needs
from graphlens.naming import spelling
from samples import DATA, TVM_CASES, case_id, chain, onnx_fixture, run_directly, same, truth

MANGLERS = json.loads((DATA / "manglers.json").read_text("utf-8"))


def named(*names):
    """A chain whose input, inner tensors and output have these names."""
    proto = chain(len(names) - 1)
    proto.graph.input[0].name, proto.graph.output[0].name = names[0], names[-1]
    for node, before, after in zip(proto.graph.node, names, names[1:], strict=False):
        node.input[0], node.output[0] = before, after
    return gl.load(proto)


@pytest.mark.parametrize("case", TVM_CASES, ids=case_id)
def test_lookups_agree_with_tvm(case):
    model, recorded = gl.load(case / "graph.json"), truth(case)
    old = case.name == "v0.9"
    for name, index in recorded["GetOutputIndex"].items():
        assert model.lookup(name, "tvm-0.9" if old else "tvm-0.10").index == index
    for name, index in recorded["get_input_index"].items():
        assert model.lookup(name, "tvm-0.9" if old else "tvm-0.12", side="input").index == index
    for name, equal in {} if old else recorded["get_output_by_name_equals_outputs"].items():
        assert model.lookup(name, "tvm-0.12").index == (None if "error" in equal else equal[-1])


def test_the_seven_outputs():
    model = gl.example("seven_outputs")
    answer = model.lookup("reshape_nop", "tvm-0.9")
    assert (answer.index, answer.tensor.node, [t.node for t in answer.shadowed]) == (6, 8, [2, 3, 4, 5, 6, 7])
    assert "hides outputs 0, 1, 2, 3, 4 and 5" in answer.explanation
    (finding,) = model.check().itertuples()
    assert (finding.rule, finding.severity, len(finding.keys)) == ("dup_output_name", "warning", 7)
    assert "tvm-0.9 answers" in finding.message and "tvm-0.12 does the same" in finding.message


@pytest.mark.parametrize("case", TVM_CASES, ids=case_id)
def test_after_a_repair_every_name_finds_its_own_tensor(case, tmp_path):
    expected = {
        "seven_reshape_nop": ["dup_output_name"],
        "seven_slots": ["dup_output_name"],
        "split_reordered": ["suffix_is_position", "dup_output_name"],
        "duplicate_input_names": ["dup_input"],
    }
    model = gl.load(case / "graph.json")
    assert list(model.check().query("severity != 'note'").rule) == expected.get(case.parent.name, [])
    model.fix().save(tmp_path / "fixed.json")
    graph, fixed = json.loads((tmp_path / "fixed.json").read_text()), gl.load(tmp_path / "fixed.json")
    names = {tuple(head[:2]): graph["nodes"][head[0]]["name"] for head in graph["heads"]}
    assert len(set(names.values())) == len(names) == len(set(model.outputs.key))
    assert len({graph["nodes"][node]["name"] for node in graph["arg_nodes"]}) == len(model.inputs)
    assert list(fixed.outputs["shape"]) == list(model.outputs["shape"]) and fixed.fix().changes.empty


def test_one_tensor_returned_twice_is_a_note():
    assert "repeated_output" in list(gl.load(DATA / "tvm/same_tensor_twice/v0.9/graph.json").check().rule)


@pytest.mark.parametrize("name", ["renamed.json", "renamed.tar"])
def test_renaming_a_weight_reaches_the_params_file(tmp_path, name):
    model = gl.load(DATA / "tvm/convnet/v0.16/graph.json")
    model.rename({"p0": "kernel"}).save(tmp_path / name)
    entry = np.load(DATA / "tvm/convnet/v0.16/entries.npz")[f"entry_{model.tensor('p0').flat_index}"]
    same(gl.load(tmp_path / name).constant("kernel"), entry)


@pytest.mark.parametrize(
    ("tool", "spell"), [("coremltools", spelling.coreml_sanitised), ("torch.fx", spelling.torch_fx)]
)
def test_spellings_agree_with_the_real_tools(tool, spell):
    for row in next(rows for name, rows in MANGLERS.items() if name.startswith(tool)):
        assert list(spell(row["in"])) == row["out"]


def random_chains(count):
    """Each is (names, number of inputs, places of the outputs), with names that are likely to meet."""
    draw = random.Random(0)
    spellings = [stem + suffix for stem in ("a_b", "a/b", "a.b") for suffix in ("", "_0", ":0", "_1", ".1", "_2", ".2")]
    odd = ["0", "var_0", "_0", "state", "state_workaround", "input", "input_1", "pytree", "None", "출", "_", "a_b_01"]
    for _ in range(count):
        names = draw.sample(spellings, draw.randint(3, 6)) + draw.sample(odd, 3)
        draw.shuffle(names)
        inputs, last = draw.randint(1, 2), len(names) - 1
        yield names, inputs, draw.sample([draw.randrange(inputs, last), last], 2)


def chain_model(names, inputs, outputs):
    nodes = [helper.make_node("Neg", [a], [b]) for a, b in zip(names[inputs - 1 :], names[inputs:], strict=False)]
    infos = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in names]
    return gl.load(helper.make_model(helper.make_graph(nodes, "g", infos[:inputs], [infos[at] for at in outputs])))


@pytest.mark.parametrize(("target", "environment"), [("torch-fx", "tico"), ("coreml", "coremltools")])
def test_check_and_fix_agree_with_the_real_converter(target, environment):
    known = [["a.2", "a_2", "a_3"], ["a.2", "a_2", "a_1"], ["x", "a/b", "a_b", "y"], ["x", "a_b", "a/b"]]
    chains = [*((names, 1, [len(names) - 1]) for names in known), ((["a/b", "a_b", "y"]), 2, [2]), *random_chains(25)]
    models = [chain_model(*chain) for chain in chains]
    repaired = [
        (list(model.fix(target).model.tensors.name), *ports) for model, (_, *ports) in zip(models, chains, strict=True)
    ]
    command = [needs.environment(environment), Path(needs.__file__).with_name("convert_names.py"), target]
    done = subprocess.run(command, input=json.dumps(chains + repaired), capture_output=True, text=True, check=True)
    results = json.loads(done.stdout.splitlines()[-1])

    for model, (names, inputs, outputs), real in zip(models, chains, results, strict=False):
        findings = model.check(target).query("rule == 'sanitised_clash'")
        assert findings.message.str.contains("then fails").any() == (real is None), names
        if real is not None:
            ours = spelling.coreml(names, range(inputs), outputs) if target == "coreml" else spelling.torch_fx(names)
            assert list(ours) == real
            pairs = zip(names, real, strict=True)
            displaced = {
                frozenset((name, names[real.index(name)])) for name, new in pairs if name != new and name in real
            }
            assert {frozenset(model.tensor(key).name for key in keys) for keys in findings["keys"]} == displaced
    for (names, _, _), real in zip(repaired, results[len(chains) :], strict=True):
        assert all(name == new or name not in real for name, new in zip(names, real, strict=True))


@pytest.mark.parametrize(
    ("target", "names", "rule"),
    [
        ("nnc-acl", ["x", "a/b", "a_b", "y"], "sanitised_clash"),
        ("nnc-acl", ["x", "x_shape", "y"], "generated_name_clash"),
        ("nnc-acl", ["x", "출", "___", "y"], "sanitised_clash"),
        ("nnc-soft", ["x", "a.b", "a:b", "y"], "sanitised_clash"),
        ("nnc-soft", ["x", "parameters", "y"], "unusable_name"),
        ("nnc-interpreter", ["x", "a/b", "a_b", "y"], None),
        ("loco", ["x", "inner", "t_1"], "generated_name_clash"),
        ("loco", ["x", "a/b", "a_b", "y"], None),
        ("luci", ["x", "a/b", "a_b", "A_b"], None),
        ("coreml", ["x", "a/b", "a_b"], None),
        ("coreml", ["x", "a_b", "a/b"], "sanitised_clash"),
        ("coreml", ["x", "a_b", "a/b", "y"], None),
        ("torch-fx", ["x", "split:1", "split_1", "split_2"], "sanitised_clash"),
        ("c-identifier", ["x", "0", "_0", "_0_1"], "sanitised_clash"),
        ("c-identifier", ["x", "Mul", "mul"], None),
        ("file-name", ["x", "Mul", "mul", "MUL_1"], "case_fold_clash"),
        ("file-name", ["x", "\u00e9", "e\u0301"], "case_fold_clash"),
    ],
)
def test_whether_names_survive_a_converter(target, names, rule, tmp_path):
    model = named(*names)
    assert model.check().empty
    assert set(model.check(target).rule) == ({rule} if rule else set())
    repair = model.fix(target)
    assert repair.unresolved.empty and repair.model.check(target).empty
    assert repair.changes.empty == (rule is None)
    assert repair.model.outputs.name[0] == names[-1] or target == "loco"
    repair.save(tmp_path / "m.onnx")
    same(
        run_directly(tmp_path / "m.onnx", {"x": np.ones(4, np.float32)})[0],
        np.full(4, (-1) ** (len(names) - 1), np.float32),
    )


def test_where_no_edit_helps_it_says_what_to_do():
    repair = gl.load(onnx_fixture("output_order_a")).fix("loco")
    assert repair.changes.empty and "by position" in repair.unresolved.message.iloc[0]


def test_asking_the_wrong_target():
    model = gl.example("attention")
    with pytest.raises(gl.GraphLensError, match=r"model\.check\('coreml'\)"):
        model.lookup("hidden", "coreml")
    for target, message in [("tvm-0.9", "does not read ONNX"), ("tvm", "no target")]:
        with pytest.raises(gl.GraphLensError, match=message):
            model.check(target)
    assert gl.targets().loc["luci", "evidence"] == "source"
