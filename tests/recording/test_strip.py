"""The explorer of a recording, without a browser."""

import re
from dataclasses import replace

import pytest

import graphlens as gl
import needs
from components import click, part, settled
from graphlens.widgets.calls.series import AGREES, DIFFERS, CallSeries
from lab import until
from recorded import decoding


def labels(explorer):
    return re.findall(r'aria-label="(Call \d[^"]*)"', part(explorer, "calls").html)


def test_the_selection_follows_through_calls_and_past_a_model_that_lacks_it():
    explorer = gl.explore(decoding())
    explorer.select("present")
    click(part(explorer, "calls"), "step 1", "step 1")
    until(lambda: explorer.call == 2, 60)
    with explorer._controller.lock:
        assert explorer.value.tolist() == [1, 4, 9]
    explorer.call = 3
    assert explorer.selection is None and "no tensor" in part(explorer, "notice").html
    explorer.call = -1
    assert (explorer.call, explorer.selection.key, explorer.value.tolist()) == (4, "present", [1, 4, 9, 16])


def test_it_opens_at_a_call_that_failed_and_pages_to_any_other():
    explorer = gl.explore(decoding(30, fails=True))
    assert explorer.call == 30 and "Call 30, failed" in labels(explorer) and "Call 0" not in labels(explorer)
    assert "out of data bounds" in part(explorer, "notice").html
    click(strip := part(explorer, "calls"), "type 99")
    assert "calls 0 to 31" in strip.error
    click(strip, "type 1")
    until(lambda: explorer.call == 1, 60)
    with explorer._controller.lock:
        assert "Call 0" in labels(explorer) and "Next !" in strip.html


def test_a_run_of_the_users_own_is_not_passed_off_as_the_call():
    explorer = gl.explore(decoding())
    recorded = explorer.run
    click(part(explorer, "toolbar"), "run")
    assert settled(explorer).call is None and "not those of a recorded call" in part(explorer, "calls").html
    click(part(explorer, "calls"), "call 0")
    assert explorer.run is recorded


def test_a_series_can_mark_calls_and_open_at_one(monkeypatch):
    series = replace(CallSeries.of(decoding(), None), marks={0: AGREES, 1: DIFFERS}, first=1)
    monkeypatch.setattr(CallSeries, "of", lambda *_: series)
    explorer = gl.explore(None)
    assert explorer.call == 1 and labels(explorer)[:3] == ["Call 0, agrees", "Call 1, differs", "Call 2"]


def test_a_modules_tensor_is_found_again_though_its_name_changes():
    torch = needs.package("torch")

    class Padded(torch.nn.Module):
        def forward(self, x):
            if len(x) == 1:
                x = x + 100
            y = x + 1
            return y * 2

    with gl.record(module := Padded()) as recording:
        module(torch.zeros(2))
        module(torch.zeros(1))
    explorer = gl.explore(recording)
    explorer.select("add")
    explorer.call = 1
    assert explorer.value.tolist() == [101]


def test_an_explorer_of_a_model_has_no_calls():
    explorer = gl.explore(gl.example("attention"))
    assert explorer.call is None
    with pytest.raises(gl.GraphLensError, match="no calls"):
        explorer.call = 0
