import base64
import gzip
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import graphlens as gl
from needs import hub_model
from samples import DATA, floats, parse

SECRET = 'g (float[2] x) => (float[2] y) <float[2] w = {1234, 5678}> { v = Identity(w) ["</script><img src=x>"] t = Mul(x, v) y = Sign(t) }'


@pytest.fixture
def opened(browser, tmp_path):
    """Writes a report and opens it with no network."""
    context, trouble = browser.new_context(offline=True), []

    def show(source, **options):
        gl.report(source, tmp_path / "page.html", **options)
        page = context.new_page()
        page.on("pageerror", trouble.append)
        page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request.url))
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield show
    context.close()
    assert not trouble


def test_search_picking_and_groups_work_offline(opened):
    model = gl.load(hub_model("minilm"))
    page = opened(model, run=model.run())
    page.locator(".group").get_by_text("layer \u00d7 6", exact=True).click()
    page.locator(".group", has_text="layer.2").get_by_text("layer.2", exact=True).click()
    expect(page.locator(".gl-crumbs button")).to_contain_text(["model", "layer.2"])
    page.get_by_role("button", name="Close group").click()
    expect(page.locator(".gl-crumbs")).not_to_contain_text("layer.2")
    page.get_by_label("Search tensors").fill("layer.4 softmax")
    page.get_by_role("option").click()
    expect(page.locator(".slot.selected")).to_have_attribute(
        "data-key", "/encoder/layer.4/attention/self/Softmax_output_0"
    )
    expect(page.locator(".gl-stats td").nth(2)).to_have_text("0.0625")  # The mean of a softmax over 16 tokens.
    before = page.locator(".gl-stage").bounding_box()["width"]
    page.get_by_label("Zoom in").click()
    assert page.locator(".gl-stage").bounding_box()["width"] > before


def test_a_group_closes_and_opens_without_its_sibling(opened):
    series = pd.Series({"hidden": 2.0, "qkv": 10.0}, name="mine")
    page = opened(gl.example("attention"), color=series, direction="LR")
    page.get_by_role("button", name="Fit").click()
    for kind, name, left_open in [
        ("cluster", "mlp", ["attention"]), ("cluster", "attention", []), ("group", "mlp", ["mlp"]), ("group", "attention", ["attention", "mlp"]),
    ]:  # fmt: skip
        heading = page.locator(f".{kind}").get_by_text(f"[-] {name}" if kind == "cluster" else name, exact=True)
        heading.first.click()
        expect(page.locator(".cluster > text")).to_have_text([f"[-] {each}" for each in left_open])
        page.get_by_role("button", name="Fit").click()
    page.get_by_role("tab", name="Table").click()
    for expected in (["2", "10"], ["10", "2"]):
        page.get_by_role("button", name="mine").click()
        assert page.locator("#list td:last-child").all_inner_texts()[:3] == [*expected, ""]


def test_findings_outputs_and_the_table(opened):
    page = opened(gl.example("seven_outputs"))
    for tab, link, position in (
        ("Problems", "reshape_nop#5:0", 3),
        ("Outputs", "reshape_nop#7:0", 5),
        ("Table", "reshape_nop#3:0", 1),
    ):
        page.get_by_role("tab", name=tab).click()
        page.locator("#list").get_by_role("button", name=link).click()
        expect(page.locator("#tensor")).to_contain_text(f"graph output {position}")


def test_the_keyboard_finds_an_output_by_its_name_and_never_chooses_among_namesakes(opened):
    page = opened(gl.example("seven_outputs"))
    search = page.get_by_label("Search tensors")
    search.fill("reshape_nop")
    search.press("Enter")
    expect(page.get_by_role("option")).to_have_count(7)
    expect(page.locator(".slot.selected")).to_have_count(0)
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#tensor")).to_contain_text("graph output 1")
    search.fill("reshape_nop:4")
    search.press("Enter")
    expect(page.locator("#tensor")).to_contain_text("graph output 4")


@pytest.mark.parametrize(("name", "key"), [("attention/split:1", "key"), ("attention/split:0", "query")])
def test_the_search_resolves_names_as_python_does(opened, name, key):
    page = opened(gl.example("attention"))
    page.get_by_label("Search tensors").fill(name)
    page.keyboard.press("Enter")
    expect(page.locator("#tensor .gl-title")).to_have_text(key)


def test_quantised_values_are_shown_as_real_numbers(opened, tmp_path):
    model = gl.load(DATA / "tflite/int8_conv/model.tflite")
    np.savez(tmp_path / "v.npz", **{"PartitionedCall:0": np.array([[-128, -64, 64]], np.int8)})
    page = opened(model, run=model.read_run(tmp_path / "v.npz"))
    page.get_by_label("Search tensors").fill("PartitionedCall:0")
    page.keyboard.press("Enter")
    expect(page.locator(".gl-stats td").nth(1)).to_have_text("0.75")  # An int8 softmax gives (q + 128) / 256.


def test_a_comparison_starts_at_its_culprit_and_names_stay_text(opened):
    page = opened(gl.compare(parse(SECRET), parse(SECRET.replace("1234", "1")), inputs=[floats(1, 1)]))
    expect(page.locator("#tensor")).to_contain_text("diverges")
    expect(page.locator(".graphlens-plot")).to_contain_text("culprit: t")  # The Identity only hands w on.
    assert page.locator("img").count() == 0


def test_the_reader_of_a_changed_combination_of_weights_gets_a_picture(opened):
    steps = " ".join(f"t{i + 1} = Neg(t{i})" for i in range(50))
    text = "g (float[2] t0) => (y) <float w = {%d}> { r = Exp(w) s = Sqrt(r) " + steps + " y = Mul(t50, s) }"
    page = opened(gl.compare(parse(text % 1), parse(text % 2), run=True))
    expect(page.locator(".slot.selected").first).to_have_attribute("data-key", "y")


@pytest.mark.parametrize("elements", [False, True])
def test_weights_and_inputs_stay_out_unless_asked_for(tmp_path, elements):
    model = gl.load(parse(SECRET))
    gl.report(model, tmp_path / "page.html", run=model.run([floats(4321, 2)]), elements=elements)
    packed = re.search(r'application/gzip">(.*?)<', (tmp_path / "page.html").read_text())[1]
    data = gzip.decompress(base64.b64decode(packed)).decode()
    assert (bool(re.search(r"\b1234\b", data)), bool(re.search(r"\b4321\b", data))) == (elements, elements)


@pytest.mark.parametrize("elements", [False, True])
def test_a_changed_weight_is_quoted_only_if_asked_for(tmp_path, elements):
    comparison = gl.compare(parse(SECRET), parse(SECRET.replace("1234", "-7")), inputs=[floats(2, 2)])
    gl.report(comparison, tmp_path / "page.html", elements=elements)
    page, packed = (tmp_path / "page.html").read_text().split('application/gzip">')
    for text in (page, gzip.decompress(base64.b64decode(packed.split("<")[0])).decode()):
        assert bool(re.search(r"\b5678\b", text)) == elements


def test_a_diagnosis_opens_at_its_worst_cause_and_each_leads_to_its_node(opened):
    text = "g (float[2] x) => (float[2] y) { p = LeakyRelu<alpha=%s>(x) q = Tanh(p) y = LeakyRelu<alpha=%s>(q) }"
    page = opened(gl.diagnose(parse(text % (0.5, 0.5)), parse(text % (0.6, 0.9)), inputs=[floats(-1, 1)]))
    expect(page.locator(".gl-cause[aria-current=true]")).to_contain_text("0.9")
    expect(page.locator(".gl-curve button")).to_have_count(3)
    page.locator(".gl-cause").get_by_role("button", name="p", exact=True).click()
    expect(page.locator(".slot.selected")).to_have_attribute("data-key", "p")
    expect(page.locator(".gl-cause[aria-current=true]")).to_contain_text("0.6")


def test_a_failed_node_is_on_the_first_screen_and_the_page_says_what_it_leaves_out(opened):
    steps = " ".join(f'["block{i // 20}/part{i // 10}/n{i}"] t{i + 1} = Neg(t{i})' for i in range(60))
    model = gl.load(parse(f'g (float[2] t0, int64 i) => (y) {{ {steps} ["block2/part5/pick"] y = Gather(t60, i) }}'))
    page = opened(model, run=model.run([floats(1, 2), 9]))
    expect(page.get_by_role("alert")).to_contain_text("Gather 'block2/part5/pick'")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    expect(page.locator("#omitted")).to_contain_text("weights, inputs and single elements")
    expect(page.locator("#omitted")).to_be_in_viewport()
    expect(page.locator(".slot.selected").first).to_have_attribute("data-key", "y")
    page.get_by_role("button", name="Fit").click()
    page.locator(".cluster").get_by_text("[-] part5").click()
    expect(page.locator(".cluster", has_text="part5")).to_have_count(0)
    expect(page.locator(".group", has_text="part5")).to_be_visible()
    expect(page.locator(".cluster", has_text="part4")).to_be_visible()
    page.get_by_label("Search tensors").fill("neg")
    expect(page.get_by_role("listbox")).to_contain_text("The first 50 of 60")
    page.get_by_role("option").first.click()
    expect(page.locator("#tensor .gl-title")).to_have_text("t1")
    page.get_by_role("button", name="Failed node", exact=True).click()
    expect(page.locator("#tensor .gl-title")).to_have_text("y")
