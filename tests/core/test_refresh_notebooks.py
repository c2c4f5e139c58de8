"""The command that stores the notebooks' outputs."""

import nbformat

from lab import write_notebook
from refresh_notebooks import refresh


def test_a_refreshed_notebook_has_pictures_and_no_widget_or_local_folder(tmp_path):
    cells = ["import os, graphlens as gl\nprint(os.path.abspath('m.onnx'))", "gl.explore(gl.example('attention').path)"]
    write_notebook(path := tmp_path / "a.ipynb", *cells)
    refresh(path)
    printed, shown = (cell.outputs[0] for cell in nbformat.read(path, 4).cells)
    assert printed.text == "m.onnx\n" and set(shown.data) == {"text/plain", "image/svg+xml"}
    assert "widget" not in path.read_text()
