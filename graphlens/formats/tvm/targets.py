"""How each generation of TVM's graph executor finds inputs and outputs by name."""

from __future__ import annotations

from collections.abc import Iterator

from ...graph.network import Network
from ...naming.targets import HIDES, Entry, NameTable, Target, ports


def _outputs_by_node(network: Network) -> Iterator[Entry]:
    return (entry._replace(key=network.nodes[entry.ref[0]].name) for entry in ports("output")(network))


_INPUTS = NameTable(ports("input"), "last", HIDES, "input", "get_input_index")

TARGETS = (
    Target(
        "tvm-0.9",
        "TVM up to 0.9: C++ `GetOutputIndex` goes by node name, and the last output wins.",
        "tested",
        (_INPUTS, NameTable(_outputs_by_node, "last", HIDES, "output", "GetOutputIndex")),
    ),
    Target(
        "tvm-0.10",
        "TVM 0.10 to 0.19: C++ `GetOutputIndex` goes by `node_name:position` only.",
        "tested",
        (_INPUTS, NameTable(ports("output"), "last", HIDES, "output", "GetOutputIndex")),
    ),
    Target(
        "tvm-0.12",
        "TVM 0.12 to 0.19: `get_output(name)` goes by node name, and the last output still wins.",
        "tested",
        (_INPUTS, NameTable(_outputs_by_node, "last", HIDES, "output", "get_output", raises_if_unknown=True)),
    ),
)
