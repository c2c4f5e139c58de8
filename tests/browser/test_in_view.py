"""What the user asks for is in view, and what is in view is current. The checks share one page."""

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

import graphlens as gl
from lab import open_notebook, until
from samples import parse

expect.set_options(timeout=20_000)
CELLS = [
    "import graphlens as gl\ngl.explore('decoder.onnx')",
    "explorer = gl.explore(gl.diagnose('many_a.onnx', 'many_b.onnx'))\nexplorer",
]


def decoder(layers=4):
    """Shaped like Llama with a cache: embeddings, rotation and mask side by side, then layers that read all three."""
    lines, hidden = [], "embed_tokens"
    starts = {"embed_tokens": "input_ids", "rotary_emb": "position_ids", "causal_mask": "attention_mask"}

    def scope(name, first, *others):
        steps = [f"Add({{}}, {other})" for other in others] + [f"{op}({{}})" for op in ["Sin", "Abs", "Neg"] * 4]
        for at, step in enumerate(steps):
            output = name.replace(".", "") + f"_{at}" * (at < len(steps) - 1)
            lines.append(f'["/model/{name}/n{at}"] {output} = {step.format(first)}')
            first = output
        return first

    for name, input in starts.items():
        scope(name, input)
    for layer in range(layers):
        hidden = scope(f"layers.{layer}", hidden, "rotary_emb", "causal_mask", f"past_key_values_{layer}")
        lines.append(f'["/model/layers.{layer}/cache"] present_{layer} = Relu(layers{layer}_2)')
    type = "float[batch_size, 32, sequence_length, 128]"
    inputs = [*starts.values(), *(f"past_key_values_{layer}" for layer in range(layers))]
    outputs = [scope("norm", hidden), *(f"present_{layer}" for layer in range(layers))]
    ports = [", ".join(f"{type} {name}" for name in names) for names in (inputs, outputs)]
    return parse(f"g ({ports[0]}) => ({ports[1]}) {{ {' '.join(lines)} }}")


def branches(alpha):
    """Eight causes, which fill the side panel."""
    nodes = " ".join(f"t{at} = LeakyRelu<alpha={alpha * (at + 1)}>(n)" for at in range(8))
    total = f"Sum({', '.join(f't{at}' for at in range(8))})"
    return parse(f"g (float[9, 9] x) => (float[9, 9] y) {{ n = Neg(x) {nodes} y = {total} }}")


@pytest.fixture(scope="module")
def notebook(server, browser):
    for name, proto in {"decoder": decoder(), "many_a": branches(0.1), "many_b": branches(0.2)}.items():
        onnx.save(proto, server.folder / f"{name}.onnx")
    with open_notebook(server, browser, *CELLS, size=(1180, 700)) as opened:
        expect(opened.page.locator(".gl-stage svg")).to_have_count(2, timeout=90_000)
        yield opened


def fits(explorer):
    explorer.page.wait_for_function(
        """(root) => {
            const [frame, stage] = [".gl-frame", ".gl-stage"].map((name) => root.querySelector(name).getBoundingClientRect());
            return stage.left >= frame.left && stage.right <= frame.right && stage.top >= frame.top && stage.bottom <= frame.bottom;
        }""",
        arg=explorer.element_handle(),
    )
    return explorer.locator(".gl-stage").bounding_box()


def test_a_decoders_first_picture_fits_at_any_width_and_in_either_direction(notebook):
    explorer = notebook.page.locator(".gl-explorer").first
    for width in (700, 900, 1180):
        notebook.page.set_viewport_size({"width": width, "height": 700})
        upright = fits(explorer)
    assert explorer.locator(".group text").first.bounding_box()["height"] > 7
    explorer.get_by_label("Left to right").click()
    expect(explorer.get_by_label("Left to right")).to_have_attribute("aria-pressed", "true")
    sideways = fits(explorer)
    assert sideways["width"] / sideways["height"] > 1.5 * upright["width"] / upright["height"]


def test_the_value_the_form_and_apply_come_into_view_past_the_causes(notebook):
    explorer = notebook.page.locator(".gl-explorer").last
    explorer.scroll_into_view_if_needed()
    explorer.get_by_label("Search tensors").fill("'t3'")
    explorer.get_by_label("Search tensors").press("Enter")
    expect(explorer.locator(".gl-inspector .gl-title")).to_have_text("t3")
    expect(explorer.locator(".gl-inspector .gl-title")).to_be_in_viewport()
    expect(explorer.locator(".gl-figure canvas")).to_be_in_viewport(ratio=0.5)
    explorer.get_by_role("button", name="Inputs", exact=True).click()
    expect(explorer.get_by_role("button", name="Run with these")).to_be_in_viewport()
    explorer.get_by_role("button", name="Rename").click()
    explorer.get_by_label("New name").fill("third")
    explorer.get_by_label("New name").press("Enter")
    expect(explorer.get_by_role("button", name="Apply 1 change")).to_be_in_viewport(ratio=0.9)
    explorer.get_by_role("button", name="Cancel").click()


def test_eight_tabs_keep_their_counts_and_those_about_one_model_share_a_row(notebook):
    explorer = notebook.page.locator(".gl-explorer").last
    expect(explorer.get_by_role("tab")).to_have_count(8)
    for name in ("Causes", "Changes", "Outputs"):
        expect(explorer.get_by_role("tab", name=name).locator(".gl-count")).to_be_visible()
    tops = [tab.bounding_box()["y"] for tab in explorer.get_by_role("tab").all()]
    assert len(set(tops[:3])) == len(set(tops[3:])) == 1


def test_no_line_of_a_remedys_code_is_cut(notebook):
    explorer = notebook.page.locator(".gl-explorer").last
    explorer.get_by_role("tab", name="Causes").click()
    explorer.get_by_role("checkbox").first.click()
    code = explorer.locator(".gl-causes .gl-code pre")
    assert code.evaluate(
        "(pre) => pre.scrollWidth <= pre.clientWidth && pre.clientWidth > 0.9 * pre.parentElement.clientWidth"
    )
    explorer.get_by_role("button", name="Clear").click()


def test_going_to_the_last_node_leaves_the_frame_filled(browser, tmp_path):
    steps = " ".join(f"t{at + 1} = {op}(t{at})" for at, op in enumerate(["Sin", "Abs", "Neg", "Exp"] * 5))
    gl.report(parse(f"g (float[2] t0) => (float[2] t20) {{ {steps} }}"), tmp_path / "chain.html")
    with browser.new_page() as page:
        page.goto((tmp_path / "chain.html").as_uri())
        page.get_by_label("Search tensors").fill("t20")
        page.get_by_label("Search tensors").press("Enter")
        expect(page.locator(".slot.selected").first).to_be_in_viewport()
        frame, stage = (page.locator(name).bounding_box() for name in (".gl-frame", ".gl-stage"))
    assert stage["y"] < frame["y"] and stage["y"] + stage["height"] > frame["y"] + 0.9 * frame["height"]


def test_a_long_name_does_not_run_into_its_type(browser):
    name = "x_1_1_1_1_1_1_1_1_1_1_1_1_t_t_t"
    with browser.new_page() as page:
        page.set_content(
            gl.load(parse(f"g (float[2] x) => (float[2] y) {{ {name} = Neg(x) y = Abs({name}) }}")).draw().svg
        )
        texts = page.locator(f".slot[data-key={name}] text[fill]")
        label, type = (texts.nth(at).bounding_box() for at in (1, 2))
    assert 5 < type["x"] - label["x"] - label["width"] < 15


def test_a_tensors_picture_follows_the_theme(notebook):
    notebook.python("explorer.select('t0')")
    explorer = notebook.page.locator(".gl-explorer").last
    expect(explorer.locator(".gl-inspector .gl-title")).to_have_text("t0")
    pixels = "(canvas) => Array.from(canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data)"
    bar = explorer.locator(".gl-scale canvas").first

    def zero_is(bright):
        """The values are negative, so the colour bar ends near zero, which has the colour of the background."""
        return (np.mean(bar.evaluate(pixels)[-4:-1]) > 128) == bright

    until(lambda: zero_is(bright=True), 20)
    try:
        notebook.command("apputils:change-theme", theme="JupyterLab Dark")
        until(lambda: zero_is(bright=False), 20)
    finally:
        notebook.command("apputils:change-theme", theme="JupyterLab Light")


def test_the_explorer_says_when_its_kernel_is_gone(notebook):
    alerts = notebook.page.get_by_role("alert").filter(has_text="Disconnected")
    expect(alerts).to_have_count(0)
    notebook.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel().then(() => 0)")
    expect(alerts).to_have_count(2)
