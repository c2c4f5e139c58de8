"""The README, the guide and the notebooks run, and the reference matches the code."""

import ast
import doctest
import re
import tomllib

import nbformat
import pytest
from nbclient import NotebookClient

from needs import hub_model, package
from rules_page import page
from samples import DATA, ROOT

PRINTED = tomllib.loads((DATA / "notebook_outputs.toml").read_text("utf-8"))
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def printed(cell):
    """A cell's text, without the runtimes' logs on standard error."""
    outputs = (output for output in cell.get("outputs", ()) if output.get("name") != "stderr")
    return " ".join(" ".join(o.get("text") or o.get("data", {}).get("text/plain", "") for o in outputs).split())


@pytest.mark.parametrize(
    ("name", "with_torch"), [("README.md", False), ("docs/guide.md", False), ("docs/guide.md", True)]
)
def test_the_examples_run_and_give_what_the_page_says(name, with_torch, tmp_path, monkeypatch, capsys):
    """Those that need torch run by themselves, so that the others run without it."""
    text = (ROOT / name).read_text("utf-8")
    blocks = re.findall(r"```python\n(.*?)```(?:\s*```text\n(.*?)```)?", text, re.DOTALL)
    if with_torch:
        package("torch"), package("onnxscript")
    monkeypatch.chdir(tmp_path)
    names = {}
    for code, expected in [blocks[0], *(block for block in blocks[1:] if ("import torch" in block[0]) == with_torch)]:
        *statements, last = ast.parse(code).body
        exec(compile(ast.Module(statements, []), name, "exec"), names)
        exec(compile(ast.Interactive([last]), name, "single"), names)  # It prints an expression's value.
        shown = capsys.readouterr().out
        assert not expected or doctest.OutputChecker().check_output(expected, shown, FLAGS), f"{code}printed:\n{shown}"
    assert list(tmp_path.glob("*.onnx"))


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_the_notebooks_print_what_they_should_and_show_a_picture_without_a_kernel(path, tmp_path):
    if "minilm" in path.stem:
        # Fetched here, since a download in the notebook would print its progress.
        hub_model("minilm"), hub_model("minilm_tokenizer")
    if "text_generation" in path.stem:
        package("transformers"), hub_model("distilgpt2")
    if "import torch" in path.read_text("utf-8"):
        package("torch"), package("onnxscript")
    notebook = NotebookClient(nbformat.read(path, 4), timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    expected = PRINTED[path.stem]
    found = {cell.id: text for cell in notebook.cells if (text := printed(cell))}
    assert found.keys() == expected.keys()
    for cell, text in found.items():
        assert doctest.OutputChecker().check_output(expected[cell], text, FLAGS), f"{cell} printed: {text}"
    assert any(
        "image/svg+xml" in output.get("data", ()) for cell in notebook.cells for output in cell.get("outputs", ())
    )


def test_the_rules_page_is_current():
    assert (ROOT / "docs/rules.md").read_text("utf-8") == page(), "run python tests/support/rules_page.py"


def anchors(path):
    """Those that GitHub gives a page's headings."""
    prose = re.sub(r"```.*?```", "", path.read_text("utf-8"), flags=re.DOTALL)
    headings = (re.sub(r"\]\(.*?\)", "", heading) for heading in re.findall(r"^#+ (.+)", prose, re.MULTILINE))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("notebooks/*.ipynb")]:
        links = re.findall(r"\]\(([\w./-]+\.(?:md|png|ipynb|py))?(?:#([^)\s]+))?\)", path.read_text("utf-8"))
        for file, anchor in links:
            target = path.parent / file if file else path
            assert target.exists(), f"{path.name} links to {file}"
            assert not anchor or anchor in anchors(target), f"{path.name} links to {file}#{anchor}"
