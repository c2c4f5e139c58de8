"""The commands."""

from __future__ import annotations

import sys
import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import graphlens as gl

from ..errors import GraphLensError
from ..files.content import Content
from ..values.recorded import npz_arrays
from . import checking
from .notebook import notebook_for, open_lab
from .output import Style, say, show_json, show_table

app = typer.Typer(
    help="Explore neural-network graphs and debug their names.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Table = StrEnum("Table", ["tensors", "nodes", "edges", "inputs", "outputs", "graphs"])
Threshold = StrEnum("Threshold", ["error", "warning", "note", "never"])
PortSide = StrEnum("PortSide", ["output", "input"])

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file, archive or folder.")]
Params = Annotated[Path | None, typer.Option(help="The weights file, if it is not the conventional one.")]
Signature = Annotated[str | None, typer.Option(help="The signature whose graph is the main one.")]
Target = Annotated[str | None, typer.Option("--target", "-t", help="A runtime or converter whose rules apply too.")]
Out = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
MaybeOut = Annotated[Path | None, typer.Option("--output", "-o", help="The file to write.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output file if it exists.")]
Styled = Annotated[Style, typer.Option("--format", "-f", help="How to print the table.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
InputFile = Annotated[Path | None, typer.Option("--inputs", help="An .npz of inputs by name. Others are generated.")]
Dims = Annotated[list[str] | None, typer.Option("--dim", metavar="SYMBOL=SIZE", help="The size of a symbolic axis.")]
Python = Annotated[str | None, typer.Option(help="The interpreter of the environment that has the runtime.")]


@app.command()
def info(model: ModelPath, params: Params = None, signature: Signature = None) -> None:
    """Summarise a model."""
    say(repr(gl.load(model, params=params, signature=signature)))


@app.command()
def table(
    model: ModelPath,
    which: Annotated[
        Table, typer.Argument(metavar="[TABLE]", help="tensors, nodes, edges, inputs, outputs or graphs.")
    ] = Table.tensors,
    style: Styled = Style.text,
    params: Params = None,
    signature: Signature = None,
) -> None:
    """Print one of a model's tables."""
    show_table(getattr(gl.load(model, params=params, signature=signature), which), style)


@app.command()
def draw(
    model: ModelPath,
    output: Out,
    focus: Annotated[str | None, typer.Option(help="Show only this tensor's neighbourhood.")] = None,
    radius: Annotated[int, typer.Option(min=0, help="How far the neighbourhood reaches.")] = 2,
    expand: Annotated[list[str] | None, typer.Option(help="A scope or tensor to open.")] = None,
    overwrite: Overwrite = False,
    params: Params = None,
    signature: Signature = None,
) -> None:
    """Draw a model as .svg, .png, .pdf or .dot."""
    diagram = gl.load(model, params=params, signature=signature).draw(focus, radius=radius, expand=expand)
    diagram.save(output, overwrite=overwrite)


@app.command()
def check(
    paths: Annotated[list[Path], typer.Argument(help="Models, and folders to search for models.")],
    target: Target = None,
    fail_on: Annotated[Threshold, typer.Option(help="The lowest severity that gives exit code 1.")] = Threshold.warning,
    as_json: Json = False,
) -> None:
    """Find naming problems. Exits with 0 when clean, 1 on a finding, and 2 when a file cannot be read."""
    results = []
    for result in checking.check_paths(paths, target):
        results.append(result)
        if not as_json:
            checking.show_result(result)
    show_json(results) if as_json else say(checking.tally(results))
    raise typer.Exit(checking.exit_code(results, fail_on))


@app.command()
def lookup(
    model: ModelPath,
    name: Annotated[str, typer.Argument(help="The name to ask for.")],
    target: Annotated[str, typer.Option("--target", "-t", help="The runtime to ask.")],
    side: PortSide = PortSide.output,
    as_json: Json = False,
    signature: Signature = None,
) -> None:
    """Say what a runtime would answer for a name."""
    answer = gl.load(model, signature=signature).lookup(name, target, side.value)  # type: ignore[arg-type]
    keys = {"key": answer.tensor and answer.tensor.key, "shadowed": [tensor.key for tensor in answer.shadowed]}
    show_json({"index": answer.index, **keys, "explanation": answer.explanation}) if as_json else say(
        answer.explanation
    )


@app.command()
def fix(
    model: ModelPath,
    output: MaybeOut = None,
    target: Target = None,
    choose: Annotated[list[str] | None, typer.Option(metavar="ID=CANDIDATE", help="Answer an open question.")] = None,
    also: Annotated[list[str] | None, typer.Option(metavar="RULE", help="Mend this rule's notes too.")] = None,
    overwrite: Overwrite = False,
    params: Params = None,
) -> None:
    """Repair naming problems. Without --output it only shows the changes. Exits with 1 if any is unresolved."""
    repair = gl.load(model, params=params).fix(target, choices=_assignments(choose, "--choose"), also=also or ())
    say("\n".join(map(str, repair._outcome.changes)) or "No changes.")
    for question in repair._outcome.unresolved:
        say(f"unresolved {question.severity} {question}")
    if output and "error" in set(repair.unresolved.severity):
        say(f"{output}: not saved. Answer each question with --choose 'ID=CANDIDATE'.", error=True)
    elif output:
        repair.save(output, overwrite=overwrite)
    raise typer.Exit(int(not repair.unresolved.empty))


@app.command()
def run(
    model: ModelPath,
    inputs: InputFile = None,
    output: MaybeOut = None,
    only: Annotated[list[str] | None, typer.Option(help="Keep just this tensor.")] = None,
    dim: Dims = None,
    seed: Annotated[int, typer.Option(help="For generated inputs.")] = 0,
    python: Python = None,
    style: Styled = Style.text,
    overwrite: Overwrite = False,
    params: Params = None,
    signature: Signature = None,
) -> None:
    """Run a model and print each tensor's statistics; --output saves the run. Exits with 1 if a node fails."""
    loaded = gl.load(model, params=params, signature=signature)
    result = loaded.run(_inputs(inputs), python=python, seed=seed, dims=_dims(dim), only=only)
    if output:
        result.save(output, overwrite=overwrite)
    show_table(result.stats, style)
    say(repr(result), error=True)
    if first := result.first_nonfinite():
        say(f"First NaN or Inf: {first.key!r}. {first.explanation}", error=True)
    raise typer.Exit(int(not result.failures.empty))


@app.command()
def compare(
    a: Annotated[Path, typer.Argument(help="The reference model.")],
    b: Annotated[Path, typer.Argument(help="The model under test.")],
    inputs: InputFile = None,
    with_run: Annotated[
        bool, typer.Option("--run", help="Run both, on generated inputs where none are given.")
    ] = False,
    rtol: float | None = None,
    atol: float | None = None,
    dim: Dims = None,
    python: Annotated[
        list[str] | None, typer.Option(help="An interpreter for both; give it twice for one each.")
    ] = None,
    style: Annotated[Style | None, typer.Option("--format", "-f", help="Print the table of pairs instead.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Also write a report page.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Say where b parts from a. Exits with 1 if values diverge."""
    interpreters = (python[0], python[-1]) if python else None
    with warnings.catch_warnings(action="ignore"):  # The verdict has them.
        result = gl.compare(
            a, b, inputs=_inputs(inputs), run=with_run, rtol=rtol, atol=atol, dims=_dims(dim), python=interpreters
        )
    say(repr(result), error=style is not None)
    if style:
        show_table(result.tensors, style)
    if output:
        gl.report(result, output, overwrite=overwrite)
    raise typer.Exit(int(result.first_divergence is not None))


@app.command()
def report(
    model: ModelPath,
    output: Out,
    with_run: Annotated[bool, typer.Option("--run", help="Run the model, and add summaries of the values.")] = False,
    values: Annotated[Path | None, typer.Option(help="Take the values from a saved run, a dump or an .npz.")] = None,
    against: Annotated[Path | None, typer.Option(help="Compare with this reference model.")] = None,
    inputs: InputFile = None,
    elements: Annotated[bool, typer.Option("--elements", help="Include weights, inputs and first elements.")] = False,
    python: Python = None,
    overwrite: Overwrite = False,
    params: Params = None,
    signature: Signature = None,
) -> None:
    """Write one HTML page with the diagram, the tables and the findings."""
    loaded = gl.load(model, params=params, signature=signature)
    result = (
        loaded.read_run(values)
        if values
        else loaded.run(_inputs(inputs), python=python)
        if with_run or inputs
        else None
    )
    subject = gl.compare(against, result or loaded, run=result is not None, python=python) if against else loaded
    gl.report(subject, output, run=result, elements=elements, overwrite=overwrite)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lab(context: typer.Context, model: ModelPath, params: Params = None, signature: Signature = None) -> None:
    """Open a model in a ready notebook. Further options go to JupyterLab."""
    gl.load(model, params=params, signature=signature)  # A bad file is better reported here than in a cell.
    notebook = notebook_for(model, {"params": params and str(params.absolute()), "signature": signature})  # type: ignore[dict-item]
    raise typer.Exit(open_lab(notebook, context.args))


def _assignments(texts: list[str] | None, option: str) -> dict[str, str]:
    if bad := [text for text in texts or () if "=" not in text]:
        raise GraphLensError(f"{option} takes NAME=VALUE, not {bad[0]!r}.")
    return dict(text.split("=", 1) for text in texts or ())


def _dims(texts: list[str] | None) -> dict[str, Any]:
    return {symbol: int(size) if size.isdecimal() else size for symbol, size in _assignments(texts, "--dim").items()}


def _inputs(path: Path | None) -> dict[str, Any] | None:
    return dict(npz_arrays(Content.of_file(path))) if path else None


def main() -> None:
    for stream in (sys.stdout, sys.stderr):  # A console may not have every script that a name does.
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="graphlens")
    except GraphLensError as error:
        say(error, error=True)
        sys.exit(2)
