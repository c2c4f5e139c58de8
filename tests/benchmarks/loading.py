"""Importing graphlens, loading a model and drawing its first picture."""

import synthetic
from measure import READY, side_by_side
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


def background(folder):
    opening = f"explorer = gl.explore({synthetic.blocks(folder, 200_000)!r})"
    waiting = "while 'params' not in explorer.get_state()['canvas_svg']: time.sleep(0.1)"
    setup = f"{READY}\ngl.explore(warm)"
    ours, peer = side_by_side((f"{setup}\n{opening}", waiting), (setup, opening), rounds=1)
    work = "From the first picture to problems, search index and costs, 200,000 nodes, against the time to that picture"
    yield work, ours.seconds, peer.seconds, "s", 2
    yield "The same, added memory", ours.mib, peer.mib, "MiB", 1


BENCHMARKS = [importing, loading, large_models, background]
