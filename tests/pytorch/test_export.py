"""A module against its ONNX export, from the real exporters."""

import copy

import onnx
import onnxruntime
import pytest

import graphlens as gl


@pytest.fixture(scope="module")
def encoder(models):
    module, x = models.build(models.Encoder)
    return module, x, gl.load(module, inputs=[x]).run()


@pytest.fixture(scope="module", params=["dynamo", "torchscript"])
def export(request, models, encoder):
    """The encoder as the bytes of an ONNX file."""
    if request.param == "dynamo":
        return models.to_onnx(*encoder[:2]).model_proto.SerializeToString()
    return models.to_onnx(*encoder[:2], dynamo=False, verbose=True)


def node_in(proto, module, op):
    nodes = gl.load(proto).nodes
    return proto.graph.node[nodes.file_index[(nodes.module == module) & (nodes.op == op)].item()]


def test_a_sound_export_agrees_and_has_the_modules_lines(models, encoder, export):
    comparison, nodes = gl.compare(encoder[2], export, run=True), gl.load(export).nodes
    assert comparison.agrees and list(comparison.outputs.position_a) == list(comparison.outputs.position_b) == [0, 1, 2]
    assert set(nodes.source[nodes.module == "layer.1.mlp.2"]) == {models.line_of("self.mlp(hidden)")}


def test_a_changed_epsilon_is_traced_to_its_module_and_line(models, encoder, export):
    proto = onnx.load_from_string(export)
    next(a for a in node_in(proto, "layer.0.norm", "LayerNormalization").attribute if a.name == "epsilon").f = 0.1
    comparison = gl.compare(encoder[2], proto, run=True)
    assert f"layer.0.norm, {models.line_of('self.norm(x)')}" in comparison.culprit.explanation
    assert "attribute 'epsilon' is 0.1, and 1e-05 in a" in comparison.culprit.explanation
    assert (comparison.tensors.diverges & (comparison.tensors.matched_by == "origin")).sum() >= 8


def test_a_changed_weight_is_traced_to_its_module(encoder, export):
    proto = onnx.load_from_string(export)
    name = node_in(proto, "layer.1.mlp.0", "MatMul").input[1]
    weight = next(each for each in proto.graph.initializer if each.name == name)
    weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight) * 1.5, name))
    explanation = gl.compare(encoder[2], proto, run=True).culprit.explanation
    assert (
        "layer.1.mlp.0" in explanation and f"'layer.1.mlp.0.weight' differs from b's {name!r}, 0.5 off" in explanation
    )


def test_a_diagnosis_tells_two_faults_from_what_magnifies_them(encoder, export):
    module, x, _ = encoder
    edited = copy.deepcopy(module)
    edited.layer[0].norm.eps = 0.1
    edited.layer[1].mlp[2].weight.data[0, 0] += 0.5
    causes = gl.diagnose(
        gl.load(edited, inputs=[x]), export, inputs=[x], metric=lambda a, b: abs(a[0] - b[0]).max()
    ).causes
    found = {cause.explanation.rpartition(" From ")[2].split()[1].rstrip(","): cause for cause in causes.itertuples()}
    assert {module: cause.kind for module, cause in found.items()} == {
        "layer.0.norm": "operator",
        "layer.1.mlp.2": "weight",
    }
    # With only b's epsilon, the edited module is the original with the other weight.
    alone = copy.deepcopy(edited)
    alone.layer[0].norm.eps = module.layer[0].norm.eps
    expected = (edited(x)["hidden"] - alone(x)["hidden"]).abs().max().item()
    assert found["layer.0.norm"].error_alone == pytest.approx(expected, rel=1e-3)


def test_the_exporters_own_fault_is_found(models):
    """torch 2.13 exports an average pool without its divisor_override."""
    module, x = models.build(models.Encoder)
    module.pool.divisor_override = 3
    comparison = gl.compare(module, models.to_onnx(module, x), inputs=[x])
    assert f"AvgPool2d pool, {models.line_of('self.pool(self')}" in comparison.culprit.explanation


@pytest.mark.parametrize("dynamo", [True, False])
def test_the_inner_nodes_of_a_decomposed_operator_raise_no_alarm(models, torch, dynamo):
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
    module, x = torch.nn.Sequential(layer).eval(), torch.rand(1, 8, 8)
    assert gl.compare(gl.load(module, inputs=[x]), models.to_onnx(module, x, dynamo=dynamo), inputs=[x]).agrees


def test_inputs_and_outputs_that_look_alike_pair_in_their_order(models, torch):
    module = models.Function(lambda a, rest: {"z": (a - rest[0], a - rest[1]), "a": a * 2})
    inputs = [torch.rand(3), [torch.rand(3), torch.rand(3)]]
    comparison = gl.compare(
        gl.load(module, inputs=inputs), models.to_onnx(module, *inputs, dynamo=False), inputs=inputs
    )
    assert comparison.agrees and list(comparison.outputs.position_b) == [0, 1, 2]
    assert list(comparison.inputs.name_a) == ["a", "rest_0", "rest_1"] and list(comparison.inputs.position_b) == [
        0,
        1,
        2,
    ]


def test_the_target_predicts_the_exporters_names(models, torch):
    module, inputs = models.Function(lambda x, y: (total := x + y, total, x)), (torch.rand(2), torch.rand(2))
    model, graph = gl.load(module, inputs=inputs), models.to_onnx(module, *inputs).model_proto.graph
    for side, ports in {"input": graph.input, "output": graph.output}.items():
        assert [model.lookup(port.name, "torch-onnx", side).index for port in ports] == list(range(len(ports)))
    assert list(model.check().rule) == ["input_returned", "output_repeated"]


@pytest.mark.parametrize(("key", "is_free"), [("y", True), ("neg", True), ("relu", False), ("x", False)])
def test_the_target_knows_which_output_names_spoil_the_file(models, torch, key, is_free):
    module, x = models.Function(lambda x: {key: -x.relu()}), torch.rand(2)
    exported = models.to_onnx(module, x, output_names=[key]).model_proto
    assert gl.load(module, inputs=[x]).check().empty == gl.load(exported).check().empty == is_free
    if not is_free:
        with pytest.raises(Exception, match="Duplicate definition"):
            onnxruntime.InferenceSession(exported.SerializeToString())


@pytest.mark.parametrize("length", [3, 4])
def test_attention_whose_transposes_the_exporter_merges_raises_no_alarm(models, torch, length):
    def attend(*projections):
        heads = (each.sin().view(1, length, 2, 4).transpose(1, 2) for each in projections)
        return torch.nn.functional.scaled_dot_product_attention(*heads)

    module, inputs = models.Function(attend), [torch.randn(1, length, 8) for _ in range(3)]
    assert gl.compare(
        gl.load(module, inputs=inputs), models.to_onnx(module, *inputs, dynamo=False), inputs=inputs
    ).agrees


def test_a_transposed_output_does_not_pass(models, torch):
    x, export = torch.rand(4, 4), models.Function(lambda x: x.sin().T)
    program = gl.load(models.Function(lambda x: x.sin()), inputs=[x])
    assert gl.compare(program, models.to_onnx(export, x, dynamo=False), inputs=[x]).outputs_agree is False


def test_a_changed_number_is_named_though_the_values_hide_it(models, torch):
    def norm(epsilon):
        return models.Function(lambda x: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + epsilon))

    x = 100 * torch.randn(2, 8)
    export = models.to_onnx(norm(1e-5), x, dynamo=False)
    for epsilon, expected in {1e-5: [], 1e-2: [[1e-2, pytest.approx(1e-5)]]}.items():
        comparison = gl.compare(gl.load(norm(epsilon), inputs=[x]), export, inputs=[x])
        changes = comparison.changes.query("change == 'changed'")
        assert comparison.agrees and changes[["old", "new"]].to_numpy().tolist() == expected
