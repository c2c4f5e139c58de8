"""The arguments and options that several commands share, and their way into the library's terms."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import GraphLensError
from ..files.atomic import destination, require_free
from ..files.content import Content
from ..values.recorded import npz_arrays
from .output import Style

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
Pythons = Annotated[list[str] | None, typer.Option(help="The runtime's interpreter. Give it twice for a and b.")]


def assignments(texts: list[str] | None, option: str) -> dict[str, str]:
    if bad := [text for text in texts or () if "=" not in text]:
        raise GraphLensError(f"{option} takes NAME=VALUE, not {bad[0]!r}.")
    return dict(text.split("=", 1) for text in texts or ())


def sizes(dims: list[str] | None) -> dict[str, Any]:
    return {symbol: int(size) if size.isdecimal() else size for symbol, size in assignments(dims, "--dim").items()}


def arrays(path: Path | None) -> dict[str, Any] | None:
    return dict(npz_arrays(Content.of_file(path))) if path else None


def interpreters(python: list[str] | None) -> tuple[str | None, str | None]:
    return (python[0], python[-1]) if python else (None, None)


def require_writable(output: Path | None, overwrite: bool) -> None:
    """Before a run, which may take long."""
    if output:
        require_free(destination(output), overwrite=overwrite)
