"""Small TFLite and Circle models, written with the schema's own classes, and LiteRT driven without graphlens."""

import flatbuffers
import numpy as np
from circle_schema import circle

import needs
from samples import DATA

CUSTOM = circle.BuiltinOperator.BuiltinOperator.CUSTOM
TFLITE_CASES = sorted(path.parent for path in DATA.glob("tflite/*/model.tflite"))
CIRCLE_CASES = sorted(path.parent for path in DATA.glob("circle/*/model.circle"))


def tflite(name):
    return DATA / "tflite" / name / "model.tflite"


def make(kind, **fields):
    record = getattr(getattr(circle, kind), f"{kind}T")()
    assert fields.keys() <= vars(record).keys()
    vars(record).update(fields)
    return record


def unpacked(path):
    return circle.Model.ModelT.InitFromPackedBuf(path.read_bytes())


def packed(model, identifier=b"TFL3"):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), identifier)
    return bytes(builder.Output())


def tensor(name, shape=(3,), type="FLOAT32", data=None, **fields):
    type = getattr(circle.TensorType.TensorType, type)
    return make("Tensor", name=name, shape=list(shape), type=type, **fields), data


def build(tensors, operators, inputs, outputs, identifier=b"TFL3"):
    """One subgraph. An operator is (op, inputs, outputs), and then its options if it has any.

    An op that the schema lacks is a custom operator."""
    model = make("Model", version=3, buffers=[make("Buffer")], operatorCodes=[])
    for record, data in tensors:
        if data is not None:
            record.buffer = len(model.buffers)
            model.buffers.append(make("Buffer", data=np.frombuffer(bytes(data), np.uint8)))
    graph = make("SubGraph", tensors=[record for record, _ in tensors], inputs=inputs, outputs=outputs, operators=[])
    for op, reads, writes, *options in operators:
        code = getattr(circle.BuiltinOperator.BuiltinOperator, op, CUSTOM)
        operator = make("Operator", opcodeIndex=len(model.operatorCodes), inputs=reads, outputs=writes)
        for chosen in options:
            operator.builtinOptions = chosen
            operator.builtinOptionsType = getattr(circle.BuiltinOptions.BuiltinOptions, type(chosen).__name__[:-1])
        model.operatorCodes.append(make("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127)))
        model.operatorCodes[-1].customCode = op if code == CUSTOM else None
        graph.operators.append(operator)
    model.subgraphs = [graph]
    return packed(model, identifier)


def require_litert():
    try:
        from ai_edge_litert import interpreter
    except ImportError:
        return needs.unavailable("ai-edge-litert is not installed")
    return interpreter


def litert(model):
    """An interpreter of a path or of bytes, which keeps every tensor."""
    module = require_litert()
    interpreter = module.Interpreter(
        model_content=model if isinstance(model, bytes) else model.read_bytes(),
        experimental_preserve_all_tensors=True,
        experimental_op_resolver_type=module.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.allocate_tensors()
    return interpreter


def by_index(model, graph=0):
    """The key of each tensor index."""
    rows = model.tensors.query("graph == @graph")
    return dict(zip(rows.flat_index, rows.index, strict=True))


def recorded_inputs(model, values, subgraph=0):
    return {key: values[f"s{subgraph}_t{model.tensor(key).flat_index}"] for key in model.inputs.key}


def saved(repair, folder):
    repair.save(folder / "saved", overwrite=True)
    return (folder / "saved").read_bytes()
