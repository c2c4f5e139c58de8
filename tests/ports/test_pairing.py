"""Inputs and outputs are paired by what they do. The truth is the renaming that each test made."""

from collections import Counter

import numpy as np
import onnx
import pytest

import graphlens as gl
from graphlens.execution.capture import RunArguments
from graphlens.execution.pool import WorkerPool
from graphlens.ports import wording
from graphlens.ports.feeds import feed_for_b, feed_of
from graphlens.ports.matcher import PortMatcher
from needs import hub_model
from port_models import decoder, exchanged, inputs_for, quantised, renamed, spoilt, towers, with_weights
from samples import parse

INPUTS, OUTPUTS = ("left", "right"), ("start", "end")
WORKERS = WorkerPool()
"""One process for all these models, as starting one takes longer than any of them."""


def paired(a, b, inputs=None):
    """The pairing, and how many runs it took beyond one of each model."""
    models, runs = [gl.load(proto)._inner for proto in (a, b)], Counter()

    def runner(model):
        return lambda feed: runs.update([model]) or model.run(RunArguments(feed))

    for model in models:
        model.workers = WORKERS
    matcher = PortMatcher(*models)
    run_a = models[0].run(RunArguments(inputs or inputs_for(a)))
    try:
        run_b = models[1].run(RunArguments(feed_for_b(matcher.assumed, feed_of(run_a))))
    except gl.GraphLensError:
        run_b = None
    return matcher.tested(run_a, run_b, tuple(map(runner, models))), runs.total()


def unrun(a, b):
    return PortMatcher(gl.load(a)._inner, gl.load(b)._inner).structural


def swapped(pairing):
    return [row.a.label for row in pairing.swapped]


def statuses(pairing, side):
    return [(row.b and row.b.position, row.status) for row in pairing.rows[side]]


@pytest.mark.parametrize("convert", [lambda proto: proto, quantised], ids=["float", "int8"])
def test_honest_names_cost_no_run(convert):
    pairing, runs = paired(towers(), convert(renamed(towers(), {}, outputs=[1, 0])))
    assert statuses(pairing, "input") == [(0, "same"), (1, "same")]
    assert statuses(pairing, "output") == [(1, "moved"), (0, "moved")]
    assert runs == 0


@pytest.mark.parametrize("pairs", [[INPUTS], [OUTPUTS], [INPUTS, OUTPUTS]], ids=["inputs", "outputs", "both"])
@pytest.mark.parametrize(
    "convert",
    [lambda proto: proto, quantised, lambda proto: spoilt(proto, "u", lambda weight: -weight)],
    ids=["float", "int8", "faulty"],
)
def test_swapped_names_are_found(pairs, convert):
    pairing, _ = paired(towers(), convert(exchanged(towers(), *pairs)))
    assert swapped(pairing) == [name for pair in pairs for name in pair]
    assert pairing.positions("input") == pairing.positions("output") == {0: 0, 1: 1}


def test_the_weights_show_a_swap_without_a_run():
    assert swapped(unrun(towers(), exchanged(towers(), INPUTS, OUTPUTS))) == [*INPUTS, *OUTPUTS]
    assert not swapped(unrun(towers(), towers(seed=1)))


FAULTS = [np.negative, np.flipud, lambda weight: 1.5 * weight, np.zeros_like]


@pytest.mark.parametrize("seed", range(8))
def test_a_faulty_or_coarse_model_with_honest_names_raises_no_alarm(seed):
    """Outputs of one number are often close to the wrong one by chance."""
    a = towers(seed, rows=1, width=1)
    faulty = spoilt(a, "uvwx"[seed % 4], FAULTS[seed // 2])
    for b in (faulty, quantised(faulty if seed < 6 else a, levels=2), towers(seed + 1, rows=1, width=1)):
        assert not swapped(paired(a, b, inputs_for(a, seed))[0])


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("h = Neg(x) p = Add(h, h) q = Add(p, p)", "h = Neg(x) p = Identity(h) q = Add(p, p)"),
        ("d = Sub(x, y) p = Mul(d, big) t = Add(p, x) q = Neg(t)", "d = Sub(y, x) p = Mul(d, big) t = Add(p, x) q = Neg(t)"),
    ],
    ids=["one output takes the other's value", "an exchange undoes most of the fault"],
)  # fmt: skip
def test_a_fault_that_looks_like_a_swap_is_none(right, wrong):
    ports = "g (float[40] x, float[40] y) => (float[40] p, float[40] q) <float big = {9}>"
    a, b = (
        parse(f"{ports if 'big' not in body else ports.replace('float[40] p, ', '')} {{ {body} }}")
        for body in (right, wrong)
    )
    assert not swapped(paired(a, b)[0])


def weightless(op):
    return parse(f"g (float[6] x, float[6] y) => (float[6] z) {{ z = {op}(x, y) }}")


def test_interchangeable_inputs_are_no_alarm_and_others_are():
    assert statuses(paired(weightless("Add"), exchanged(weightless("Add"), "xy"))[0], "input") == [
        (1, "moved"),
        (0, "moved"),
    ]
    assert swapped(paired(weightless("Sub"), exchanged(weightless("Sub"), "xy"))[0]) == ["x", "y"]


def test_inputs_that_lost_their_names_are_told_apart_or_said_not_to_be():
    def lost(op):
        return renamed(weightless(op), {"x": "in0", "y": "in1"}, inputs=[1, 0])

    pairing, _ = paired(weightless("Sub"), lost("Sub"))
    assert statuses(pairing, "input") == [(1, "renamed"), (0, "renamed")]
    assert "Cannot tell" not in " ".join(wording.remarks(pairing))
    assert "interchangeable" in " ".join(wording.remarks(paired(weightless("Add"), lost("Add"))[0]))
    assert "Only their positions" in " ".join(wording.remarks(paired(weightless("Sub"), lost("Div"))[0]))


def test_equal_inputs_do_not_hide_a_swap():
    inputs = dict.fromkeys(INPUTS, np.zeros((2, 4), "float32"))
    assert swapped(paired(towers(), exchanged(towers(), INPUTS), inputs)[0]) == list(INPUTS)
    pairing, runs = paired(towers(), towers(), inputs)
    assert not swapped(pairing) and runs == 0


def test_names_on_inputs_of_other_types():
    a = with_weights("g (int64[3] ids, float[3,4] x) => (float[3,4] y) { e = Gather(w, ids) y = Mul(e, x) }", w=(9, 4))
    inputs = {"ids": np.array([1, 8, 2]), "x": np.ones((3, 4), "float32")}
    assert swapped(paired(a, quantised(exchanged(a, ("ids", "x"))), inputs)[0]) == ["ids", "x"]


def test_names_on_inputs_that_are_declared_alike_but_given_other_shapes():
    a = parse("g (float[n] x, float[m] y) => (float[k] z) { z = Concat<axis=0>(x, y) }")
    inputs = {"x": np.arange(5, dtype="float32"), "y": -np.ones(3, "float32")}
    assert swapped(paired(a, exchanged(a, "xy"), inputs)[0]) == ["x", "y"]


def test_names_that_were_decorated_or_shifted():
    b = renamed(towers(), {"left": "serving_default_LEFT:0", "right": "right.1", "start": "end", "end": "extra"})
    pairing, _ = paired(towers(), b)
    assert statuses(pairing, "input") == [(0, "renamed"), (1, "renamed")]
    assert statuses(pairing, "output") == [(0, "renamed"), (1, "swapped")]


@pytest.mark.parametrize("convert", [lambda proto: proto, quantised], ids=["float", "int8"])
@pytest.mark.parametrize("change", ["two exchanged", "all lost"])
def test_a_decoders_caches_take_runs_in_proportion(convert, change):
    a = decoder(6)
    names, order = [port.name for port in a.graph.input], list(np.random.default_rng(0).permutation(13))
    lost = {name: f"t_{at}" for at, name in enumerate(names)}
    b = exchanged(a, ("key2", "value4")) if change == "two exchanged" else renamed(a, lost, inputs=order)
    pairing, runs = paired(a, convert(b))
    assert swapped(pairing) == ["key2", "value4"] * (change == "two exchanged")
    assert list(pairing.positions("input").values()) == [
        order.index(at) if change == "all lost" else at for at in range(13)
    ]
    assert pairing.positions("output") == {at: at for at in range(13)}
    assert runs <= (5 * 13 if convert is quantised else 10)


@pytest.mark.parametrize("pair", [("attention_mask", "token_type_ids"), ("input_ids", "token_type_ids")])
def test_the_published_int8_minilm(pair):
    """It is 0.15 off with honest names, and the mask and the segments are constant."""
    ids = np.array([[101, 1996, 4248, 2829, 4419, 1012, 102]])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    b = exchanged(onnx.load(hub_model("minilm_q")), pair)
    assert swapped(paired(hub_model("minilm"), b, inputs)[0]) == list(pair)


def test_a_fault_in_a_decoder_costs_two_runs():
    pairing, runs = paired(decoder(6), spoilt(decoder(6), "wv2", np.negative))
    assert not swapped(pairing) and runs == 2
