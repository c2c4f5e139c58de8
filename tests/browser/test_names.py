"""From swapped names to a repaired file, by clicks."""

import numpy as np
import onnx
import onnxruntime
from playwright.sync_api import expect

from diagnosed import normal, parsed
from port_models import exchanged, inputs_for, towers
from samples import run_directly


def test_two_clicks_repair_a_swap(lab, server):
    a = towers()
    onnx.save(a, server.folder / "towers.onnx")
    onnx.save(exchanged(a, ("left", "right")), server.folder / "swapped.onnx")
    with lab('import graphlens as gl\ngl.explore(gl.compare("towers.onnx", "swapped.onnx", run=True))') as notebook:
        page = notebook.page
        expect(page.locator(".gl-ports .gl-line-name")).to_have_count(2, timeout=60_000)
        page.get_by_role("button", name="Give b a's names").click()
        page.get_by_role("button", name="Save model").click()
        expect(page.get_by_text("Saved as")).to_be_visible(timeout=30_000)
        expect(page.locator(".gl-ports .gl-line-name")).to_have_count(0)
    actual = onnxruntime.InferenceSession(server.folder / "swapped.fixed.onnx").run(None, inputs_for(a))
    np.testing.assert_allclose(actual, run_directly(a, inputs_for(a)), atol=1e-6)


def test_the_button_is_in_view_below_many_swapped_ports(lab, server):
    names, weights = [f"present_{at}" for at in range(30)], {f"w{at}": normal(at, 4, 4) for at in range(30)}
    for file, order in {"layers": names, "sorted": sorted(names)}.items():
        nodes = " ".join(f"{name} = MatMul(x, w{at})" for at, name in enumerate(order))
        outputs = ", ".join(f"float[2,4] {name}" for name in names)
        onnx.save(parsed(f"g (float[2,4] x) => ({outputs}) {{ {nodes} }}", **weights), server.folder / f"{file}.onnx")
    cell = 'import graphlens as gl\ngl.explore(gl.compare("layers.onnx", "sorted.onnx", run=True))'
    with lab(cell, size=(900, 800)) as notebook:
        notebook.page.locator(".gl-ports").first.wait_for(timeout=60_000)
        notebook.page.locator(".gl-explorer").evaluate("(explorer) => explorer.scrollIntoView()")
        expect(notebook.page.get_by_role("button", name="Give b a's names")).to_be_in_viewport(ratio=1)
