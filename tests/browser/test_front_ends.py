import importlib.util
import json
import os
import subprocess
import sys

import numpy as np
from playwright.sync_api import expect

import graphlens as gl
from lab import Server, free_port, is_listening, open_notebook, stop, until, write_notebook
from needs import program, unavailable

CELL = "import graphlens as gl\nmodel = gl.example('seven_outputs')\nexplorer = gl.explore(model, model.read_run(model.path))\nexplorer"


MARIMO_APP = """
import marimo
app = marimo.App(width="full")

@app.cell
def _():
    import graphlens as gl, numpy
    explorer = gl.explore(gl.example("attention"))
    explorer.observe(lambda _: numpy.save("picked.npy", explorer.value), "selection")
    explorer
"""
FIREFOX_OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "app.normandy.enabled": False,
    "app.shield.optoutstudies.enabled": False,
}


def require(package):
    if not importlib.util.find_spec(package):
        unavailable(f"{package} is not installed")


def server_for(package, folder, *arguments):
    require(package)
    return Server(folder, "jupyter_server" if package == "voila" else package, arguments)  # Voilà is its extension.


def pick_output_3(page):
    page.click('.slot[data-ref="5:0"]', timeout=90_000)
    expect(page.locator(".gl-grid td")).to_have_text(["12", "13", "14", "15"], timeout=30_000)


def test_notebook_7(browser, tmp_path):
    server = server_for("notebook", tmp_path, "--JupyterNotebookApp.expose_app_in_browser=True")
    try:
        with open_notebook(server, browser, CELL, route="notebooks/{name}.ipynb") as notebook:
            pick_output_3(notebook.page)
            assert notebook.python("explorer.selection.output_positions") == (3,)
    finally:
        server.stop()


def test_voila(browser, tmp_path):
    write_notebook(tmp_path / "app.ipynb", CELL)
    server, page = server_for("voila", tmp_path), browser.new_page()
    try:
        page.goto(f"{server.url}/voila/render/app.ipynb?token={server.token}")
        pick_output_3(page)
    finally:
        page.close()
        server.stop()


def test_marimo(browser, tmp_path):
    require("marimo")
    (tmp_path / "app.py").write_text(MARIMO_APP)
    port = free_port()
    options = ["--headless", "--no-token", "--skip-update-check", "--host=127.0.0.1", f"--port={port}"]
    homes = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_STATE_HOME"), str(tmp_path))
    command = [sys.executable, "-m", "marimo", "edit", "app.py", *options]
    server = subprocess.Popen(command, cwd=tmp_path, env=os.environ | homes)
    page, url = browser.new_page(viewport={"width": 1400, "height": 900}), f"http://127.0.0.1:{port}/"
    try:
        until(lambda: is_listening(port), 90)
        page.route(lambda address: not address.startswith((url, "blob:")), lambda route: route.abort())
        page.goto(url)
        page.locator(".cm-content").first.hover(timeout=90_000)
        page.get_by_test_id("run-button").first.click()
        page.locator(".gl-toolbar").get_by_role("button", name="Run", exact=True).click(timeout=90_000)
        assert page.locator(".output-area").first.evaluate("box => box.scrollHeight <= box.clientHeight")
        expect(page.locator(".gl-footer")).to_contain_text("Values from onnxruntime", timeout=60_000)
        page.get_by_label("Search tensors").fill("softmax")
        page.get_by_role("option", name="Softmax").first.click()
        expect(page.locator(".slot.selected")).to_have_attribute("data-key", "weights")
        expect(page.locator(".gl-figure canvas")).to_be_visible()
        expect(page.locator(".gl-explorer")).to_have_css("background-color", "rgb(255, 255, 255)")
        page.get_by_label("Full window").click()
        assert page.locator(".gl-explorer").bounding_box() == {"x": 0, "y": 0, **page.viewport_size}
        np.testing.assert_array_equal(np.load(tmp_path / "picked.npy"), gl.example("attention").run()["weights"])
    finally:
        page.close()
        stop(server)


def test_the_lab_command_keeps_a_shift_enter_that_comes_before_the_kernel(browser, tmp_path):
    server = Server(tmp_path, "graphlens", command=("lab", gl.example("attention").path))
    page, held = browser.new_page(), []
    try:
        page.route(
            "**/api/sessions?*",
            lambda route: held.append(route) if route.request.method == "POST" else route.continue_(),
        )
        page.goto(f"{server.url}/lab/tree/attention.ipynb?token={server.token}")
        expect(page.locator(".jp-Cell").first).to_be_visible(timeout=90_000)
        until(lambda: page.wait_for_timeout(50) or held, 60)
        page.keyboard.press("Shift+Enter")
        held[0].continue_()
        expect(page.locator(".gl-stage svg")).to_be_visible(timeout=90_000)
    finally:
        page.close()
        server.stop()


def test_firefox(server, tmp_path):
    require("marionette_driver")
    from marionette_driver.marionette import Marionette

    port = free_port()
    preferences = FIREFOX_OFFLINE | {"marionette.port": port}
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in preferences.items()]
    (tmp_path / "user.js").write_text("\n".join(lines))
    write_notebook(server.folder / "firefox.ipynb", CELL)
    command = [program("firefox-esr", "firefox"), "--headless", "--marionette", "--no-remote", "--profile", tmp_path]
    firefox = subprocess.Popen(command, env=os.environ | {"HOME": str(tmp_path)}, stderr=subprocess.DEVNULL)
    try:
        page = Marionette(port=port)
        page.start_session()
        page.set_window_rect(width=1400, height=1000)
        page.timeout.implicit = 90
        page.navigate(f"{server.url}/lab/workspaces/firefox/tree/firefox.ipynb?token={server.token}")
        status = "return window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
        until(lambda: page.execute_script(status, sandbox=None) == "idle", 90)
        page.execute_script("jupyterapp.commands.execute('notebook:run-all-cells')", sandbox=None)
        page.find_element("css selector", "[aria-label='Full window']").click()
        slot = page.find_element("css selector", '.slot[data-ref="5:0"]')
        page.actions.sequence("pointer", "mouse", {"pointerType": "mouse"}).click(slot).perform()
        assert [cell.text for cell in page.find_elements("css selector", ".gl-grid td")] == ["12", "13", "14", "15"]
        assert page.find_element("css selector", ".gl-explorer").rect["width"] == page.execute_script(
            "return innerWidth"
        )
    finally:
        stop(firefox)
