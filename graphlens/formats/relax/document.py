"""One function of a Relax module, joined from the parts in this folder."""

from __future__ import annotations

import base64
import json
import sys

import numpy as np

from ...errors import Advice, GraphLensError
from ...files.content import Content
from ...graph.records import TensorId
from ...graph.text import counted, listed
from ..damage import decoding
from ..source import Source
from ..tvm.params import read_array
from .objects import Object, Table
from .read import FUNCTION, attributes_of, read_module

_CHOOSE = Advice.option("signature", "Choose one with {}.")


class RelaxDocument:
    """`content` is the module's JSON, and `signature` the name of the function that is the main graph."""

    rules = ()

    def __init__(self, content: Content, table: Table, signature: str | None, label: str) -> None:
        if table.root.type != "ir.IRModule":
            raise GraphLensError(f"{label}: holds TVM's {table.root.type!r}, not an IRModule. Save the whole module.")
        functions = {name["name_hint"].text(): function for name, function in table.root["functions"].pairs()}
        relax = {name: function for name, function in sorted(functions.items()) if function.type == FUNCTION}
        entry = _entry(relax, signature, label)
        self.content, self.release = content, table.release
        self.parsed = read_module(functions, entry, label)
        self.network = self.parsed.network
        others = [name for name in relax if name != entry and name not in self.parsed.functions]
        self.facts = {
            "producer": f"TVM {table.version}",
            "signature": entry + (f" (it also has {listed(others)})" if others else ""),
        }
        if kernels := len(functions) - len(relax):
            self.facts["kernels"] = counted(kernels, "TIR function")

    def constant(self, ref: TensorId) -> np.ndarray:
        with decoding(self.network, ref):
            data = base64.b64decode(self.parsed.constants[ref].text(), validate=True)
            stored = read_array(Content(data, self.network.label))
            if (stored.dtype, stored.shape) != self.network.slot(ref).type:
                raise ValueError("it is stored with another type than the module declares")
            return stored.array()


def is_live_module(source: Source) -> bool:
    return source.is_instance("tvm", "IRModule")


def open_document(source: Source) -> RelaxDocument:
    """Reads `save_json`'s output, or an IRModule. Raises ValueError if the file is damaged."""
    source.refuse_params("TVM Relax")
    if is_live_module(source):  # Whoever holds one has imported TVM.
        text = sys.modules["tvm"].ir.save_json(source.live)
        content, parsed = Content(text.encode(), source.label), json.loads(text)
    else:
        content, parsed = source.content or Content(json.dumps(source.json).encode(), source.label), source.json
    return RelaxDocument(content, Table(parsed, source.label), source.signature, source.label)


def _entry(functions: dict[str, Object], signature: str | None, label: str) -> str:
    """The function that was asked for, or else `main`, or else the only public one."""
    if not functions:
        raise GraphLensError(f"{label}: holds no Relax function, so it has no graph.")
    if (wanted := "main" if signature is None else signature) in functions:
        return wanted
    public = [name for name, function in functions.items() if "global_symbol" in attributes_of(function)]
    if signature is None and len(public or functions) == 1:
        return next(iter(public or functions))
    names = listed(map(repr, dict.fromkeys([*public, *functions])))
    raise GraphLensError(f"{label}: has no function {wanted!r}, only {names}.", _CHOOSE)
