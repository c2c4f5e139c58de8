"""Runs in a TVM environment: `build FOLDER` compiles the test models, and `run FOLDER` runs saved ones directly."""

import json
import runpy
import sys
import tarfile
from pathlib import Path

import numpy as np
import tvm
from tvm import relay
from tvm.contrib import graph_executor

LIVE = Path(__file__).parents[2] / "graphlens/formats/tvm/live.py"


def models():
    """Name, outputs, inputs and optimisation level. Level 0 fuses nothing."""
    x = relay.var("x", shape=(7, 4))
    rows = relay.split(x, 7)
    yield "seven_reshape_nop", [relay.reshape(rows[i], (2, 2)) for i in range(7)], [x], 0
    yield "seven_slots", [rows[i] for i in range(7)], [x], 3
    parts = relay.split(x, [1, 3])
    yield "split_reordered", [parts[2], parts[0], parts[1]], [x], 3
    chain = relay.exp(relay.negative(relay.reshape(relay.sqrt(relay.abs(relay.negative(x))), (4, 7))))
    yield "chain", [relay.greater(chain, relay.const(0.1)), relay.sum(chain)], [x], 0
    twin = relay.var("x", shape=(7, 4))
    yield "duplicate_inputs", [x - twin], [x, twin], 3
    yield "weighted", [x * relay.const(np.float32([2, 3, 5, 7]))], [x], 3


def build(folder):
    from tvm.driver.tvmc.model import TVMCModel

    for name, outputs, inputs, level in models():
        module = tvm.IRModule.from_expr(relay.Function(inputs, relay.Tuple(outputs)))
        with tvm.transform.PassContext(opt_level=level):
            result = relay.build(module, target="llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64")
        graph, params, library = runpy.run_path(str(LIVE))["exported"](result)
        (folder / f"{name}.json").write_text(graph)
        (folder / f"{name}.params").write_bytes(params)
        (folder / f"{name}.so").write_bytes(library)
        if name == "weighted":
            TVMCModel(module, {}).export_classic_format(result, str(folder / "tvmc.tar"))
            result.export_library(str(folder / "factory.so"))
            (folder / "class.json").write_text(json.dumps([type(result).__module__, type(result).__name__]))


def run(folder):
    """Sets inputs by name, and reads outputs by position and, where this TVM can, by name."""
    for path in folder.glob("*.tar"):
        parts = folder / path.stem
        with tarfile.open(path) as archive:
            archive.extractall(parts)
        graph = (parts / "mod.json").read_text()
        executor = graph_executor.create(graph, tvm.runtime.load_module(str(parts / "mod.so")), tvm.cpu())
        executor.load_params((parts / "mod.params").read_bytes())
        for name, array in np.load(path.with_suffix(".in.npz")).items():
            executor.set_input(name, array)
        executor.run()
        found = {str(at): executor.get_output(at).numpy() for at in range(executor.get_num_outputs())}
        if not tvm.__version__.startswith("0.9"):
            nodes, heads = (json.loads(graph)[part] for part in ("nodes", "heads"))
            names = [nodes[head[0]]["name"] for head in heads]
            found.update({name: executor.module["get_output"](name).numpy() for name in names})
        np.savez(path.with_suffix(".out.npz"), **found)


if __name__ == "__main__":
    {"build": build, "run": run}[sys.argv[1]](Path(sys.argv[2]))
