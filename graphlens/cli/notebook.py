"""Opening a model in a ready notebook."""

from __future__ import annotations

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

from ..errors import GraphLensError
from ..files.atomic import write_files
from .output import say

_START = "Press Shift+Enter to open the explorer."
_EXTENSION = f"--LabApp.extra_labextensions_path={Path(__file__).with_name('labextensions')}"
"""Keeps that key from being lost if it is pressed at once."""


def notebook_for(model: Path, params: Path | None, signature: str | None) -> Path:
    """A notebook in the current folder. One that loads the very same is kept; any other is never overwritten."""
    options = {"params": params and str(params.absolute()), "signature": signature}
    arguments = [repr(str(model.absolute())), *(f"{name}={value!r}" for name, value in options.items() if value)]
    load = f"gl.load({', '.join(arguments)})"
    sources = [
        f"# {_START}\nimport graphlens as gl\n\nmodel = {load}\nexplorer = gl.explore(model)\nexplorer",
        "model.check()",
    ]
    cell: dict[str, object] = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
    notebook = {
        "cells": [cell | {"id": f"cell-{number}", "source": source} for number, source in enumerate(sources)],
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    path, attempt = Path(f"{model.stem}.ipynb"), 1
    while path.exists():
        if path.is_file() and json.dumps(load, ensure_ascii=False)[1:-1].encode() in path.read_bytes():
            return path
        path, attempt = Path(f"{model.stem}-{attempt}.ipynb"), attempt + 1
    write_files({path: [json.dumps(notebook, indent=1, ensure_ascii=False).encode()]}, overwrite=False)
    return path


def open_lab(notebook: Path, arguments: list[str]) -> int:
    if not importlib.util.find_spec("jupyterlab"):
        raise GraphLensError(f"{notebook}: is ready, but JupyterLab is not installed. Run: pip install jupyterlab")
    say(f"Opening {notebook} in JupyterLab. {_START}", error=True)
    command = [sys.executable, "-m", "jupyterlab", str(notebook.absolute()), _EXTENSION, *arguments]
    with subprocess.Popen(command) as lab:
        while True:
            try:
                return lab.wait()
            except KeyboardInterrupt:  # JupyterLab gets it too, and asks whether to stop.
                continue
