"""The recorded MXNet fixtures, and short ways to write a symbol and its params."""

import struct

import numpy as np

import graphlens as gl
from samples import DATA

MXNET = DATA / "mxnet"
CASES = sorted(path.parent.name for path in MXNET.glob("*/model-symbol.json"))


def load(case):
    return gl.load(MXNET / case / "model-symbol.json")


def arrays(case, name):
    """`inputs` and `internals` by (node, slot), and `outputs` by position."""
    with np.load(MXNET / case / f"{name}.npz") as saved:
        numbers = {key: [int(part) for part in key.split("_")[1::2]] for key in saved}
        return {(n[0] if name == "outputs" else (*n, 0)[:2]): saved[key] for key, n in numbers.items()}


def feeds(case, model):
    return {ref: array for ref, array in arrays(case, "inputs").items() if model.nodes.kind[ref[0]] == "input"}


def node(op, name, *inputs, subgraphs=(), **attrs):
    """An input is a node's index, or (index, slot)."""
    entry = {"op": op, "name": name, "attrs": {k: str(v) for k, v in attrs.items()}, "inputs": _references(inputs)}
    return {**entry, "subgraphs": list(subgraphs)} if subgraphs else entry


def variable(name, **attrs):
    return node("null", name, **attrs)


def symbol(nodes, *heads):
    variables = [index for index, entry in enumerate(nodes) if entry["op"] == "null"]
    return {"nodes": nodes, "arg_nodes": variables, "heads": _references(heads or [len(nodes) - 1])}


def _references(sources):
    return [[*source, 0] if isinstance(source, tuple) else [source, 0, 0] for source in sources]


def params_file(*named, header=lambda a: struct.pack(f"<Iii{a.ndim}q", 0xF993FAC9, 0, a.ndim, *a.shape)):
    """MXNet's format for (name, float32 array) pairs, written without graphlens."""
    data = struct.pack("<QQQ", 0x112, 0, len(named))
    data += b"".join(header(array) + struct.pack("<iii", 1, 0, 0) + array.tobytes() for _, array in named)
    return data + struct.pack("<Q", len(named)) + b"".join(struct.pack("<Q", len(n)) + n.encode() for n, _ in named)
