"""Views and writes in place, in seeded random programs, against eager torch."""

import random

import numpy as np
import pytest

import graphlens as gl
from graphlens.graph.region import region_of
from samples import ROOT, same

VIEWS = [
    "{a}.t()", "{a}[1:]", "{a}[:, ::2]", "{a}.reshape(-1, 1)", "{a}.contiguous()", "{a}.to(torch.float32)",
    "{a}.detach()", "{a}.chunk(2, 1)[-1]", "{a}.unbind(0)[0][None]", "torch.dropout({a}, 0.5, False)",
    "{a}.type_as({b})", "torch.einsum('ij->ji', {a})", "torch.linalg.diagonal({a})[None]", "{a}.narrow(0, 0, 1)",
    "torch.broadcast_tensors({a} + 1, {a})[1]", "{a}.view({a}.shape[0], -1, 1)[..., 0]", "{a}.sin()", "{a} * {b}.sum()",
]  # fmt: skip
WRITES = [
    "{a}.add_(1)", "{a}.mul_({b}.mean())", "{a}[0] = {b}.amax()", "torch.add({a} * 2, 1, out={a})",
    "torch._foreach_add_([{a}], 0.5)", "{a}.masked_fill_({a} > 0.5, -1)", "{a}[:, -1] -= 3",
    "with torch.autocast('cpu', torch.bfloat16): {a}[-1] = ({b} @ {b}.T).sum() / 64",
]  # fmt: skip


def random_module(models, torch, seed, length=30):
    """Each line makes a view or a copy, or writes to one. Lines that torch refuses are dropped."""
    chance, lines, names = random.Random(seed), ["v0, v1 = x * 1, x.cos()"], ["v0", "v1"]

    def module(lines, names):
        scope = {"torch": torch}
        exec("def forward(x):\n " + "\n ".join([*lines, f"return {', '.join(names)}"]), scope)
        return models.Function(scope["forward"])

    while len(lines) < length:
        operands = {"a": chance.choice(names), "b": chance.choice(names)}
        new = [f"v{len(names)}"] * (chance.random() < 0.6)
        line = (f"{new[0]} = {chance.choice(VIEWS)}" if new else chance.choice(WRITES)).format(**operands)
        if all(value.numel() for value in module([*lines, line], names + new)(torch.ones(4, 6))):
            lines, names = [*lines, line], names + new
    return module(lines, names)


@pytest.fixture(scope="module", params=range(4))
def program(request, models, torch):
    module = random_module(models, torch, request.param)
    x = torch.rand(4, 6, generator=torch.Generator().manual_seed(0))
    shapes = [{0: torch.export.Dim.AUTO}] if request.param % 2 else None
    model = gl.load(torch.export.export(module, (x,), dynamic_shapes=shapes))
    return model, model.run([x]), module(x)


def test_outputs_are_eager_torchs(program):
    model, run, expected = program
    for key, value in zip(model.outputs.key, expected, strict=True):
        same(run[key], value.numpy())


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_a_replay_gives_the_values_of_the_whole_run_wherever_it_is_cut(program, share):
    model, run, _ = program
    network, chance = model._inner.network, random.Random(0)
    refs = [ref for ref in network.refs(network.main) if network.nodes[ref[0]].kind == "op"]
    region = region_of(network, refs, {ref for ref in refs if chance.random() < share})
    replayed = model._inner.run_region(region, {ref: run[ref] for ref in region.inputs})
    assert all("cannot be replayed" in message for message in replayed.store.failures.values())
    assert any(replayed.has((node, 0)) for node in network.writes)
    for ref in filter(replayed.has, refs):
        np.testing.assert_allclose(replayed.value(ref), run[ref], 1e-5, 1e-6, err_msg=network.key(ref))


def test_a_region_takes_in_the_write_and_its_readers_get_what_is_fed(models, torch):
    def forward(x, unused):
        hidden = x * 2
        hidden.view(2, 3, 2)[..., 0].fill_(7)
        return hidden.tanh(), unused + 1, x @ x.T

    model = gl.load(models.Function(forward), inputs=[torch.ones(2, 6), torch.ones(1)])
    network, ref = model._inner.network, model._inner.network.ref
    region = region_of(network, map(ref, ["mul", "tanh", "matmul"]), set(map(ref, ["mul", "numpy_t"])))
    assert list(network.writes.values()) == [(ref("fill_")[0],)] and ref("fill_")[0] in region.nodes
    x, hidden = np.ones((2, 6), "f"), np.zeros((2, 6), "f")
    replayed = model._inner.run_region(region, {ref("x"): x, ref("mul"): hidden, ref("numpy_t"): x[0, :1]})
    same(replayed.value(ref("mul")), x * 2)
    np.testing.assert_allclose(replayed.value(ref("tanh")), np.tanh(np.tile([7, 0], (2, 3))), 1e-6)
    assert list(replayed.store.failures) == [ref("matmul")[0]] and not replayed.has(ref("add"))


def test_inputs_keep_their_strides(models, torch):
    module = models.Function(lambda x, row: x.permute(0, 2, 3, 1).contiguous().view(-1, 3) + row)
    x, row = torch.rand(1, 3, 2, 2).to(memory_format=torch.channels_last), torch.rand(4, 3)
    model = gl.load(module, inputs=[x, torch.ones(3).expand(4, 3)])
    same(model.run([x, row])[model.outputs.key[0]], module(x, row).numpy())


def test_effect_tokens_and_constant_results_of_branches(models, torch):
    def forward(x):
        factor, y = torch.cond(x.sum() > 0, lambda x: (2, x.sin()), lambda x: (3, x.cos()), (x,))
        return torch.linalg.inv(y) * factor

    x = torch.eye(2)
    model = gl.load(torch.export.export(models.Function(forward), (x,)).run_decompositions())
    np.testing.assert_allclose(model.run([-x])[model.outputs.key[0]], np.linalg.inv(np.cos(x.numpy())) * 3, 1e-5)
    with pytest.raises(gl.GraphLensError, match="singular"):
        model.run([x * 0])


def test_the_table_of_effects_agrees_with_torch(torch):
    import torch_effects

    stored = {
        line.split()[0]: line for line in (ROOT / "graphlens/formats/pytorch/effects.txt").read_text().splitlines()
    }
    declared = list(torch_effects.lines())
    assert not [line for line in declared if stored.get(line.split()[0], line) != line]
    assert sum(line in stored.values() for line in declared) > 0.95 * len(
        declared
    )  # Other releases have other operators.
