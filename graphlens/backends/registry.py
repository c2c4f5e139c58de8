"""The runtimes. The first one that runs a format is that format's default.

To add a runtime (`tico/` is the smallest to learn from):

1. Make a folder here with a `Backend` (execution/backend.py). Its `prepare` runs in the kernel, and turns a document
   into a picklable program. Its `options` dataclass becomes the keywords of `gl.Runtime`.
2. Write a worker module with `run(program, options, job)`. It reports to the `Job` (execution/job.py) each value, or
   the reason that there is none.
3. Add it to `BACKENDS`.

The other fields of `Backend` are optional abilities, such as profiling and trying to load a file. With `runs_regions`
it takes part in the experiments of a comparison and a diagnosis.

A format knows no runtime, and code above this package asks what a backend can do. The exceptions write ONNX models
(diagnosis/onnx/), drive a quantiser (remedies/), or pair a module with its export (comparison/matching/by_origin.py).
"""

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
