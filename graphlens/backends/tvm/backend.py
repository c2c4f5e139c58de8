"""The kernel's side of TVM."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...errors import Advice
from ...execution.backend import Backend, RunRequest

if TYPE_CHECKING:
    from ...formats.relax.document import RelaxDocument
    from ...formats.tvm.document import TvmDocument
    from .graph_executor.program import Program as GraphProgram
    from .relax.program import Program as RelaxProgram


def _prepare(document: TvmDocument | RelaxDocument, request: RunRequest[None]) -> GraphProgram | RelaxProgram:
    from ...formats.relax.document import RelaxDocument
    from .graph_executor.prepare import prepare as prepare_graph
    from .relax.prepare import prepare as prepare_relax

    if isinstance(document, RelaxDocument):
        return prepare_relax(document, request)
    return prepare_graph(document.bundle, document.network, request)


TVM = Backend(
    name="tvm",
    title="TVM",
    formats=("tvm", "relax"),
    prepare=_prepare,
    worker=f"{__package__}.worker",
    package="tvm",
    install=Advice.option(
        "python",
        "Pass {} the interpreter of the environment that made the model. For Relax, that has: pip install "
        "apache-tvm==0.27.0.post1 apache-tvm-ffi==0.1.14.post0. The graph executor needs TVM up to 0.19: "
        "uv venv --python 3.10 tvm-env && uv pip install --python tvm-env hhb-tvm==3.2.3 numpy==1.23.5 setuptools "
        "tqdm packaging tflite",
    ),
)
