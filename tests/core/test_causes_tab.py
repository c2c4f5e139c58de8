"""A diagnosis and a comparison in the explorer, without a browser. Errors are checked with the bare runtime."""

import base64
import copy
import gzip
import html
import re
import subprocess
import sys
import threading

import numpy as np
import onnx
import pandas as pd
import pytest
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

import graphlens as gl
from components import click, code_of, part
from diagnosed import Reader, bare, bare_error, normal, parsed, perceptron
from graphlens.remedies.curve import Curve, CurvePoint, curve
from graphlens.widgets.cause_rows import plot
from lab import until

BEFORE = """g (float[2,4] x) => (float[2,4] y) {
    l = LeakyRelu<alpha=0.1>(x) r = Relu(l) t = Tanh(r) old = Abs(t) s = Sub(old, x) e = Exp(s) y = Cos(e) }"""
AFTER = """g (float[2,4] x) => (float[2,4] y) {
    l = LeakyRelu<alpha=0.25>(x) t = Tanh(l) new = Abs(t) s = Sub(new, l) n = Neg(s) e = Exp(n) y = Cos(e) }"""
REFUSED = "g (double[8] x) => (double[8] y) <double lo = {-1}, double hi = {1}> { r = Relu(x) y = Clip(r, lo, hi) }"


def text(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup.replace("<wbr>", ""))).split())


def says(component, words):
    until(lambda: words in text(component.html), 30, words)
    return text(component.html)


def report_data(path):
    packed = path.read_text().split('application/gzip">')[1].split("<")[0]
    return gzip.decompress(base64.b64decode(packed)).decode()


@pytest.fixture(scope="module")
def quantised(tmp_path_factory):
    folder, (model, feeds) = tmp_path_factory.mktemp("causes"), perceptron()
    onnx.save(model, folder / "a.onnx")
    quantization.quantize_static(folder / "a.onnx", folder / "b.onnx", Reader(feeds), op_types_to_quantize=["MatMul"])
    return gl.diagnose(folder / "a.onnx", folder / "b.onnx", samples=feeds), model, feeds


def test_a_ticked_node_is_measured_and_the_saved_model_and_the_code_give_that_error(quantised, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    diagnosis, model, feeds = quantised
    explorer = gl.explore(diagnosis)
    tab, saved = part(explorer, "causes"), tmp_path / "b.mended.onnx"
    assert explorer.selection.key == "h2"
    assert re.search(r"(9\d|100)% of the harm", part(explorer, "canvas").svg)
    click(tab, "tick 0")
    error = float(re.search(r"the error is (\S+) \.", says(tab, "With 1 node restored"))[1])
    assert error < diagnosis.error / 5

    saved.write_text("mine")
    click(tab, "save model")
    says(tab, "exists already")
    click(tab, "type model=other.onnx", "type model=b.mended.onnx")
    assert saved.read_text() == "mine"
    click(tab, "replace")
    says(tab, "Saved as")
    assert bare_error(model, saved, feeds) == pytest.approx(error, rel=0.01)
    exec(code_of(tab), {"reader": Reader(feeds)})
    assert bare_error(model, "mended.onnx", feeds) == pytest.approx(error, rel=0.05)

    click(tab, "tick 0")
    assert "Save mended model" not in says(tab, "Tick nodes")
    explorer.close()


def test_the_curve_runs_from_b_to_a_and_a_point_gives_its_actions_its_code_and_its_model(
    quantised, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    diagnosis, model, feeds = quantised
    tab = part(gl.explore(diagnosis), "causes")
    until(lambda: "error left, by size" in tab.html and "trying more" not in tab.html, 60)
    points = re.findall(r'title="([^"]*), \S+ kB: error (\S+)"', tab.html)
    assert [title for title, _ in points[:2]] == ["b", "a"]
    assert float(points[0][1]) == pytest.approx(
        bare_error(model, diagnosis.remedy(nodes=0).model.path, feeds), rel=0.01
    )
    assert float(points[1][1]) < 1e-6
    place = next(at for at, (title, _) in enumerate(points) if "16-bit" in title and "restore" in title)
    click(tab, f"point {place}")
    shown = says(tab, f"actions, the error is {points[place][1]}")
    assert "16-bit activations" in shown and "One inference takes" in shown
    click(tab, "save model")
    says(tab, "Saved as")
    exec(code_of(tab), {"reader": Reader(feeds)})
    for path in ("b.mended.onnx", "mended.onnx"):
        assert bare_error(model, path, feeds) == pytest.approx(float(points[place][1]), rel=0.01)


def test_the_selected_cause_shows_its_values_against_the_range(quantised):
    shown = text(part(gl.explore(quantised[0]), "causes").html)
    assert "The weight has an outlier channel on axis 0: channel 0 reaches 30" in shown
    assert "to 30; b's range, between the lines, -30.2 to 30." in shown


def test_a_report_plots_the_curve_and_quotes_no_weight(quantised, tmp_path):
    gl.report(quantised[0], tmp_path / "page.html")
    page = report_data(tmp_path / "page.html")
    assert "error left, by size" in page and "quantize_static" in page
    assert "b stores its weight" in page and "reaches 30" not in page


def test_the_curve_gives_way_to_a_click_and_grows_only_while_its_tab_is_open(quantised, monkeypatch):
    started, may_end = [], threading.Event()

    def slow_curve(diagnosis, progress, most):
        started.append(most)
        while not may_end.wait(0.01):
            progress(0, 0)
        return curve(diagnosis, progress, most)

    monkeypatch.setattr("graphlens.widgets.tabs.causes.curve", slow_curve)
    tab = part(explorer := gl.explore(quantised[0]), "causes")
    until(lambda: started, 30)
    click(tab, "tick 0")
    says(tab, "With 1 node restored")
    until(lambda: started == [2, 2], 30)
    click(part(explorer, "tabs"), "tab model")
    may_end.set()
    until(lambda: tab._plotting.is_done, 30)
    assert started == [2, 2]
    click(part(explorer, "tabs"), "tab causes")
    until(lambda: "error left, by size" in tab.html and "trying more" not in tab.html, 60)


def test_the_sizes_at_the_ends_of_the_curve_leave_out_a_label_that_would_touch_them():
    sizes = [58_600_000, 90_400_000, 69_300_000, 79_000_000]
    points = plot(Curve([CurvePoint((), 0.1, size) for size in sizes], is_by_size=True)).points
    assert [point.tick for point in points] == ["58.6 MB", "90.4 MB", "69.3 MB", ""]


def test_the_row_of_fused_nodes_is_called_after_the_tensor_that_it_leads_to():
    a = parsed("g (float[2,4] x) => (float[2,4] y) { m = Sigmoid(x) p = Mul(m, x) fused = Neg(p) y = Tanh(fused) }")
    b = parsed("g (float[2,4] x) => (float[2,4] y) { fused = HardSwish(x) y = Tanh(fused) }")
    explorer = gl.explore(gl.diagnose(a, b))
    assert explorer.selection.key == "fused"
    assert "fused Neg and 2 more nodes" in text(part(explorer, "causes").html)


def test_the_curve_of_edits_is_by_nodes_and_a_point_ticks_them():
    x = normal(0, 2, 4)
    after = BEFORE.replace("alpha=0.1>(x) r = Relu(l)", "alpha=0.3>(x) r = Neg(l)").replace("Exp", "Sin")
    tab = part(gl.explore(gl.diagnose(parsed(BEFORE), parsed(after), inputs=[x])), "causes")
    says(tab, "error left, by nodes restored")
    errors = [float(each) for each in re.findall(r'title="\d nodes? restored: error (\S+)"', tab.html)]
    assert errors[0] == pytest.approx(bare_error(parsed(BEFORE), parsed(after), [{"x": x}]), rel=0.01)
    click(tab, "point 2")
    assert f"the error is {errors[2]:.3g}" in says(tab, "With 2 nodes")
    assert tab.html.count('aria-checked="true"') == 2


def test_a_refused_session_shows_its_passes_and_saves_a_reproducer_that_fails(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parsed(REFUSED), "m.onnx")
    diagnosis = gl.diagnose("m.onnx", gl.Runtime("onnxruntime", optimize="all"))
    tab = part(gl.explore(diagnosis), "causes")
    assert "Disable FuseReluClip" in says(tab, "the error is 0")
    exec(code_of(tab), variables := {})
    assert variables["session"].run(None, {"x": np.full(8, 3.0)})[0].tolist() == [1] * 8
    click(tab, "save reproducer")
    says(tab, "Saved the fault")
    assert subprocess.run([sys.executable, "reproduce.py"], cwd="bug_report", capture_output=True).returncode
    gl.report(diagnosis, "page.html")


def test_models_that_agree_have_no_causes_and_no_colour(tmp_path):
    diagnosis = gl.diagnose(parsed(BEFORE), "onnx-reference")
    explorer = gl.explore(diagnosis)
    assert "The outputs agree" in text(part(explorer, "causes").html)
    assert not re.search("#fff6cc|#ffdf99|#ffb680|#ff8f85", part(explorer, "canvas").svg)
    gl.report(diagnosis, tmp_path / "page.html")


def test_changes_are_listed_and_marked_without_a_run():
    explorer = gl.explore(gl.compare(parsed(BEFORE), parsed(AFTER)))
    listed = text(part(explorer, "changes").html)
    for row in ["changed LeakyRelu l alpha: 0.1 \u2192 0.25", "removed Relu r before t", "added Neg n"]:
        assert row in listed
    assert "rewired Sub s input 1: x \u2192 l" in listed
    drawn = text(part(explorer, "canvas").svg)
    assert drawn.count("+ added") == drawn.count("1 removed before it") == drawn.count("~ changed") == 1


@pytest.mark.parametrize(("name", "became"), [("old", "new"), ("r", "t")])
def test_search_leads_from_a_name_in_a_to_what_it_became(name, became):
    explorer = gl.explore(gl.compare(parsed(BEFORE), parsed(AFTER)))
    click(part(explorer, "picker"), f"submit {name}")
    assert explorer.selection.key == became


def test_a_name_that_moved_to_another_tensor_is_not_picked_silently():
    def chain(names):
        ops = ["Relu", "Tanh", "Abs", "Exp", "Sin", "Cos", "Erf", "Sigmoid", "Softplus", "Softsign", "Neg"]
        steps = (f"{new} = {op}({old})" for op, old, new in zip(ops, f"x{names}", f"{names}y", strict=True))
        return parsed(f"g (float[2] x) => (float[2] y) {{ {' '.join(steps)} }}")

    explorer = gl.explore(gl.compare(chain("pqrstuvwab"), chain("qrstuvwabp")))
    click(part(explorer, "picker"), "submit p")
    assert explorer.selection is None
    assert "In a: p is now q" in text(part(explorer, "picker").html)


def test_run_runs_both_sides_and_keeps_the_comparison():
    a, b = parsed(BEFORE), parsed(AFTER)
    explorer = gl.explore(gl.compare(a, b))
    click(part(explorer, "toolbar"), "run")
    says(part(explorer, "notice"), "The outputs differ")
    explorer.select("y")
    error = bare_error(a, b, [{"x": explorer.run["x"]}])
    assert f"relative error {error:.3g}" in text(part(explorer, "value").html)
    assert "Changes" in text(part(explorer, "tabs").html)


def test_running_in_place_of_recorded_values_does_not_pass_the_model():
    x = normal(0, 2, 4)
    explorer = gl.explore(gl.compare(parsed(BEFORE), {"x": x, "y": x}))
    click(part(explorer, "toolbar"), "run")
    says(part(explorer, "notice"), "were not compared")
    assert "agrees" not in part(explorer, "value").html


def test_worst_goes_to_the_iteration_and_the_element_that_differ_most():
    scan = """g (float[3,4] x) => (float[3,4] y) {{ y = Scan<num_scan_inputs=1, body=step (float[4] row) => (float[4] out) {{
        out = LeakyRelu<alpha={}>(row) }}>(x) }}"""
    x = normal(0, 3, 4)
    x[2, 1] = -9
    explorer = gl.explore(gl.compare(parsed(scan.format(0.5)), parsed(scan.format(0.25)), inputs=[x]))
    explorer.select("out")
    click(part(explorer, "value"), "slide occurrence=0", "jump largest")
    assert "[1] a = -4.5 b = -2.25" in text(part(explorer, "value").html)
    assert explorer.value.tolist() == bare(parsed(scan.format(0.25)), {"x": x})[0][2].tolist()


def test_a_float16_overflow_shows_in_the_values_that_the_diagnosis_was_made_on():
    a = parsed("g (float[2] x) => (float[2] y) { square = Mul(x, x) y = Sqrt(square) }")
    diagnosis = gl.diagnose(a, convert_float_to_float16(copy.deepcopy(a), keep_io_types=True), inputs=[[300.0, 1.0]])
    explorer = gl.explore(diagnosis)
    explorer.select("y")
    assert explorer.value.tolist() == [np.inf, 1]
    click(tab := part(explorer, "causes"), "tick 0")
    says(tab, "restored, the error is")


def test_a_comparison_draws_with_any_colour_and_direction():
    x = normal(0, 2, 4)
    comparison = gl.compare(parsed(BEFORE), parsed(AFTER), inputs=[x])
    assert "+ added" in text(comparison.draw(color="changes").svg) and "+ added" not in text(comparison.draw().svg)
    assert f"{bare(parsed(AFTER), {'x': x})[0].max():.2g}"[:3] in text(comparison.draw(color="max").svg)
    for color in (None, pd.Series({"y": 17.5}, name="watts")):
        assert "rankdir=LR" in comparison.draw(color=color, direction="LR").dot.source
    assert "watts" in comparison.draw(color=color).svg
    with pytest.raises(gl.GraphLensError, match="needs values"):
        gl.compare(parsed(BEFORE), parsed(AFTER)).draw(color="error")


def test_a_dropped_last_node_is_removed_even_if_b_keeps_its_name():
    b = parsed(BEFORE.replace("e = Exp(s) y = Cos(e)", "y = Exp(s)"))
    listed = text(part(gl.explore(gl.compare(parsed(BEFORE), b)), "changes").html)
    assert "removed Cos y after y" in listed and "changed" not in listed and "Exp" not in listed
