"""Converting small ONNX models with onnxruntime's own tools, and recording all their values without a worker."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

import graphlens as gl
from samples import parse, run_directly


def with_weights(text, opset=18, **weights):
    proto = parse(text, opset)
    del proto.opset_import[1]
    proto.graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items())
    return proto


def recorded_run(proto, feed):
    names = [name for node in proto.graph.node if node.op_type != "Constant" for name in node.output]
    return gl.load(proto).read_run(feed | dict(zip(names, run_directly(proto, feed, names), strict=True)))


def compared(a, b, feed, **options):
    return gl.compare(recorded_run(a, feed), recorded_run(b, feed), **options)


def _through_file(write):
    with tempfile.TemporaryDirectory() as folder:
        write(path := str(Path(folder, "converted.onnx")))
        return onnx.load(path)


def _copy(proto):
    return onnx.ModelProto.FromString(proto.SerializeToString())


def optimised(proto, _feeds=()):
    def write(path):
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.optimized_model_filepath = 4, path
        onnxruntime.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])

    return _through_file(write)


def float16(proto, _feeds=()):
    converted = convert_float_to_float16(_copy(proto), keep_io_types=True)
    OnnxModel(converted).topological_sort()
    return converted


def static(proto, feeds, **options):
    class Reader(quantization.CalibrationDataReader):
        rest = iter(feeds)

        def get_next(self):
            return next(self.rest, None)

    options = {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QUInt8} | options
    return _through_file(lambda path: quantization.quantize_static(_copy(proto), path, Reader(), **options))


def qoperator(proto, feeds, **options):
    return static(proto, feeds, quant_format=quantization.QuantFormat.QOperator, **options)


def dynamic(proto, _feeds=(), **options):
    options = {"weight_type": quantization.QuantType.QUInt8} | options
    return _through_file(lambda path: quantization.quantize_dynamic(_copy(proto), path, **options))
