"""The Run button, its menu and its form: what is on screen comes from one execution, on what the user gave."""

import base64
import io
import json
import re

import numpy as np
import pytest

import graphlens as gl
from components import click, part, settled
from samples import floats, parse

SUBTRACT = "g (float[n] x, float[n] w) => (float[n] y) { y = Sub(x, w) }"
PRODUCT = 'g (float[%s, 2] x) => (float[%s, 1] y) <float[2, 1] w = {1, 2}> { ["l/mm"] y = MatMul(x, w) }'


def choose(form, input, array):
    """Choose a file, and return the function that sends its content."""
    np.save(file := io.BytesIO(), array)
    data = file.getvalue()
    click(form, "expect " + json.dumps({"id": input, "name": "a.npy", "size": len(data), "input": input}))
    pieces = [base64.b64encode(data[at : at + 50]).decode() for at in range(0, len(data), 50)]
    return lambda: click(form, *("upload " + json.dumps({"id": input, "data": piece}) for piece in pieces))


def opened(*arguments):
    explorer = gl.explore(*arguments)
    click(part(explorer, "toolbar"), "inputs")
    return explorer, part(explorer, "inputs"), part(explorer, "toolbar")


def test_the_form_starts_from_the_run_and_yields_what_is_entered():
    model = gl.load(parse(SUBTRACT))
    explorer, form, _ = opened(model, model.run(dims={"n": 3}, seed=4))
    assert 'value="4"' in form.html and 'value="3"' in form.html
    click(form, "size 0=5", "run")
    assert settled(explorer).run["y"].tolist() == model.run(dims={"n": 5}, seed=4)["y"].tolist()
    choose(form, "1:0", floats(1, 2))()
    click(form, "seed 9", "run")
    assert settled(explorer).run["y"].tolist() == model.run({"w": floats(1, 2)}, seed=9)["y"].tolist()
    click(form, "generate 1:0", "run")
    assert settled(explorer).run["y"].shape == (5,)


@pytest.mark.parametrize("after", [["apply"], ["apply", "undo"]])
def test_what_was_entered_outlasts_a_repair(after):
    model = gl.load(parse(SUBTRACT))
    explorer, form, toolbar = opened(model, model.run({"x": floats(5, 7)}))
    choose(form, "1:0", floats(1, 2))()
    click(part(explorer, "repair"), "type replacement=out", "pattern", *after)
    assert (explorer.model is model) == ("undo" in after)
    click(toolbar, "run")
    assert settled(explorer).run[explorer.model.outputs.key[0]].tolist() == [4, 5]


def test_a_run_waits_for_every_file():
    explorer, form, toolbar = opened(parse(SUBTRACT))
    x, w = choose(form, "0:0", floats(5, 7)), choose(form, "1:0", floats(1, 2))
    click(toolbar, "run")
    x()
    assert "Uploading" in toolbar.html and explorer.run is None
    w()
    assert settled(explorer).run["y"].tolist() == [4, 5]


@pytest.mark.parametrize("ending", ["refused", "abandon 0:0", 'upload {"id": "0:0", "error": "it is gone"}'])
def test_a_run_does_not_start_without_the_file_that_it_waited_for(ending):
    explorer, form, toolbar = opened(parse(SUBTRACT))
    send = choose(form, "0:0", np.float64([5, 7]))
    click(toolbar, "run")
    send() if ending == "refused" else click(form, ending)
    assert settled(explorer).run is None and "was not run" in part(explorer, "notice").html
    assert ("expects float32" in form.html) == (ending == "refused")


@pytest.mark.parametrize("entry", ["size 0=-1", "size 0=1.5", "size 0=1e", "seed x"])
def test_an_invalid_number_stays_in_view_and_stops_a_run(entry):
    explorer, form, toolbar = opened(parse(SUBTRACT))
    click(form, entry, "close")
    click(toolbar, "run")
    assert settled(explorer).run is None and "must be a whole number" in form.html


def test_conflicting_sizes_stop_a_run_until_they_are_accepted():
    explorer, form, _ = opened(parse(SUBTRACT))
    choose(form, "0:0", floats(5, 7))()
    choose(form, "1:0", floats(1))()
    click(form, "run")
    assert settled(explorer).run is None and "The sizes of n conflict: 2 in x and 1 in w" in form.html
    click(form, "anyway")
    assert settled(explorer).run["y"].tolist() == [4, 6]


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize("runtime", [gl.Runtime("onnx-reference"), gl.Runtime("onnxruntime", optimize="all")])
def test_the_menu_and_the_seed_are_those_of_the_given_run(tmp_path, runtime, is_saved):
    model = gl.load(parse(SUBTRACT))
    run = model.run(runtime=runtime, seed=7)
    if is_saved:
        run.save(tmp_path / "a.glrun")
        run = model.read_run(tmp_path / "a.glrun")
    explorer, form, toolbar = opened(model, run)
    assert re.search("selected>(.*?)<", toolbar.html)[1].startswith(runtime.name) and 'value="7"' in form.html
    click(toolbar, "run")
    assert settled(explorer).run is not run and explorer.run.runtime == run.runtime


def test_times_come_with_the_values_and_macs_of_their_own_inputs_and_runtime():
    model = gl.load(parse(PRODUCT % ("n", "n")))
    explorer, form, toolbar = opened(model, model.run(dims={"n": 3}, runtime="onnx-reference"))
    click(form, "size 0=50")
    click(toolbar, "runtime 0", "colour time")
    assert settled(explorer).run["y"].shape == (50, 1) and explorer.run.runtime.startswith("onnxruntime")
    assert "100 MACs" in part(explorer, "model").html and " ms" in part(explorer, "model").html
    assert f"from {explorer.run.runtime}, on generated inputs" in part(explorer, "canvas").svg


@pytest.mark.parametrize(("size", "inputs", "says"), [("n", None, True), ("n", [[[1, 2]]], False), (1, None, False)])
def test_costs_say_when_they_rest_on_generated_inputs(size, inputs, says):
    model = gl.load(parse(PRODUCT % (size, size)))
    run = model.run(inputs)
    assert ("generated inputs" in model.draw(run=run, color="macs").svg) == says
    assert ("Costs on generated inputs" in part(gl.explore(model, run), "model").html) == says
