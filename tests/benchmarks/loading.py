"""Importing graphlens, loading a model and drawing its first picture."""

import time
from contextlib import suppress

import psutil

import synthetic
from measure import READY, Cost, Program, release, side_by_side
from needs import hub_model

FIRST_PICTURE = "gl.load({!r}).draw()"


def importing(folder):
    others = "import pandas, onnx, anywidget"
    programs = (others, "from graphlens import explore"), ("", others)
    side_by_side(*programs, rounds=1)  # Compiles the modules.
    ours, peer = side_by_side(*programs, rounds=5)
    yield (
        "`from graphlens import explore`, against the pandas, onnx and anywidget before it",
        ours.seconds,
        peer.seconds,
        "s",
        0.25,
    )


def loading(folder):
    path = hub_model("kokoro")
    ours, peer = side_by_side((READY, f"gl.load({path!r}).tensors"), ("import onnx", f"onnx.load({path!r})"))
    yield "`load` and `tensors` on kokoro, against `onnx.load`", ours.seconds, peer.seconds, "s", 1
    yield "The same, added memory", ours.mib, peer.mib, "MiB", 0.2


def large_models(folder):
    for metadata, kind in ((False, "long names"), (True, "PyTorch's metadata")):
        path = synthetic.blocks(folder, 200_000, metadata=metadata)
        ours, peer = side_by_side((READY, FIRST_PICTURE.format(path)), ("import onnx_ir", f"onnx_ir.load({path!r})"))
        work = f"Load and first picture, 200,000 nodes with {kind}, against `onnx_ir.load` alone"
        yield work, ours.seconds, peer.seconds, "s", 0.6


def million(folder):
    work = FIRST_PICTURE.format(synthetic.blocks(folder, 1_000_000))
    (ours, our_peak), (peer, their_peak) = map(with_peak, (Program(READY, work), Program(READY, work, release(folder))))
    yield "Load and first picture, 1,000,000 nodes, against the first release", ours.seconds, peer.seconds, "s", 1 / 3
    yield "The same, added memory of the kernel", ours.mib / 1024, peer.mib / 1024, "GiB", 0.5
    yield "The same, peak memory with child processes", our_peak, their_peak, "GiB", 0.5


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


def background(folder):
    opening = f"explorer = gl.explore({synthetic.blocks(folder, 200_000)!r})"
    waiting = "while 'params' not in explorer.get_state()['canvas_svg']: time.sleep(0.1)"
    setup = f"{READY}\ngl.explore(warm)"
    ours, peer = side_by_side((f"{setup}\n{opening}", waiting), (setup, opening), rounds=1)
    work = "From the first picture to problems, search index and costs, 200,000 nodes, against the time to that picture"
    yield work, ours.seconds, peer.seconds, "s", 2
    yield "The same, added memory", ours.mib, peer.mib, "MiB", 1


BENCHMARKS = [importing, loading, large_models, million, background]
