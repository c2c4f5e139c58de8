"""The names of onnxruntime's optimiser passes, as `disabled_optimizers` takes them."""

from __future__ import annotations

import os
import re
import tempfile
from contextlib import suppress

from ...execution.job import Job
from ...formats.wire import encode
from ..onnx.program import Program
from .loader import OrtLoader
from .options import Options

# The log names only the pass that holds these rewrite rules. A name that a version lacks is ignored by it.
_RULES = (
    "CastChainElimination CastElimination ClipQuantRewrite ConvAddFusion ConvBNFusion ConvMulFusion DivMulFusion "
    "EliminateDropout EliminateIdentity EliminateSlice ExpandElimination FuseReluClip GemmSumFusion "
    "GemmTransposeFusion LabelEncoderFusion MatMul_BatchNormalization_Fusion NoopElimination NotWhereFusion "
    "Pad_Fusion PreShapeNodeElimination ReluQuantRewrite UnsqueezeElimination"
)
_LOGGED = re.compile(rb"GraphTransformer (\w+) modified: (\d)")
_INFO = 1
_ONE_CONSTANT = encode(7, encode(5, encode(2, 1) + encode(8, "y") + encode(9, bytes(4))) + encode(12, encode(1, "y")))


def list_passes(program: Program, options: Options, job: Job) -> dict[str, bool]:
    """Every pass of this optimisation level, and whether it may have changed the model.

    Those with a narrow purpose come first, as they are the better ones to do without.
    """
    assert program.whole
    loader = OrtLoader(program, options, program.weights_folder)
    # A pass that fails ends the log, so a model without nodes gives the whole list.
    every, logged = (_log(model, options, loader) for model in (program.main.header + _ONE_CONSTANT, program.whole))
    acted = {name for name, modified in logged if modified}
    unseen = {name for name, _ in every} - {name for name, _ in logged}
    passes = {name: name in acted or name in unseen for name, _ in every + logged}
    rules_acted = any(acts for name, acts in passes.items() if "RuleBased" in name)
    passes.update(dict.fromkeys(_RULES.split(), rules_acted))
    return dict(sorted(passes.items(), key=lambda each: ("RuleBased" in each[0], "Fus" not in each[0])))


def _log(model: bytes, options: Options, loader: OrtLoader) -> list[tuple[str, bool]]:
    """onnxruntime logs to the process's standard error, and nowhere else."""
    settings = loader.settings(options.optimize)
    settings.log_severity_level = _INFO
    with tempfile.TemporaryFile() as log:
        stderr = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            with suppress(Exception):
                loader.session(model, settings)
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        log.seek(0)
        text = log.read().replace(b"\0", b"")  # On Windows it is UTF-16.
    return [(name.decode(), modified == b"1") for name, modified in _LOGGED.findall(text)]
