"""From swapped names to a repaired file, by clicks."""

import numpy as np
import onnx
import onnxruntime
from playwright.sync_api import expect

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
