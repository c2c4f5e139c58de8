"""The `diagnose` command."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

import graphlens as gl

from ..api.facade import unwrap
from ..errors import GraphLensError
from . import options
from .options import Dims, InputFile, Overwrite, Params, RuntimeSpecs
from .output import Style, say, show_table


def diagnose(
    a: Annotated[Path, typer.Argument(help="The reference model.")],
    b: Annotated[Path | None, typer.Argument(help="The model under test. Without it, --runtime is tested.")] = None,
    inputs: InputFile = None,
    sample: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="The inputs of one of several samples.")
    ] = None,
    runtime: RuntimeSpecs = None,
    dim: Dims = None,
    resize: options.Resize = False,
    nodes: Annotated[int | None, typer.Option(min=0, help="The most nodes that the remedy may restore.")] = None,
    error: Annotated[float | None, typer.Option(min=0, help="The error that the remedy should reach.")] = None,
    size: Annotated[int | None, typer.Option(min=1, help="The most bytes that the mended model may have.")] = None,
    metric: Annotated[
        str | None, typer.Option(help="l2, cosine, kl or top1. By default kl for logits, else l2.")
    ] = None,
    style: Annotated[Style | None, typer.Option("--format", "-f", help="Print the table of causes instead.")] = None,
    outputs: Annotated[
        list[Path] | None,
        typer.Option(
            "--output", "-o", help="Write a page (.html), or else b with the remedy applied. Repeat for both."
        ),
    ] = None,
    reproducer: Annotated[Path | None, typer.Option(help="A folder for a small model that shows the fault.")] = None,
    overwrite: Overwrite = False,
    params_a: Params = None,
    params_b: Params = None,
) -> None:
    """Find by experiment why b's outputs differ from a's, and a remedy. Exits with 1 if they differ."""
    if not (b or runtime):
        raise GraphLensError(f"{a}: name a second model, or a runtime to test with --runtime.")
    pages = [path for path in outputs or () if path.suffix.lower() in (".html", ".htm")]
    models = [path for path in outputs or () if path not in pages]
    if models and not b:
        raise GraphLensError(f"{models[0]}: only a second model can be mended; a runtime's remedy is in its settings.")
    for path in outputs or ():
        options.require_writable(path, overwrite)
    runtime_a, runtime_b = options.runtimes(runtime) or (None, None)
    result = gl.diagnose(
        gl.load(a, params=params_a),
        gl.load(b, params=params_b) if b else runtime_b,
        inputs=options.arrays(inputs),
        samples=(options.arrays([path]) for path in sample) if sample else None,
        metric=metric,
        dims=options.sizes(dim),
        resize=resize,
        runtime=(runtime_a if b or len(runtime or ()) > 1 else None, runtime_b),
    )
    say(repr(result), error=style is not None)
    if style:
        show_table(result.causes, style)
    remedy = result.remedy(nodes=nodes, error=error, size=size) if unwrap(result).causes or models else None
    if remedy:
        say(f"{remedy!r}\n\n{remedy.code}", error=style is not None)
    for path in pages:
        from ..widgets.report import write_report  # Imports IPython and ipywidgets, which are slow.

        write_report(result, path, overwrite=overwrite, remedy=unwrap(remedy) if remedy and remedy.code else None)
    for path in models:
        if not (remedy and remedy.model):
            raise GraphLensError(f"{path}: not saved, since only ONNX models whose nodes can be mixed are mended.")
        remedy.model.save(path, overwrite=overwrite)
    if reproducer and unwrap(result).causes:
        result.reproducer().save(reproducer, overwrite=overwrite)
    raise typer.Exit(int(unwrap(result).differs or unwrap(result).error_by_name is not None))
