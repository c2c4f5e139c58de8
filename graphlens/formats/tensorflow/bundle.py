"""Finding the GraphDef in whatever was loaded, with what a SavedModel keeps around it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from google.protobuf import descriptor_pb2, message_factory, text_format
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.meta_graph_pb2 import MetaGraphDef

from ...errors import GraphLensError
from ...files.content import Content
from ...graph.text import listed
from ..source import LEAVE_PARAMS_OUT, LEAVE_SIGNATURE_OUT, Source
from .live import graph_of
from .recognition import is_saved_model, is_text, saved_model_in
from .tensors import Proto

INIT_SIGNATURE = "__saved_model_init_op"
CHECKPOINT = "variables/variables"


@dataclass(frozen=True)
class Bundle:
    """A GraphDef and, if it came from a SavedModel, the chosen meta graph, the signature and the files beside it."""

    graph: Proto
    meta: Proto | None = None
    """A SavedModel's MetaGraphDef, which holds `graph`."""
    signature: str | None = None
    files: dict[str, Content] = field(default_factory=dict)
    """A SavedModel's variables and assets, by their path within its folder."""

    @property
    def has_checkpoint(self) -> bool:
        return f"{CHECKPOINT}.index" in self.files

    def ports(self, side: str) -> Iterator[tuple[str, Proto, str]]:
        """The signature's inputs or outputs in key order: the key, what it declares, and the tensor's name."""
        if self.meta is None or self.signature is None:
            return
        infos = getattr(self.meta.signature_def[self.signature], f"{side}s")
        for key in sorted(infos):
            info = infos[key]
            if info.HasField("coo_sparse"):
                for part in ("indices", "values", "dense_shape"):
                    yield f"{key}.{part}", None, getattr(info.coo_sparse, f"{part}_tensor_name")
            elif info.HasField("composite_tensor"):
                for index, component in enumerate(info.composite_tensor.components):
                    yield f"{key}.{index}", component, component.name
            else:
                yield key, info, info.name


def signatures(meta: Proto) -> list[str]:
    """The sorted keys of the signatures that a user can call."""
    return sorted(key for key in meta.signature_def if not key.startswith("__saved_model_"))


def find_bundle(source: Source) -> Bundle:
    """Parses the GraphDef or SavedModel in a file, a folder or a live object."""
    if source.params:
        raise GraphLensError(
            f"{source.label}: TensorFlow's weights are in the graph, or in a SavedModel's folder.", LEAVE_PARAMS_OUT
        )
    if source.folder and not saved_model_in(source.folder):
        raise GraphLensError(f"{source.label}: has no saved_model.pb. Give a SavedModel's folder, or a GraphDef.")
    file = Source(saved_model_in(source.folder)) if source.folder else source
    if not (source.folder or is_saved_model(file)):
        source.refuse_signature()
        return Bundle(_parsed(file, GraphDef) if file.content else graph_of(source.live))
    metas = _parsed(file, _saved_model_class()).meta_graphs
    if not metas:
        raise ValueError("it holds no graph")
    meta = next((meta for meta in metas if list(meta.meta_info_def.tags) == ["serve"]), metas[0])
    return Bundle(meta.graph_def, meta, _chosen_signature(meta, source), _beside(file.path))


def _parsed(source: Source, message: Proto) -> Proto:
    assert source.content
    if not is_text(source):
        return message.FromString(source.content.read())
    try:
        return text_format.Parse(source.text, message())
    except text_format.Error as error:
        raise ValueError(str(error)) from error


@cache
def _saved_model_class() -> Proto:
    """TensorBoard has every message but this outermost one."""
    meta = MetaGraphDef.DESCRIPTOR
    description = f"""
        name: "graphlens/saved_model.proto" package: "graphlens" syntax: "proto3" dependency: "{meta.file.name}"
        message_type {{
            name: "SavedModel"
            field {{ name: "saved_model_schema_version" number: 1 label: LABEL_OPTIONAL type: TYPE_INT64 }}
            field {{
                name: "meta_graphs" number: 2 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: ".{meta.full_name}"
            }}
        }}"""
    file = text_format.Parse(description, descriptor_pb2.FileDescriptorProto())
    added = meta.file.pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(added.message_types_by_name["SavedModel"])


def _chosen_signature(meta: Proto, source: Source) -> str | None:
    keys = signatures(meta)
    if source.signature is None:
        return "serving_default" if "serving_default" in keys else next(iter(keys), None)
    if source.signature not in keys:
        hint = f"Choose from {listed(map(repr, keys), 30)}." if keys else LEAVE_SIGNATURE_OUT
        raise GraphLensError(f"{source.label}: has no signature {source.signature!r}.", hint)
    return source.signature


def _beside(path: Path | None) -> dict[str, Content]:
    """Under any other name, the file may merely lie in another model's folder."""
    if path is None or path.stem != "saved_model":
        return {}
    found = [*path.parent.glob(f"{CHECKPOINT}.*"), *path.parent.glob("assets/**/*")]
    return {
        file.relative_to(path.parent).as_posix(): Content(file, str(file), hold_small=False)
        for file in sorted(found)
        if file.is_file()
    }
