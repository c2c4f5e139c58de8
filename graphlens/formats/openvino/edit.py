"""Patching a copy of the XML. Edges go by id, so a new name never touches them, or the .bin."""

from __future__ import annotations

import copy
from typing import NamedTuple
from xml.etree.ElementTree import Element

from ...errors import GraphLensError
from ...graph.records import SIDES, TensorId
from ...naming.plan import Plan
from .network import IrNetwork
from .parsing import join_names, split_names, written


class AllNamesOnResults(NamedTuple):
    """Each Result of a tensor gets the names of the others and, if it is an input, of the Parameter."""

    ref: TensorId


def edited_xml(network: IrNetwork, plan: Plan) -> str:
    """Return the XML with the plan applied. Raises GraphLensError for a name that the file cannot hold."""
    net = copy.deepcopy(network.elements[0])
    twin = dict(zip(network.elements[0].iter(), net.iter(), strict=True))
    renames = plan.alias_names | {(ref, network.slot(ref).name): new for ref, new in plan.tensor_names.items()}
    for name in (*plan.node_names.values(), *renames.values()):
        if name.endswith("\\"):
            raise GraphLensError(f"{network.label}: {name!r} cannot be a name in an IR, as it ends in a backslash.")
    for node, name in plan.node_names.items():
        twin[network.layers[node].element].set("name", name)
    for ref in (patch.ref for patch in plan.patches if isinstance(patch, AllNamesOnResults)):
        results = network.results_of(ref)
        shared = [name for result in results for name in result.output_names]
        if ref in network.input_positions or not all(result.output_names for result in results):
            shared += network.slot(ref).names
        for result in results:
            if result.output_names:
                twin[result.element].set("output_names", join_names([*result.output_names, *shared]))
    for (ref, old), new in renames.items():
        port, is_first = twin[network.port(ref).element], old == network.slot(ref).name
        if not old:
            port.set("names", join_names([new]))
        _replace(port, "names", old, new, is_first)
        for result in network.results_of(ref):
            _replace(twin[result.element], "output_names", old, new, is_first)
    parameters = [network.layers[node] for node in network.main.nodes if network.nodes[node].kind == "input"]
    for side, layers in zip(SIDES, (parameters, network.results[0]), strict=True):
        if order := plan.port_orders.get((0, side)):
            _reorder(
                net, {twin[layer.element]: twin[layers[old].element] for layer, old in zip(layers, order, strict=True)}
            )
    return f'<?xml version="1.0"?>\n{written(net)}\n'


def _reorder(net: Element, replacements: dict[Element, Element]) -> None:
    """OpenVINO numbers Parameters and Results in the order of the file, whatever their ids."""
    for layers in net.iterfind("layers"):
        layers[:] = [replacements.get(layer, layer) for layer in layers]


def _replace(element: Element, attribute: str, old: str, new: str, is_first: bool) -> None:
    if old in (names := split_names(element.get(attribute, ""))):
        element.set(attribute, join_names([new] * is_first + [new if name == old else name for name in names]))
