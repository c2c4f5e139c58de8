"""Calls to nn.Modules, and making their arguments again. It is imported only for a module, so torch is loaded."""

from __future__ import annotations

import inspect
import io
import pickle
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch

from ...backends.runtime import Runtime
from ...errors import GraphLensError
from ...execution.inputs import as_array
from ...formats.pytorch.nesting import named_inputs, named_outputs
from ...graph.types import Value
from ..calls import Call, Session
from ..recorder import Recorder, Request


class ModuleHooks:
    """Wraps the modules' classes. Forward hooks would travel with a copy of a module, and switch off fast paths."""

    def __init__(self, recorder: Recorder, modules: Sequence[Any]) -> None:
        self._recorder, self._modules = recorder, {id(module): module for module in modules}
        self._active: set[tuple[int, int]] = set()
        """The thread and module of each call under way. One call passes here for each wrapped class of its module."""
        for kind in {type(module) for module in modules}:
            recorder.patches.wrap(kind, "__call__", self._call)

    def _call(self, call: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or id(module) not in self._modules or torch.jit.is_tracing():
            return call(module, *args, **kwargs)
        if (key := (threading.get_ident(), id(module))) in self._active:
            return call(module, *args, **kwargs)
        self._active.add(key)
        try:
            request = partial(self._request, module, args, kwargs)
            return self._recorder.record(request, partial(call, module, *args, **kwargs), _outputs)
        finally:
            self._active.remove(key)

    def _request(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Request:
        describe = partial(Session, type(module).__name__, Runtime("torch"), module=module)
        named, is_by_name = _named_arguments(module, args, kwargs)
        tensors = named_inputs(named)
        arguments = None
        if is_by_name or not kwargs:
            with suppress(pickle.PicklingError, TypeError, AttributeError):  # Then the call is kept, but not replayed.
                _Pickler(stream := io.BytesIO(), tensors).dump(named if is_by_name else list(args))
                arguments = stream.getvalue()
        inputs = {name: as_array(tensor) for name, tensor in tensors.items()}
        return Request(self._recorder.session(id(module), describe), inputs, arguments=arguments)


def arguments_of(call: Call) -> dict[str, Any] | list[Any]:
    """A new copy of what the module was called with, nested as it was: by parameter, or else by position."""
    if call.arguments is None:
        raise GraphLensError(
            f"{call.session.name}: this call cannot be made again, as it has an argument that cannot be copied, or "
            "passes both *args and keywords."
        )
    return _Unpickler(io.BytesIO(call.arguments), call.inputs).load()


def _named_arguments(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """The arguments by name, and whether `forward` takes them all under those names."""
    parameters = []
    with suppress(ValueError, TypeError):  # A scripted module may have no signature.
        parameters = list(inspect.signature(module.forward).parameters.values()) if args else []
    names = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD][: len(args)]
    if len(names) == len(args) and all(each.kind is not each.POSITIONAL_ONLY for each in parameters):
        return dict(zip(names, args, strict=True)) | kwargs, True
    return {"args": args} | kwargs, False


def _outputs(result: Any) -> dict[str, Value]:
    outputs = named_outputs(result)
    return {name or f"output_{place}": as_array(tensor) for place, (name, tensor) in enumerate(outputs)}


class _Pickler(pickle.Pickler):
    """Writes a tensor that is among the inputs as its name, so that its values are stored once."""

    def __init__(self, stream: io.BytesIO, tensors: Mapping[str, Any]) -> None:
        super().__init__(stream)
        self._names = {id(tensor): name for name, tensor in tensors.items()}

    def persistent_id(self, value: Any) -> tuple[str, str] | None:
        return (self._names[id(value)], str(value.device)) if id(value) in self._names else None


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, inputs: Mapping[str, Value]) -> None:
        super().__init__(stream)
        self._inputs = inputs

    def persistent_load(self, saved: tuple[str, str]) -> Any:
        name, device = saved
        array = np.asarray(self._inputs[name])
        if array.dtype.isbuiltin == 1:
            return torch.from_numpy(array).to(device)
        return torch.from_numpy(array.astype(np.float32)).to(device, getattr(torch, array.dtype.name))
