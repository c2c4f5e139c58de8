import base64
import gzip
import re

import pytest
from playwright.sync_api import expect

import graphlens as gl
from needs import hub_model
from samples import floats, parse

SECRET = (
    'g (float[2] x) => (float[2] y) <float[2] w = {1234, 5678}> { ["</script><img src=x>"] t = Mul(x, w) y = Sign(t) }'
)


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
    page.locator(".group", has_text="layer.2").get_by_text("layer.2", exact=True).click()
    expect(page.locator(".gl-crumbs button")).to_have_text(["model", "layer.2"])
    page.get_by_label("Search tensors").fill("4/attention/self/softmax")
    page.get_by_role("option").click()
    expect(page.locator(".slot.selected")).to_have_attribute(
        "data-key", "/encoder/layer.4/attention/self/Softmax_output_0"
    )
    expect(page.locator(".gl-stats td").nth(2)).to_have_text("0.0625")  # The mean of a softmax over 16 tokens.
    before = page.locator(".gl-stage").bounding_box()["width"]
    page.get_by_label("Zoom in").click()
    assert page.locator(".gl-stage").bounding_box()["width"] > before


def test_findings_outputs_and_the_table(opened):
    page = opened(gl.example("seven_outputs"))
    for tab, link, position in (
        ("Problems", "reshape_nop#5:0", 3),
        ("Outputs", "reshape_nop:5", 5),
        ("Table", "reshape_nop#3:0", 1),
    ):
        page.get_by_role("tab", name=tab).click()
        page.locator("#list").get_by_role("button", name=link).click()
        expect(page.locator("#tensor")).to_contain_text(f"graph output {position}")


def test_a_comparison_starts_at_its_culprit_and_names_stay_text(opened):
    page = opened(gl.compare(parse(SECRET), parse(SECRET.replace("1234", "1")), inputs=[floats(1, 1)]))
    expect(page.locator("#tensor")).to_contain_text("diverges")
    expect(page.locator(".graphlens-plot")).to_contain_text("culprit: t")
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("elements", [False, True])
def test_weights_and_inputs_stay_out_unless_asked_for(tmp_path, elements):
    model = gl.load(parse(SECRET))
    gl.report(model, tmp_path / "page.html", run=model.run([floats(4321, 2)]), elements=elements)
    packed = re.search(r'application/gzip">(.*?)<', (tmp_path / "page.html").read_text())[1]
    data = gzip.decompress(base64.b64decode(packed)).decode()
    assert (bool(re.search(r"\b1234\b", data)), bool(re.search(r"\b4321\b", data))) == (elements, elements)
