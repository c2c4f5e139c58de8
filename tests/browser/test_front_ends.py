import importlib.util

import nbformat
from playwright.sync_api import expect

from lab import Server, open_notebook
from needs import unavailable

CELL = "import graphlens as gl\nmodel = gl.example('seven_outputs')\nexplorer = gl.explore(model, model.read_run(model.path))\nexplorer"


def server_for(package, folder, *arguments):
    if not importlib.util.find_spec(package):
        unavailable(f"{package} is not installed")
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
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, tmp_path / "app.ipynb")
    server, page = server_for("voila", tmp_path), browser.new_page()
    try:
        page.goto(f"{server.url}/voila/render/app.ipynb?token={server.token}")
        pick_output_3(page)
    finally:
        page.close()
        server.stop()
