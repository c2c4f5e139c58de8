"""Models of any size. Each function saves one in a folder, unless it is there already, and returns its path."""

import numpy as np
import onnx
from onnx import helper

_TRACE = """File "/home/user/project/models/residual.py", line 212, in forward
    hidden_states = layer(hidden_states)
  File "/home/user/project/models/residual.py", line {line}, in forward
    hidden_states = torch.{call}(hidden_states)"""
_CLASSES = ["Model", "Encoder", "Stage", "Layer", "FeedForward"]


def _info(name, shape=(1, 8), dtype=onnx.TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


def _model(nodes, inputs, outputs):
    graph = helper.make_graph(nodes, "main_graph", inputs, outputs)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)], producer_name="pytorch")


def _saved(build):
    def save(folder, count, **options):
        path = folder / f"{'_'.join(map(str, [build.__name__, count, *options.values()]))}.onnx"
        if not path.exists():
            onnx.save(build(count, **options), path)
        return str(path)

    return save


@_saved
def blocks(count, root="model", metadata=False):
    """A residual network of `count` nodes, with a weight for every four.

    Its names are those of PyTorch's TorchScript exporter, of about 70 characters. With `metadata` it is like what the
    dynamo exporter writes: short names, each node's modules and stack trace, and an annotation for each tensor.
    """
    model = _model([], [_info(last := f"{root}_input")], [])
    graph = model.graph
    for block in range(count // 4):
        path = [root, f"stages.{block // 50}", f"layers.{block % 50}", "feed_forward_network"]
        modules, first = ["", *(".".join(path[: depth + 1]) for depth in range(len(path)))], last
        graph.initializer.add(
            name=f"{modules[-1]}.weight", data_type=1, dims=[8], raw_data=np.float32([1 + block / count] * 8).tobytes()
        )
        for line, (op, more) in enumerate(
            [("Mul", [f"{modules[-1]}.weight"]), ("Sin", []), ("Tanh", []), ("Add", [first])]
        ):
            call = op.lower()
            name = f"node_{call}_{block}" if metadata else "/".join(["", *path, op])
            output = f"{call}_{block}" if metadata else f"{name}_output_0"
            node, last = graph.node.add(op_type=op, input=[last, *more], output=[output], name=name), output
            if metadata:
                classes = [*(f"models.residual.{each}" for each in _CLASSES), f"aten.{call}.default"]
                notes = {
                    "namespace": "/".join(map("{}: {}".format, [*modules, output], classes)),
                    "pkg.torch.onnx.class_hierarchy": repr(classes),
                    "pkg.torch.onnx.fx_node": f"%{output} : [num_users=1] = call_function[target={classes[-1]}]",
                    "pkg.torch.onnx.name_scopes": repr([*modules, output]),
                    "pkg.torch.onnx.stack_trace": _TRACE.format(line=90 + line, call=call),
                }
                for key, value in notes.items():
                    node.metadata_props.add(key=key, value=value)
                graph.value_info.append(_info(output))
    del graph.value_info[-1:]
    graph.output.append(_info(last))
    return model


@_saved
def fan(count, root="a"):
    """`count` equal nodes that read one tensor, and a Sum of them."""
    names = [f"{root}{number}" for number in range(count)]
    nodes = [helper.make_node("Neg", [f"{root}x"], [name]) for name in names]
    return _model([*nodes, helper.make_node("Sum", names, [f"{root}y"])], [_info(f"{root}x")], [_info(f"{root}y")])


@_saved
def split(count, root="a"):
    """One node with `count` outputs, all of which the model returns."""
    names = [f"{root}{number}" for number in range(count)]
    node = helper.make_node("Split", [f"{root}x"], names, num_outputs=count)
    return _model([node], [_info(f"{root}x", [count])], [_info(name, [1]) for name in names])


@_saved
def ifs(count):
    """A chain of `count` Ifs, with one node in each branch."""

    def branch(op, at):
        return helper.make_graph([helper.make_node(op, [f"t{at}"], [f"{op}{at}"])], op, [], [_info(f"{op}{at}")])

    nodes = [
        helper.make_node("If", ["c"], [f"t{at + 1}"], then_branch=branch("Neg", at), else_branch=branch("Abs", at))
        for at in range(count)
    ]
    return _model(nodes, [_info("t0"), _info("c", (), onnx.TensorProto.BOOL)], [_info(f"t{count}")])


@_saved
def line(count):
    """A chain of `count` nodes without scopes."""
    nodes = [
        helper.make_node(["Neg", "Tanh", "Sin"][at % 3], [f"t{at}"], [f"t{at + 1}"], f"n{at}") for at in range(count)
    ]
    return _model(nodes, [_info("t0")], [_info(f"t{count}")])
