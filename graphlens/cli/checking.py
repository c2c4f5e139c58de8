"""Checking many files and folders at once."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from ..api.facade import unwrap
from ..api.model import Model, load
from ..backends.runtime import Runtime
from ..errors import GraphLensError
from ..formats import registry
from ..formats.source import SeveralWeights, Source
from ..graph.text import counted, printable
from ..naming.findings import SEVERITIES, findings_table
from .output import records, say

_SHARED_SUFFIXES = {".json", ".pb"}
_ARCHIVES = {".tar", ".gz", ".tgz", ".bz2", ".xz"}  # Most hold no model, so they are checked only if named.
_COLOURS = {"error": "red", "warning": "yellow", "note": "blue"}


def check_paths(
    paths: list[Path], target: str | None, runtime: Runtime | None, **load_options: Any
) -> Iterator[dict[str, Any]]:
    """For each model, its `file` with its `findings`, or with the `error` that kept it from being read."""
    for path in paths:
        for file in (_models_in(path) if path.is_dir() else []) or [path]:
            try:
                model = unwrap(_graph_in(file, **load_options))
                yield {
                    "file": str(file),
                    "findings": records(findings_table(model.network, model.check(target, None, runtime), "shell")),
                    "error": None,
                }
            except GraphLensError as error:
                yield {"file": str(file), "findings": [], "error": error.worded("shell")}


def show_result(result: dict[str, Any]) -> None:
    if result["error"]:
        say(result["error"], error=True)
    for finding in result["findings"]:
        severity = typer.style(finding["severity"], fg=_COLOURS[finding["severity"]], bold=True)
        typer.echo(f"{printable(result['file'])}: {severity} {finding['rule']}: {printable(finding['message'])}")
        say(f"    {finding['fix']}")


def tally(results: list[dict[str, Any]]) -> str:
    found = [finding["severity"] for result in results for finding in result["findings"]]
    unread = sum(result["error"] is not None for result in results)
    counts = ", ".join(counted(found.count(severity), severity) for severity in SEVERITIES)
    return f"{counted(len(results), 'file')}: {counts}{f', {unread} not checked' if unread else ''}"


def exit_code(results: list[dict[str, Any]], threshold: str) -> int:
    failing = SEVERITIES[: SEVERITIES.index(threshold) + 1] if threshold in SEVERITIES else ()
    if any(result["error"] for result in results):
        return 2
    return int(any(finding["severity"] in failing for result in results for finding in result["findings"]))


def _graph_in(file: Path, **load_options: Any) -> Model:
    try:
        return load(file, **load_options)
    except SeveralWeights:  # Names can be checked without any.
        return load(file.read_bytes(), **load_options)


def _models_in(folder: Path) -> list[Path]:
    """Whatever is a model by its content, or claims to be one by a suffix that only models have."""
    claims = {format.suffix for format in registry.FORMATS.values()} - _SHARED_SUFFIXES

    def is_model(path: Path) -> bool:
        if not path.is_file() or any(part.startswith((".", "_tvmdbg_")) for part in path.relative_to(folder).parts):
            return False
        suffix = path.suffix.lower()
        try:
            return suffix in claims or (suffix not in _ARCHIVES and registry.recognise(Source(path)) is not None)
        except GraphLensError:
            return _was_a_graph(path)

    return sorted(filter(is_model, folder.rglob("*")))


def _was_a_graph(path: Path) -> bool:
    """Damaged JSON counts only if it starts like a graph. What cannot even be opened is reported."""
    try:
        return '"nodes"' in Source(path).opening
    except GraphLensError:
        return True
