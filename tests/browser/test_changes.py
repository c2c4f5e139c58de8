"""The Changes tab, and the kind of a cause, as a user reads them."""

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

import graphlens as gl
from diagnosed import normal, parsed
from lab import open_notebook
from needs import package

expect.set_options(timeout=20_000)
WHOLE = "g (float[2,4] x) => (float[2,4] y) { h = MatMul(x, w) t = Tanh(h) e = Exp(t) y = Softmax(e) }"
CUT = "g (float[2,4] x) => (float[2,4] t) { h = MatMul(x, w) t = Tanh(h) }"
CELLS = [
    "import graphlens as gl\nexplorer = gl.explore(gl.compare('whole.onnx', 'cut.onnx'))\nexplorer",
    "gl.explore(gl.diagnose('whole.onnx', 'reordered.onnx'))",
]


@pytest.fixture(scope="module")
def notebook(server, browser):
    w = normal(0, 4, 4)
    for name, text, weight in [("whole", WHOLE, w), ("cut", CUT, w), ("reordered", WHOLE, w[[1, 0, 3, 2]])]:
        onnx.save(parsed(text, w=weight), server.folder / f"{name}.onnx")
    with open_notebook(server, browser, *CELLS) as opened:
        expect(opened.page.locator(".gl-stage svg")).to_have_count(2, timeout=90_000)
        yield opened


def test_removed_last_nodes_are_marked_and_lead_to_where_b_ends(notebook):
    explorer = notebook.page.locator(".gl-explorer").first
    expect(explorer.locator(".gl-stage")).to_contain_text("2 removed after it")
    explorer.locator(".gl-change", has_text="Softmax").get_by_text("after t").click()
    notebook.holds("explorer.selection is not None and explorer.selection.key == 't'")
    expect(explorer.locator(".gl-inspector")).to_contain_text("a has Softmax y after it")


def test_a_reordered_weight_is_called_a_weight(notebook):
    explorer = notebook.page.locator(".gl-explorer").last
    expect(explorer.locator(".gl-reasons p").first).to_contain_text("weight")
    expect(explorer.locator(".gl-provenance")).to_contain_text("on onnxruntime")  # The values have arrived.
    expect(explorer.locator(".gl-inspector")).to_contain_text("the same numbers in another order")
    expect(explorer.locator(".gl-details")).not_to_contain_text("operator")


def test_the_edits_of_a_pytorch_export_come_before_the_steps_of_its_linears(browser, tmp_path):
    torch = package("torch")
    from torch_models import to_onnx

    torch.manual_seed(0)
    layers = [torch.nn.Linear(4, 6), torch.nn.Tanh(), torch.nn.Linear(6, 5), torch.nn.Tanh(), torch.nn.Linear(5, 3)]
    module, x = torch.nn.Sequential(*layers).eval(), torch.randn(2, 3, 4)
    export = onnx.load_from_string(to_onnx(module, x, dynamo=False))
    last = next(each for each in export.graph.initializer if each.dims == [5, 3])
    last.raw_data = np.roll(onnx.numpy_helper.to_array(last), 2, axis=0).tobytes()
    gl.report(gl.compare(module, export, inputs=(x,)), tmp_path / "page.html")
    with browser.new_page() as page:
        page.goto((tmp_path / "page.html").as_uri())
        (tab := page.get_by_role("tab", name="Changes")).click()
        expect(tab.locator(".gl-count")).to_have_text("1")
        rows = page.locator(".gl-change")
        expect(rows.first).to_contain_text("weight")
        expect(rows.first).to_contain_text("the same numbers in another order")
        expect(rows.filter(has_text="decomposed MatMul")).to_have_count(3)
        expect(rows.filter(has_text="added")).to_have_count(0)
