"""Tables for a terminal, a spreadsheet or a program. In each, a name from a model stays text."""

from __future__ import annotations

import json
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd
import typer

from ..graph.text import element_text, printable


class Style(StrEnum):
    text = "text"
    csv = "csv"
    json = "json"


def say(text: object, *, error: bool = False) -> None:
    typer.echo("\n".join(map(printable, str(text).split("\n"))), err=error)


def show_table(table: pd.DataFrame, style: Style) -> None:
    table = table.reset_index(drop=table.index.name is None)
    if style is Style.json:
        show_json(records(table))
    elif style is Style.csv:
        rows = [[_csv_cell(cell) for cell in row.values()] for row in records(table)]
        cells = pd.DataFrame(rows, columns=table.columns, dtype=object)
        typer.echo(cells.to_csv(index=False, lineterminator="\n"), nl=False)
    else:
        lines = [list(table.columns), *([_text_cell(cell) for cell in row.values()] for row in records(table))]
        widths = [min(max(map(len, column)), 60) for column in zip(*lines, strict=True)]
        typer.echo("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def show_json(data: Any) -> None:
    typer.echo(json.dumps(data, indent=1, default=str))


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return [{str(name): _plain(cell) for name, cell in row.items()} for row in table.to_dict("records")]


def _plain(cell: Any) -> Any:
    """JSON has no NaN and no infinity."""
    match cell:
        case np.generic():
            return _plain(cell.item())
        case tuple() | list():
            return [_plain(item) for item in cell]
        case dict():
            return {name: _plain(item) for name, item in cell.items()}
        case float() if not np.isfinite(cell):
            return None if np.isnan(cell) else str(cell)
    return None if cell is pd.NA else cell


def _text_cell(cell: Any) -> str:
    return "" if cell is None else element_text(cell, 6) if isinstance(cell, float) else printable(str(cell))


def _csv_cell(cell: Any) -> Any:
    """A spreadsheet would run a text that starts like a formula."""
    if isinstance(cell, list | dict):
        return json.dumps(cell, default=str)
    if isinstance(cell, str):
        return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + printable(cell)
    return cell
