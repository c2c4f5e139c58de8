"""The runtimes. The first one that runs a format is that format's default."""

from ..execution.backend import Backend
from .litert.backend import LITERT
from .mxnet.backend import MXNET
from .onnx_reference.backend import ONNX_REFERENCE
from .onnxruntime.backend import ONNXRUNTIME
from .openvino.backend import OPENVINO
from .tensorflow.backend import TENSORFLOW
from .tico.backend import TICO
from .torch.backend import TORCH
from .tvm.backend import TVM

BACKENDS: dict[str, Backend] = {
    backend.name: backend
    for backend in (
        ONNXRUNTIME,
        OPENVINO,
        ONNX_REFERENCE,
        LITERT,
        TICO,
        TENSORFLOW,
        TVM,
        MXNET,
        TORCH,
    )
}
