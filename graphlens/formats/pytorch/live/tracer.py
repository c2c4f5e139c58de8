"""Recording the operators that one call of a module runs.

Python's control flow is not recorded. Wherever Python reads a tensor's value, the trace gets a guard, which refuses
inputs that would give another value there.
"""

from __future__ import annotations

import builtins
import inspect
import linecache
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from ..calls import GUARD, Layout, leaves
from ..effects import undeclared_writes
from ..nesting import flattened, input_name, is_array, plain_name
from .arguments import Arguments
from .custom_operators import is_local
from .state import restored
from .trace import Constant, Number, Step, Trace, Traced

_CALL = torch.nn.Module._call_impl.__code__  # noqa: SLF001 (a frame of it stands for each module that is running)
_PREFIXES = {"parameter": "p", "buffer": "b", "tensor_constant": "c"}
_CONSTRUCTORS = ("tensor", "as_tensor", "asarray", "new_tensor", "__getitem__", "__setitem__")  # From a list's items.
_CONVERSIONS = ("__float__", "__int__", "__index__", "__bool__", "__complex__", "item")
_READERS = ("tolist", "numpy", "__array__", "__dlpack__")  # These read a tensor without calling an operator.


class _UnderAutocast(BaseException):
    """Stops a trace of whole layers. A module's own `except` clauses must not catch it."""


def trace(module: torch.nn.Module, arguments: Arguments) -> Trace:
    """Call the module on copies of the arguments, and leave it as it was. Raises whatever the module raises."""
    try:
        # Here operators arrive whole, such as `linear` and `lstm`.
        return _Tracer(module).run(arguments.copy(), torch.inference_mode)
    except (_UnderAutocast, RuntimeError):
        # Here they arrive as their parts, after autocast has cast each, and the module may take gradients.
        return _Tracer(module).run(arguments.copy(), torch.no_grad)


class _Tracer(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self._module, self._trace = module, Trace(random_state=torch.get_rng_state())
        self._module_names = {id(each): name for name, each in module.named_modules()}
        self._weights = _weights(module)
        self._known = WeakIdKeyDictionary()
        self._in_storage = WeakIdKeyDictionary()
        """For each storage, the latest tensor of each dtype that lies in it."""
        self._counts, self._names = Counter[str](), set(dir(builtins)) - {"input"}
        self._unwritten: dict[int, torch.Tensor] = {}
        """The constants by the address of their storage, until that is first written to."""
        self._originals: list[tuple[Any, Any]] = []
        self._entry: FrameType | None = None

    def run(self, arguments: Arguments, context: Callable[[], AbstractContextManager[Any]]) -> Trace:
        found, self._entry = self._trace, inspect.currentframe()
        for tensor, (kind, name) in self._weights.items():
            if kind != "tensor_constant":
                self._add_constant(tensor, kind, name)
        found.inputs = [
            self._add(leaf, plain_name(input_name(path))) for path, leaf in arguments.leaves if is_array(leaf)
        ]
        # Under a mode, torch would mark each function of `torch.compile` or `cond` as never to be compiled.
        with restored(self._module), self._restoring_tensors(), torch.compiler.set_stance("force_eager"):
            with context(), _Reads(self._guard_tensor, found.steps), self:
                result = self._module(*arguments.args, **arguments.kwargs)
            tensors = [(path, leaf) for path, leaf in flattened(result) if isinstance(leaf, torch.Tensor)]
            found.outputs = [self._traced(tensor) for _, tensor in tensors]
            found.results = [(path, tensor.detach().clone()) for path, tensor in tensors]
        self._entry = None
        return found

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op.namespace == "higher_order":
            if op.name() != "cond":
                raise NotImplementedError(f"graphlens cannot trace {op.name()}")
            self._trace.omits_branches = True
            with self:
                return (args[1] if args[0] else args[2])(*args[3])
        if is_local(op):
            with self:  # No worker could import it, so the operators that it calls stand in its place.
                return op.redispatch(torch.DispatchKeySet(torch.DispatchKey.CPU), *args, **kwargs)
        if op.namespace == "profiler":
            return op(*args, **kwargs)
        given, named = tree_map_only(torch.Tensor, self._traced, (args, kwargs))
        for tensor in _written(op, args, kwargs):
            self._keep_original(tensor)
        result = op(*args, **kwargs)
        base, metadata = op.__name__.partition(".")[0], self._metadata()
        name = self._name(base)
        if isinstance(result, bool | int | float | complex):
            self._trace.steps.append(Step(name, op, given, named, number := Number(name, result), metadata))
            self._trace.steps.append(Step(self._name("guard"), GUARD, (number, result), {}, None, metadata))
            return result
        if isinstance(result, torch.Tensor):
            results: Any = self._bind(result, name)
        else:
            results = tree_map_only(torch.Tensor, lambda tensor: self._add(tensor, "getitem"), result)
        self._trace.steps.append(Step(name, op, given, named, results, metadata))
        return result

    def _guard_tensor(self, tensor: torch.Tensor) -> None:
        with _disable_current_modes():
            if (traced := self._traced(tensor)) not in self._trace.constants:
                expected = self._traced(tensor.detach().clone())
                self._trace.steps.append(
                    Step(self._name("guard"), GUARD, (traced, expected), {}, None, self._metadata())
                )

    def _traced(self, tensor: torch.Tensor) -> Traced:
        if tensor in self._known:
            return self._known[tensor]
        base = self._in_storage.get(tensor.untyped_storage(), {}).get(tensor.dtype)
        if base and tensor not in self._weights:
            # torch made this view without an operator, as `as_subclass` and `nn.Parameter` do.
            view = self._add(tensor, "alias")
            step = Step(view.name, torch.ops.aten.as_strided.default, (base, *view.layout), {}, view, self._metadata())
            if view.layout == base.layout:
                step = step._replace(op=torch.ops.aten.alias.default, args=(base,))
            self._trace.steps.append(step)
        else:
            kind, name = self._weights.get(tensor) or ("tensor_constant", self._name("lifted_tensor"))
            self._add_constant(tensor, kind, name)
        return self._known[tensor]

    def _add_constant(self, tensor: torch.Tensor, kind: str, name: str) -> None:
        traced = self._add(tensor, plain_name(f"{_PREFIXES[kind]}_{name}"))
        # Another tensor may lie in a numpy array that changes later.
        value = tensor.detach() if tensor in self._weights else tensor.detach().clone()
        self._trace.constants[traced] = Constant(kind, name, value)
        self._unwritten.setdefault(tensor.untyped_storage().data_ptr(), tensor)

    def _keep_original(self, tensor: torch.Tensor) -> None:
        """Before a write: if the memory is older than the call, copy it, so that it can be put back."""
        storage = tensor.untyped_storage()
        if (constant := self._unwritten.pop(storage.data_ptr(), None)) is not None:
            self._originals.append((storage, storage.clone()))
            self._trace.changes_state |= constant in self._weights

    @contextmanager
    def _restoring_tensors(self) -> Iterator[None]:
        try:
            yield
        finally:
            for storage, original in self._originals:
                storage[: original.nbytes()].copy_(original)

    def _add(self, tensor: torch.Tensor, base: str) -> Traced:
        return self._bind(tensor, self._name(base))

    def _bind(self, tensor: torch.Tensor, name: str) -> Traced:
        traced = self._known[tensor] = Traced(name, tensor.dtype, _layout(tensor))
        self._in_storage.setdefault(tensor.untyped_storage(), {})[tensor.dtype] = traced
        return traced

    def _name(self, base: str) -> str:
        """`add`, then `add_1`, as torch.export names them."""
        name = base
        while name in self._names:
            self._counts[base] += 1
            name = f"{base}_{self._counts[base]}"
        self._names.add(name)
        return name

    def _metadata(self) -> dict[str, str]:
        """Like an export, it lists only frames of `forward` methods, so that both name the same line."""
        modules, lines, frame = [], [], inspect.currentframe()
        while frame and frame is not self._entry:
            code = frame.f_code
            if code is _CALL and (name := self._module_names.get(id(module := frame.f_locals["self"]))) is not None:
                modules.append(f"{name},{name},{type(module).__module__}.{type(module).__qualname__}")
            elif code.co_name == "forward":
                text = linecache.getline(code.co_filename, frame.f_lineno).strip()
                lines.append(f'File "{code.co_filename}", line {frame.f_lineno}, in forward\n    {text}')
            frame = frame.f_back
        return {"nn_module_stack": ";".join(modules[::-1]), "stack_trace": "\n".join(lines[::-1])}


class _Reads(TorchFunctionMode):
    """Tells `seen` of each tensor whose values leave torch, and stops a trace of whole layers under autocast."""

    def __init__(self, seen: Callable[[torch.Tensor], None], steps: list[Step]) -> None:
        super().__init__()
        self._seen, self._steps = seen, steps

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.is_inference_mode_enabled() and (
            torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda")
        ):
            raise _UnderAutocast
        name, count = getattr(function, "__name__", ""), len(self._steps)
        if name in _CONSTRUCTORS:
            given = [*args, *(kwargs or {}).values()]
            if name.startswith("__"):  # A tuple of indices is no list of elements.
                given = list(args[1]) if isinstance(args[1], tuple) else [args[1]]
            for item in leaves([each for each in given if isinstance(each, list | tuple)]):
                if isinstance(item, torch.Tensor) and item.numel() == 1:
                    self._seen(item)
        result = function(*args, **(kwargs or {}))
        # A conversion calls an operator, except where torch has switched modes off, as in `torch.LongTensor([x])`.
        if name in _READERS or (name in _CONVERSIONS and len(self._steps) == count):
            self._seen(args[0])
        return result


def _weights(module: torch.nn.Module) -> Any:
    """The kind and dotted name of each tensor that the module holds. A tied one has its first name."""
    attributes = (
        (f"{prefix}.{name}".lstrip("."), value)
        for prefix, each in module.named_modules()
        for name, value in vars(each).items()
        if isinstance(value, torch.Tensor)
    )
    found = WeakIdKeyDictionary()
    kinds = {"parameter": module.named_parameters(), "buffer": module.named_buffers(), "tensor_constant": attributes}
    for kind, tensors in kinds.items():
        for name, tensor in tensors:
            found.setdefault(tensor, (kind, name))
    return found


def _written(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[torch.Tensor]:
    schema = op._schema  # noqa: SLF001
    named = dict(zip((each.name for each in schema.arguments), args, strict=False)) | kwargs
    names = [each.name for each in schema.arguments if each.is_write] + undeclared_writes(str(op), named)
    return [leaf for name in names for leaf in leaves(named.get(name)) if isinstance(leaf, torch.Tensor)]


def _layout(tensor: torch.Tensor) -> Layout:
    return Layout(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))
