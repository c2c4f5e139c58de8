"""Lookups, findings and repairs, each held against the real OpenVINO."""

import random
from contextlib import suppress

import numpy as np
import pytest

import graphlens as gl
import needs
from ir_text import ir
from samples import DATA, floats, same

X = ("Parameter", "X", "x")
POOL = ["a", "b", "a_1", "a_2", "a_1_1", "x", "p,q"]


@pytest.fixture(scope="module")
def core():
    return needs.openvino().Core()


def compiled(core, source):
    return core.compile_model(core.read_model(source), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


def answer(model, side, name):
    with suppress(RuntimeError):
        return getattr(model, f"{side}s").index(getattr(model, side)(name))
    return None


def values(model):
    return model([floats(1 + place, -3) for place in range(len(model.inputs))]).to_tuple()


def random_ir(seed, version):
    chance = random.Random(seed)

    def names(most):
        return ",".join(name.replace(",", "\\,") for name in chance.sample(POOL, chance.randint(0, most))) or None

    def friendly(id):
        return chance.choice([*POOL, *[f"layer{id}"] * 20])

    layers = [("Parameter", friendly(id), names(1)) for id in range(2)]
    layers += [(op, friendly(2 + n), names(2), chance.randrange(2 + n)) for n, op in enumerate(["Exp", "Sin", "Cos"])]
    layers += [("Result", f"sink{n}", names(1), chance.choice([0, 2, 2, 3, 3, 4, 4])) for n in range(3)]
    return ir(*layers, version=version)


@pytest.mark.parametrize("version", [10, 11])
def test_lookups_and_repairs_of_random_names(core, tmp_path, version):
    loads = 0
    for seed in range(SEEDS := 40):
        model, real = gl.load(xml := random_ir(seed, version)), None
        with suppress(RuntimeError):
            real = compiled(core, xml)
        loads += real is not None
        assert (real is None) == ("error" in set(model.check().severity)), seed
        for side in ("input", "output"):
            for name in [*POOL, "b_1", "x_1", "layer0", "layer4", "sink0"]:
                assert model.lookup(name, "openvino", side).index == (real and answer(real, side, name)), (seed, name)
        repair = model.fix()
        if not repair.unresolved.empty:
            assert version == 10, seed
            continue
        repair.save(tmp_path / "fixed.xml", overwrite=True)
        fixed, repaired = compiled(core, tmp_path / "fixed.xml"), repair.model
        for before, after in zip(values(real or fixed), values(fixed), strict=True):
            same(after, before)
        for side, ports in {"input": repaired.inputs, "output": repaired.outputs}.items():
            for port in ports[ports.name != ""].itertuples():  # Each name in the file leads to its own tensor.
                assert ports.key[answer(fixed, side, port.name)] == port.key, seed
    assert loads == SEEDS if version == 11 else 0 < loads < SEEDS


def test_a_suffix_takes_the_name_of_another_output(core):
    path = DATA / "openvino/repeated_names/model.xml"
    model = gl.load(path)
    assert list(model.check().rule) == ["duplicate_tensor_name", "displaced_name", "duplicate_friendly_name"]
    found = model.lookup("scores_1", "openvino")
    assert found.index == answer(compiled(core, path), "output", "scores_1") == 1
    assert model.output_index("scores_1") == 2 and [tensor.key for tensor in found.shadowed] == ["scores_1"]
    with pytest.raises(gl.AmbiguousName):
        model.tensor("scores")
    assert model.fix().changes[["key", "old"]].values.tolist() == [["boxes", "scores"]]
    assert model.fix(also=["duplicate_friendly_name"]).model.nodes.name.is_unique


def test_an_input_that_is_an_output_keeps_its_name_after_a_repair(core, tmp_path):
    model = gl.load(xml := ir(X, ("Result", "sink", "y", 0)))
    assert list(model.check().rule) == ["lost_port_name"] and answer(compiled(core, xml), "input", "x") is None
    model.fix().save(tmp_path / "m.xml")
    fixed = compiled(core, tmp_path / "m.xml")
    assert answer(fixed, "input", "x") == answer(fixed, "output", "y") == 0


def test_unnamed_ports_are_named_on_request(core, tmp_path):
    model = gl.load(ir(("Parameter", "X", None), ("Exp", "E", None, 0), ("Result", "sink", None, 1)))
    assert model.check()[["rule", "severity"]].values.tolist() == [["unnamed_port", "note"]] * 2
    model.fix(also=["unnamed_port"]).save(tmp_path / "m.xml")
    same(compiled(core, tmp_path / "m.xml")({"input": floats(0, 0)})["output"], floats(1, 1))


@pytest.mark.parametrize("name", ["control", "iterator", "compressed", "detector", "version_10"])
def test_what_openvino_wrote_is_sound(name):
    model = gl.load(DATA / "openvino" / name)
    assert model.check().empty and model.check("luci").query("rule == 'generated_name_clash'").empty


def test_a_rename_keeps_the_other_names_and_the_values(core, tmp_path):
    path = DATA / "openvino/detector/model.xml"
    model, name = gl.load(path), 'é <&"a,b">\t'
    model.rename({"pixel_values": "frame", "scores": name}, nodes={"head/Split": "cut"}).save(tmp_path / "m.xml")
    old, new, image = compiled(core, path), compiled(core, tmp_path / "m.xml"), np.ones((1, 3, 8, 8), np.float32)
    assert new.input(0).names == {"frame", "pixel_values"} and new.output(1).names == {name}
    assert "cut" in [op.friendly_name for op in core.read_model(tmp_path / "m.xml").get_ops()]
    same(new({"frame": image})[name], old(image)["scores"])
    for new_name, cause in {"relu": "taken by ReLU", "end\\": "backslash"}.items():
        with pytest.raises(gl.GraphLensError, match=cause):
            model.rename({"conv": new_name})


@pytest.mark.parametrize(
    ("old", "new", "rule", "loads"),
    [
        (b'from-layer="0" from-port="0" to-layer="1"', b'from-layer="9" from-port="0" to-layer="1"', "dangling_edge", False),
        (b'from-layer="1" from-port="1" to-layer="3"', b'from-layer="1" from-port="0" to-layer="3"', "dangling_edge", False),
        (b'from-layer="0" from-port="0" to-layer="2"', b'from-layer="9" from-port="0" to-layer="2"', "dangling_edge", True),
        (b'from-layer="0" from-port="0" to-layer="1"', b'from-layer="1" from-port="1" to-layer="1"', "edge_cycle", False),
    ],
)  # fmt: skip
def test_broken_wiring_is_refused_only_where_it_is_used(core, old, new, rule, loads):
    xml = ir(X, ("Exp", "E", "y", 0), ("Sin", "unused", None, 0), ("Result", "sink", None, 1)).replace(old, new)
    model, real = gl.load(xml), None
    with suppress(RuntimeError):
        real = compiled(core, xml)
    assert list(model.check().rule) == [rule] and (real is not None) == loads
    assert model.lookup("x", "openvino", "input").index == (0 if loads else None)
