"""A module against its ONNX export, beside torch.onnx.verification. Both start from one finished export."""

import logging
import time
import warnings

import graphlens as gl


def torch_export(folder):
    import torch
    from torch.onnx.verification import verify_onnx_program
    from transformers import AutoModel

    logging.disable(logging.WARNING)  # The peer logs a line for each tensor.
    module, image = AutoModel.from_pretrained("facebook/dinov2-small").eval(), torch.rand(1, 3, 224, 224)
    with warnings.catch_warnings(action="ignore"):
        program = torch.export.export(module, (image,))
        exported = torch.onnx.export(program, verbose=False)
    total = sum(len(node.outputs) for node in exported.model.graph)

    start = time.perf_counter()
    comparison = gl.compare(program, exported, inputs=[image])
    our_time = time.perf_counter() - start
    measured = comparison.tensors.dropna(subset="rel_l2")
    ours = (~measured.op.isin(["Input", "Initializer"])).sum()

    results = {value.name for node in exported.model.graph for value in node.outputs}
    start = time.perf_counter()
    theirs = sum(each.name in results for each in verify_onnx_program(exported, (image,), compare_intermediates=True))
    their_time = time.perf_counter() - start

    against = "DINOv2 against its export, beside `torch.onnx.verification`"
    yield f"{against}: tensors left uncompared", 100 - 100 * ours / total, 100 - 100 * theirs / total, "%", 0.99
    yield f"{against}: time", our_time, their_time, "s", 3


BENCHMARKS = [torch_export]
