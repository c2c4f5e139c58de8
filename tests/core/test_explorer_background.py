"""A large model is painted first. Its problems and costs follow, and are the same as if it had waited."""

import re
import sys
import threading
import traceback

import pytest

import graphlens as gl
from components import click, part
from graphlens.diagram import drawing
from graphlens.model import LoadedModel
from graphlens.widgets import background, controller
from graphlens.widgets.bars import picker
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
        monkeypatch.setattr(controller, "SMALL_MODEL", 0)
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
    until(lambda: any(frame.f_code.co_name == "_check" for frame in running_frames()), 30)
    click(part(explorer, "problems"), f"target {target}")
    done.set()
    until(lambda: shown(explorer) == shown(waited), 30)


def running_frames():
    return [frame for top in sys._current_frames().values() for frame, _ in traceback.walk_stack(top)]


def open_a_group(explorer):
    click(part(explorer, "canvas"), "toggle " + re.search(r'data-group="(\d+)"', shown(explorer)["canvas_svg"])[1])


@pytest.mark.parametrize("opened", [0, 1])
def test_costs_follow_the_first_picture(held, monkeypatch, opened):
    proto = chain(200, name=lambda at: f"/layer.{at // 20}/Mul{at}", op="Mul")
    proto.graph.initializer.add(name="w", data_type=1, dims=[4], float_data=[1, 2, 3, 4])
    for node in proto.graph.node:
        node.input.append("w")
    waited = gl.explore(proto)
    for _ in range(opened):
        open_a_group(waited)
    expected, done = shown(waited), held()
    for module in (background, drawing, summary):
        monkeypatch.setattr(module, "COSTS_UNASKED", 0)
    for module in (background, summary):
        monkeypatch.setattr(module, "SUMMED_AT_ONCE", 0)
    explorer = gl.explore(proto)
    for _ in range(opened):
        open_a_group(explorer)
    assert "4 params" in expected["canvas_svg"] and "4 params" in expected["model_html"]
    assert "params" not in "".join(shown(explorer).values())
    done.set()
    until(lambda: shown(explorer) == expected, 30)


def test_a_search_before_the_whole_index_says_so_and_is_completed(held, monkeypatch):
    waited, done = part(gl.explore(gl.example("torch_encoder")), "picker"), held()
    monkeypatch.setattr(picker, "INDEXED_AT_ONCE", 0)
    box = part(gl.explore(gl.example("torch_encoder")), "picker")
    for each in (waited, box):
        click(each, "search LayerNorm")  # A class, which no name or operator holds.
    assert 'role="option"' in waited.html and 'role="option"' not in box.html
    assert "still being indexed" in box.html and "Nothing matches" not in box.html
    done.set()
    until(lambda: box.html == waited.html, 30)


def test_enter_picks_only_an_exact_name_before_the_whole_index(held, monkeypatch):
    held()
    monkeypatch.setattr(picker, "INDEXED_AT_ONCE", 0)
    explorer = gl.explore(gl.example("attention"))
    click(part(explorer, "picker"), "submit softmax")
    assert explorer.selection is None and part(explorer, "picker").html.count('role="option"') == 1
    click(part(explorer, "picker"), "submit weights")
    assert explorer.selection.key == "weights"
