"""Values from the torch worker, against what the modules themselves compute."""

import collections
import copy

import numpy as np
import pytest

import graphlens as gl
from samples import DATA, edited_archive, same

pytestmark = pytest.mark.usefixtures("torch")

FIXTURES = DATA / "pytorch"
X = np.load(FIXTURES / "stateful/values.npz")["x"]


def outputs(model, inputs):
    run = model.run(inputs)
    return [run[key] for key in model.outputs.key]


@pytest.mark.parametrize("name", ["encoder", "stateful", "control"])
def test_outputs_are_the_modules_on_every_run(name):
    model, recorded = gl.load(FIXTURES / name / "model.pt2"), dict(np.load(FIXTURES / name / "values.npz"))
    x = recorded.pop("x")
    for _ in range(2):
        for actual, expected in zip(outputs(model, [x]), recorded.values(), strict=True):
            np.testing.assert_allclose(
                actual.astype(float), expected, 1e-2 if actual.dtype.name == "bfloat16" else 1e-4, 1e-6
            )


def test_a_value_is_taken_before_it_is_changed_in_place(models):
    module, x = models.build(models.Encoder)
    run = gl.load(module, inputs=[x]).run()
    np.testing.assert_allclose(run["batch_norm"], module.bn(module.stem(x)).detach(), atol=1e-6)
    assert run["batch_norm"].min() < 0 == run["relu_"].min()
    run = gl.load(FIXTURES / "stateful/model.pt2").run([X])
    assert np.isfinite(run["matmul"]).all() and np.isinf(run["matmul@fill_"][:, 0]).all()
    assert run["mul"].dtype.name == "bfloat16"


def test_loops_give_each_iteration_and_a_branch_not_taken_says_so():
    model = gl.load(FIXTURES / "control/model.pt2")
    run, doubled = model.run([X]), model.tensors.query("graph == 4 and op == 'aten.mul.Tensor'").index[0]
    np.testing.assert_allclose(run.occurrences(doubled), [np.sin(X) * 2**step for step in (1, 2, 3)], 1e-6)
    with pytest.raises(gl.ValueUnavailable, match="not entered"):
        run["cos"]


def test_overrides_reach_the_readers():
    model = gl.load(FIXTURES / "stateful/model.pt2")
    run = model.run([X], overrides={"linear_1": X})
    np.testing.assert_allclose(run["matmul"], X @ model.constant("turned"), atol=1e-6)
    same(run["linear_1"], X)
    run = model.run([X], overrides={"fill_": X[:, 0]})
    same(run["matmul@fill_"], np.column_stack([X[:, 0], run["matmul"][:, 1:]]))


@pytest.mark.parametrize(
    "target", ["torch.ops.aten.from_file.default", "torch.ops.debugprims.load_tensor.default", "os.system"]
)
def test_a_file_can_name_only_operators_that_compute(target, tmp_path):
    def edit(members):
        program = members["models/model.json"]
        next(node for node in program["graph_module"]["graph"]["nodes"] if node["name"] == "matmul")["target"] = target
        program["guards_code"] = [f"open({str(tmp_path / 'opened')!r}, 'w')"]

    run = gl.load(edited_archive(FIXTURES / "stateful/model.pt2", edit)).run([X])
    with pytest.raises(gl.ValueUnavailable, match=r"does not run|has no operator"):
        run["getitem"]
    assert run["linear_1"].shape == X.shape and "were not run" in repr(run) and not list(tmp_path.iterdir())


def test_arguments_may_be_nested_named_and_fixed(models, torch):
    pair = collections.namedtuple("pair", "total mask")
    module = models.Function(lambda ids, past, scale=1: pair((ids + past[0][0] - past[0][1]) * scale, None))
    x = torch.ones(2, requires_grad=True)
    model = gl.load(module, inputs=collections.UserDict(ids=x, past=[(x, x)], scale=3))
    assert list(model.inputs.name) == ["ids", "past_0_0", "past_0_1"]
    for inputs in ({"past": [(x * 5, x)], "ids": x, "scale": 3}, [x, [(x * 5, x)], 3], [x, x * 5, x]):
        same(*outputs(model, inputs), np.full(2, 15, "f"))
    with pytest.raises(gl.GraphLensError, match="exported with scale=3"):
        model.run({"scale": 4})


def test_symbolic_sizes_are_held_to_their_range(models, torch):
    module, rows = models.Function(lambda x: x.reshape(x.shape[0] * 2, -1)), torch.export.Dim("rows", max=5)
    model = gl.load(torch.export.export(module, (torch.ones(3, 4),), dynamic_shapes=[{0: rows}]))
    assert outputs(model, [np.ones((5, 4), "f")])[0].shape == (10, 2)
    with pytest.raises(gl.GraphLensError, match="size 6, and was exported for 0 to 5"):
        model.run([np.ones((6, 4), "f")])


def test_a_module_in_training_mode_is_left_as_it_was_and_pointed_out(models, torch):
    module, x = models.build(models.Encoder)
    assert "training" not in repr(gl.load(module, inputs=x))
    before = copy.deepcopy(module.train().state_dict())
    model = gl.load(module, inputs=[x])
    assert "training mode (BatchNorm2d bn" in repr(model) and "training mode" in repr(model.run())
    assert module.training and all(torch.equal(value, before[name]) for name, value in module.state_dict().items())


def test_what_cannot_be_exported_is_explained_briefly(models, torch, capfd):
    branching, x = models.Function(lambda x: x if x.sum() > 0 else -x), torch.ones(2)
    for source, inputs, cause in [
        (branching, [x, x], "fails on these inputs: TypeError"),
        (branching, None, "inputs="),
        (torch.nn.Linear(2, 2).state_dict(), None, "state dict"),
        (FIXTURES / "encoder/model.pt2", [x], "only a PyTorch module"),
    ]:
        with pytest.raises(gl.GraphLensError, match=cause) as caught:
            gl.load(source, inputs=inputs)
        assert len(str(caught.value)) < 500
    assert capfd.readouterr() == ("", "")


def test_weights_and_macs_are_torchs_own(models, torch):
    from torch.utils.flop_counter import FlopCounterMode

    module, x = models.build(models.Stateful)
    model = gl.load(module, inputs=[x])
    for name, value in [*module.named_parameters(remove_duplicate=False), *module.named_buffers()]:
        same(model.constant(name).astype("f"), value.detach().float().numpy())
    module, x = models.build(models.Encoder)
    with FlopCounterMode(display=False) as counter:
        module(x)
    assert gl.load(FIXTURES / "encoder/model.pt2").groups.macs.iloc[0] * 2 == counter.get_total_flops()


def test_macs_are_torchs_own_or_missing(models, torch):
    from torch.utils.flop_counter import FlopCounterMode

    nn, matrices = torch.nn, [(4, 5), (5, 6)]
    for module, shapes, is_known in [
        (nn.Conv2d(3, 8, 3), [(3, 20, 20)], True),
        (nn.ConvTranspose1d(4, 6, 3, groups=2), [(4, 9)], True),
        (nn.LSTMCell(8, 16), [(2, 8)], True),
        (nn.GRUCell(8, 16, bias=False), [(2, 8)], True),
        (models.Function(lambda a, b: torch.tensordot(a, b, 1)), matrices, True),
        (models.Function(lambda a, b: torch.linalg.matmul(a, b)), matrices, True),
        (models.Function(lambda a, b: torch.linalg.multi_dot([a, b])), matrices, False),
    ]:
        inputs = [torch.ones(shape) for shape in shapes]
        with FlopCounterMode(display=False) as counter:
            module(*inputs)
        macs = gl.load(module, inputs=inputs).groups.macs
        assert macs.iloc[0] * 2 == counter.get_total_flops() if is_known else macs.isna().iloc[0]


def test_a_weight_in_a_shared_storage_costs_its_own_size(torch):
    module = torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(3)))
    torch.nn.utils.vector_to_parameters(torch.arange(216.0), module.parameters())
    weight = owner = gl.load(module, inputs=[torch.ones(8)]).constant("1.weight")
    same(weight, module[1].weight.detach().numpy())
    while getattr(owner, "base", None) is not None:
        owner = owner.base
    assert memoryview(owner).nbytes == weight.nbytes
