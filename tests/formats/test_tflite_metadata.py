"""What TFLite's metadata tools add to a model must still be true of it after a repair."""

import io
import struct
import zipfile

import flatbuffers
import numpy as np
import pytest

import graphlens as gl
from flat import litert, make, packed, saved, tflite, unpacked

FILES = {"labels.txt": b"cat", "vocabulary.txt": b"a b c"}


def with_archive(data, comment=b""):
    stream = io.BytesIO(data)
    with zipfile.ZipFile(stream, "a") as archive:
        archive.comment = comment
        for name, content in FILES.items():
            archive.writestr(name, content)
    return stream.getvalue()


def members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("kind", ["plain", "comment", "zip64"])
@pytest.mark.parametrize("name", ["split7", "buffer_offset"])
def test_the_archive_is_as_if_it_had_been_appended_to_the_repaired_model(name, kind, tmp_path, monkeypatch):
    if kind == "zip64":
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 4)
    monkeypatch.setattr(zipfile.time, "time", lambda: 1e9)
    comment = b"labels" * (kind == "comment")
    model = gl.load(with_archive(tflite(name).read_bytes(), comment))
    data = saved(model.rename({model.outputs.key[0]: "scores"}), tmp_path)
    assert data == with_archive(data[: data.index(b"PK\3\4")], comment)
    assert members(data) == FILES and litert(data).get_output_details()[0]["name"] == "scores"


def test_an_archive_that_counts_from_its_own_start_stays_as_it_is(tmp_path):
    archive = with_archive(b"")
    data = saved(gl.load(tflite("split7").read_bytes() + archive).fix(also=["signature_order"]), tmp_path)
    assert data.endswith(archive) and members(data) == FILES


def metadata(inputs, outputs):
    """A ModelMetadata with one subgraph, whose tensors' descriptions have only a name."""
    builder = flatbuffers.Builder()

    def table(fields):
        builder.StartObject(4)
        for field, part in fields.items():
            builder.PrependUOffsetTRelativeSlot(field, part, 0)
        return builder.EndObject()

    def vector(items):
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()

    lists = [vector([table({0: builder.CreateString(name)}) for name in names]) for names in (inputs, outputs)]
    builder.Finish(table({3: vector([table({2: lists[0], 3: lists[1]})])}), b"M001")
    return bytes(builder.Output())


def described_names(data):
    def tables(table, field):
        slot = table.Offset(4 + 2 * field)
        starts = range(table.Vector(slot), table.Vector(slot) + 4 * table.VectorLen(slot), 4)
        return [flatbuffers.Table(data, table.Indirect(start)) for start in starts]

    (subgraph,) = tables(flatbuffers.Table(data, struct.unpack_from("<I", data)[0]), 3)
    return [[each.String(each.Pos + each.Offset(4)).decode() for each in tables(subgraph, field)] for field in (2, 3)]


def shuffled_model(describe):
    """Its inputs and outputs are in the reverse of the signature's order. `describe` makes its metadata."""
    model = unpacked(tflite("edit_base"))
    graph, signature = model.subgraphs[0], model.signatureDefs[0]
    graph.inputs, graph.outputs = (
        [key.tensorIndex for key in reversed(keys)] for keys in (signature.inputs, signature.outputs)
    )
    data = describe(*([f"tensor {index}" for index in ports] for ports in (graph.inputs, graph.outputs)))
    model.metadata.append(make("Metadata", name="TFLITE_METADATA", buffer=len(model.buffers)))
    model.buffers.append(make("Buffer", data=np.frombuffer(data, np.uint8)))
    return gl.load(packed(model))


def test_descriptions_follow_their_inputs_and_outputs(tmp_path):
    repair = shuffled_model(metadata).fix(also=["signature_order"])
    assert {"move input", "move output"} <= set(repair.changes.action)
    interpreter = litert(saved(repair, tmp_path))
    assert described_names(unpacked(tmp_path / "saved").buffers[-1].data.tobytes()) == [
        [f"tensor {details['index']}" for details in ports]
        for ports in (interpreter.get_input_details(), interpreter.get_output_details())
    ]


@pytest.mark.parametrize(
    ("describe", "reason"),
    [(lambda ins, outs: metadata(ins, outs[1:]), "describes 2 of them"), (lambda *_: b"\xff" * 8, "cannot be read")],
)
def test_nothing_is_reordered_if_the_descriptions_cannot_follow(describe, reason):
    with pytest.raises(gl.GraphLensError, match=reason):
        shuffled_model(describe).fix(also=["signature_order"])
