"""Moving about, running and renaming in JupyterLab, each in one visit."""

import numpy as np
import onnx
from playwright.sync_api import expect

from samples import floats, parse, run_directly

OPS = ["Softmax", *["Neg", "Sin", "Abs"] * 4]
expect.set_options(timeout=20_000)


def layered(layers=12):
    """Layers with long names that differ only in the middle. Each reads `mask`, and has an operator of its own."""
    lines, last = [], "x"
    for layer in range(layers):
        for number, op in enumerate(["Add", *OPS[: layer + 4]]):
            name = f"/transformer/encoder/layer.{layer}/attention/{op}_{number}"
            lines.append(f'["{name}"] "{name}_output_0" = {op}("{last}"{", mask" * (op == "Add")})')
            last = f"{name}_output_0"
    return parse(
        f'g (float[4,8,8] x, float[8] mask) => (float[4,8,8] y) {{ {" ".join(lines)} y = Identity("{last}") }}'
    )


def test_moving_about(lab, tmp_path):
    onnx.save(layered(), path := str(tmp_path / "m.onnx"))
    cell = f"import graphlens as gl\nmodel = gl.load({path!r})\n"
    cell += "explorer = gl.explore(model, model.run(overrides={'mask': [0.0] * 8}))\nexplorer"
    softmax = "/transformer/encoder/layer.3/attention/Softmax_1_output_0"
    with lab(cell, size=(900, 800)) as notebook:
        page = notebook.page
        title, search = page.locator(".gl-inspector .gl-title"), page.get_by_label("Search tensors")
        expect(page.locator(".gl-footer")).to_contain_text("1 overridden tensor", timeout=60_000)

        # The full window, words, and a breadcrumb that is whole.
        page.get_by_label("Full window").click()
        assert page.locator(".gl-explorer").bounding_box() == {"x": 0, "y": 0, **page.viewport_size}
        page.keyboard.press("/")
        page.keyboard.type("layer.3 softmax\n")
        expect(title).to_have_text(softmax)
        expect(page.locator(".gl-crumbs")).to_contain_text("layer.3")
        assert page.locator(".gl-crumbs").evaluate("bar => bar.scrollWidth <= bar.clientWidth")
        search.click()
        page.locator(".gl-results").get_by_role("option").click()

        # Back restores the head too.
        index, reading = page.locator(".gl-value [data-enter=go]"), page.locator(".gl-reading")
        index.fill("2, 1, 1")
        index.press("Enter")
        expect(reading).to_contain_text("[2, ")
        page.locator(".gl-inspector dd button", has_text="Add_0").click()
        expect(title).to_contain_text("Add_0")
        expect(reading).to_contain_text("[2, ")
        index.fill("3, 1, 1")
        index.press("Enter")
        expect(reading).to_contain_text("[3, ")
        page.locator(".gl-inspector").get_by_role("button", name="mask").click()
        expect(page.locator(".gl-inspector")).to_contain_text("overridden")
        page.get_by_text("and 10 more").click()
        readers = page.locator(".gl-inspector dd button:visible").all_inner_texts()
        assert all(f"layer.{layer}/" in text for layer, text in zip(range(12), readers, strict=True))
        page.get_by_label("Back").click()
        expect(reading).to_contain_text("[3, ")
        page.keyboard.press("Alt+ArrowLeft")
        expect(reading).to_contain_text("[2, ")
        assert notebook.python("explorer.selection.key") == softmax
        page.get_by_label("Forward").click()
        expect(title).to_contain_text("Add_0")

        # The table sorts, and the summary comes back.
        page.get_by_role("tab", name="Table", exact=True).click()
        page.get_by_label("Filter the table").fill("softmax")
        expect(page.locator(".gl-pager")).to_contain_text("of 12")
        for order in ("ascending", "descending"):
            page.get_by_title("Sort by tensor").click()
            expect(page.locator(f"th[aria-sort={order}]")).to_be_visible()
        assert [text.split("/")[1] for text in page.locator(".gl-table td button").all_inner_texts()[:3]] == [
            "layer.11", "layer.10", "layer.9",
        ]  # fmt: skip
        page.get_by_role("tab", name="Model").click()
        expect(page.locator(".gl-model")).to_contain_text("operators")
        expect(page.locator(".gl-value")).to_be_hidden()

        # A double click opens a group, and leaves it open.
        page.locator(".gl-crumbs").get_by_role("button", name="model").click()
        page.get_by_role("button", name="Fit").click()
        page.locator(".gl-stage .group text", has_text="\u00d7 12").first.dblclick(delay=60)
        page.get_by_role("tab", name="Outputs").click()
        expect(page.locator(".gl-outputs")).to_be_visible()  # So both clicks have been answered.
        expect(page.locator(".gl-stage .cluster", has_text="\u00d7 12")).to_have_count(1)
        page.keyboard.press("Escape")
        assert page.locator(".gl-explorer").bounding_box()["x"] > 0


def test_choosing_a_runtime_renaming_and_replacing_a_file(lab, server):
    text = 'g (float[2] x) => (float[2] "out/a", float[2] "out/b") { "out/a" = Neg(x) "out/b" = Abs(x) }'
    onnx.save(parse(text), server.folder / "pair.onnx")
    (server.folder / "pair.fixed.onnx").write_text("someone's work")
    with lab("import graphlens as gl\nexplorer = gl.explore('pair.onnx')\nexplorer", size=(1366, 650)) as notebook:
        page = notebook.page
        repair, alert = page.locator(".gl-repair"), page.get_by_role("alert")

        def press(name):
            page.get_by_role("button", name=name, exact=True).click()

        page.locator('.slot[data-key="out/a"]').first.click()
        press("Rename")
        expect(page.get_by_label("New name")).to_be_focused()
        page.keyboard.type("out/b\n")
        expect(repair.get_by_role("alert")).to_contain_text("is taken")
        expect(alert).to_be_in_viewport()
        page.get_by_label("New name").fill("out.b")
        press("Preview")
        expect(repair).to_contain_text("no problem with this name")
        expect(alert).to_have_count(0)
        repair.get_by_label("Target").select_option("coreml")
        expect(repair).to_contain_text("coreml then spells out/b as out_b_0")

        # Run keeps the preview, and the screen says what made the values.
        page.get_by_label("Runtime").select_option(label="onnx-reference")
        press("Run")
        expect(page.locator(".gl-footer")).to_contain_text("Values from onnx-reference", timeout=60_000)
        expect(page.locator(".gl-footer")).to_contain_text(notebook.python("explorer.run.runtime"))
        expect(repair).to_contain_text("out.b")
        before = notebook.python("explorer.value.tolist()")
        press("Cancel")

        page.get_by_role("tab", name="Outputs").click()
        page.get_by_text("Rename all outputs by a pattern").click()
        page.get_by_label("Replacement").fill("y{position}")
        press("Preview")
        press("Apply 2 changes")
        expect(page.locator(".gl-inspector .gl-title")).to_have_text("y0")
        assert notebook.python("explorer.value.tolist()") == before

        press("Save model")
        expect(alert).to_contain_text("exists already")
        expect(alert).not_to_contain_text("overwrite")
        assert (server.folder / "pair.fixed.onnx").read_text() == "someone's work"
        press("Replace")
        expect(page.locator(".gl-saved")).to_be_in_viewport()
        expect(alert).to_have_count(0)
    np.testing.assert_equal(
        run_directly(server.folder / "pair.fixed.onnx", [floats(-1, 2)], ["y0", "y1"]), [[1, -2], [1, 2]]
    )
