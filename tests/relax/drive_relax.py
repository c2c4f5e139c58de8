"""Runs in TVM's environment: saves modules that are too many to keep as fixtures, and prints what TVM itself says.

Standard input has a JSON list of lists of input names, for the ONNX importer.
"""

import json
import site
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import tvm
import tvm_ffi
from tvm import relax
from tvm.relax import op, transform

from relax_modules import SOURCE, branch, fused, imported, save, vector


def single(body, *parameters):
    """A module of one function, whose bindings `body` emits."""
    builder = relax.BlockBuilder()
    with builder.function("main", list(parameters)):
        builder.emit_func_output(body(builder, *parameters))
    return builder.get()


def chain(builder, x):
    """Long enough for the memory planner to reuse storage, and with a binding that nothing reads."""
    with builder.dataflow():
        builder.emit(op.negative(x), "unread")
        for step in range(8):
            x = builder.emit(op.add(x, x), f"step{step}")
        return builder.emit_output(x)


def in_place(builder, x):
    before = builder.emit(op.add(x, x), "before")
    kernel = tvm.script.from_source("""
@T.prim_func(private=True, s_tir=True)
def increment(a: T.Buffer((T.int64(2),), "float32")):
    for i in range(2):
        a[i] = a[i] + T.float32(1)
""")
    return builder.emit(op.call_tir_inplace(builder.add_func(kernel, "increment"), [before], [0], x.ty), "after")


def failing(builder, x):
    early = builder.emit(op.negative(x), "early")
    return builder.emit(op.abs(builder.match_cast(early, relax.TensorType([3], "float32"), "three")), "late")


def local(builder, x):
    a = vector("a", 2)
    function = builder.emit(relax.Function([a], op.multiply(a, x), x.ty), "scale")
    return builder.emit(function(builder.emit(function(x), "square")), "cube")


def narrow(builder, x):
    return builder.emit(op.concat([x, relax.const(np.array([1.5], ml_dtypes.bfloat16), "bfloat16")]), "longer")


def countdown():
    """main(n) is 0 if n is, and otherwise main(n - 1) + n."""
    builder, n = relax.BlockBuilder(), relax.Var("n", relax.TensorType([], "int32"))
    itself = builder.add_func(relax.Function.create_empty([n], n.ty), "main")
    rest = op.add(itself(op.subtract(n, relax.const(1))), n)
    body = relax.If(op.greater(n, relax.const(0)), branch(rest), branch(n))
    builder.update_func(itself, builder.normalize(relax.Function([n], body, n.ty)))
    return builder.get()


def convolutions(builder, x):
    weights = relax.const(np.ones((5, 3, 2, 2), np.float32))
    y = builder.emit(op.nn.conv2d(x, weights, data_layout="NHWC"), "y")
    return builder.emit(op.nn.attention(y, y, y), "attended")


def planted(weight, element):
    source = onnx.parser.parse_model(SOURCE.read_text())
    source.graph.initializer[weight].float_data[element] += 2
    return imported(source)


def modules():
    x, any_length = vector("x", 2), vector("x", tvm.ir.Var("n", "int64"))
    yield from {
        "chain": single(chain, x),
        "in_place": single(in_place, x),
        "failing": single(failing, any_length),
        "local": single(local, x),
        "narrow": single(narrow, vector("x", 2, "bfloat16")),
        "countdown": countdown(),
        "convolutions": single(convolutions, relax.Var("x", relax.TensorType([1, 4, 7, 3], "float32"))),
        "lowered": relax.get_pipeline("default_build")(single(chain, x)),
        "detached": relax.frontend.detach_params(imported(keep_params_in_input=True))[0],
    }.items()
    for name, module in {"sound": imported(), "planted": planted(2, 4), "early": planted(0, 0)}.items():
        yield name, module
        yield f"{name}_legalized", transform.LegalizeOps()(module)
        yield f"{name}_fused", fused(module)
        yield f"{name}_kernels", transform.FuseTIR()(fused(module))


def input_names(names):
    ports = [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]) for name in [*names, "sum of all"]]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Neg", names[:1], ["sum of all"])], "g", ports[:-1], ports[-1:]
    )
    return [parameter.name for parameter in imported(onnx.helper.make_model(graph))["main"].params]


def integer_fields():
    """For each field of each operator's attributes, whether it holds an integer itself."""
    keys = map(str, tvm_ffi.get_global_func("ffi.GetRegisteredTypeKeys")())
    return [
        (key, field.name, json.loads(field.metadata["type_schema"])["type"] == "int")
        for key in keys
        if key.startswith("relax.attrs.")
        for field in tvm_ffi.core._lookup_or_register_type_info_from_type_key(key).fields
    ]


def live_outputs(packages):
    """graphlens in the same process as TVM, with its own dependencies from the tests' environment."""
    site.addsitedir(packages)
    import graphlens as gl

    model = gl.load(imported())
    return model.format, list(model.outputs.key), model.constant("const[1]").tolist()


if __name__ == "__main__":
    for name, module in modules():
        save(module, Path(sys.argv[1], f"{name}.json"))
    names = list(map(input_names, json.load(sys.stdin)))
    print(json.dumps({"names": names, "fields": integer_fields(), "live": live_outputs(sys.argv[2])}))
