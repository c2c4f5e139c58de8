"""What MXNet knows about its operators and leaves out of the file: their outputs' names, and which are hidden.

An operator that is not listed here, such as `Custom`, gets the default suffixes.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from ..nnvm import Json, integer_attr, node_attrs

PARTITION = "_CachedOp"
"""Runs its subgraph once: input i feeds the subgraph's input i, and slot j is its output j."""

AUX_STATES = {
    "BatchNorm": {3: "moving_mean", 4: "moving_var"},
    "CuDNNBatchNorm": {3: "moving_mean", 4: "moving_inv_var"},
    "IdentityAttachKLSparseReg": {1: "moving_avg"},
}
"""The inputs that MXNet before 0.9 did not save, by slot."""

# Operators, the suffixes of the outputs that they show, and those of the outputs that they hide.
_TABLE = (
    ("BatchNorm BatchNorm_v1 _contrib_SyncBatchNorm InstanceNorm", "output", "mean var"),
    ("CuDNNBatchNorm", "output", "mean inv_var"),
    ("_contrib_BatchNormWithReLU", "output", "mean var workspace"),
    ("LayerNorm GroupNorm", "output", "mean std"),
    ("L2Normalization", "output", "norm"),
    ("LRN", "output", "tmp_norm"),
    ("Dropout", "output", "mask"),
    ("LeakyReLU", "output mask", ""),
    ("Pooling", "output", "workspace"),
    ("ROIPooling", "output", "maxidx"),
    ("BilinearSampler", "output", "tmp"),
    ("GridGenerator", "output", "grid_dst"),
    ("SpatialTransformer", "output", "grid_dst grid_src"),
    ("Correlation", "output", "tmp1 tmp2"),
    ("RNN", "output state_output statecell_output", ""),
    ("make_loss", "loss", ""),
    ("_contrib_Proposal _contrib_MultiProposal", "output", "score"),
    ("_contrib_MultiBoxTarget", "loc_target loc_mask cls_target", ""),
    ("_contrib_calibrate_entropy", "threshold divergence", ""),
    ("_contrib_hawkesll", "output out_state", ""),
    ("_contrib_quantize_asym", "output scale shift", ""),
    ("_sg_mkldnn_conv", "output output_min output_max", ""),
    ("_sg_mkldnn_fully_connected", "output min_output max_output", ""),
    ("sort _npi_sort _npi_average CTCLoss _contrib_box_nms", "output0", "output1"),
    ("_npi_exponential _npi_gumbel _npi_logistic _npi_pareto _npi_rayleigh _npi_weibull", "output0", "output1"),
    ("_npi_normal _npi_normal_n", "output0", "output1"),
    ("_linalg_det", "output0", "output1 output2"),
    ("_linalg_slogdet", "output0 output1", "output2 output3"),
    ("_npi_norm", "output0", "output1 output2 output3"),
    ("_npi_concatenate _npi_dstack _npi_hstack _npi_matmul", "out", ""),
    ("_npi_std", "std", "mean"),
    ("_npi_var", "var", "mean"),
)
_OUTPUTS = {op: (shown.split(), hidden.split()) for ops, shown, hidden in _TABLE for op in ops.split()}
_RANDOM = re.compile(
    r"_?(\w+_)?(random|sample|shuffle)(_\w+)?|uniform|normal|_npi_(bernoulli|choice|exponential|gamma|gumbel|laplace"
    r"|logistic|multinomial|normal|pareto|powerd|rayleigh|uniform|weibull)(_n)?"
)


class Outputs(NamedTuple):
    suffixes: list[str]
    visible: int
    """How many of them, from the first, `get_internals` lists."""


def outputs_of(node: Json, count: int) -> Outputs:
    """Returns the name suffixes of a node's `count` outputs, and how many of them MXNet shows."""
    op, attrs = node["op"], node_attrs(node)
    shown, hidden = _OUTPUTS.get(op, ([], []))
    if op.startswith("_contrib_quantized_"):
        shown = ["output", "min_output", "max_output"]
    elif op == "topk" and attrs.get("ret_typ") == "value":
        shown, hidden = ["output0"], ["output1"]
    elif _is_set(attrs, "output_mean_var") or _is_set(attrs, "output_score"):
        shown, hidden = shown + hidden[:2], hidden[2:]
    elif not shown and count == 1 and op != "SliceChannel":
        shown = ["output"]
    suffixes = (shown + hidden)[:count]
    suffixes += [f"output{slot}" for slot in range(len(suffixes), count)]
    return Outputs(suffixes, min(len(shown), count) if hidden else count)


def slot_count(node: Json) -> int:
    """The number of outputs that MXNet 1.9 with MKLDNN gives the node, for a file that has no node_row_ptr."""
    op, attrs = node["op"], node_attrs(node)
    match op:
        case "SliceChannel":
            return integer_attr(node, "num_outputs")
        case "Pooling":
            return 2 if attrs.get("pool_type", "max") == "max" and not _is_set(attrs, "global_pool") else 1
        case "LeakyReLU":
            return 2 if attrs.get("act_type") == "rrelu" else 1
        case "RNN":
            return 1 if not _is_set(attrs, "state_outputs") else 3 if attrs.get("mode") == "lstm" else 2
        case "topk":
            return 2 if attrs.get("ret_typ") in ("value", "both") else 1
    return sum(map(len, _OUTPUTS.get(op, ()))) or 1


def is_random(node: Json) -> bool:
    """Whether the node draws random numbers at inference, or takes one of MXNet's generators as if it did."""
    op, attrs = node["op"], node_attrs(node)
    if _RANDOM.fullmatch(op) or (op == "Dropout" and attrs.get("mode") == "always") or attrs.get("act_type") == "rrelu":
        return True
    return any(is_random(inner) for graph in node.get("subgraphs", ()) for inner in graph["nodes"])


def _is_set(attrs: Json, name: str) -> bool:
    return str(attrs.get(name)).lower() in ("true", "1")
