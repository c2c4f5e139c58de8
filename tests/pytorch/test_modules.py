"""Loading modules that torch.export refuses, for several samples, and again."""

import collections
import copy
import gc
import inspect
import weakref

import numpy as np
import pytest

import graphlens as gl
import needs
from graphlens.api.facade import wrap
from graphlens.formats.pytorch.nesting import named_outputs
from graphlens.programs.sources import as_models
from samples import same


def require_eager_outputs(run, expected):
    for port, (_, value) in zip(run._inner.network.main.outputs, named_outputs(expected), strict=True):
        np.testing.assert_allclose(run[port.source].astype(float), value.detach().double(), 1e-5, 1e-6)


def is_traced(model):
    return "traced" in model._inner.document.facts


def test_a_trace_has_the_nodes_modules_and_lines_of_an_export(models):
    module, x = models.build(models.Encoder)
    exported = gl.load(module, inputs=[x])
    module.register_forward_pre_hook(lambda _, args: None if args[0].sum() > 0 else 1 / 0)
    traced = gl.load(module, inputs=[x])
    columns = ["op", "name", "scope", "module", "module_class", "source"]
    rows = [list(each.nodes.query("source == source")[columns].itertuples(False)) for each in (traced, exported)]
    assert is_traced(traced) and not is_traced(exported) and rows[0] == rows[1]
    same(traced.constant("layer.1.mlp.0.weight"), module.layer[1].mlp[0].weight.detach().numpy())
    require_eager_outputs(traced.run([x * 2]), module(x * 2))
    assert gl.compare(exported, traced, inputs=[x]).agrees


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: x.sin() if x[0] > 0 else x.cos(),
        lambda x: x * float(x[0].sign()) * len(x.sign().tolist()),
        lambda x: x * float(np.sign(x.sign().numpy()).sum()),
        lambda x: x.sum() / int(str(len(x[x > 0]))),
        lambda x: x.clamp(max=float("inf")) + x.new_tensor([x[0].sign(), 1]) * bool(x[1] > 0),
        lambda x: x + type(x)([x[0].sign(), 1]) * bool(x[1] > 0),
    ],
)
def test_inputs_that_take_the_same_path_run_and_others_are_refused(models, torch, forward):
    x = torch.tensor([1.0, 2.0])
    model = gl.load(module := models.Function(forward), inputs=[x])
    require_eager_outputs(model.run([x * 3]), module(x * 3))
    with pytest.raises(gl.GraphLensError, match="another path than was traced"):
        model.run([x - 1.5])


def test_a_trace_leaves_the_module_and_its_arguments_as_they_were(models, torch):
    class Counting(models.Encoder):
        def forward(self, image):
            self.seen["calls"].append(len(image.tolist()))
            self.last = image.mul_(2)
            with torch.autocast("cpu", torch.bfloat16):
                product = torch.tensordot(image[0, 0], image[0, 1], 1)
            return super().forward(image), self.bn.running_mean + torch.rand(1) * 0, product, image.numpy().size

    module, x = Counting(), torch.rand(1, 3, 8, 8)
    module.seen = {"calls": []}
    module.layer.eval()
    before, given, random = copy.deepcopy(module), x.clone(), torch.get_rng_state()
    model = gl.load(module, inputs=[given])
    assert is_traced(model) and module.seen == {"calls": []} and not hasattr(module, "last")
    torch.testing.assert_close([module.state_dict(), given, torch.get_rng_state()], [before.state_dict(), x, random])
    require_eager_outputs(model.run(), before(x))


def test_the_module_is_the_reference_where_its_export_differs_or_cannot_run(models, torch):
    x = torch.tensor([1.0, 2.0])
    for forward in (
        lambda x: x * (2 + torch.compiler.is_exporting()),
        lambda x: torch.vmap(torch.sin)(x),
        lambda x: (x * 2)[1:].as_subclass(torch.Tensor) + 1,
    ):
        require_eager_outputs(gl.load(module := models.Function(forward), inputs=[x]).run([-x]), module(-x))


def test_control_flow_is_still_exported_and_compiled_afterwards(models):
    module, x = models.build(models.Control)
    model = gl.load(module, inputs=[x])
    assert not is_traced(model)
    require_eager_outputs(model.run([-x]), module(-x))


def test_a_write_that_torch_does_not_see_is_refused(models, torch):
    def forward(x):
        y = x * 2
        y.numpy()[0] = 5
        return y + 1

    with pytest.raises(gl.GraphLensError, match="outside torch"):
        gl.load(models.Function(forward), inputs=[torch.ones(2)])


def test_a_custom_operator_that_no_worker_can_import_is_traced_into(models, torch):
    @torch.library.custom_op("graphlens_tests::twice", mutates_args=(), schema="(Tensor x) -> Tensor")
    def twice(x):
        return x.sin() * 2

    twice.register_fake(torch.empty_like)
    x = torch.ones(2)
    require_eager_outputs(gl.load(models.Function(lambda x: twice(x) + 1), inputs=[x]).run([x * 2]), twice(x * 2) + 1)


def test_a_decoder_takes_and_returns_its_cache_under_the_names_of_exports(torch):
    transformers = needs.package("transformers")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    module = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=20, **sizes)).eval()
    with torch.no_grad():
        cache = module(torch.tensor([[1, 2, 3]])).past_key_values
    inputs = {
        "input_ids": torch.tensor([[4]]),
        "cache" if "cache" in inspect.signature(module.forward).parameters else "past_key_values": cache,
    }
    model = gl.load(module, inputs=inputs)
    assert list(model.inputs.name) == ["input_ids", "past_key_values.0.key", "past_key_values.0.value"]
    assert list(model.outputs.signature_key) == ["logits", "present.0.key", "present.0.value"]
    assert cache.get_seq_length() == 3
    cache.layers[0].keys *= 2
    require_eager_outputs(model.run(inputs), module(**inputs))


@pytest.mark.parametrize(
    ("kind", "options"),
    [("longformer", {"attention_window": 4, "pad_token_id": 0}), ("mixtral", {"num_key_value_heads": 1})],
)
def test_models_with_a_branch_on_data_or_a_custom_operator_run(torch, kind, options):
    transformers = needs.package("transformers")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    module = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(kind, vocab_size=20, **sizes, **options)
    )
    ids = torch.arange(1, 9)[None]
    require_eager_outputs(gl.load(module.eval(), inputs=[ids]).run([ids + 5]), module(ids + 5))


def test_one_model_serves_samples_of_several_sizes_unless_their_paths_differ(models, torch):
    module = models.Function(lambda x: x.mean(0) if len(x) < 6 else x.amax(0))
    samples = [[torch.rand(rows, 2)] for rows in (3, 5, 1, 3, 7, 7)]
    loaded = [wrap(gl.Model, each) for each in as_models(module, samples)]
    assert [loaded.index(model) for model in loaded] == [0, 0, 0, 0, 4, 4]
    for model, sample in zip(loaded, samples, strict=True):
        require_eager_outputs(model.run(sample), module(*sample))
    with pytest.raises(gl.GraphLensError, match=r"other shapes"):
        loaded[0].run([torch.rand(4, 2)])


def test_each_path_that_samples_take_is_traced_once(torch):
    class Net(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x) if x.sum() > 0 else x @ self.weight

    module, samples = Net(2, 2), [[torch.full((2,), value)] for value in (1.0, -1.0, 2.0, -3.0)]
    loaded = [wrap(gl.Model, each) for each in as_models(module, samples)]
    assert [loaded.index(model) for model in loaded] == [0, 1, 0, 1]
    for model, sample in zip(loaded, samples, strict=True):
        require_eager_outputs(model.run(sample), module(*sample))
        same(model.constant("weight"), module.weight.detach().numpy())


@pytest.mark.parametrize("dynamo", [None, True, False])
def test_a_function_between_two_layers_lies_in_neither(models, torch, dynamo):
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = (torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Tanh()) for _ in range(2))

        def forward(self, x):
            return self.second(torch.nn.functional.relu(self.first(x)))

    module, x = Net().eval(), torch.ones(1, 2)
    model = gl.load(module, inputs=[x]) if dynamo is None else gl.load(models.to_onnx(module, x, dynamo=dynamo))
    (relu,) = model.nodes.index[model.nodes.op.str.contains("relu", case=False)]
    assert relu in model._inner.drawing.tree(False).root.children


def test_names_that_callers_use_are_told_from_made_up_ones(models, torch):
    result = collections.namedtuple("result", "boxes scores")
    module, x = (
        models.Function(lambda Image, batch, *rest: result(Image + batch["depth"], [rest[0] * 2])),
        torch.ones(1),
    )
    model = gl.load(module, inputs=[x, {"depth": x}, x])
    assert model._inner.network.caller_names == {"input": ["Image", "depth", None], "output": ["boxes", None]}
    module = models.Function(lambda Image, *args, mask: {"sum": Image + args[0] + mask})
    model = gl.load(torch.export.export(module, (x, x + 1), {"mask": x + 2}))
    assert model._inner.network.caller_names == {"input": ["Image", None, "mask"], "output": ["sum"]}


def test_parameters_that_differ_only_in_case_stay_two_inputs(models, torch):
    model = gl.load(models.Function(lambda X, x: X - x), inputs=[torch.ones(1), torch.zeros(1)])
    assert model.inputs.name.is_unique and model.run()[model.outputs.key[0]] == 1


def test_an_export_is_reused_until_anything_changes_what_the_module_does(torch):
    settings = {"scale": 2}

    class Net(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x) * settings["scale"] + self.training

    module, x = Net(2, 2).eval(), torch.ones(2)
    archive = gl.load(module, inputs=[x])._inner.document.archive
    again = gl.load(module, inputs=[x * 3])
    assert again._inner.document.archive is archive
    require_eager_outputs(again.run(), module(x * 3))
    for change in (lambda: settings.update(scale=3), module.weight.data.neg_, module.train):
        change()
        require_eager_outputs(gl.load(module, inputs=[x]).run(), module(x))
    alive = weakref.ref(module)
    del module, change
    gc.collect()
    assert alive() is None
