"""An exported PyTorch program, joined from the parts in this folder."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ...errors import GraphLensError
from ...files.content import Content
from ...files.scratch import ScratchFolder
from ...graph.records import Node, TensorId
from ...graph.text import listed
from ..damage import decoding
from ..source import Source, is_module
from .archive import LOAD_THE_MODULE, Archive
from .calls import Weight
from .meanings import base_name
from .read import read_program
from .signature import flat_inputs, result_paths


class PyTorchDocument:
    """A program and its weights. `examples` are the inputs of a run that is given none."""

    rules = ()

    def __init__(self, archive: Archive, examples: Any = None, scratch: ScratchFolder | None = None) -> None:
        self.archive, self._scratch = archive, scratch  # The folder holds a live program's archive.
        label = archive.content.label
        self.parsed = read_program(archive.program, label)
        self.network = self.parsed.network
        self.network.flatten_inputs = partial(flat_inputs, label, self.parsed.arguments, examples)
        paths = dict(enumerate(result_paths(archive.program.graph_module)))
        for place, use in zip(self.parsed.returned, self.network.main.outputs, strict=True):
            use.signature_key = paths.get(place) or None
        self.facts = {"producer": f"torch {archive.program.torch_version}"}
        if self.parsed.changed:
            self.facts["changes in place"] = listed(self.parsed.changed)
        if training := [node for node in self.network.nodes if _is_training(node)]:
            where = self.network.origin(training[0]) or training[0].title
            self.facts["note"] = f"It was exported in training mode ({where}). For inference, call .eval() first."

    def weight(self, ref: TensorId) -> Weight:
        """Where a constant lies in the archive. Raises ValueUnavailable if it cannot be read."""
        slot = self.network.slot(ref)
        with decoding(self.network, ref):
            weight = self.archive.weight(slot.name)
            if (weight.dtype, weight.shape) != slot.type:
                raise ValueError("it is stored with another type than the graph declares")
            return weight

    def constant(self, ref: TensorId) -> np.ndarray:
        with decoding(self.network, ref):
            return self.archive.array(self.weight(ref))


def open_document(source: Source) -> PyTorchDocument:
    """Reads a .pt2 file, an ExportedProgram or a module. Raises ValueError if the file is damaged."""
    source.refuse_params("PyTorch")
    if source.content:
        return PyTorchDocument(Archive(source.content, source.signature))
    source.refuse_signature()
    if isinstance(source.live, Mapping):
        raise GraphLensError(f"{source.label}: is a state dict, with weights but no graph. {LOAD_THE_MODULE}.")
    if not source.is_instance("torch", "Module", "ExportedProgram"):
        raise ValueError("it is no .pt2 file, ExportedProgram or nn.Module")
    from . import live

    program, examples = source.live, None
    if is_module(source.live):
        program, examples = live.exported(source.live, source.inputs, source.label)
    scratch = ScratchFolder()
    live.save(program, path := scratch.path / "model.pt2", source.label)
    return PyTorchDocument(Archive(Content(path, source.label)), examples, scratch)


def _is_training(node: Node) -> bool:
    """Whether it drops values at random, or normalises by the batch, as modules do until `eval` is called."""
    name, attributes = base_name(node.op), node.attrs()
    if "dropout" in name:
        return bool(attributes.get("train") and attributes.get("p"))
    if "batch_norm" in name:  # Without running statistics, it uses the batch's in either mode.
        return bool(attributes.get("training")) and "running_mean" not in attributes
    return bool(attributes.get("dropout_p") or (attributes.get("train") and attributes.get("dropout")))
