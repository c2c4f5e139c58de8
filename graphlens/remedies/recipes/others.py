"""NNCF and TensorFlow's converter. They need the user's data set or converter, so only the user can run them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

from ...comparison.regions.cuts import B
from ..conversion import Conversion
from .base import Recipe

_NNCF = """import nncf
import openvino as ov

{exclude}
# `dataset` is your nncf.Dataset. Add any other arguments that you gave the first time.
# Not measured, but worth trying: preset=nncf.QuantizationPreset.MIXED for activations that are not centred, and
# model_type=nncf.ModelType.TRANSFORMER for outlier channels.
model = nncf.quantize(ov.Core().read_model({source!r}), dataset, ignored_scope=nncf.IgnoredScope(names=exclude))
ov.save_model(model, "mended.xml", compress_to_fp16=False)
"""

_NNCF_WEIGHTS = """import nncf
import openvino as ov

{exclude}
# Add the mode, and any other arguments, that you gave the first time.
# Not measured, but worth trying for 4 bits: mode=nncf.CompressWeightsMode.INT4_ASYM, and a smaller group_size.
model = nncf.compress_weights(ov.Core().read_model({source!r}), ignored_scope=nncf.IgnoredScope(names=exclude))
ov.save_model(model, "mended.xml", compress_to_fp16=False)
"""

_TENSORFLOW = """import tensorflow as tf

{exclude}
# `converter` is your TFLiteConverter, with its optimizations and its representative_dataset.
# Not measured, but worth trying: 16-bit activations, with converter.target_spec.supported_ops set to
# [tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8].
debugger = tf.lite.experimental.QuantizationDebugger(
    converter=converter,
    debug_dataset=converter.representative_dataset,
    debug_options=tf.lite.experimental.QuantizationDebugOptions(denylisted_nodes=exclude),
)
with open("mended.tflite", "wb") as file:
    file.write(debugger.get_nondebug_quantized_model())
"""


@dataclass(frozen=True, kw_only=True)
class Nncf(Recipe):
    """`nncf.quantize`, or `nncf.compress_weights`."""

    is_weights_only: bool
    reads_a = False

    @classmethod
    def shown_by(cls, conversion: Conversion) -> Self | None:
        nodes = conversion.nodes(B)
        if any(node.op == "FakeQuantize" for node in nodes):
            return cls(is_weights_only=False)
        return cls(is_weights_only=True) if any(conversion.b.is_quantized(node.refs[0]) for node in nodes) else None

    def code(self, source: str) -> str:
        return (_NNCF_WEIGHTS if self.is_weights_only else _NNCF).format(exclude=self._exclusions(), source=source)


@dataclass(frozen=True, kw_only=True)
class TensorFlow(Recipe):
    """Full integer quantisation by the TFLiteConverter, whose debugger can leave nodes in float."""

    reads_a = False

    @classmethod
    def shown_by(cls, conversion: Conversion) -> Self | None:
        return cls() if any(each.kind == "activation" for each in conversion.roundings) else None

    def code(self, source: str) -> str:
        return _TENSORFLOW.format(exclude=self._exclusions())
