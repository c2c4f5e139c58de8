"""Timing programs in fresh processes, each in turn with its peer."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

ROUNDS = 3
ROOT = Path(__file__).parents[2]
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
    """Python code, of which only `work` is measured."""

    setup: str
    work: str

    def start(self):
        code = _TIMED.format(setup=self.setup, work=self.work)
        return subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, stdout=subprocess.PIPE)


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


def with_peak(program):
    """A program's cost, and the most GiB that it and its children held at once."""
    process, peak = program.start(), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            parent = psutil.Process(process.pid)
            # A child that has not started its own program yet would count the parent's memory again.
            children = [child for child in parent.children() if child.cmdline() != parent.cmdline()]
            peak = max(peak, sum(each.memory_info().rss for each in (parent, *children)))
        time.sleep(0.1)
    return Cost.of(process), peak / (1 << 30)
