"""The arguments and options that several commands share, and their way into the library's terms."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from ..backends.runtime import Runtime
from ..errors import GraphLensError
from ..files.atomic import destination, require_free
from ..formats.array_files import read_inputs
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
_INPUTS = "An .npz by name, an .npy, an ONNX .pb or a folder of input_N.pb. Repeatable. Other inputs are generated."
InputFile = Annotated[list[str] | None, typer.Option("--inputs", metavar="[NAME=]FILE", help=_INPUTS)]
Dims = Annotated[list[str] | None, typer.Option("--dim", metavar="SYMBOL=SIZE", help="The size of a symbolic axis.")]
Resize = Annotated[bool, typer.Option("--resize", help="Also try each symbolic axis at other sizes.")]
Python = Annotated[str | None, typer.Option(help="The interpreter of the environment that has the runtime.")]
Pythons = Annotated[list[str] | None, typer.Option(help="The runtime's interpreter. Give it twice for a and b.")]
_RUNTIME = "A runtime, with any options after a colon: onnxruntime:optimize=all,disable=A+B."
RuntimeSpec = Annotated[str | None, typer.Option("--runtime", metavar="NAME[:OPTIONS]", help=_RUNTIME)]
RuntimeSpecs = Annotated[
    list[str] | None, typer.Option("--runtime", metavar="NAME[:OPTIONS]", help=f"{_RUNTIME} Give it twice for a and b.")
]
Overrides = Annotated[
    list[str] | None, typer.Option(metavar="[NAME=]FILE", help="Values that tensors' readers get instead, as --inputs.")
]


def assignments(texts: list[str] | None, option: str) -> dict[str, str]:
    if bad := [text for text in texts or () if "=" not in text]:
        raise GraphLensError(f"{option} takes NAME=VALUE, not {bad[0]!r}.")
    return dict(text.split("=", 1) for text in texts or ())


def sizes(dims: list[str] | None) -> dict[str, Any]:
    return {symbol: int(size) if size.isdecimal() else size for symbol, size in assignments(dims, "--dim").items()}


def arrays(files: list[str] | None) -> Any:
    """The arrays in these files: by name, or in order if none has a name."""
    return read_inputs(files) if files else None


def for_both(given: list[str] | None) -> tuple[str | None, str | None]:
    """The values for a and b of an option that is given once for both, or once for each."""
    return (given[0], given[-1]) if given else (None, None)


def runtime(spec: str | None) -> Runtime | None:
    """From `name:option=value,option=item+item`."""
    if spec is None:
        return None
    name, _, settings = spec.partition(":")
    given, defaults = assignments(settings.split(",") if settings else [], "--runtime"), Runtime(name).options
    options: dict[str, Any] = {k: v.split("+") if isinstance(defaults.get(k), tuple) else v for k, v in given.items()}
    return Runtime(name, **options)


def runtimes(specs: list[str] | None) -> tuple[Runtime | None, Runtime | None] | None:
    first, second = for_both(specs)
    return (runtime(first), runtime(second)) if specs else None


def require_writable(output: Path | None, overwrite: bool) -> None:
    """Before a run, which may take long."""
    if output:
        require_free(destination(output), overwrite=overwrite)
