"""Measures graphlens beside its peers: python tests/benchmarks [word ...] runs those whose name has a word.

A benchmark takes a folder, and yields rows of (work, our figure, the peer's, unit, target ratio).
"""

import importlib.metadata
import logging
import os
import platform
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
os.environ["GRAPHLENS_DOWNLOAD"] = "1"

logging.disable(logging.INFO)

MODULES = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py"))
BENCHMARKS = [each for module in MODULES for each in getattr(importlib.import_module(module), "BENCHMARKS", ())]

versions = ", ".join(
    f"{name} {importlib.metadata.version(name)}"
    for name in ("onnx", "onnxruntime", "onnx-ir", "netron", "polygraphy", "pandas")
)
print(
    f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}; {versions}\n"
)
print("| Work | graphlens | Peer | Ratio | Limit |\n|---|---|---|---|---|")
with tempfile.TemporaryDirectory() as folder:
    # The measured processes keep compiled modules, as an installed package has them.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(Path(folder, "compiled"))
    for benchmark in BENCHMARKS:
        if any(word in benchmark.__name__ for word in sys.argv[1:] or [""]):
            for work, ours, peer, unit, target in benchmark(Path(folder)):
                ratio = f"{ours / peer:.2g}" if ours / peer <= target else f"**{ours / peer:.2g}**"
                print(f"| {work} | {ours:.3g} {unit} | {peer:.3g} {unit} | {ratio} | {target:.2g} |", flush=True)
