"""Writing a trace as a .pt2 archive, so that it is read and run like any exported program."""

from __future__ import annotations

import hashlib
import json
import math
import zipfile
from pathlib import Path
from typing import Any

import torch

from .. import schema
from ..calls import GUARD, Layout, leaves
from .trace import Constant, Number, Step, Trace, Traced

_ENUMS = {
    torch.dtype: ("as_scalar_type", schema.DTYPES),
    torch.layout: ("as_layout", schema.LAYOUTS),
    torch.memory_format: ("as_memory_format", schema.MEMORY_FORMATS),
}
_PLAIN = {bool: "bool", int: "int", float: "float", str: "string"}
_POSITIONAL = 1


def write(trace: Trace, path: Path, *, with_weights: bool) -> None:
    """Raises ValueError for an argument or a tensor that the format cannot hold."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/archive_format", "pt2")
        archive.writestr("model/models/model.json", json.dumps(_program(trace)))
        config = {}
        for number, constant in enumerate(_stored(trace, with_weights)):
            value = _dense(constant.value)
            meta = _meta(value.dtype, Layout(tuple(value.shape), value.stride(), 0))
            config[constant.name] = {"path_name": f"weight_{number}", "use_pickle": False, "tensor_meta": meta}
            with archive.open(f"model/data/weights/weight_{number}", "w", force_zip64=True) as member:
                member.write(_bytes(value))
        archive.writestr("model/data/weights/model_weights_config.json", json.dumps({"config": config}))


def digest(trace: Trace, *, with_weights: bool) -> str:
    """Equal for two traces only if they ran the same lines and operators, with the same arguments."""
    found = hashlib.sha256(json.dumps(_program(trace)).encode())
    found.update(repr([path for path, _ in trace.results]).encode())
    for constant in _stored(trace, with_weights):
        found.update(_bytes(_dense(constant.value)))
    return found.hexdigest()


def _stored(trace: Trace, with_weights: bool) -> list[Constant]:
    """Parameters and buffers are the same in every trace of a module. Other constants are not."""
    return [each for each in trace.constants.values() if with_weights or each.kind == "tensor_constant"]


def _program(trace: Trace) -> dict[str, Any]:
    sources = [*trace.constants, *trace.inputs]
    made = [leaf for step in trace.steps for leaf in leaves(step.results) if isinstance(leaf, Traced)]
    graph = {
        "inputs": list(map(_argument, sources)),
        "outputs": list(map(_argument, trace.outputs)),
        "nodes": list(map(_node, trace.steps)),
        "tensor_values": {tensor.name: _meta(tensor.dtype, tensor.layout) for tensor in (*sources, *made)},
    }
    weights = [{kind: {f"{kind}_name": name}} for kind, name, _ in trace.constants.values()]
    signature = {
        "input_specs": weights + [{"user_input": {}}] * len(trace.inputs),
        "output_specs": [{"user_output": {}}] * len(trace.outputs),
    }
    return {
        "graph_module": {"graph": graph, "signature": signature, "module_call_graph": []},
        "range_constraints": {},
        "schema_version": {"major": schema.MAJOR_VERSION, "minor": 0},
        "torch_version": str(torch.__version__),
    }


def _node(step: Step) -> dict[str, Any]:
    names = ["value", "expected"] if step.op is GUARD else [each.name for each in step.op._schema.arguments]  # noqa: SLF001
    given = [(name, value, _POSITIONAL) for name, value in zip(names, step.args, strict=False)]
    given += [(name, value, schema.KEYWORD) for name, value in step.kwargs.items()]
    results = step.results if isinstance(step.results, tuple) else [] if step.results is None else [step.results]
    try:
        inputs = [{"name": name, "arg": _argument(value), "kind": kind} for name, value, kind in given]
        outputs = list(map(_argument, results))
    except ValueError as error:
        raise ValueError(f"{step.op} takes or gives {error}") from error
    return {"target": str(step.op), "name": step.name, "inputs": inputs, "outputs": outputs, "metadata": step.metadata}


def _argument(value: Any) -> schema.Union:
    match value:
        case None:
            return {"as_none": True}
        case Traced(name):
            return {"as_tensor": {"name": name}}
        case Number(name, number) if type(number) in _PLAIN:
            return {f"as_sym_{_PLAIN[type(number)]}": {"as_name": name}}
        case complex():
            return {"as_complex": {"real": _plain(value.real), "imag": _plain(value.imag)}}
        case torch.device():
            return {"as_device": {"type": value.type}}
        case list() | tuple():
            return _list(value)
    if type(value) in _ENUMS:
        kind, names = _ENUMS[type(value)]
        return {kind: _code(value, names)}
    if type(value) in _PLAIN:
        return {f"as_{_PLAIN[type(value)]}": _plain(value)}
    raise ValueError(f"a {type(value).__name__}, which graphlens cannot store")


def _list(items: Any) -> schema.Union:
    kinds = set(map(type, items))
    if kinds and kinds <= {Traced, type(None)}:
        return {"as_optional_tensors": list(map(_argument, items))}
    if kind := next((kind for kind in (int, bool, str) if kinds <= {kind}), float if kinds <= {int, float} else None):
        return {f"as_{_PLAIN[kind]}s": [_plain(kind(item)) for item in items]}
    raise ValueError("a list that graphlens cannot store")


def _plain(value: Any) -> Any:
    """JSON has no infinity or NaN, so they are written as text."""
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def _code(value: Any, names: dict[int, str]) -> int:
    code = next((code for code, name in names.items() if f"torch.{name}" == str(value)), None)
    if code is None:
        raise ValueError(f"{value}, which graphlens cannot store")
    return code


def _meta(dtype: torch.dtype, layout: Layout) -> dict[str, Any]:
    sizes, strides, (start,) = ([{"as_int": each} for each in part] for part in (*layout[:2], [layout.start]))
    return {"dtype": _code(dtype, schema.DTYPES), "sizes": sizes, "strides": strides, "storage_offset": start}


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor with no gaps in its memory. Its axes keep their order there, on which a `view` may rely."""
    tensor = tensor.cpu().resolve_conj().resolve_neg()
    return tensor if tensor.is_contiguous() else tensor.clone()


def _bytes(dense: torch.Tensor) -> memoryview:
    return dense.as_strided((dense.numel(),), (1,)).view(torch.uint8).numpy().data
