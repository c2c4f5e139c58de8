"""The Names tab, acted on without a browser."""

import base64
import gzip
import json
import re

import numpy as np
import onnxruntime

import graphlens as gl
from components import click, code_of, evaluate, part
from lab import until
from port_models import decoder, exchanged, inputs_for, renamed, towers
from samples import run_directly

A = towers()
FEED = inputs_for(A)


def lines(html, kind):
    """The rows at which the lines of one kind start and end."""
    return [tuple(map(int, ends)) for ends in re.findall(rf'gl-line-{kind}" d="M0 (\d+)\.5 C.* 1 (\d+)\.5"', html)]


def test_from_a_swap_to_a_saved_file_and_back(tmp_path):
    explorer = gl.explore(gl.compare(A, exchanged(A, ("start", "end")), inputs=FEED))
    tab, repairs = part(explorer, "names"), part(explorer, "repair")
    assert lines(tab.html, "name") == [(0, 1), (1, 0)]
    click(tab, "repair")
    until(lambda: "Save model" in repairs.html, 60)
    assert not lines(tab.html, "name") and "The outputs agree" in part(explorer, "notice").html
    assert list(evaluate(f"{code_of(repairs)}\nrepair.model").outputs.name) == ["start", "end"]
    click(repairs, f"type path={tmp_path / 'm.onnx'}", "save")
    actual = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["start", "end"], FEED)
    np.testing.assert_allclose(actual, run_directly(A, FEED), atol=1e-6)
    click(repairs, "undo")
    assert list(explorer.model.outputs.name) == ["end", "start"] and lines(tab.html, "name") == [(0, 1), (1, 0)]


def test_it_opens_first_only_for_a_swap():
    explorer = gl.explore(gl.compare(A, renamed(A, {}, outputs=[1, 0])))
    assert not part(explorer, "names").html
    click(part(explorer, "tabs"), "tab names")
    assert lines(part(explorer, "names").html, "same") == [(0, 0), (1, 1), (0, 1), (1, 0)]


def test_among_many_ports_only_the_odd_ones_are_drawn():
    html = part(gl.explore(gl.compare(decoder(7), exchanged(decoder(7), ("key2", "value4")))), "names").html
    assert lines(html, "name") == [(0, 1), (1, 0)] and "13 inputs with the same name and position" in html


def test_the_report_has_it_and_names_stay_text(tmp_path):
    a = renamed(A, {"start": "<b>start"})
    gl.report(gl.compare(a, exchanged(a, ("<b>start", "end"))), tmp_path / "page.html")
    packed = re.search('type="application/gzip">(.*?)<', (tmp_path / "page.html").read_text())[1]
    data = json.loads(gzip.decompress(base64.b64decode(packed)))
    html = data["tabs"][data["tab"]]
    assert lines(html, "name") == [(0, 1), (1, 0)] and "&lt;b&gt;start" in html and "<b>start" not in html
