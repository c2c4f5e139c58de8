"""A copy of a module that calls back with each value as soon as it is bound.

TVM's memory planner sees such a call as one more reader, so the value is there when it is copied. The virtual machine's
own instrument sees only kernels, and storage that they reuse.
"""

from __future__ import annotations

from itertools import count
from typing import Any

import tvm
from tvm import relax

from .program import Program

ENTER, LEAVE, VALUE = "graphlens.enter", "graphlens.leave", "graphlens.value"
"""The packed functions that the copy calls: the first two with a graph, the last with a node, a slot and a value."""


def with_probes(module: Any, program: Program) -> tuple[Any, str]:
    """The copy, and the name of its entry. Relax functions that the entry does not call are left out."""
    probed, name = module.clone(), program.entry
    for variable, function in module.functions_items():
        if (graph := program.functions.get(variable.name_hint)) is not None:
            probed[variable] = _function(function, graph, program)
        elif isinstance(function, relax.Function) and variable.name_hint != name:
            del probed[variable]
    entry = _function(module[name], 0, program)
    if name in program.functions:  # It calls itself, and those calls have a graph of their own.
        entry, name = relax.utils.copy_with_new_vars(entry), f"graphlens_{name}"
    probed[name] = entry.with_attr("global_symbol", name)
    return relax.transform.LambdaLift()(relax.transform.Normalize()(probed)), name


def _function(function: Any, graph: int, program: Program) -> Any:
    body = _sequence(function.body, graph, program, list(function.params))
    return relax.Function(function.params, body, function.ret_ty, function.is_pure, function.attrs)


def _sequence(sequence: Any, graph: int, program: Program, parameters: list[Any]) -> Any:
    _, probes, bodies = program.blocks[graph]

    def reports(part: str, binding: int | None, value: Any) -> list[Any]:
        return [_callback(VALUE, *tensor, _item(value, path)) for tensor, path, _ in probes.get((part, binding), ())]

    blocks = [relax.BindingBlock([_callback(ENTER, graph), *reports("parameters", None, parameters)])]
    numbers = count()
    for block in sequence.blocks:
        bindings = []
        for binding, number in zip(block.bindings, numbers):
            if ("arguments", number) in probes:
                bindings += reports("arguments", number, list(binding.value.args))
            if number in bodies:
                binding = relax.VarBinding(binding.var, _with_bodies(binding.value, bodies[number], program))
            bindings += [binding, *reports("variable", number, binding.var)]
        blocks.append(type(block)(bindings))
    blocks.append(relax.BindingBlock([*reports("result", None, sequence.body), _callback(LEAVE, graph)]))
    return relax.SeqExpr(blocks, sequence.body)


def _with_bodies(value: Any, graphs: tuple[int, ...], program: Program) -> Any:
    if isinstance(value, relax.Function):
        return _function(value, graphs[0], program)
    branches = zip((value.true_branch, value.false_branch), graphs)
    return relax.If(value.cond, *(_sequence(branch, graph, program, []) for branch, graph in branches))


def _item(value: Any, path: tuple[int, ...]) -> Any:
    for place in path:
        value = value[place]
    return value


def _callback(name: str, *arguments: Any) -> Any:
    """Declared pure, so that it may stand in any block. The default pipeline removes no unused binding."""
    nothing = tvm.ir.TupleType([])
    expressions = [relax.prim_value(each) if isinstance(each, int) else each for each in arguments]
    return relax.VarBinding(relax.Var("_", nothing), relax.op.call_pure_packed(name, *expressions, ty_args=nothing))
