"""Choosing among the remedies of a quantised model."""

import onnx
from onnxruntime import quantization
from playwright.sync_api import expect

from diagnosed import Reader, perceptron


def test_each_point_of_the_curve_is_in_a_menu_as_points_may_cover_each_other(lab, server):
    (model, feeds), a, b = perceptron(), server.folder / "float.onnx", server.folder / "int8.onnx"
    onnx.save(model, a)
    quantization.quantize_static(a, b, Reader(feeds), op_types_to_quantize=["MatMul"])
    with lab("import graphlens as gl\ngl.explore(gl.diagnose('float.onnx', 'int8.onnx'))", size=(900, 800)) as notebook:
        page = notebook.page
        expect(page.locator(".gl-axis")).to_have_text("error left, by size", timeout=120_000)
        menu, points = page.get_by_label("Remedy", exact=True), page.locator(".gl-curve button")
        titles = [point.get_attribute("title") for point in points.all()]
        assert sorted(menu.locator("option").all_inner_texts()) == sorted(titles)
        menu.select_option(label=titles[-1])
        expect(points.last).to_have_attribute("aria-current", "true")
        expect(page.locator(".gl-outcome")).to_contain_text(titles[-1].split()[-1], timeout=60_000)
