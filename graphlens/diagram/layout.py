"""Running Graphviz. It runs in a child process, since a layout cannot be interrupted and may never finish."""

from __future__ import annotations

import importlib.util
import shutil
import subprocess
import sys

from ..errors import Advice, GraphLensError

TIME_LIMIT = 5.0

# pygraphviz's wheel holds Graphviz as a library, with no dot program.
_BUNDLED = """
import sys, pygraphviz
for source in sys.stdin.buffer.read().decode().split("\\n\\n")[:-1]:
    sys.stdout.buffer.write(pygraphviz.AGraph(string=source).draw(format=sys.argv[1], prog="dot"))
"""
_SVG_START = b"<?xml "
_INSTALL = "Install Graphviz (apt install graphviz, brew install graphviz or winget install graphviz) to get its dot."


class LayoutTimeout(GraphLensError):
    """Graphviz did not finish within its time limit."""


def render(source: str, format: str, time_limit: float) -> bytes:
    """Lay out DOT source and return it in a Graphviz output format. Raises LayoutTimeout after `time_limit` seconds."""
    return _run([source], format, time_limit)


def render_svgs(sources: list[str], time_limit: float) -> list[bytes]:
    """Lay out many graphs in one process, which takes far less time than one each. The limit is for all together."""
    return [_SVG_START + svg for svg in _run(sources, "svg", time_limit).split(_SVG_START)[1:]] if sources else []


def _run(sources: list[str], format: str, time_limit: float) -> bytes:
    text = "".join(f"{source.strip()}\n\n" for source in sources)  # A source holds no empty line.
    if dot := shutil.which("dot"):
        command = [dot, f"-T{format}"]
    elif importlib.util.find_spec("pygraphviz"):
        command = [sys.executable, "-P", "-c", _BUNDLED, format]
    else:
        raise GraphLensError(f"Drawing needs Graphviz, and there is none on PATH. {_INSTALL}")
    try:
        result = subprocess.run(command, input=text.encode(), capture_output=True, timeout=time_limit, check=False)
    except subprocess.TimeoutExpired:
        raise LayoutTimeout(
            f"Graphviz did not finish in {time_limit:g} s.",
            Advice.option("focus", "Draw a smaller part, with {}.", "Close some groups, or press Focus."),
        ) from None
    if result.returncode or not result.stdout:
        complaint = result.stderr.decode(errors="replace").strip().splitlines()[-3:]
        raise GraphLensError(f"Graphviz failed: {' '.join(complaint)} {'' if dot else _INSTALL}".strip())
    return result.stdout
