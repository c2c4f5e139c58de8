"""Short ways to write a GraphDef, and to ask TensorFlow itself about one."""

import json
import subprocess

import numpy as np
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.node_def_pb2 import NodeDef

import needs
from samples import DATA

FIXTURES = DATA / "tensorflow"
SAVED_MODEL = FIXTURES / "saved_model" / "model"
FLOAT, INT32, STRING, BOOL = 1, 3, 7, 10


def shape(*sizes):
    return {"dim": [{"size": size} for size in sizes]}


def node(name, op, *inputs, **attrs):
    return NodeDef(name=name, op=op, input=inputs, attr=attrs)


def floating(name, op, *inputs, **attrs):
    return node(name, op, *inputs, T={"type": FLOAT}, **attrs)


def placeholder(name="x", size=2):
    return node(name, "Placeholder", dtype={"type": FLOAT}, shape={"shape": shape(size)})


def const(name, dtype, *sizes, **data):
    return node(
        name, "Const", dtype={"type": dtype}, value={"tensor": {"dtype": dtype, "tensor_shape": shape(*sizes), **data}}
    )


def halves(name, source):
    return const(f"{name}/axis", INT32, int_val=[0]), floating(
        name, "Split", f"{name}/axis", source, num_split={"i": 2}
    )


def function(name, *nodes, returns, **fields):
    """Of one float `v`, with one float result."""
    ports = {"input_arg": [{"name": "v", "type": FLOAT}], "output_arg": [{"name": "result", "type": FLOAT}]}
    signature = {"name": name, **ports, "control_output": list(fields.get("control_ret", ()))}
    return {"signature": signature, "node_def": nodes, "ret": {"result": returns}, **fields}


def call(name, callee, source):
    types = {"list": {"type": [FLOAT]}}
    return node(name, "StatefulPartitionedCall", source, Tin=types, Tout=types, f={"func": {"name": callee}})


def graph(*nodes, functions=()):
    return GraphDef(node=nodes, library={"function": functions}, versions={"producer": 1000})


def in_tensorflow(script, folder, *arguments):
    """What a script prints last, as JSON. It runs in `folder`, with `tf`, `v1`, `np`, `json` and `sys` at hand."""
    header = "import json, sys, numpy as np, tensorflow as tf\nv1 = tf.compat.v1\n"
    command = [needs.environment("tensorflow"), "-c", header + script, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


def values(folder):
    with np.load(folder / "values.npz") as arrays:
        return dict(arrays)
