"""Real faults of the tracing exporter. The first cause must be the thing to change, and not a sound node after it."""

import copy

import pytest

import graphlens as gl
import needs
from conversions import optimised


def first_cause(models, module, x, exported=None, traced=None, **options):
    export = models.to_onnx(exported or module, x if traced is None else traced, dynamo=False, **options)
    diagnosis = gl.diagnose(module, export, inputs=[x])
    return diagnosis, diagnosis.causes.iloc[0]


def test_a_resize_of_an_old_opset_is_named_and_not_the_convolution_after_it(models, torch):
    layers = torch.nn.Conv2d(3, 4, 3), torch.nn.Upsample(size=8, mode="bilinear"), torch.nn.Conv2d(4, 2, 1)
    diagnosis, cause = first_cause(
        models, torch.nn.Sequential(*layers).eval(), torch.randn(1, 3, 6, 6), opset_version=10
    )
    assert "upsample" in cause.op and cause.share == 1 and diagnosis.remedy().error < 1e-5


def test_a_dropped_write_through_a_view_is_named(models, torch):
    def silence(x):
        hidden = x.sin()
        hidden.view(2, 2, 3).masked_fill_(torch.tensor([True, False, False]), 0.0)
        return hidden.tanh()

    assert "masked_fill_" in first_cause(models, models.Function(silence), torch.randn(2, 6))[1].op


def test_a_folded_batch_norm_is_named_with_its_convolution(models, torch):
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.ReLU()).eval()
    other = copy.deepcopy(module)
    other[1].running_mean += 1
    diagnosis, cause = first_cause(models, module, torch.randn(1, 3, 6, 6), other)
    assert "Conv2d 0" in cause.explanation and "BatchNorm2d 1" in cause.explanation
    assert diagnosis.remedy().exclude == ["conv2d", "batch_norm"]


def test_a_changed_attribute_hides_no_fault_that_was_measured_with_it(models, torch):
    module = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.LeakyReLU(0.1), torch.nn.Linear(8, 8)).eval()
    other = copy.deepcopy(module)
    other[1].negative_slope, other[2].weight.data = 0.9, other[2].weight.data.flip(0)
    told = " ".join(first_cause(models, module, torch.randn(2, 5, 8), other)[0].causes.explanation)
    assert "'alpha' is 0.9" in told and ("2.weight" in told or "linear.default could be measured only" in told)


def test_a_folded_constant_is_put_down_to_what_computes_it(models, torch):
    def scaled(offset):
        return models.Function(lambda x: x.sin() * (torch.linspace(0, 1, 6) + offset).cos())

    proto = models.to_onnx(scaled(0), x := torch.randn(2, 6)).model_proto
    cause = gl.diagnose(scaled(4), proto, inputs=[x]).causes.iloc[0]
    assert "cos" in cause.op and "b has the constant" in cause.explanation


@pytest.mark.parametrize(
    ("function", "words"), [(lambda x: x.sum(0) / int(x.shape[0]), "is 5, and 9 in a"), (lambda x: x.sin().view(int(x.shape[0]), 2, 3).exp(), "Reshape")]
)  # fmt: skip
def test_a_baked_size_is_named(models, torch, function, words):
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "length"}}}
    _, cause = first_cause(models, models.Function(function), torch.randn(9, 6), traced=torch.randn(5, 6), **axes)
    assert words in cause.explanation


def test_a_module_agrees_with_its_bfloat16_copy(torch):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.ReLU(), torch.nn.Linear(16, 8)).eval()
    coarse, x = copy.deepcopy(module).bfloat16(), torch.randn(4, 16)
    error = ((module(x) - coarse(x.bfloat16())).norm() / module(x).norm()).item()
    diagnosis = gl.diagnose(module, coarse, inputs=[x])
    assert (
        diagnosis.comparison.agrees and not diagnosis.is_estimate and diagnosis.error == pytest.approx(error, rel=0.01)
    )


def test_another_norm_is_named_and_not_the_activation_after_it(models, torch):
    layers = torch.nn.Conv2d(3, 8, 3), torch.nn.GroupNorm(2, 8), torch.nn.ReLU(), torch.nn.Conv2d(8, 2, 1)
    module = torch.nn.Sequential(*layers).eval()
    other = copy.deepcopy(module)
    other[1].num_groups = 8
    assert "group_norm" in first_cause(models, module, torch.randn(2, 3, 6, 6), other)[1].op


def test_attributes_that_both_have_are_not_listed_among_the_differences(models, torch):
    module, other = (torch.nn.AvgPool2d(3, 2, 1, count_include_pad=each) for each in (True, False))
    told = first_cause(models, module, torch.randn(1, 2, 6, 6), other)[1].explanation
    assert "count_include_pad=True" in told and "count_include_pad=0" in told and "kernel" not in told


def test_the_two_biases_of_an_lstm_are_no_change_once_they_are_added_up(models, torch):
    lstm, x = torch.nn.LSTM(4, 6).eval(), torch.randn(5, 1, 4)
    other = copy.deepcopy(lstm)
    other.weight_hh_l0.data *= 1.5
    converted = needs.openvino_converted(models.to_onnx(other, x, dynamo=False))
    cause = gl.diagnose(lstm, converted, inputs=[x]).causes.iloc[0]
    assert "weight_hh_l0" in cause.explanation and "bias" not in cause.explanation


def test_an_optimised_copy_of_an_exported_attention_is_sound(models, torch):
    class Attention(torch.nn.ModuleList):
        def forward(self, x):
            q, k, v = (layer(self[0](x)).view(1, -1, 2, 8).transpose(1, 2) for layer in list(self)[1:4])
            return x + self[4](torch.nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))

    module = Attention([torch.nn.LayerNorm(16), *(torch.nn.Linear(16, 16) for _ in range(4))]).eval()
    proto = models.to_onnx(module, x := torch.randn(1, 5, 16)).model_proto
    comparison = gl.compare(proto, optimised(proto), inputs=[x.numpy()])
    assert comparison.agrees, comparison
