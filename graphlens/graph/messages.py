"""Finding a model's names in a runtime's error message."""

from __future__ import annotations

import re

from .network import Network
from .records import TensorId

_QUOTED = [r"'([^']*)'", r'"([^"]*)"', r"`([^`]+)`", r"\(([^()]+)\)", r"\b(?:[Nn]ame|node):\s?([^\s,']+)"]
_LABELLED = [
    r"(?im)\b(?:input|output)(?: name)?: ?(.+?)[.,;]?(?= for the following| Got:|$)",
    r"(?i)\b(?:input|output): ?(\S+)",
]
"""A name after a label, as in "Invalid rank for input: x Got: 1". It may be a plain word, or hold spaces."""
_BARE = [r"^(\S+) initializer name", r"Invalid IR! (\S+) name", r"(?<!\S)(\S*[_/:.\d]\S*?)[.,;]?(?!\S)"]
_UNNAMED = [
    r"Node \(\) Op \((\w+)\)",
    r"running (\w+) node\. Name:''",
    r"Optype \((\w+)\).* in node \(\)",
    r"for (\w+)\(\d+\) node with name ''",
    r"\(op_type:(\w+)\)",
]
"""How onnxruntime and onnx's shape inference speak of a node that has no name: by its operator alone."""
_INLINED = "_inlfunc_"
_LONGEST = 4000


def names_in(message: str, network: Network) -> list[TensorId]:
    """The tensors that the message mentions. A plain word counts only if quoted or labelled, as `name` may be one."""
    for patterns in (_QUOTED, _LABELLED, _BARE):
        if refs := [ref for name in _words(patterns, message) for ref in _named(name, network)]:
            return list(dict.fromkeys(refs))
    return []


def undefined_outputs_in(message: str, network: Network) -> list[int]:
    """The positions of the model's outputs that the message mentions and that nothing defines."""
    names = {message.strip(), *_words(_QUOTED, message)}
    return [site.number for site, use in network.dangling if site.is_model_output and use.name in names]


def unnamed_in(message: str, network: Network) -> list[TensorId]:
    """The tensors of every node that the message may mean, if it gives only the operator of a node without a name."""
    ops = set(_words(_UNNAMED, message))
    return [ref for node in network.nodes if node.op in ops and not node.name for ref in node.refs] if ops else []


def _words(patterns: list[str], message: str) -> list[str]:
    words = (word for pattern in patterns for word in re.findall(pattern, message[:_LONGEST]))
    return [name for word in words for name in _readings(word)]


def _readings(word: str) -> list[str]:
    """onnxruntime calls `step` in the function `Block` `_inlfunc_Block_step`, and spells functions `domain:Block`."""
    if word.startswith(_INLINED):
        return [word[match.end() :] for match in re.finditer("_", word) if match.start() >= len(_INLINED)]
    return [word, *re.findall(r"^[\w.]+::?([A-Za-z_]\w*)$", word)]


def _named(name: str, network: Network) -> list[TensorId]:
    """In every graph, as the message may not say which. An undefined name leads to what uses it."""
    refs = network.names.everywhere(name)
    refs += [ref for g in network.graphs if g.role == "function" and g.name == name for ref in network.refs(g)]
    users = (site.node for site, use in network.dangling if use.name == name and site.node is not None)
    return refs or [ref for node in users for ref in network.nodes[node].refs]
