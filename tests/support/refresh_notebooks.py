"""Runs notebooks and stores their outputs: `python tests/support/refresh_notebooks.py [NOTEBOOK...]`, by default all."""

import re
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parents[2]
WIDGET = "application/vnd.jupyter.widget-view+json"
MOST_BYTES = 300_000


def executed(path, folder):
    """The notebook with the outputs that a reader without a kernel should see. `folder` is where it runs."""
    client = NotebookClient(
        nbformat.read(path, 4),
        timeout=300,
        record_timing=False,
        store_widget_state=False,
        resources={"metadata": {"path": folder}},
    )
    notebook = client.execute()
    notebook.metadata.pop("language_info", None)  # It would change with each version of Python.
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [without_folders(output, folder) for output in cell.outputs if is_lasting(output)]
    return notebook


def is_lasting(output):
    """Runtimes' logs and progress bars are not. Of an explorer only the still picture is, since its kernel is gone."""
    if output.get("data", {}).pop(WIDGET, None):
        return "image/svg+xml" in output.data
    return output.get("name") != "stderr" and output.get("data") != {"text/html": ""}


def without_folders(item, folder):
    """A copy in which each path on this machine is only the name of its file."""
    if isinstance(item, dict):
        return nbformat.from_dict({key: without_folders(value, folder) for key, value in item.items()})
    if not isinstance(item, str):
        return item
    roots = {str(root) for root in (folder, ROOT, Path.home(), tempfile.gettempdir(), sys.prefix) if Path(root).name}
    starts = "|".join(map(re.escape, sorted(roots, key=len, reverse=True)))
    return re.sub(rf"""(?<![\w/])(?:{starts})[/\\](?:[^\s'"<>/\\]+[/\\])*""", "", item)


def refresh(path):
    with tempfile.TemporaryDirectory() as folder:
        text = nbformat.writes(executed(path, folder)) + "\n"
    if (size := len(text.encode())) > MOST_BYTES:
        sys.exit(f"{path.name} would have {size:,} bytes. Show less in it, to stay within {MOST_BYTES:,}.")
    path.write_text(text, "utf-8")
    print(f"{path.name}: {size:,} bytes")


if __name__ == "__main__":
    for notebook_path in map(Path, sys.argv[1:] or sorted(ROOT.glob("notebooks/*.ipynb"))):
        refresh(notebook_path)
