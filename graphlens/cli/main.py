"""The commands."""

from __future__ import annotations

import sys
import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import graphlens as gl

from ..api.facade import unwrap
from ..errors import GraphLensError
from ..ports import wording
from . import checking, options
from .diagnosis import diagnose
from .notebook import notebook_for, open_lab
from .options import (
    Dims,
    InputFile,
    Json,
    MaybeOut,
    ModelPath,
    Out,
    Overrides,
    Overwrite,
    Params,
    Python,
    Pythons,
    RuntimeSpec,
    RuntimeSpecs,
    Signature,
    Styled,
    Target,
)
from .output import Style, say, show_json, show_table

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Table = StrEnum("Table", ["tensors", "nodes", "edges", "inputs", "outputs", "graphs", "groups"])
Threshold = StrEnum("Threshold", ["error", "warning", "note", "never"])
PortSide = StrEnum("PortSide", ["output", "input"])


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"graphlens {gl.__version__}")
        raise typer.Exit


@app.callback()
def common(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Explore neural-network graphs and debug their names."""


@app.command()
def info(model: ModelPath, params: Params = None, signature: Signature = None) -> None:
    """Summarise a model."""
    say(repr(gl.load(model, params=params, signature=signature)))


@app.command()
def table(
    model: ModelPath,
    which: Annotated[Table, typer.Argument(metavar="[TABLE]", help=f"{', '.join(Table)}.")] = Table.tensors,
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
    runtime: RuntimeSpec = None,
    fail_on: Annotated[Threshold, typer.Option(help="The lowest severity that gives exit code 1.")] = Threshold.warning,
    as_json: Json = False,
    params: Params = None,
    signature: Signature = None,
) -> None:
    """Find problems of names and of loading. --runtime also asks that runtime to load each model.

    Exits with 0 when clean, 1 on a finding, and 2 when a file cannot be read.
    """
    results = []
    for result in checking.check_paths(paths, target, options.runtime(runtime), params=params, signature=signature):
        results.append(result)
        if not as_json:
            checking.show_result(result)
    if as_json:
        show_json(results)
    else:
        say(checking.tally(results))
    raise typer.Exit(checking.exit_code(results, fail_on))


@app.command()
def targets(style: Styled = Style.text) -> None:
    """List the runtimes and converters that --target takes."""
    show_table(gl.targets(), style)


@app.command()
def runtimes(style: Styled = Style.text) -> None:
    """List the runtimes that --runtime takes, with the versions that are installed here."""
    show_table(gl.runtimes(), style)


@app.command()
def lookup(
    model: ModelPath,
    name: Annotated[str, typer.Argument(help="The name to ask for.")],
    target: Annotated[str, typer.Option("--target", "-t", help="The runtime to ask.")],
    side: PortSide = PortSide.output,
    as_json: Json = False,
    params: Params = None,
    signature: Signature = None,
) -> None:
    """Say what a runtime would answer for a name."""
    answer = gl.load(model, params=params, signature=signature).lookup(name, target, side.value)  # type: ignore[arg-type]
    if as_json:
        keys = {"key": answer.tensor and answer.tensor.key, "shadowed": [tensor.key for tensor in answer.shadowed]}
        show_json({"index": answer.index, **keys, "explanation": answer.explanation})
    else:
        say(answer.explanation)


@app.command()
def fix(
    model: ModelPath,
    output: MaybeOut = None,
    target: Target = None,
    choose: Annotated[list[str] | None, typer.Option(metavar="ID=CANDIDATE", help="Answer an open question.")] = None,
    also: Annotated[list[str] | None, typer.Option(metavar="RULE", help="Mend this rule's notes too.")] = None,
    overwrite: Overwrite = False,
    params: Params = None,
    like: Annotated[Path | None, typer.Option(help="Give it this model's input and output names, and order.")] = None,
    inputs: InputFile = None,
    dim: Dims = None,
    python: Pythons = None,
) -> None:
    """Repair naming problems. Without --output it only shows the changes. Exits with 1 if any is unresolved."""
    if (target or choose or also) if like else (inputs or dim or python):
        raise GraphLensError("--inputs, --dim and --python go with --like, and --target, --choose and --also do not.")
    loaded = gl.load(model, params=params)
    if like:
        options.require_writable(output, overwrite)
        repair = _compared(gl.load(like), loaded, inputs, dim, python).fix()
    else:
        repair = loaded.fix(target, choices=options.assignments(choose, "--choose"), also=also or ())
    say("\n".join(map(str, unwrap(repair).changes)) or "No changes.")
    for question in unwrap(repair).unresolved:
        say(f"unresolved {question.severity} {question.line('shell')}")
    if output and "error" in set(repair.unresolved.severity):
        say(f"{output}: not saved. Answer each question with --choose 'ID=CANDIDATE'.", error=True)
    elif output:
        repair.save(output, overwrite=overwrite)
    raise typer.Exit(int(not repair.unresolved.empty))


def _compared(
    a: gl.Model, b: gl.Model, inputs: list[str] | None, dim: list[str] | None, python: list[str] | None
) -> gl.Comparison:
    """By running both or, if that fails and no option asked for it, from the files alone."""
    try:
        given, sizes = options.arrays(inputs), options.sizes(dim)
        comparison = gl.compare(a, b, inputs=given, run=True, dims=sizes, python=options.for_both(python))
    except GraphLensError as error:
        if inputs or dim or python:
            raise
        say(f"Judged from the files alone. {error.worded('shell')}", error=True)
        comparison = gl.compare(a, b)
    for line in (*wording.swaps(unwrap(comparison).ports), *wording.doubts(unwrap(comparison).ports)):
        say(line)
    return comparison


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
    runtime: RuntimeSpec = None,
    overrides: Overrides = None,
    disk: Annotated[int | None, typer.Option(help="The most bytes of values to keep on disk.")] = None,
) -> None:
    """Run a model and print each tensor's statistics; --output saves the run. Exits with 1 if a node fails."""
    options.require_writable(output, overwrite)
    loaded = gl.load(model, params=params, signature=signature)
    result = loaded.run(
        options.arrays(inputs),
        python=python,
        seed=seed,
        dims=options.sizes(dim),
        only=only,
        runtime=options.runtime(runtime),
        overrides=options.arrays(overrides),
        disk=disk,
    )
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
    b: Annotated[Path, typer.Argument(help="The model under test, or values recorded from a: an .npz or a .glrun.")],
    inputs: InputFile = None,
    with_run: Annotated[bool, typer.Option("--run", help="Run both, on generated inputs if none are given.")] = False,
    rtol: Annotated[float | None, typer.Option(help="The relative tolerance. By default it suits the dtype.")] = None,
    atol: Annotated[float | None, typer.Option(help="The absolute tolerance. By default it suits the values.")] = None,
    dim: Dims = None,
    python: Pythons = None,
    style: Annotated[Style | None, typer.Option("--format", "-f", help="Print the table of pairs instead.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Also write a report page.")] = None,
    overwrite: Overwrite = False,
    params_a: Params = None,
    params_b: Params = None,
    signature_a: Signature = None,
    signature_b: Signature = None,
    runtime: RuntimeSpecs = None,
    sample: Annotated[list[str] | None, typer.Option(metavar="FILE", help="One sample's inputs. Repeat it.")] = None,
    outputs_only: Annotated[bool, typer.Option("--outputs-only", help="Judge by the models' outputs alone.")] = False,
    resize: options.Resize = False,
) -> None:
    """Say where b parts from a. Exits with 1 if values diverge, or if the outputs could not be compared."""
    options.require_writable(output, overwrite)
    reference, is_recorded = gl.load(a, params=params_a, signature=signature_a), b.suffix in (".npz", ".glrun")
    runs = bool(with_run or inputs or runtime or sample or resize or outputs_only or is_recorded)
    result = gl.compare(
        reference,
        reference.read_run(b) if is_recorded else gl.load(b, params=params_b, signature=signature_b),
        inputs=options.arrays(inputs),
        samples=(options.arrays([path]) for path in sample) if sample else None,
        run=runs,
        rtol=rtol,
        atol=atol,
        dims=options.sizes(dim),
        python=options.for_both(python),
        runtime=options.runtimes(runtime),
        resize=resize,
    )
    say(unwrap(result).verdict.text("shell"), error=style is not None)
    if style:
        show_table(result.tensors, style)
    if output:
        gl.report(result, output, overwrite=overwrite)
    raise typer.Exit(1 if runs and not (result.outputs_agree if outputs_only else result.agrees) else 0)


app.command()(diagnose)


@app.command()
def report(
    model: ModelPath,
    output: Out,
    with_run: Annotated[bool, typer.Option("--run", help="Run the model, and add summaries of the values.")] = False,
    values: Annotated[Path | None, typer.Option(help="Take the values from a saved run, a dump or an .npz.")] = None,
    against: Annotated[Path | None, typer.Option(help="Compare with this reference model.")] = None,
    inputs: InputFile = None,
    elements: Annotated[bool, typer.Option("--elements", help="Include weights, inputs and first elements.")] = False,
    dim: Dims = None,
    python: Pythons = None,
    overwrite: Overwrite = False,
    params: Params = None,
    signature: Signature = None,
    runtime: RuntimeSpecs = None,
) -> None:
    """Write one HTML page with the diagram, the tables and the findings."""
    options.require_writable(output, overwrite)
    loaded = gl.load(model, params=params, signature=signature)
    (python_a, python_b), result = options.for_both(python), None
    runtime_a, runtime_b = options.runtimes(runtime) or (None, None)
    if values:
        result = loaded.read_run(values)
        if inputs:
            say(f"{inputs[0]}: not used, since --values gives the run.", error=True)
    elif with_run or inputs or runtime:
        result = loaded.run(options.arrays(inputs), python=python_b, dims=options.sizes(dim), runtime=runtime_b)
    subject: gl.Model | gl.Comparison = loaded
    if against:
        subject = gl.compare(against, result or loaded, run=result is not None, python=python_a, runtime=runtime_a)
    gl.report(subject, output, run=result, elements=elements, overwrite=overwrite)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lab(context: typer.Context, model: ModelPath, params: Params = None, signature: Signature = None) -> None:
    """Open a model in a ready notebook. Further options go to JupyterLab."""
    gl.load(model, params=params, signature=signature)  # A bad file is better reported here than in a cell.
    notebook = notebook_for(model, params, signature)
    raise typer.Exit(open_lab(notebook, context.args))


def main() -> None:
    for stream in (sys.stdout, sys.stderr):  # A console may not have every script that a name does.
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # A comparison's verdict has them.
            app(prog_name="graphlens")
    except GraphLensError as error:
        say(error.worded("shell"), error=True)
        sys.exit(2)
