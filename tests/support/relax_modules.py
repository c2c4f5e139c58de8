"""Small Relax modules, made by a real TVM in its own environment. `python relax_modules.py FOLDER` records them."""

import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax import op, transform
from tvm.relax.frontend.onnx import from_onnx

SOURCE = Path(__file__).parents[1] / "data" / "relax" / "source.onnxtxt"


def imported(source=None, **options):
    with warnings.catch_warnings(action="ignore"):
        return from_onnx(source or onnx.parser.parse_model(SOURCE.read_text()), **options)


def fused(module):
    return transform.FuseOps()(transform.AnnotateTIROpPattern()(transform.LegalizeOps()(module)))


def vector(name, size, dtype="float32"):
    return relax.Var(name, relax.TensorType([size], dtype))


def branch(value):
    return relax.SeqExpr([], value)


def control():
    """A function that is called twice, an If, nested tuples, shapes, and a second public function."""
    builder, n = relax.BlockBuilder(), tvm.ir.Var("n", "int64")
    with builder.function("both_signs", [a := vector("a", tvm.ir.Var("m", "int64"))], private=True):
        both_signs = builder.emit_func_output([builder.emit(op.abs(a), "up"), builder.emit(op.negative(a), "down")])
    with builder.function("double", [a := vector("a", 2)]):
        builder.emit_func_output(builder.emit(op.add(a, a), "twice"))
    x, flag = vector("x", n), relax.Var("flag", relax.TensorType([], "bool"))
    pair = relax.Var("pair", relax.TupleType([x.ty, relax.ShapeType([tvm.ir.Var("k", "int64")])]))
    with builder.function("main", [x, flag, pair]):
        first = builder.emit(both_signs(x), "first")
        second = builder.emit(both_signs(builder.emit(pair[0], "y")), "second")
        down = builder.emit(first[1], "minus_x")
        half = relax.const(0.5, "float32")
        chosen = builder.emit(relax.If(flag, branch(op.add(down, second[0])), branch(op.multiply(x, half))), "chosen")
        joined = builder.emit(op.concat([chosen, x]), "joined")
        rows = builder.match_cast(joined, relax.TensorType([tvm.ir.Var("j", "int64")], "float32"), "rows")
        size = builder.emit(op.shape_of(rows), "size")
        narrow = builder.emit(op.astype(rows, "float16"), "narrow")
        builder.emit_func_output([narrow, relax.Tuple([size, relax.ShapeExpr([n * 3])]), narrow])
    return builder.get()


def outputs(module, inputs):
    """What TVM gives for the module as it is."""
    machine = relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
    return [result.numpy() for result in machine["main"](*map(tvm.runtime.tensor, inputs))]


def save(module, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(tvm.ir.save_json(module), "utf-8")


def record(folder):
    if not tvm.__version__.startswith("0.27"):
        return save(imported(), folder / f"v{tvm.__version__[:4]}" / "module.json")
    modules = {
        "imported": imported(),
        "weights_as_parameters": imported(keep_params_in_input=True),
        "fused": fused(imported()),
        "control": control(),
    }
    for name, module in modules.items():
        save(module, folder / name / "module.json")
    inputs = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)
    scores, rest = outputs(imported(), inputs)
    return np.savez(folder / "values.npz", in_0=inputs[0], in_1=inputs[1], out_0=scores, out_1=rest)


if __name__ == "__main__":
    record(Path(sys.argv[1]))
