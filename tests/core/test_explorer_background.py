"""A large model is painted first. Its problems and costs follow, and are the same as if it had waited."""

import sys
import threading
import traceback

import pytest

import graphlens as gl
from components import click, part
from graphlens.diagram import drawing
from graphlens.model import LoadedModel
from graphlens.widgets import background, controller
from graphlens.widgets.tabs import summary
from lab import until
from samples import chain

SHOWN = ("canvas_svg", "tabs_html", "problems_html", "repair_html", "model_html")


def shown(explorer):
    with explorer._controller.lock:
        return {name: explorer.get_state()[name] for name in SHOWN}


@pytest.fixture
def held(monkeypatch):
    """Makes every model a large one, whose check waits until the event is set."""
    event, check = threading.Event(), LoadedModel.check

    def hold():
        monkeypatch.setattr(LoadedModel, "check", lambda *arguments: event.wait(30) and check(*arguments))
        for module in (background, controller):
            monkeypatch.setattr(module, "SMALL_MODEL", 0)
        return event

    yield hold
    event.set()


@pytest.mark.parametrize("name", ["broken", "attention"])
def test_no_model_passes_before_its_check_is_done(held, name):
    click(part(waited := gl.explore(gl.example(name)), "tabs"), "tab problems")
    done = held()
    click(part(explorer := gl.explore(gl.example(name)), "tabs"), "tab problems")
    early = shown(explorer)
    assert "<svg" in early["canvas_svg"] and "Still checking" in early["tabs_html"]
    assert "Checking the model" in early["problems_html"] and "No naming problem" not in early["problems_html"]
    done.set()
    until(lambda: shown(explorer) == shown(waited), 30)


def test_findings_for_an_earlier_target_are_dropped(held):
    click(part(waited := gl.explore(gl.example("broken")), "tabs"), "tab problems")
    click(part(waited, "problems"), "target " + (target := waited._controller.state.targets[-1]))
    done = held()
    click(part(explorer := gl.explore(gl.example("broken")), "tabs"), "tab problems")
    until(lambda: any(frame.f_code.co_name == "_work" for frame in running_frames()), 30)
    click(part(explorer, "problems"), f"target {target}")
    done.set()
    until(lambda: shown(explorer) == shown(waited), 30)


def running_frames():
    return [frame for top in sys._current_frames().values() for frame, _ in traceback.walk_stack(top)]


def test_costs_follow_the_first_picture(held, monkeypatch):
    proto = chain(200, name=lambda at: f"/layer.{at // 20}/Mul{at}", op="Mul")
    proto.graph.initializer.add(name="w", data_type=1, dims=[4], float_data=[1, 2, 3, 4])
    for node in proto.graph.node:
        node.input.append("w")
    waited, done = gl.explore(proto), held()
    for module in (background, drawing, summary):
        monkeypatch.setattr(module, "COSTS_UNASKED", 0)
    explorer = gl.explore(proto)
    assert "4 params" in shown(waited)["canvas_svg"] and "params" not in "".join(shown(explorer).values())
    done.set()
    until(lambda: shown(explorer) == shown(waited), 30)
