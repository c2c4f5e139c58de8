"""Deciding undecided uses, where equal values or types leave only one meaning."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import cache

from onnx import GraphProto, TypeProto, helper

from ...errors import ValueUnavailable
from ...graph.records import Node, TensorId, Use, UseSite
from ...graph.types import identical, types_fit
from .attributes import stored_type
from .binding import Definitions
from .dtypes import described, tensor_type
from .inference.infer import Inference
from .inference.process import InferenceFailed, Request
from .inference.types import Types
from .protos import copied, schema_of
from .read import ParsedModel

_MAX_ROUNDS = 16
_MAX_READINGS = 256


def settle(parsed: ParsedModel, defined: Definitions) -> None:
    """Narrow the candidates of undecided uses."""
    undecided = [(site, use) for site, use in parsed.network.unbound() if use.candidates]
    same = cache(lambda refs: equal_constants(parsed, refs))
    for _, use in undecided:
        if same(use.candidates):
            if use.candidates[0] not in parsed.network.input_positions:
                _narrow(use, use.candidates[-1:])
            elif all(node in parsed.initializers for node, _ in use.candidates):
                _narrow(use, use.candidates[:1])  # They are all the default of that input, which a caller may replace.
    for _ in range(_MAX_ROUNDS):  # Deciding one use gives types to what follows it, which may decide more.
        if not (undecided := [(site, use) for site, use in undecided if use.candidates]):
            break
        types = Inference(parsed, defined, annotations=False).result()  # An annotation may be as wrong as the names.
        for site, use in undecided:
            _narrow(use, fitting(parsed, types, site, use.candidates))
        if all(use.candidates for _, use in undecided):
            break


def equal_constants(parsed: ParsedModel, refs: Sequence[TensorId]) -> bool:
    """Whether all are constants with the same value, however each is encoded."""
    tensors = [parsed.constants.get(node) for node, _ in refs]
    if any(tensor is None for tensor in tensors) or len({stored_type(t) for t in tensors if t is not None}) > 1:
        return False
    try:
        first = parsed.weights.array(parsed.constants[refs[0][0]])
        return all(identical(first, parsed.weights.array(parsed.constants[node])) for node, _ in refs[1:])
    except ValueUnavailable:
        return False


def fitting(parsed: ParsedModel, types: Types, site: UseSite, candidates: Sequence[TensorId]) -> list[TensorId]:
    """The candidates that types do not rule out at `site`."""
    if site.node is not None:
        node = parsed.network.nodes[site.node]
        return [ref for ref in candidates if _accepts(parsed, types, node, site.number, ref)]
    graph = parsed.bodies[site.graph].proto
    if not isinstance(graph, GraphProto):
        return list(candidates)
    declared = described(graph.output[site.number].type)
    return [ref for ref in candidates if types_fit(declared, described(_type(parsed, types, ref) or TypeProto()))]


def _narrow(use: Use, refs: Sequence[TensorId]) -> None:
    if len(refs) == 1:
        use.source, use.candidates = refs[0], ()
    elif refs:
        use.candidates = tuple(refs)


def _type(parsed: ParsedModel, types: Types, ref: TensorId) -> TypeProto | None:
    if (tensor := parsed.constants.get(ref[0])) is None:
        return types.get(ref)
    return tensor_type(*stored_type(tensor))


def _accepts(parsed: ParsedModel, types: Types, node: Node, slot: int, ref: TensorId) -> bool:
    """Whether the operator takes `ref` in `slot`, under some reading of its other inputs. In doubt it does."""
    proto = copied(parsed.node_proto(node))
    schema = schema_of(proto, parsed.opsets[node.graph])
    options = [[ref] if number == slot else use.possible_sources for number, use in node.inputs.items()]
    if schema is None or node.bodies or not 0 < math.prod(map(len, options)) <= _MAX_READINGS:
        return True
    for number in node.inputs:
        proto.input[number] = f"input_{number}"
    proto.domain, proto.output[:] = schema.domain, [name and f"output_{at}" for at, name in enumerate(proto.output)]
    opset = helper.make_opsetid(schema.domain, schema.since_version)
    for refs in itertools.product(*options):
        given = {f"input_{n}": _type(parsed, types, source) for n, source in zip(node.inputs, refs, strict=True)}
        inputs = [helper.make_value_info(name, type) for name, type in given.items() if type is not None]
        if len(inputs) < len(given):
            return True
        model = helper.make_model(helper.make_graph([proto], "node", inputs, []), opset_imports=[opset])
        try:
            if Request(model.SerializeToString(), check_type=True, strict_mode=True).result() is not None:
                return True
        except InferenceFailed:
            return True
    return False
