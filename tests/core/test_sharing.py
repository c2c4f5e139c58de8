"""What is made to be shared holds no local folder and no source code."""

import base64
import gzip
import re

import onnx
import pytest

import graphlens as gl
from graphlens.formats.onnx.origins import strip_sources
from graphlens.graph.redaction import Redaction
from samples import parse

TRACE = 'File "/secret dir/net.py", line 3, in forward\n    y = secret_trick(x)'


def exported(scale):
    model = parse(
        f"g (float[2] x, bool c) => (float[2] y) <float w = {{{scale}}}> {{ m = Mul(x, w)\n"
        "y = If(c) <then_branch = t () => (float[2] a) { a = Relu(m) }, else_branch = e () => (float[2] b) { b = Neg(m) }> }"
    )
    model.doc_string, model.producer_name = "trained in /secret/runs", "pytorch"
    model.metadata_props.add(key="vocabulary", value=r"C:\Users\secret\vocab.txt")
    first, branch = model.graph.node[0], model.graph.node[1].attribute[0].g.node[0]
    first.metadata_props.add(key="pkg.torch.onnx.stack_trace", value=TRACE)
    first.metadata_props.add(key="pkg.torch.onnx.name_scopes", value="['', 'layer', 'mul']")
    branch.name, branch.doc_string = "/act/Relu", "/secret/net.py(7): forward\n/secret/train.py(1): main\n"
    return model


def test_a_report_has_files_and_lines_but_no_folder_or_code(tmp_path):
    (folder := tmp_path / ("secret & " * 9)).mkdir()
    for name, scale in (("a.onnx", 1.0), ("b.onnx", 2.0)):
        onnx.save(exported(scale), folder / name)
    for make in (gl.compare, gl.diagnose):
        gl.report(
            make(folder / "a.onnx", folder / "b.onnx", inputs=[[1, 2], True]), tmp_path / "r.html", overwrite=True
        )
        html = (tmp_path / "r.html").read_text("utf-8")
        html += gzip.decompress(base64.b64decode(re.search("H4sI[A-Za-z0-9+/=]{40,}", html)[0])).decode()
        assert "secret" not in html and all(text in html for text in ("net.py:3", "b.onnx", "/act/Relu"))


def test_a_stripped_model_keeps_its_modules_and_lines():
    strip_sources(model := exported(1.0))
    assert b"secret" not in model.SerializeToString()
    columns = ["module", "source"]
    assert gl.load(model).nodes[columns].equals(gl.load(exported(1.0)).nodes[columns])
    assert set(gl.load(model).nodes.source.dropna()) == {"net.py:3", "net.py:7"}


@pytest.mark.parametrize(
    ("text", "shared"),
    [
        (f"failed\n  {TRACE}\nValueError", "failed\n  net.py:3\nValueError"),
        ("libraries=['/opt/my ops/x.so', '~/b/y.so']", "libraries=['x.so', 'y.so']"),
        (r"cannot open C:\Users\Jo Smith\data.", "cannot open data."),
        (f"in {__file__}:3", "in test_sharing.py:3"),
        ("/a/Add reads /layer.0/w.h", "/a/Add reads /layer.0/w.h"),
        ('<a xmlns="http://www.w3.org/a/b.txt">1/2</a>', '<a xmlns="http://www.w3.org/a/b.txt">1/2</a>'),
    ],
)
def test_paths_are_shortened_and_names_are_not(text, shared):
    assert Redaction(names={"/layer.0/w.h"})(text) == shared
