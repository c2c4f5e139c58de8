"""What torch.onnx.export does to a program's names. The keys of the outputs stand for `output_names`.

- A tensor is returned twice: the repeat gets a name like `add_alias_1`. With dynamo=False the name is listed twice.
- Input `x` is returned: the input becomes `x_orig`. With dynamo=False it is copied.
- `input_names` or `output_names` repeats a name: it raises. With dynamo=False the first is renamed like `a.1`.
- A given name is another tensor's: the file is invalid. With dynamo=False the other tensor is renamed.
"""

from __future__ import annotations

from collections.abc import Iterator

from ...graph.network import Network
from ...graph.text import listed
from ...naming.findings import Finding, rule
from ...naming.targets import Entry, NameTable, Target


def _inputs(network: Network) -> Iterator[Entry]:
    for position, ref in enumerate(network.required_inputs):
        yield Entry(network.slot(ref).name + "_orig" * (ref in network.output_positions), ref, position)


def _outputs(network: Network) -> Iterator[Entry]:
    for position, use in enumerate(network.main.outputs):
        if use.source:
            is_repeat = position != network.output_positions[use.source][0]
            yield Entry(use.signature_key or use.name + f"_alias_{position}" * is_repeat, use.source, position)


def _keys_and_namesakes(network: Network) -> Iterator[Entry]:
    """The exporter applies the names that it is given last, and does not look whether they are free."""
    keyed = [Entry(use.signature_key, use.source) for use in network.main.outputs if use.signature_key and use.source]
    keys = {entry.key for entry in keyed}
    yield from keyed
    for ref in network.refs(network.main):
        if (name := network.slot(ref).name) in keys and ref not in network.output_positions:
            yield Entry(name, ref)


@rule("note", title="A tensor is returned twice")
def output_repeated(network: Network) -> Iterator[Finding]:
    """A tensor is several of a module's outputs. The ONNX exporter gives each repeat a name of its own."""
    for ref, positions in network.output_positions.items():
        if len(positions) > 1:
            message = (
                f"Outputs {listed(map(str, positions))} are one tensor, {network.key(ref)!r}. torch.onnx.export "
                "copies it for each repeat, under another name."
            )
            yield Finding(network.slot(ref).name, 0, [ref], message, "Pass output_names, or take outputs by position.")


@rule("warning", title="An input is returned as it is")
def input_returned(network: Network) -> Iterator[Finding]:
    """A module returns one of its inputs. The ONNX exporter gives the input's name to that output."""
    for ref in network.required_inputs:
        if ref in network.output_positions:
            name = network.slot(ref).name
            message = f"Input {name!r} is an output too, so torch.onnx.export calls the input '{name}_orig'."
            yield Finding(name, 0, [ref], message, "Pass input_names and output_names that differ.")


TORCH_ONNX = Target(
    "torch-onnx",
    "torch.onnx.export: renames repeated outputs and returned inputs, and does not check that given names are free.",
    "tested",
    (
        NameTable(_inputs, "raises", "refuses them", "input", "run", raises_if_unknown=True),
        NameTable(_outputs, "raises", "refuses them as output_names", "output", "run", raises_if_unknown=True),
        NameTable(
            _keys_and_namesakes, "merges", "can, given {key} in output_names, write a file that no runtime loads"
        ),
    ),
    (output_repeated, input_returned),
)
