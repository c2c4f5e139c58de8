"""Which of a model's tensors a call's values belong to."""

from __future__ import annotations

from collections.abc import Collection

from ..errors import GraphLensError
from ..graph.network import Network
from ..graph.records import Side, TensorId
from .calls import Call, Session


def tensors_of(network: Network, session: Session, side: Side, names: Collection[str]) -> dict[str, TensorId]:
    """The input or output that each name stands for. Raises GraphLensError unless it has exactly one."""
    uses = [use for use in network.main.ports(side) if side == "output" or use.source not in network.state_tensors]
    if side == "input" and session.ports and len(uses) != len(session.ports[side]):
        uses = [use for use in uses if use.source in network.required_inputs]  # OpenVINO drops those with a default.
    order = list(names) if session.module is not None else session.ports[side] if session.ports else []
    found = {}
    for name in names:
        if len(order) == len(uses) and name in order:
            fitting = [uses[order.index(name)]]
        else:
            fitting = [use for use in uses if use.signature_key == name] or [use for use in uses if name in use.names]
        tensors = {use.source for use in fitting}
        if len(tensors) != 1 or (tensor := tensors.pop()) is None:
            raise GraphLensError(f"{network.label}: {name!r} is not the name of exactly one {side}.")
        found[name] = tensor
    return found


def variables(network: Network) -> dict[str, TensorId]:
    """The tensor that reads each variable of a stateful model, by the name that a recording has for it."""
    return {
        str(network.nodes[ref[0]].attrs().get("variable_id", network.key(ref))): ref for ref in network.state_tensors
    }


def state_tensors(network: Network, call: Call) -> dict[str, TensorId]:
    """Those of `variables` whose state the call has."""
    return {name: ref for name, ref in variables(network).items() if name in call.state}
