"""The strip of a recording's calls, by mouse and keyboard."""

from playwright.sync_api import expect

import graphlens as gl
from recorded import decoding
from samples import ROOT


def go_through_the_calls(page, shape):
    """`shape` is the panel that tells the selected tensor's type."""
    current = page.locator(".gl-call[aria-current=true]")
    page.locator(".slot[data-key=present]").first.click()
    page.get_by_role("button", name="Call 1", exact=True).click()
    expect(shape).to_contain_text("[2]")
    for key, call, text in (("ArrowRight", "2", "[3]"), ("]", "3", None), ("End", "4", "[4]"), ("Home", "0", "[1]")):
        page.keyboard.press(key)
        expect(current).to_have_text(call)
        expect(current).to_be_focused()
        if text:
            expect(shape).to_contain_text(text)
            expect(page.locator(".slot.selected").first).to_have_attribute("data-key", "present")


def test_in_the_explorer(lab):
    setup = f"import sys; sys.path.append({str(ROOT / 'tests/support')!r})\nimport graphlens as gl, recorded"
    with lab(f"{setup}\n(explorer := gl.explore(recorded.decoding()))") as notebook:
        go_through_the_calls(notebook.page, notebook.page.locator(".gl-inspector"))
        notebook.holds("explorer.call == 0 and explorer.value.tolist() == [1]")


def test_in_a_report(browser, tmp_path):
    gl.report(decoding(), tmp_path / "calls.html", elements=True)
    with browser.new_context(offline=True) as context:
        (page := context.new_page()).goto((tmp_path / "calls.html").as_uri())
        go_through_the_calls(page, page.locator("#tensor"))
        page.get_by_role("tab", name="Outputs").click()
        expect(page.locator("#list")).to_contain_text("total")
