"""Small PyTorch modules. Run this file to record tests/data/pytorch and the bundled example from them."""

import io
import re
import shutil
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop
from torch.utils._pytree import tree_leaves

from samples import DATA, ROOT


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.drop = nn.LayerNorm(8), nn.Dropout(0.5)
        self.mlp = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8))

    def forward(self, x):
        hidden = self.norm(x)
        hidden = self.drop(self.mlp(hidden))
        return x + hidden


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.bn, self.act = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(inplace=True)
        self.pool, self.layer = nn.AvgPool2d(2), nn.ModuleList([Block(), Block()])
        self.bn.running_mean.normal_()

    def forward(self, image):
        x = self.pool(self.act(self.bn(self.stem(image)))).flatten(2).transpose(1, 2)
        for block in self.layer:
            x = block(x)
        return {"hidden": x, "best": tuple(x.max(1))}


class Stateful(nn.Module):
    """Changes a buffer, writes through a view, and has tied, strided and bfloat16 weights."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
        self.second.weight = self.first.weight
        self.register_buffer("calls", torch.zeros(1))
        self.register_buffer("turned", torch.randn(5, 4)[1:].T, persistent=False)
        self.register_buffer("coarse", torch.randn(4).bfloat16())

    def forward(self, x):
        self.calls.add_(1)
        y = self.second(self.first(x)) @ self.turned
        left, right = y.split(2, 1)
        y[:, 0] = float("-inf")
        return y, left, right, right, x.bfloat16() * self.coarse, self.calls + 0


class Control(nn.Module):
    def forward(self, x):
        y = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,))
        _, y = while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * 2), (torch.tensor(0), y))
        total, rows = scan(lambda total, row: (total + row, total * row), torch.zeros(4), y)
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            rows = rows + 1
        with torch.autocast("cpu", torch.bfloat16):
            product = rows @ rows.T
        return total, map_rows(torch.tanh, rows), product


class Function(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.forward = forward


SHAPES = {Encoder: (1, 3, 8, 8), Stateful: (3, 4), Control: (3, 4)}


def build(kind):
    """The same module and input on every call."""
    torch.manual_seed(0)
    return kind().eval(), torch.rand(SHAPES[kind])


def to_onnx(module, *args, **options):
    """The path-free result of either exporter: an ONNXProgram, or with dynamo=False a file's bytes."""
    with warnings.catch_warnings(action="ignore"):
        if options.get("dynamo", True):
            return torch.onnx.export(module, args, verbose=False, **options)
        torch.onnx.export(module, args, file := io.BytesIO(), **options)
        return file.getvalue()


def line_of(code):
    """How `source` names the line of this file that holds `code`."""
    lines = Path(__file__).read_text("utf-8").splitlines()
    return f"torch_models.py:{next(number for number, line in enumerate(lines, 1) if code in line)}"


def record(kind, folder):
    module, x = build(kind)
    program = torch.export.export(module, (x,))
    for graph in (each.graph for each in program.graph_module.modules() if hasattr(each, "graph")):
        for node in graph.nodes:
            if trace := node.meta.get("stack_trace"):  # Without the folders of the machine that records.
                node.meta["stack_trace"] = re.sub(r'File "[^"]*/(site-packages|tests/support)/', 'File "', trace)
    program._example_inputs = None
    folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(program, folder / "model.pt2")
    outputs = {f"out_{i}": value.detach().double().numpy() for i, value in enumerate(tree_leaves(module(x)))}
    np.savez(folder / "values.npz", x=x.numpy(), **outputs)


if __name__ == "__main__":
    for kind in SHAPES:
        record(kind, DATA / "pytorch" / kind.__name__.lower())
    shutil.copy(DATA / "pytorch/encoder/model.pt2", ROOT / "graphlens/examples/torch_encoder.pt2")
