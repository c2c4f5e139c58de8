"""Runs in the MXNet environment: runs each checkpoint in a folder directly, with everything found by name."""

import ctypes
import sys
from pathlib import Path

import mxnet as mx
import numpy as np


def deduplicated(symbol):
    """With each subtraction in a partition of its own."""
    ops = (ctypes.c_char_p * 1)(b"elemwise_sub")
    mx.base.check_call(mx.base._LIB.MXSetSubgraphPropertyOpNamesV2(b"default", 1, ops))
    return symbol.optimize_for("default", dedup_subgraph=True)


def run(path):
    prefix = str(path)[: -len("-symbol.json")]
    symbol = mx.sym.load(str(path))
    arguments, states = mx.model.load_params(prefix, 0) if Path(f"{prefix}-0000.params").exists() else ({}, {})
    arguments.update({name: mx.nd.array(array) for name, array in np.load(f"{prefix}.in.npz").items()})

    def forward(outputs):
        """A state that is returned on its own counts as an argument."""
        return [
            value.asnumpy() for value in outputs.bind(mx.cpu(), {**arguments, **states}, aux_states=states).forward()
        ]

    internals = symbol.get_internals()
    found = {f"output {name}": forward(symbol[name])[0] for name in symbol.list_outputs()}
    found.update({name: forward(internals[name])[0] for name in internals.list_outputs()})
    if "name_clash" in prefix:
        found["deduplicated"] = forward(deduplicated(symbol))[0]
    np.savez(f"{prefix}.out.npz", **found)


if __name__ == "__main__":
    for symbol_path in Path(sys.argv[1]).glob("*-symbol.json"):
        run(symbol_path)
