"""The explorer shows a diagnosis before its comparison is made, and that comparison's values once it is."""

import threading

import numpy as np
import pytest

import graphlens as gl
from components import click, part
from diagnosed import bare, normal, parsed, warm
from graphlens.diagnosis import diagnose
from lab import until

TEXT = "g (float[2,4] x) => (float[2,4] y) {{ l = LeakyRelu<alpha={}>(x) y = Tanh(l) }}"
A, B = parsed(TEXT.format(0.1)), parsed(TEXT.format(0.5))
SAMPLES = [{"x": abs(normal(0, 2, 4))}, {"x": -abs(normal(1, 2, 4))}]  # Only the second brings the fault out.


@pytest.fixture
def held(monkeypatch):
    """A diagnosis, and the event that its comparison waits for."""
    diagnosis = gl.diagnose(warm(A), warm(B), samples=SAMPLES)
    go, compare = threading.Event(), diagnose.compare_models
    monkeypatch.setattr(diagnose, "compare_models", lambda *given: go.wait(60) and compare(*given))
    yield diagnosis, go
    go.set()


def test_causes_show_at_once_and_the_worst_samples_values_follow(held):
    diagnosis, go = held
    explorer = gl.explore(diagnosis)
    assert explorer.selection.key == "l" and "100% of the harm" in part(explorer, "canvas").svg.replace("\xa0", " ")
    explorer.select("y")
    assert "Computing" in part(explorer, "value").html and "Computing" in part(explorer, "provenance").html
    go.set()
    until(lambda: "worst sample, number 1" in part(explorer, "provenance").html, 60)
    assert explorer.selection.key == "y" and "Changes" in part(explorer, "tabs").html
    np.testing.assert_allclose(explorer.value, bare(B, SAMPLES[1])[0])


def test_an_observer_that_reads_the_value_waits_for_it(held):
    diagnosis, go = held
    explorer, seen = gl.explore(diagnosis), []
    explorer.observe(lambda _: (go.set(), seen.append(explorer.value)), "selection")
    y = explorer.model.tensor("y")
    click(part(explorer, "inspector"), f"pick {y.node}:{y.slot}")
    np.testing.assert_allclose(seen, bare(B, SAMPLES[1]))


def test_a_repair_made_meanwhile_does_not_get_the_originals_comparison(held):
    diagnosis, go = held
    explorer = gl.explore(diagnosis)
    click(part(explorer, "inspector"), "rename")
    click(repairs := part(explorer, "repair"), "type name=other", "rename", "apply")
    go.set()
    assert explorer.model.tensor("other") and explorer.run is None
    click(repairs, "undo")
    np.testing.assert_allclose(explorer.run["y"], bare(B, SAMPLES[1])[0])
