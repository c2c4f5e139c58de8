"""The names by which a compiled model knows its inputs and outputs, which are not always those in the file.

If one tensor has both a repeated name `a` and `a_1`, whether it also gets `a_2` cannot be predicted.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

from ...graph.network import Network
from ...graph.records import Side, TensorId
from ...naming.targets import Entry, NameTable, Target
from .network import IrNetwork


def result_names(network: IrNetwork, position: int) -> tuple[str, ...]:
    """The names that the file gives an output: the Result's own or, without any, all of its tensor's."""
    ref = network.main.outputs[position].source
    return network.output_names(network.results[0][position]) or (network.slot(ref).names if ref else ())


def loaded_names(network: IrNetwork) -> dict[tuple[TensorId, str], str]:
    """What `read_model` makes of each name of an input or an output, by tensor and name.

    Inputs choose first, and then outputs, in their order. A name that another tensor has taken gets the first suffix
    `_1`, `_2`, ... that is free at that moment, even if a later tensor has that name in the file.
    """
    claims = [(ref, name) for ref in network.input_positions for name in network.slot(ref).names]
    for use, result in zip(network.main.outputs, network.results[0], strict=True):
        if ref := use.source:
            names = network.output_names(result) or network.port(ref).names or network.slot(ref).names
            claims += [(ref, name) for name in names]
    loaded: dict[tuple[TensorId, str], str] = {}
    owners: dict[str, TensorId] = {}
    suffixes = {name: count(1) for _, name in claims}
    for ref, name in dict.fromkeys(claims):
        new = name
        while owners.setdefault(new, ref) != ref:
            new = f"{name}_{next(suffixes[name])}"
        loaded[ref, name] = new
    return loaded


def compiled_names(network: IrNetwork, ref: TensorId) -> tuple[str, ...]:
    """The names in the file that survive compilation. The last Result of a tensor decides them for all its ports."""
    positions = network.output_positions.get(ref)
    return result_names(network, positions[-1]) if positions else network.slot(ref).names


def legacy_name(network: IrNetwork, ref: TensorId) -> str:
    """The further name that an input or an output of version 10 gets from its layer."""
    node = network.nodes[ref[0]]
    return f"{node.name}.{ref[1]}" if len(node.outputs) > 1 else node.name


def _table(side: Side) -> NameTable:
    def entries(network: Network) -> Iterator[Entry]:
        assert isinstance(network, IrNetwork)
        loaded, kept, lost = loaded_names(network), [], []
        for position, use in enumerate(network.main.ports(side)):
            if ref := use.source:
                for name in compiled_names(network, ref):
                    kept.append(Entry(loaded[ref, name], ref, position, generated=loaded[ref, name] != name))
                    lost += [Entry(name, ref, position)] * (loaded[ref, name] != name)
                if network.version == 10:
                    kept.append(Entry(legacy_name(network, ref), ref, position))
        known = {entry.key for entry in kept}
        yield from kept
        yield from (entry for entry in lost if entry.key in known)

    effect = "answers {key} with {winner}, and renames {hidden}"
    return NameTable(entries, "first", effect, side, f"compiled_model.{side}", raises_if_unknown=True)


TARGET = Target(
    "openvino",
    "OpenVINO: a compiled model goes by any of a tensor's names, and not by friendly name. The first input or output "
    "keeps a repeated name, and the others get `_1`, `_2` and so on.",
    "tested",
    (_table("input"), _table("output")),
)
