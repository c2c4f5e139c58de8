"""An exported PyTorch program, joined from the parts in this folder."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import numpy as np

from ...errors import GraphLensError
from ...graph.records import SIDES, Node, TensorId
from ...graph.text import listed
from ..damage import decoding
from ..source import Source, is_module
from .archive import LOAD_THE_MODULE, Archive
from .arguments import Variable
from .calls import Weight
from .meanings import base_name
from .nesting import Path, caller_name, input_name, is_array, output_key
from .read import read_program
from .signature import Interface, flat_inputs, signature_paths

_TRACED = "as it ran, so it takes only inputs of these shapes that take the same path"


class PyTorchDocument:
    """A program and its weights. A module's comes with an `interface`. `imports` define its custom operators."""

    rules = ()

    def __init__(self, archive: Archive, interface: Interface | None = None, imports: tuple[str, ...] = ()) -> None:
        self.archive, self.interface = archive, interface
        self.imports = interface.imports if interface else imports
        self.parsed = read_program(archive.program, archive.content.label)
        self.network = self.parsed.network
        self._name_ports(*(self._module_ports(interface) if interface else self._file_ports()))
        self.facts = {"producer": f"torch {archive.program.torch_version}"}
        if interface and interface.is_traced:
            self.facts["traced"] = _TRACED
        if self.parsed.changed:
            self.facts["changes in place"] = listed(self.parsed.changed)
        if training := [node for node in self.network.nodes if _is_training(node)]:
            where = self.network.origin(training[0]) or training[0].title
            self.facts["note"] = f"It was exported in training mode ({where}). For inference, call .eval() first."

    def _file_ports(self) -> tuple[list[Path], list[Path]]:
        """Where each input and output lies in a call. Also sets how a run's inputs are flattened."""
        arguments, (given, returned) = self.parsed.arguments, signature_paths(self.archive.program.graph_module)
        self.network.flatten_inputs = partial(flat_inputs, self.network.label, arguments, None)
        places = [place for place, (_, value) in enumerate(arguments) if isinstance(value, Variable)]
        inputs, outputs = dict(enumerate(given)), dict(enumerate(returned))
        return [inputs.get(place, ()) for place in places], [outputs.get(place, ()) for place in self.parsed.returned]

    def _module_ports(self, interface: Interface) -> tuple[list[Path], list[Path]]:
        """The same for a module, whose inputs are named after their place in its own arguments."""
        network, examples = self.network, {path: leaf for path, leaf in interface.arguments if is_array(leaf)}
        names = {path: input_name(path) for path, _ in interface.arguments}
        ports = dict(zip(examples, (use.source for use in network.main.inputs if use.source), strict=True))
        if len(set(names.values())) < len(names):  # Such as `X` and `x`, which the program has told apart.
            names |= {path: network.slot(ref).name for path, ref in ports.items()}
        renamed = {ref: names[path] for path, ref in ports.items()}
        for ref, name in renamed.items():
            network.slot(ref).name = network.nodes[ref[0]].name = name
        for use in (*network.main.inputs, *(use for _, use in network.uses())):
            if use.source in renamed:
                use.name = renamed[use.source]
        arguments = [(names[path], Variable("") if is_array(leaf) else leaf) for path, leaf in interface.arguments]
        network.flatten_inputs = partial(flat_inputs, network.label, arguments, list(examples.values()))
        return list(examples), interface.results

    def _name_ports(self, inputs: list[Path], outputs: list[Path]) -> None:
        for path, use in zip(outputs, self.network.main.outputs, strict=True):
            use.signature_key = output_key(path)
        sides = zip(SIDES, (inputs, outputs), strict=True)
        self.network.caller_names = {side: [caller_name(path, side) for path in paths] for side, paths in sides}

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
    from .live import loading

    if is_module(source.live):
        return next(loading.module_documents(source.live, [source.inputs], source.label))
    return loading.program_document(source.live, source.label)


def _is_training(node: Node) -> bool:
    """Whether it drops values at random, or normalises by the batch, as modules do until `eval` is called."""
    name, attributes = base_name(node.op), node.attrs()
    if "dropout" in name:
        return bool(attributes.get("train") and attributes.get("p"))
    if "batch_norm" in name:  # Without running statistics, it uses the batch's in either mode.
        return bool(attributes.get("training")) and "running_mean" not in attributes
    return bool(attributes.get("dropout_p") or (attributes.get("train") and attributes.get("dropout")))
