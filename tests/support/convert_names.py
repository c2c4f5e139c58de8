"""Passes chains of named tensors through a real converter. It runs in that converter's own environment.

Standard input has a JSON list of chains, each [names, number of inputs, places of the outputs]. The last line of
standard output has, for each chain, the names that the converter gave, or null if it raised.
"""

import json
import sys


def torch_fx(names, inputs, outputs):
    import torch

    graph = torch.fx.Graph()
    return [graph.create_node("call_function", torch.neg, name=name).name for name in names]


def coreml(names, inputs, outputs):
    import coremltools as ct
    from coremltools.converters.mil import Builder, mil

    placeholders = {name: Builder.placeholder((1,)) for name in names[:inputs]}
    with mil.Function(placeholders) as function:
        tensors = list(function.inputs.values())
        for name in names[inputs:]:
            tensors.append(Builder.floor_div(x=tensors[-1], y=tensors[0], name=name))
        function.set_outputs([tensors[place] for place in outputs])
    program = mil.Program()
    program.add_function("main", function)
    try:
        model = ct.convert(
            program, convert_to="mlprogram", compute_precision=ct.precision.FLOAT32, skip_model_load=True
        )
    except ValueError:
        return None
    main = model.get_spec().mlProgram.functions["main"]
    (block,) = main.block_specializations.values()
    return [port.name for port in main.inputs] + [op.outputs[0].name for op in block.operations]


if __name__ == "__main__":
    convert = {"torch-fx": torch_fx, "coreml": coreml}[sys.argv[1]]
    print(json.dumps([convert(*chain) for chain in json.load(sys.stdin)]))
