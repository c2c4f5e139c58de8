"""Finding a model's names in a runtime's error message."""

from __future__ import annotations

import re

from .network import Network
from .records import TensorId

_QUOTED = [r"'([^']+)'", r'"([^"]+)"', r"`([^`]+)`", r"\(([^()]+)\)", r"\b(?:[Nn]ame|node):\s?([^\s,']+)"]
_BARE = [r"^(\S+) initializer name", r"Invalid IR! (\S+) name", r"(?<!\S)(\S*[_/:.\d]\S*?)[.,;]?(?!\S)"]
_INLINED = "_inlfunc_"


def names_in(message: str, network: Network) -> list[TensorId]:
    """The tensors that the message mentions. Plain words count only where it quotes them, since `name` may be one."""
    for patterns in (_QUOTED, _BARE):
        words = [word for pattern in patterns for word in re.findall(pattern, message[:4000])]
        if refs := [ref for word in words for name in _readings(word) for ref in _named(name, network)]:
            return list(dict.fromkeys(refs))
    return []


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
