"""Timing programs in fresh processes, each in turn with its peer."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple

ROUNDS = 3
ROOT = Path(__file__).parents[2]
RELEASE = "92f9b63"
# graphlens imports its parts on first use, so one tiny model goes first, as the peers' imports do.
READY = "import graphlens as gl, numpy as np\nwarm = gl.example('attention')\nwarm.tensors, warm.check(), warm.draw()"
_TIMED = """
import json, os, psutil, time
def mib(field):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(field)) / 1024
def cpu():
    return time.process_time() + sum(os.times()[2:4]) + sum(sum(p.cpu_times()[:2]) for p in psutil.Process().children())
{setup}
open("/proc/self/clear_refs", "w").write("5")
_memory, _cpu, _start = mib("VmRSS"), cpu(), time.perf_counter()
{work}
print(json.dumps([time.perf_counter() - _start, cpu() - _cpu, mib("VmHWM") - _memory]), flush=True)
os._exit(0)
"""


class Program(NamedTuple):
    """Python code, of which only `work` is measured. It imports the graphlens in the folder `tree`."""

    setup: str
    work: str
    tree: Path = ROOT

    def start(self):
        code = _TIMED.format(setup=self.setup, work=self.work)
        return subprocess.Popen([sys.executable, "-c", code], cwd=self.tree, stdout=subprocess.PIPE)


class Cost(NamedTuple):
    """`cpu` includes child processes. `mib`, the growth of the peak of memory, does not."""

    seconds: float
    cpu: float
    mib: float

    @classmethod
    def of(cls, process):
        return cls(*json.loads(process.communicate()[0]))


def side_by_side(*programs, rounds=ROUNDS):
    """The median cost of each program, which may be given as (setup, work)."""
    costs = [[Cost.of(Program(*program).start()) for program in programs] for _ in range(rounds)]
    return [Cost(*medians(each)) for each in zip(*costs, strict=True)]


def medians(rounds):
    """The median of each column."""
    return [median(column) for column in zip(*rounds, strict=True)]


def release(folder):
    """A folder with the source of the first release, from this repository's history."""
    if not (tree := folder / RELEASE).exists():
        tree.mkdir()
        archive = subprocess.check_output(["git", "archive", RELEASE, "graphlens"], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=tree, check=True)
    return tree
