"""The worker's function that finds every operator that LiteRT refuses, by loading each as a model of its own."""

from __future__ import annotations

import re
from contextlib import suppress

from ...execution.job import Job
from ...graph.reach import reached
from ..tflite.program import Operator, Program, Subgraph
from .options import Options
from .rewriting import rewritten
from .worker import try_loading

_NUMBER = re.compile(r"Node number \d+ \(.*?\) failed to prepare\.?")
"""It counts the operators of the probe, not the file's."""


def refused_operators(program: Program, options: Options, job: Job) -> dict[int, str]:
    """LiteRT's message by node. An IF or a WHILE is blamed only if nothing inside it is."""
    refused: dict[int, str] = {}
    for graph in program.graphs:
        # Kernels treat weights differently, so what unpacks one stays with its reader.
        unpacking: dict[int, Operator] = {}
        for operator in graph.operators:
            with suppress(ValueError):  # A graph that calls itself cannot be cut.
                if message := try_loading([_alone(program, graph, operator, unpacking)], options, job)[0]:
                    refused[operator.node] = _NUMBER.sub("", message).strip() or "it fails to prepare"
                elif operator.is_constant:
                    unpacking.update(dict.fromkeys(operator.outputs, operator))
    for holder in (operator for graph in program.graphs for operator in graph.operators if operator.bodies):
        if any(inner.node in refused for inner in _inside(program, [holder])):
            refused.pop(holder.node, None)
    return refused


def _alone(program: Program, graph: Subgraph, operator: Operator, unpacking: dict[int, Operator]) -> bytes:
    by_place = {each.place: each for each in (operator, *unpacking.values())}
    places = reached([operator.place], lambda at: (unpacking[i].place for i in by_place[at].inputs if i in unpacking))
    operators = [by_place[place] for place in sorted(places)]
    read = dict.fromkeys(index for index in operator.inputs if index in graph.tensors and index not in unpacking)
    inputs, outputs = [index for index in read if index not in graph.variables], [i for i in operator.outputs if i >= 0]
    main = graph._replace(operators=operators, inputs=inputs, outputs=outputs, variables=[])
    # LiteRT looks up every code that the file lists, so the others must not stay builtin.
    used = {each.code for each in (*operators, *_inside(program, operators))}
    return rewritten(program, main, {}, set(range(len(program.operator_codes))) - used)


def _inside(program: Program, operators: list[Operator]) -> list[Operator]:
    def called(operators: list[Operator]) -> list[int]:
        return [body for operator in operators for body in operator.bodies]

    bodies = reached(called(operators), lambda body: called(program.graphs[body].operators))
    return [operator for body in bodies for operator in program.graphs[body].operators]
