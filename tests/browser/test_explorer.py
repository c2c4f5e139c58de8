"""The explorer in JupyterLab, driven as a user would. What counts is what Python then holds."""

import numpy as np
import onnx
from playwright.sync_api import expect

import graphlens as gl
from diagnosed import bare_error, parsed
from needs import hub_model, openvino
from samples import DATA, floats, onnx_fixture, run_directly

IMPORT = "import graphlens as gl\n"
SEVEN = (
    IMPORT + "model = gl.example('seven_outputs')\nexplorer = gl.explore(model, model.read_run(model.path))\nexplorer"
)
expect.set_options(timeout=20_000)


def slot(page, key):
    return page.locator(f'.gl-stage .slot[data-key="{key}"]')


def grid(page):
    return page.locator(".gl-grid td")


def numbers(page):
    return [float(text) for text in grid(page).all_inner_texts()]


def test_each_of_seven_outputs_shows_its_own_index_and_value(lab):
    outputs = np.load(DATA / "tvm/seven_reshape_nop/v0.9/outputs.npz")
    with lab(SEVEN) as notebook:
        page = notebook.page
        for position in range(7):
            page.click(f'.slot[data-ref="{position + 2}:0"]')
            expect(page.locator(".gl-inspector")).to_contain_text(f"graph output {position}")
            expect(page.locator(".gl-inspector")).to_contain_text(f"TVM entry {position + 8}")
            expect(grid(page)).to_have_text([f"{value:g}" for value in outputs[f"output_{position}"].flat])
            assert notebook.python("explorer.value.tolist()") == outputs[f"output_{position}"].tolist()
            slot(page, f"tvmgen_default_fused_split:{position}").click()
            notebook.holds(f"(explorer.selection.node, explorer.selection.slot) == (1, {position})")


def test_every_way_of_picking_stays_in_step(lab):
    watch = "seen = []\nexplorer.observe(lambda change: seen.append(explorer.value.min().item()), 'selection')"
    with lab(SEVEN, watch) as notebook:
        page = notebook.page

        def picked(node, number=0):
            notebook.holds(f"explorer.selection == model.tensor(({node}, {number}))")
            expect(page.locator(".slot.selected")).to_have_attribute("data-ref", f"{node}:{number}")

        page.click('.edge[data-ref="1:3"] .hit-area', force=True)
        picked(1, 3)
        page.fill(".gl-picker input", "reshape_nop")
        page.press(".gl-picker input", "Enter")
        expect(page.locator(".gl-results")).to_contain_text("7 tensors answer to this name")
        picked(1, 3)
        page.keyboard.press("ArrowDown")
        page.keyboard.press("ArrowDown")
        page.keyboard.press("Enter")
        picked(3)
        page.click("[role=tab][data-value=outputs]")
        page.get_by_role("row", name="as reshape_nop:5").click()
        picked(7)
        page.click("[role=tab][data-value=table]")
        page.get_by_role("button", name="Previous page").click()
        page.locator(".gl-table").get_by_role("button", name="x", exact=True).click()
        picked(0)
        page.locator(".gl-inspector dd button").last.click()
        picked(1)
        notebook.python("explorer.select('reshape_nop:6')")
        picked(8)
        expect(page.locator(".gl-table tr[aria-selected=true]")).to_contain_text("reshape_nop#8:0")
        assert notebook.python("seen") == [12, 4, 20, 0, 0, 24]
        page.focus(".gl-frame")
        page.keyboard.press("ArrowLeft")
        page.keyboard.press("Enter")
        picked(7)


def test_minilm_open_a_layer_and_click_its_softmax(lab):
    path, key = hub_model("minilm"), "/encoder/layer.1/attention/self/Softmax_output_0"
    with lab(f"{IMPORT}explorer = gl.explore({path!r})\nexplorer") as notebook:
        page = notebook.page
        page.locator(".gl-stage .group").get_by_text("layer \u00d7 6", exact=True).click()
        layer = page.locator(".gl-stage .group", has_text="layer.1")
        before = layer.bounding_box()
        layer.get_by_text("layer.1", exact=True).click()
        opened = page.locator(".gl-stage .cluster", has_text="layer.1")
        # It stays in place, or moves up to show more of itself.
        assert page.locator(".gl-frame").bounding_box()["y"] <= opened.bounding_box()["y"] <= before["y"] + 1
        expect(page.locator(".gl-crumbs button")).to_have_text(["model", "encoder", "layer \u00d7 6", "layer.1"])
        page.get_by_role("button", name="Fit").click()
        slot(page, key).click()
        page.get_by_role("button", name="Run with generated inputs").click()
        expect(page.locator(".gl-figure canvas")).to_be_visible(timeout=60_000)
        inputs = notebook.python("{key: explorer.run[key].tolist() for key in explorer.model.inputs.key}")
        (expected,) = run_directly(path, {name: np.array(value) for name, value in inputs.items()}, [key])
        assert notebook.python("explorer.value.tolist()") == expected.tolist()
        code = page.inner_text(".gl-value .gl-code pre")
        assert notebook.python(f"{code}.tolist()") == expected.tolist()
        opened.get_by_text("[-] layer.1").click()
        expect(slot(page, key)).to_have_count(0)


def test_awkward_names_select_correctly_and_stay_text(lab, tmp_path):
    proto = onnx.load(onnx_fixture("ok_awkward_characters"))
    proto.graph.node[0].output[0] = proto.graph.node[1].input[0] = '<img src=x onerror="window.ran=1">入力'
    onnx.save(proto, tmp_path / "m.onnx")
    with lab(
        f"{IMPORT}model = gl.load({str(tmp_path / 'm.onnx')!r})\nrun = model.run()\nexplorer = gl.explore(model, run)\nexplorer"
    ) as notebook:
        page = notebook.page
        page.click("[role=tab][data-value=table]")
        page.get_by_role("button", name="Fit").click()
        for number, node in enumerate(proto.graph.node, 1):
            page.click(f'.slot[data-ref="{number}:0"]')
            expect(page.locator(".gl-inspector")).to_contain_text(f"node {number}")
            assert notebook.python("explorer.selection.name") == node.output[0]
            assert notebook.python(f"({page.inner_text('.gl-value .gl-code pre')} == explorer.value).all().item()")
        assert page.locator(".gl-explorer img").count() == 0 and page.evaluate("window.ran") is None


def test_from_a_broken_file_to_a_working_one_by_clicks(lab, server):
    with lab(f"{IMPORT}model = gl.example('broken')\nexplorer = gl.explore(model)\nexplorer") as notebook:
        page = notebook.page
        expect(slot(page, "squash:0")).to_contain_class("flagged")
        page.fill(".gl-picker input", "FAIL : This is an invalid model. Error: two nodes with same node name (act).")
        expect(page.locator("[role=option] .gl-name")).to_have_text(["act#4:0", "act#5:0"])
        page.click(".gl-toolbar [data-click=run]")
        notebook.holds("explorer.run")
        page.click("[role=tab][data-value=problems]")
        page.locator("[data-click=finding]", has_text="gate").click()
        expect(page.locator(".gl-stage .slot")).to_have_count(2)
        expect(page.locator(".gl-candidates")).to_contain_text(
            f"{np.tanh(notebook.python('explorer.run[0, 0][0].item()')):.4g}"
        )
        for button in ("Preview repair", "Apply 3 changes", "Save model"):
            page.get_by_role("button", name=button).click()
        expect(page.get_by_role("alert")).to_contain_text("1 error unresolved")
        page.get_by_role("button", name="Undo").click()
        notebook.holds("explorer.model is model")
        page.get_by_role("button", name="Preview repair").click()
        page.locator(".gl-question").get_by_role("button", name="squash:0").click()
        page.get_by_role("button", name="Apply 5 changes").click()
        expect(page.locator(".gl-problems")).to_contain_text("No naming problem")
        slot(page, "y").click()
        page.get_by_role("button", name="Rename").click()
        page.get_by_label("New name").fill("result")
        for button in ("Preview", "Apply 1 change"):
            page.get_by_role("button", name=button, exact=True).click()
        page.get_by_label("File to save as").fill("mended.onnx")
        notebook.holds("'mended.onnx' in explorer.repair_html")
        notebook.command("docmanager:save")
        page.reload()
        expect(page.get_by_label("File to save as")).to_have_value("mended.onnx", timeout=60_000)
        page.get_by_role("button", name="Save model").click()
        expect(page.locator(".gl-saved")).to_contain_text("mended.onnx")
        code = page.inner_text(".gl-repair .gl-code pre").replace("mended.onnx", "by_code.onnx")
        notebook.python(f"exec({code!r})")
    x = floats(-3, -1, 1, 2)
    onnx.checker.check_model(server.folder / "mended.onnx", full_check=True)
    np.testing.assert_allclose(
        run_directly(server.folder / "mended.onnx", [x], ["result"])[0],
        np.maximum(x + floats(1, 2, 3, 4), 0) * np.tanh(x),
        rtol=1e-6,
    )
    assert (server.folder / "by_code.onnx").read_bytes() == (server.folder / "mended.onnx").read_bytes()


def test_the_lookup_box_and_an_error_in_the_widget(lab):
    with lab(f"{IMPORT}explorer = gl.explore(gl.example('seven_outputs'))\nexplorer") as notebook:
        page = notebook.page
        page.click("[role=tab][data-value=problems]")
        page.get_by_label("Look up a name").press_sequentially("reshape_nop")
        expect(page.locator(".gl-answer b")).to_have_text(["tvm-0.9 → 6", "tvm-0.10 → -1", "tvm-0.12 → 6"])
        page.get_by_label("Target").select_option("tvm-0.10")
        page.get_by_label("Look up a name").fill("reshape_nop:3")
        expect(page.locator(".gl-answer b")).to_have_text(["tvm-0.10 → 3"])
        page.click(".gl-toolbar [data-click=run]")
        expect(page.get_by_role("alert")).to_contain_text("needs its compiled library")


def test_two_explorers_scrolling_zooming_and_the_theme(lab):
    with lab(SEVEN, "other = gl.explore(model)\nother") as notebook:
        page = notebook.page
        first, second = page.locator(".gl-explorer").nth(0), page.locator(".gl-explorer").nth(1)
        slot(second, "x").click()
        notebook.holds("other.selection and explorer.selection is None")
        expect(first.locator(".selected")).to_have_count(0)
        stage = first.locator(".gl-stage")
        first.locator(".gl-frame").hover()
        start = stage.bounding_box()
        page.mouse.wheel(0, 100)
        page.wait_for_function(f"document.querySelector('.gl-stage').getBoundingClientRect().y < {start['y'] - 50}")
        assert stage.bounding_box()["width"] == start["width"]
        page.mouse.down()
        page.mouse.move(400, 300, steps=3)
        page.mouse.up()
        assert stage.bounding_box()["x"] != start["x"]
        page.mouse.wheel(0, -100)
        page.wait_for_function(
            f"document.querySelector('.gl-stage').getBoundingClientRect().width > {start['width'] * 1.1}"
        )
        notebook.command("apputils:change-theme", theme="JupyterLab Dark")
        expect(first).to_have_css("background-color", "rgb(20, 23, 29)")
        expect(slot(first, "x").locator("path").first).to_have_css("fill", "rgb(20, 23, 29)")
        notebook.command("apputils:change-theme", theme="JupyterLab Light")


def test_a_cause_leads_to_its_node_and_a_tick_mends_the_model(lab, server):
    text = "g (float[2] x) => (float[2] y) { p = LeakyRelu<alpha=%s>(x) q = Tanh(p) y = LeakyRelu<alpha=%s>(q) }"
    a, x = parsed(text % (0.5, 0.5)), floats(-1, 1)
    onnx.save(a, server.folder / "a.onnx")
    onnx.save(parsed(text % (0.6, 0.9)), server.folder / "b.onnx")
    cell = "explorer = gl.explore(gl.diagnose('a.onnx', 'b.onnx', inputs=[[-1.0, 1.0]]))\nexplorer"
    with lab(IMPORT + cell) as notebook:
        page = notebook.page
        page.locator(".gl-cause").get_by_role("button", name="p", exact=True).click()
        notebook.holds("explorer.selection.key == 'p'")
        page.get_by_role("checkbox", name="Restore y").press("Space")
        page.get_by_role("button", name="Save mended model").click()
        expect(page.locator(".gl-causes")).to_contain_text("Saved as")
        error = bare_error(a, server.folder / "b.mended.onnx", [{"x": x}])
        expect(page.locator(".gl-outcome")).to_contain_text(f"With 1 node restored, the error is {error:.3g}")


def test_openvino_ir_from_the_file_to_each_of_two_outputs_with_one_name(lab):
    path = gl.example("renamed_on_load").path / "model.xml"
    compiled = openvino().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    with lab(f"{IMPORT}explorer = gl.explore({str(path)!r})\nexplorer") as notebook:
        page = notebook.page
        page.click(".gl-toolbar [data-click=run]")
        expect(page.locator(".gl-provenance")).to_contain_text("Values from OpenVINO")
        outputs = compiled(np.float32(notebook.python("explorer.run['image'].tolist()")))
        for position, key in [(1, "head/Sigmoid:0"), (2, "head/Split:2")]:
            slot(page, key).click()
            expect(page.locator(".gl-inspector")).to_contain_text(f"graph output {position}")
            expect(grid(page)).to_have_count(outputs[position].size)
            np.testing.assert_allclose(numbers(page), outputs[position].flat, rtol=1e-3)


def test_relax_from_the_file_to_the_second_slot_of_a_split(lab):
    recorded = np.load(gl.example("relax_mlp").path.with_suffix(".npz"))
    cell = "model = gl.example('relax_mlp')\ngl.explore(model, model.read_run(model.path.with_suffix('.npz')))"
    with lab(IMPORT + cell) as notebook:
        page = notebook.page
        page.get_by_role("button", name="Fit").click()
        slot(page, "lv7").click()
        expect(page.locator(".gl-inspector")).to_contain_text("slot 1 of 2")
        expect(grid(page)).to_have_count(6)
        np.testing.assert_allclose(numbers(page), recorded["lv4"][:, 2:].flat, rtol=1e-3)
