"""One subgraph in a LiteRT interpreter."""

from __future__ import annotations

from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from ..tflite.program import Subgraph
from .edited_model import EditedModel

Values = dict[int, np.ndarray]


class SubgraphSession:
    """One subgraph, in an interpreter of its own: preparing a control operator rewires the subgraphs that it calls.

    Unless it `keeps_all` tensors they share memory, and only the outputs may be read.
    """

    def __init__(self, model: EditedModel, graph: Subgraph, xnnpack: bool = False, keeps_all: bool = True) -> None:
        self._number = graph.number
        resolver = _resolver(xnnpack)
        self._interpreter = Interpreter(
            **model.source(), experimental_preserve_all_tensors=keeps_all, experimental_op_resolver_type=resolver
        )
        # The public methods reach other subgraphs only through signature keys, which may be missing or repeated.
        self._native = self._interpreter._interpreter  # noqa: SLF001

    def feed(self, feeds: Values) -> None:
        """Resize the inputs to these arrays, prepare the operators, and set the inputs. Keys are tensor indices."""
        for index, array in feeds.items():
            self._native.ResizeInputTensor(index, np.array(array.shape, np.int32), False, self._number)
        self._native.AllocateTensors(self._number)
        for index, array in feeds.items():
            self._native.SetTensor(index, _as_litert_input(array), self._number)

    def invoke(self) -> None:
        self._native.Invoke(self._number)

    def read(self, index: int) -> np.ndarray:
        return np.asarray(self._interpreter.get_tensor(index, self._number))


def load_as_it_is(model: str | bytes, xnnpack: bool) -> None:
    """Load a model's file or bytes and prepare its operators, as a user of LiteRT would."""
    source: dict[str, Any] = {"model_path" if isinstance(model, str) else "model_content": model}
    Interpreter(**source, experimental_op_resolver_type=_resolver(xnnpack)).allocate_tensors()


def _resolver(xnnpack: bool) -> OpResolverType:
    return OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES


def _as_litert_input(array: np.ndarray) -> np.ndarray:
    """The array in the form that LiteRT reads correctly.

    LiteRT 2.4 takes a scalar's raw memory for its string, so that memory must hold just the string's bytes.
    """
    if array.dtype != object or array.ndim:
        return array
    item = array.item()
    data = item.encode() if isinstance(item, str) else item
    return np.ndarray((), f"S{len(data)}", data)
