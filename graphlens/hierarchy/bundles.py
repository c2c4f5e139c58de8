"""Families of inputs or outputs, such as the keys and values of a cache."""

from __future__ import annotations

import re

from ..graph.grouping import grouped
from ..graph.network import Network
from ..graph.records import TensorId
from ..graph.scopes import common_scope

_LEAST = 4
_MAX_APART = 8
_UP_TO_A_NUMBER = re.compile(r"\D*")


def families(network: Network, ports: dict[int, TensorId], plural: str) -> dict[str, list[int]]:
    """Map a label such as "past.*" to the ports whose names are equal up to their first number.

    If many ports are left over, they form a last family, labelled `plural`.
    """

    def prefix(port: int) -> str | None:
        name = network.slot(ports[port]).name
        start = _UP_TO_A_NUMBER.match(name)
        return start[0] if start and start[0] != name else None

    found: dict[str, list[int]] = {}
    rest: list[int] = []
    for start, members in grouped(ports, prefix).items():
        if start is None or len(members) < _LEAST or len(found) == _MAX_APART:
            rest += members
        else:
            shared = "".join(common_scope([tuple(network.slot(ports[port]).name) for port in members]))
            found[f"{shared.rstrip('0123456789')}*"] = members
    if len(rest) > _MAX_APART:
        found[f"other {plural}" if found else plural] = sorted(rest)
    return found
