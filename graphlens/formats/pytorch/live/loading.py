"""Choosing how a module becomes a program: by torch.export, or else by a trace, for one call or for many."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch

from ....errors import GraphLensError
from ....files.content import Content
from ....files.scratch import ScratchFolder
from ..archive import Archive
from ..calls import GUARD
from ..document import PyTorchDocument
from ..nesting import Path
from ..signature import Interface
from . import export, writing
from .arguments import Arguments
from .custom_operators import defining_module, is_local
from .trace import Trace, are_close, is_replayable
from .tracer import trace

_KEPT_PER_MODULE = 2  # Each holds a copy of the weights on disk.


class _Saved(NamedTuple):
    """A program on disk. It holds nothing of its module."""

    archive: Archive
    interface: Interface


_kept: WeakKeyDictionary[Any, dict[Any, _Saved]] = WeakKeyDictionary()
"""Each module's latest programs, by what the module did when they were made."""


def program_document(program: Any, label: str) -> PyTorchDocument:
    """The document of an ExportedProgram."""
    return PyTorchDocument(_exported_archive(program, label), imports=_imports(export.operators(program)))


def module_documents(module: Any, samples: Sequence[Any], label: str) -> Iterator[PyTorchDocument]:
    """A document for each sample. Samples that one program serves get the same one."""
    loader = _Loader(module, label)
    calls = [Arguments.of(module, sample, label) for sample in samples]
    by_sizes: dict[Any, PyTorchDocument] = {}
    by_trace: dict[Any, PyTorchDocument] = {}
    tried = set[tuple[Path, ...]]()
    for call in calls:
        paths = tuple(path for path, _ in call.leaves)
        if (call.structure, call.shapes) in by_sizes:
            yield by_sizes[call.structure, call.shapes]
        elif paths in tried:  # An export would serve this sample alone, and takes far longer than a trace.
            later = loader.trace(call)
            if (key := (call.structure, writing.digest(later, with_weights=False))) not in by_trace:
                base = next((each.archive for each in by_trace.values()), None)
                by_trace[key] = _document(loader.saved_trace(later, call, base), call)
            yield by_trace[key]
        else:
            tried.add(paths)
            alike = {other.shapes: other for other in reversed(calls) if other.structure == call.structure}
            saved, found = loader.load(call, [other for other in alike.values() if other is not call])
            document = _document(saved, call)
            if saved.interface.is_traced and found:
                by_trace[call.structure, writing.digest(found, with_weights=False)] = document
            else:
                by_sizes |= {(call.structure, shapes): document for shapes in saved.interface.sizes or [call.shapes]}
            yield document


def try_calling(module: Any, sample: Any, label: str) -> None:
    """Raises GraphLensError if the module fails on the sample. Neither of them is changed."""
    _Loader(module, label).trace(Arguments.of(module, sample, label))


class _Loader:
    def __init__(self, module: Any, label: str) -> None:
        self._module, self._label = module, label

    def load(self, call: Arguments, others: list[Arguments]) -> tuple[_Saved, Trace | None]:
        """A program for `call` and for as many of the `others` as can share it, and the trace of `call`.

        Anything can change what a module does: a weight, an attribute, a global, its code. So the module is called,
        which is quick beside an export, and an earlier program is taken only if the call did exactly the same.
        """
        traces, key = list[Trace](), None
        with suppress(Exception):  # torch.export may still take it, as it does `while_loop`.
            for each in (call, *others):
                traces.append(self.trace(each))
            digests = (writing.digest(each, with_weights=each is traces[0]) for each in traces)
            if not any(each.omits_branches for each in traces):
                key = call.structure, *digests, *map(_code, self._module.modules())
        kept = _kept.setdefault(self._module, {}) if key and self._module.__hash__ else {}
        saved = kept.pop(key, None) or self._new(call, list(zip((call, *others), traces, strict=False)))
        kept[key] = saved
        for oldest in list(kept)[:-_KEPT_PER_MODULE]:
            del kept[oldest]
        return saved, next(iter(traces), None)

    def trace(self, call: Arguments) -> Trace:
        try:
            with export.quietly():
                return trace(self._module, call)
        except Exception as error:  # The module's own code runs here, and may raise anything.
            raise GraphLensError(f"{self._label}: fails on these inputs: {export.reason(error)}") from error

    def saved_trace(self, found: Trace, call: Arguments, base: Archive | None = None) -> _Saved:
        """`base` is an earlier trace, whose copy of the weights this one shares."""
        scratch = ScratchFolder()
        try:
            writing.write(found, path := scratch.path / "model.pt2", with_weights=base is None)
            if not is_replayable(found, call):
                raise ValueError("its operators alone give other results, so code outside torch must write to tensors")
        except (ValueError, RuntimeError) as error:
            raise GraphLensError(f"{self._label}: can be neither exported nor traced: {error}.") from error
        imports = _imports({step.op for step in found.steps if step.op is not GUARD})
        interface = Interface([path for path, _ in found.results], imports, is_traced=True)
        return _Saved(Archive(Content(path, self._label), scratch=scratch, base=base), interface)

    def _new(self, call: Arguments, traces: list[tuple[Arguments, Trace]]) -> _Saved:
        if len(traces) > 1 and not any(found.changes_state for _, found in traces):
            with suppress(Exception):
                if saved := self._dynamic(traces):
                    return saved
        found = traces[0][1] if traces else None
        try:
            program, paths = export.export(self._module, call)
        except Exception:  # Whatever the reason, a trace may do, and else gives the module's own error.
            return self.saved_trace(found or self.trace(call), call)
        # An export can succeed and yet be wrong, as when the module asks whether it is being exported.
        if found and not (_can_run(program) and (found.changes_state or _gives(program, call, found))):
            with suppress(GraphLensError):
                return self.saved_trace(found, call)
        return self._saved_export(program, paths)

    def _dynamic(self, traces: list[tuple[Arguments, Trace]]) -> _Saved | None:
        """A program whose axes are dynamic where the calls differ, for the sizes at which it gives eager's results."""
        calls = [call for call, _ in traces]
        by_tensor = zip(*(call.shapes for call in calls), strict=True)
        dynamic = [[axis for axis, sizes in enumerate(zip(*shapes)) if len(set(sizes)) > 1] for shapes in by_tensor]  # noqa: B905

        def is_generic(call: Arguments) -> bool:
            """torch fixes an axis whose example has size 0 or 1."""
            return all(shape[axis] > 1 for shape, axes in zip(call.shapes, dynamic, strict=True) for axis in axes)

        example = next(filter(is_generic, calls), calls[0])

        def served(program: Any) -> list[Any]:
            return [call.shapes for call, found in traces if _gives(program, call, found)]

        program, paths = export.export(self._module, example, dynamic)
        if len(sizes := served(program)) < 2:
            sizes = served(program := export.export_strictly(self._module, example, dynamic))
        if calls[0].shapes not in sizes or not _can_run(program):
            return None
        saved = self._saved_export(program, paths)
        return _Saved(saved.archive, replace(saved.interface, sizes=tuple(sizes)))

    def _saved_export(self, program: Any, paths: list[Path]) -> _Saved:
        return _Saved(_exported_archive(program, self._label), Interface(paths, _imports(export.operators(program))))


def _document(saved: _Saved, call: Arguments) -> PyTorchDocument:
    return PyTorchDocument(saved.archive, replace(saved.interface, arguments=call.leaves))


def _can_run(program: Any) -> bool:
    """Whether a worker can find all its operators. `vmap`, for one, leaves calls of torch's Python functions."""
    return not any(is_local(op) or op.__module__.startswith("torch._functorch") for op in export.operators(program))


def _gives(program: Any, call: Arguments, found: Trace) -> bool:
    with suppress(Exception):
        return are_close(export.call(program, call), [value for _, value in found.results])
    return False


def _exported_archive(program: Any, label: str) -> Archive:
    scratch = ScratchFolder()
    export.save(program, path := scratch.path / "model.pt2", label)
    return Archive(Content(path, label), scratch=scratch)


def _imports(operators: set[Any]) -> tuple[str, ...]:
    return tuple(sorted(set(filter(None, map(defining_module, operators)))))


def _code(module: torch.nn.Module) -> Any:
    """An export may take a branch that a plain call does not, so a change of the code counts too."""
    return getattr(module.forward, "__code__", None)
