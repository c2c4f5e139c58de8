"""The search box, and the short labels of tensors."""

import html
import re

import numpy as np
import onnxruntime
import pytest

import graphlens as gl
from components import click, part
from graphlens.graph import short_keys
from needs import hub_model
from samples import chain, parse


def found(explorer, text):
    click(picker := part(explorer, "picker"), f"search {text}")
    return [html.unescape(key) for key in re.findall(r'role="option"[^>]* title="(.*?)"', picker.html)]


def test_words_and_quotes_find_operators_first():
    explorer = gl.explore(
        parse("""g (float[2] "dec/conv.weight") => (y) {
            "dec/conv/layer.11/a" = Softmax("dec/conv.weight") "dec/conv/layer.1/softmax b" = Neg("dec/conv/layer.11/a")
            "dec/conv/layer.1/c" = Softmax("dec/conv/layer.1/softmax b") y = Abs("dec/conv/layer.1/c") }""")
    )
    assert [key[-1] for key in found(explorer, "layer.1 SOFTMAX")] == ["c", "a", "b"]
    assert [key[-1] for key in found(explorer, "conv dec")] == ["a", "b", "c", "t"]
    assert [key[-1] for key in found(explorer, '"softmax b" dec')] == ["b"]
    assert found(explorer, "softmax nothing") == []
    click(part(explorer, "picker"), "submit 'y'")
    assert explorer.selection.key == "y"


@pytest.mark.parametrize(
    ("signature", "last"),
    [
        ("float[2] x, float[3] w", "Add(a, w)"),
        ("float[N] x, float[M] w", "Add(a, w)"),
        ("float[2] x, int64[3] w", "Add(a, w)"),
        ("float[2] x, float[3] w", "Unheard(b)"),
    ],
)
def test_onnxruntimes_message_about_an_unnamed_node_lists_every_node_that_it_may_mean(signature, last):
    proto = parse(f"g ({signature}) => (float[] y) {{ a = Neg(x) b = Add(a, a) [named] c = Add(a, b) y = {last} }}")
    with pytest.raises(Exception, match="ONNXRuntimeError") as raised:
        session = onnxruntime.InferenceSession(proto.SerializeToString())
        session.run(None, {"x": np.ones(2, np.float32), "w": np.ones(3, np.float32)})
    assert found(gl.explore(proto), str(raised.value)) == ["b", "y"]


@pytest.mark.parametrize("name", ["input", "scales", "two words"])
@pytest.mark.parametrize("shape", [(2,), (3, 3)])
def test_onnxruntimes_message_about_an_inputs_shape_finds_an_input_that_is_a_plain_word(name, shape):
    proto = parse(f'g (float[3] "{name}", float[3] index) => (float[3] Got) {{ Got = Add("{name}", index) }}')
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    with pytest.raises(Exception, match="for input") as raised:
        session.run(None, {name: np.ones(shape, np.float32), "index": np.ones(3, np.float32)})
    for message in (str(raised.value), str(raised.value).replace("\n", " "), f"Invalid rank for input: {name}"):
        assert found(gl.explore(proto), message) == [name]


def test_onnxruntimes_message_about_a_dangling_output_opens_its_finding():
    proto = parse("g (float[2] x) => (float[2] y, float[2] z) { y = Neg(x) }")
    with pytest.raises(Exception, match="ONNXRuntimeError") as raised:
        onnxruntime.InferenceSession(proto.SerializeToString())
    explorer = gl.explore(proto)
    click(part(explorer, "picker"), f"submit {raised.value}")
    opened = re.search(r'aria-expanded="true">(.*?)</button>', part(explorer, "problems").html, re.DOTALL)[1]
    assert "Something is used but not defined" in opened and ">z<" in opened


def test_a_cut_list_says_so_and_leads_to_the_whole():
    explorer = gl.explore(chain(45, lambda i: f"block/n{i}"))
    assert len(found(explorer, "block")) == 30 and "The first 30 of 45" in part(explorer, "picker").html
    click(part(explorer, "picker"), "table")
    assert "of 45" in part(explorer, "table").html


def test_a_model_too_large_to_index_keeps_its_whole_keys(monkeypatch):
    proto, key = chain(3), "/encoder/stage.1/feed_forward_network/output"
    proto.graph.node[0].output[0] = proto.graph.node[1].input[0] = key
    small = gl.load(proto)._inner.network
    assert len(small.short_keys[small.ref(key)]) < len(key)
    monkeypatch.setattr(short_keys, "_MOST_NODES", 3)
    large = gl.load(proto)._inner.network
    assert large.short_keys[large.ref(key)] == key


@pytest.mark.parametrize("name", ["minilm", "piper"])
def test_short_keys_are_short_and_fit_no_other_tensor(name):
    network = gl.load(hub_model(name))._inner.network
    labels = {network.key(ref): network.short_keys[ref] for ref in network.refs()}
    assert len(set(labels.values())) == len(labels) and np.percentile([*map(len, labels.values())], 90) <= 48
    keys = "\n".join(labels)
    for key, label in list(labels.items())[::23]:
        pattern = ".*".join(map(re.escape, re.split("\u2026/?", label)))
        assert re.findall(f"^{pattern}$", keys, re.MULTILINE) == [key]
