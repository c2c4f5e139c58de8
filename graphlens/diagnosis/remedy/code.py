"""Python that sets up a runtime, or shows a fault in it, without graphlens.

Text from a model enters it only through `repr`.
"""

from __future__ import annotations

import os
from collections.abc import Callable

from ...backends.runtime import Runtime, with_options
from ...graph.types import Value
from ...model import LoadedModel
from ...values.distance import typical_size
from ...values.statistics import is_real

_LEVELS = {"none": "DISABLE_ALL", "basic": "ENABLE_BASIC", "extended": "ENABLE_EXTENDED", "all": "ENABLE_ALL"}

_REPRODUCTION = """from pathlib import Path

import numpy as np
{imports}

folder = Path(__file__).parent
model, inputs = str(folder / "model.onnx"), dict(np.load(folder / "inputs.npz"))
expected = np.load(folder / "expected.npz")
typical_sizes = {sizes}
{run}
for number, output in enumerate(outputs):
    right = expected[f"output_{{number}}"]
    np.testing.assert_equal((output.dtype, output.shape), (right.dtype, right.shape))
    np.testing.assert_allclose(output, right, rtol={rtol:.3g}, atol={rtol:.3g} * typical_sizes[number])
"""


def session(model: LoadedModel, runtime: Runtime) -> str:
    return f"import onnxruntime as ort\n\n{_session(_path(model), runtime)}\n"


def for_a_script(runtime: Runtime) -> Runtime:
    """The runtime as a script can set it up. In place of `strict`, a reproducer's model rounds by itself."""
    return with_options(runtime, strict=False) if runtime.options.get("strict") else runtime


def reproduction(runtime: Runtime, expected: list[Value], error: float) -> str:
    """Runs the files that a reproducer saves, and fails for as long as the outputs have about this relative `error`."""
    options = runtime.options
    if runtime.name == "onnxruntime":
        imports = "import onnxruntime as ort"
        run = f"{_session('model', runtime, os.path.basename)}\noutputs = session.run(None, inputs)"
    elif runtime.name == "openvino":
        imports, settings = "import openvino as ov", {"INFERENCE_PRECISION_HINT": options["precision"]}
        run = f"outputs = ov.Core().compile_model(model, {options['device']!r}, {settings})(inputs).to_tuple()"
    else:
        imports = "from onnx.reference import ReferenceEvaluator"
        run = "outputs = ReferenceEvaluator(model).run(None, inputs)"
    sizes = [float(f"{typical_size(each):.3g}") if is_real(each) and each.dtype.kind == "f" else 0 for each in expected]
    # If every element keeps this tolerance, the relative error is below twice as much.
    rtol = 0 if not any(sizes) else min(1e-4, error / 4)
    return _REPRODUCTION.format(imports=imports, run=run, sizes=sizes, rtol=rtol)


def _session(path: str, runtime: Runtime, place: Callable[[str], str] = str) -> str:
    options = runtime.options
    arguments = [path, "options", f"providers={list(options['providers'])!r}"]
    arguments += [f"disabled_optimizers={list(options['disable'])!r}"] if options["disable"] else []
    lines = [
        "options = ort.SessionOptions()",
        f"options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_{_LEVELS[options['optimize']]}",
        *(f"options.register_custom_ops_library({place(library)!r})" for library in options["custom_ops"]),
        "session = ort.InferenceSession(",
        *(f"    {each}," for each in arguments),
        ")",
    ]
    return "\n".join(lines)


def _path(model: LoadedModel) -> str:
    return repr(str(model.path or "model.onnx"))
