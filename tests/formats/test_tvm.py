import io
import json
import shutil
import struct
import tarfile

import numpy as np
import pytest

import graphlens as gl
from samples import DATA, TVM_CASES, case_id, same, truth

CONVNET = DATA / "tvm/convnet/v0.16"
DUMP = "_tvmdbg_device_CPU_0"


def params_file(arrays):
    """TVM's format, written without graphlens."""
    data = struct.pack("<QQQ", 0xF7E58D4F05049CB7, 0, len(arrays))
    data += b"".join(struct.pack("<Q", len(name)) + name.encode() for name in arrays) + struct.pack("<Q", len(arrays))
    for a in arrays.values():
        data += struct.pack(f"<QQiiiBBH{a.ndim}qq", 0xDD5E40F096B4A13F, 0, 1, 0, a.ndim, 2, 32, 1, *a.shape, a.nbytes)
        data += a.tobytes()
    return data


@pytest.mark.parametrize("case", TVM_CASES, ids=case_id)
def test_positions_entries_and_values_agree_with_the_runtime(case):
    model, recorded = gl.load(case / "graph.json"), truth(case)
    run = model.read_run(case / DUMP)
    entries, outputs, inputs = (np.load(case / f"{name}.npz") for name in ("entries", "outputs", "inputs"))
    assert list(model.tensors.flat_index) == list(range(len(entries)))
    for key, row in model.tensors.iterrows():
        expected = entries[f"entry_{row.flat_index}"]
        same(run[key], expected)
        assert (row["dtype"], row["shape"]) == (expected.dtype.name, expected.shape)
    assert len(model.outputs) == recorded["get_num_outputs"]
    for position, key in model.outputs.key.items():
        same(run[key], outputs[f"output_{position}"])
    for name, array in inputs.items():
        same(run[model.inputs.key[int(name.removeprefix("input_"))]], array)
    weights = model.inputs.query("has_default")
    assert set(weights.name) == set(recorded["params"])
    for key in weights.key:
        same(model.constant(key), entries[f"entry_{model.tensor(key).flat_index}"])
    if recorded["tvm_version"].startswith("0.16"):
        assert all(model.output_index(name) == at for name, at in recorded["GetOutputIndex"].items() if ":" in name)


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_tvmc_archive(tmp_path, mode):
    with tarfile.open(tmp_path / "model.tar", mode) as archive:
        archive.add(CONVNET / "graph.json", "mod.json")
        archive.add(CONVNET / "graph.params", "mod.params")
    packed, loose = gl.load(tmp_path / "model.tar"), gl.load(CONVNET / "graph.json")
    assert packed.tensors.equals(loose.tensors)
    same(packed.constant("p0"), loose.constant("p0"))


def test_model_library_format_packed_and_unpacked(tmp_path):
    with tarfile.open(CONVNET / "mlf.tar") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (tmp_path / member.name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    packed, unpacked = gl.load(CONVNET / "mlf.tar"), gl.load(tmp_path)
    assert list(packed.inputs.has_default) == [False, True, True, True, True]
    same(packed.constant("p3"), unpacked.constant("p3"))


def test_a_dict_with_params_given_apart():
    model = gl.load(
        json.loads((CONVNET / "graph.json").read_text()), params=io.BytesIO((CONVNET / "graph.params").read_bytes())
    )
    assert model.inputs.has_default.sum() == 4


def test_a_dump_alone_does_not_guess_which_slot_an_input_reads():
    folder = DATA / "tvm/seven_reshape_nop/v0.9" / DUMP
    model = gl.load(folder)
    assert [len(candidates) for candidates in model.edges.candidates] == [0] + [7] * 7
    same(model.read_run(folder)["reshape_nop:3"], np.arange(12, 16, dtype=np.float32).reshape(2, 2))


@pytest.mark.parametrize("spelling", ["{}____{}", "{}_{}__0.25"])
def test_an_old_dump_gives_no_value_to_nodes_that_share_a_name(tmp_path, spelling):
    x = np.ones((7, 4), np.float32)
    (tmp_path / "old.params").write_bytes(
        params_file({spelling.format("x", 0): x, spelling.format("reshape_nop", 0): x[:2, :2]})
    )
    run = gl.example("seven_outputs").read_run(tmp_path / "old.params")
    same(run["x"], x)
    with pytest.raises(gl.ValueUnavailable, match="7 nodes are named"):
        run["reshape_nop:6"]


def test_a_dump_of_tvm_0_7_gives_no_value_where_storage_was_reused(tmp_path):
    """That version runs the whole graph, and only then copies each tensor's storage."""
    case = DATA / "tvm/storage_reuse/v0.16"
    model, entries = gl.load(case / "graph.json"), np.load(case / "entries.npz")
    storage = json.loads((case / "graph.json").read_text())["attrs"]["storage_id"][1]
    true = [entries[f"entry_{at}"] for at in range(len(storage))]
    memory, rows = dict(zip(storage, true, strict=True)), list(model.tensors.itertuples())
    dump = {f"{row.name}_{row.slot}__0.{row.node}": memory[storage[row.flat_index]] for row in rows}
    (tmp_path / "old.params").write_bytes(params_file(dump))
    run = model.read_run(tmp_path / "old.params")
    assert len(memory) < len(rows)
    for row in rows:
        if memory[storage[row.flat_index]] is true[row.flat_index]:
            same(run[row.Index], true[row.flat_index])
        else:
            with pytest.raises(gl.ValueUnavailable, match="reused its storage"):
                run[row.Index]


@pytest.mark.parametrize("case", ["seven_reshape_nop", "seven_slots"])
def test_a_repair_numbers_outputs_by_position(case):
    model = gl.load(DATA / "tvm" / case / "v0.9/graph.json")
    stem, fixed = model.tensor(model.outputs.key[0]).name, model.fix().model
    assert [fixed.lookup(f"{stem}_{at}", "tvm-0.9").index for at in range(1, 7)] == [1, 2, 3, 4, 5, 6]
    (advice,) = fixed.check().fix
    assert f"tvm-0.10 for '{stem}_1:1'" in advice and f"tvm-0.9 and tvm-0.12 for '{stem}_1'" in advice
    assert fixed.lookup(f"{stem}_1:1", "tvm-0.10").index == fixed.lookup(f"{stem}_1", "tvm-0.12").index == 1


def test_files_of_another_model_are_refused(tmp_path):
    seven = gl.example("seven_outputs")
    with pytest.raises(gl.GraphLensError, match="another graph"):
        seven.read_run(CONVNET / DUMP)
    with pytest.raises(gl.GraphLensError, match="weights file"):
        seven.read_run(CONVNET / "graph.params")
    with pytest.raises(gl.GraphLensError, match="another model"):
        gl.load(seven.path, params=CONVNET / "graph.params")
    shutil.copy(CONVNET / "graph.json", tmp_path)
    (tmp_path / "graph.params").write_bytes(params_file({"p0": np.ones(2, np.float32)}))
    with pytest.raises(gl.GraphLensError, match=r"'p0' is float32 \[2\] there"):
        gl.load(tmp_path / "graph.json")


def test_running_without_the_library_says_what_to_do():
    with pytest.raises(gl.GraphLensError, match="compiled library"):
        gl.example("seven_outputs").run()
