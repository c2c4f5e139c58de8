"""A tensor's pictures, and the form for inputs, used with the mouse and the keyboard."""

import re

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

import graphlens as gl
from samples import parse

MODEL = "g (float[1, 4, h, w] x) => (float[1, 4, h, w] y) { n = Neg(x) y = Abs(n) }"
SPIKE, NAN = (0, 2, 333, 444), (0, 1, 77, 601)
HOLD_UPLOADS = """() => {
    const read = FileReader.prototype.readAsDataURL, released = new Promise((resolve) => (window.releaseUploads = resolve));
    FileReader.prototype.readAsDataURL = function (blob) { released.then(() => read.call(this, blob)); };
}"""
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def x():
    """Over the 10 MiB that Jupyter takes in one message, and far more elements than the picture has pixels."""
    array = np.random.default_rng(0).random((1, 4, 800, 900), np.float32)
    array[SPIKE], array[NAN] = 50.25, np.nan
    return array


def pointed(page, across, down):
    """Points at a place in the picture, given as shares of its size. Returns the index and value of each line read."""
    box = page.locator(".gl-figure canvas").bounding_box()
    page.locator(".gl-figure canvas").hover(position={"x": box["width"] * across, "y": box["height"] * down})
    expect(page.locator(".gl-tip")).to_contain_text("=")
    return read(page)


def read(page):
    lines = re.findall(r"\[(.*)\] = (.*)", page.inner_text(".gl-tip"))
    return [(tuple(map(int, index.split(","))), np.float32(value)) for index, value in lines]


def mark_of_nan(page):
    """Where the picture has the colour of a NaN, as shares of its size."""
    return page.wait_for_function("""() => {
        const canvas = document.querySelector(".gl-figure canvas"), { width, height } = canvas;
        const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
        const isMark = (at) => [230, 0, 126].every((part, channel) => data[at * 4 + channel] === part);
        const found = [...Array(width * height).keys()].filter(isMark);
        const middle = (places) => (Math.min(...places) + Math.max(...places) + 1) / 2;
        return found.length && [middle(found.map((at) => at % width)) / width, middle(found.map((at) => Math.floor(at / width))) / height];
    }""").json_value()


def test_from_an_uploaded_file_to_single_elements(lab, tmp_path, x):
    onnx.save(parse(MODEL), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", x)
    with lab(f"import graphlens as gl\ne = gl.explore({str(tmp_path / 'm.onnx')!r})\ne", size=(900, 1000)) as notebook:
        page, reading = notebook.page, notebook.page.locator(".gl-reading")

        def press(name):
            page.get_by_role("button", name=re.compile(f"^(\u2713 *)?{name}$")).click()

        page.locator('.gl-stage .slot[data-key="y"]').click()
        press("Choose inputs")
        page.get_by_label("h", exact=True).fill("5")
        page.get_by_label("seed").fill("3")
        press("Run with these")
        expect(reading).to_be_visible()
        assert notebook.python("e.value.tolist() == e.model.run(dims={'h': 5}, seed=3)['y'].tolist()")

        page.evaluate(HOLD_UPLOADS)
        page.get_by_label("File for x").set_input_files(tmp_path / "x.npy")
        press("Run with these")
        expect(page.locator(".gl-toolbar")).to_contain_text("Uploading")
        expect(page.locator(".gl-inputs")).to_contain_text("Uploading x.npy: 0%")
        page.evaluate("releaseUploads()")
        expect(page.locator(".gl-inputs")).to_contain_text("[1, 4, 800, 900], x.npy")
        expect(reading).to_have_text(f"{list(NAN)} = nan")
        press("Close")
        ((index, value),) = pointed(page, *mark_of_nan(page))
        assert index == NAN and np.isnan(value)
        ((index, value),) = pointed(page, 0.6, 0.8)
        assert value == x[index] and index[1] != NAN[1]
        page.mouse.down()
        page.mouse.up()
        expect(reading).to_have_text(f"{list(index)} = {x[index]!s}")
        expect(page.get_by_role("button", name="Map", exact=True)).to_have_attribute("aria-pressed", "true")

        press("Max")
        expect(reading).to_have_text(f"{list(SPIKE)} = 50.25")
        page.locator(".gl-inspector").get_by_role("button", name="n", exact=True).click()
        expect(reading).to_have_text(f"{list(SPIKE)} = -50.25")
        page.get_by_label("Go to index").fill("0, 3, 400, -1")
        page.keyboard.press("Enter")
        expect(reading).to_contain_text("[0, 3, 400, 899]")
        page.wait_for_timeout(100)  # The picture follows the text by a frame.
        page.locator(".gl-figure canvas").press("ArrowLeft")
        ((index, value),) = read(page)
        assert value == -x[index] and index[1] == 3 and 880 < index[3] < 899
        page.keyboard.press("Enter")
        expect(reading).to_contain_text(str(list(index)))

        press("Numbers")
        page.get_by_label("axis 1, as a number").fill("0")
        index = (0, 0, *index[2:])
        expect(reading).to_have_text(f"{list(index)} = {-x[index]!s}")
        assert float(page.inner_text(".gl-grid [aria-current]")) == pytest.approx(-x[index], rel=1e-3)
        side = page.locator(".gl-side").bounding_box()
        grid = page.locator(".gl-grid").bounding_box()
        assert grid["x"] + grid["width"] <= side["x"] + side["width"]

        for kind in ("Line", "Ranges"):
            press(kind)
            expect(page.get_by_role("button", name=kind, exact=True)).to_have_attribute("aria-pressed", "true")
            ((index, value),) = pointed(page, 0.7, 0.1)
            assert value == -x[index]


def test_a_report_draws_a_comparison_and_says_what_it_cut(browser, tmp_path):
    text = "g (float[3, 20, 20] x) => (float[3, 20, 20] y) <float k = {%s}> { y = Mul(x, k) }"
    x = np.random.default_rng(0).random((3, 20, 20), np.float32)
    gl.report(gl.compare(parse(text % 2), parse(text % 4), inputs=[x]), tmp_path / "page.html", elements=True)
    page = browser.new_page()
    page.goto((tmp_path / "page.html").as_uri())
    expect(page.locator(".gl-details")).to_contain_text(f"Cut: of axis 0, only {x.argmax() // 400} of 3 is drawn")
    expect(page.locator(".gl-numbers summary")).to_contain_text("of 1,200")
    (index, a), (_, b), (_, gap) = pointed(page, 0.2, 0.5)
    assert (a, b) == (2 * x[index], 4 * x[index]) and gap == pytest.approx(b - a)
    page.close()
