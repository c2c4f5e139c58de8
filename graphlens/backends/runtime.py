"""A user's choice of a runtime and its options, and the engine that it stands for."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Set
from types import MappingProxyType
from typing import Any

import msgspec
import pandas as pd

from ..errors import Advice, GraphLensError
from ..execution.backend import Backend
from ..execution.capture import Engine
from ..formats.base import Format
from ..graph.tables import frame
from ..graph.text import listed
from .registry import BACKENDS

Python = str | os.PathLike[str] | None

_SEE_TABLE = Advice("gl.runtimes() describes them.", shell="graphlens runtimes describes them.")


class Runtime:
    """A runtime with its options, such as `Runtime("onnxruntime", optimize="all")`. It never changes.

    `python` is the interpreter of the environment that has the runtime. `gl.runtimes()` lists the names and options.
    """

    __slots__ = ("_name", "_options", "_python")

    def __init__(self, name: str, *, python: Python = None, **options: Any) -> None:
        if not isinstance(name, str) or name not in BACKENDS:
            raise GraphLensError(f"There is no runtime {name!r}, only {listed(BACKENDS, len(BACKENDS))}.", _SEE_TABLE)
        self._name, self._python = name, None if python is None else os.fspath(python)
        self._options = _checked_options(BACKENDS[name], options)

    @property
    def name(self) -> str:
        return self._name

    @property
    def python(self) -> str | None:
        return self._python

    @property
    def options(self) -> Mapping[str, Any]:
        """Every option's value, the defaults included."""
        return MappingProxyType(dataclasses.asdict(self._options) if self._options else {})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Runtime) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        python = f"python={self.python!r}" if self.python else ""
        return f"Runtime({', '.join(filter(None, [repr(self.name), python, _settings(self)]))})"


RuntimeLike = Runtime | str | None


def runtimes() -> pd.DataFrame:
    """The runtimes that can run a model, with their formats, their version here and their options' defaults."""
    rows = ((b.name, b.formats, b.version, dict(Runtime(b.name).options)) for b in BACKENDS.values())
    return frame(rows, "runtime", runtime=object, formats=object, version=object, options=object)


def with_options(runtime: Runtime, **options: Any) -> Runtime:
    return Runtime(runtime.name, python=runtime.python, **{**runtime.options, **options})


def runtime_of(engine: Engine) -> Runtime:
    """The choice that gives this engine, with nothing left to a default."""
    options = dataclasses.asdict(engine.options) if engine.options else {}
    return Runtime(engine.backend.name, python=engine.python, **options)


def profiling(runtime: Runtime | None) -> Runtime | None:
    """The runtime if it has a profiler, and otherwise None, which stands for the default one."""
    return runtime if runtime and BACKENDS[runtime.name].profiler else None


def is_described(runtime: Runtime, description: str) -> bool:
    """Whether a saved run's `description`, such as "OpenVINO 2026.1", fits this runtime and its options."""
    name, _, settings = description.removesuffix(")").partition(" (")
    names = runtime.name, BACKENDS[runtime.name].title
    return name.casefold().startswith(tuple(f"{each.casefold()} " for each in names)) and settings == _settings(runtime)


def as_deployed(runtime: Runtime) -> Runtime:
    """The runtime as a user's own program gets it: an option that was left alone takes the runtime's own default."""
    defaults, own = Runtime(runtime.name).options, BACKENDS[runtime.name].own_defaults
    try:
        return with_options(runtime, **{name: own[name] for name in own if runtime.options[name] == defaults[name]})
    except GraphLensError:  # Another option rules it out, as strict rounding does an optimiser.
        return runtime


def backends_for(format: Format) -> list[Backend]:
    """The preferred one first."""
    return [backend for backend in BACKENDS.values() if format.name in backend.formats]


def engine_for(format: Format, label: str, runtime: RuntimeLike, python: Python = None) -> Engine:
    """The runtime that was asked for or, with none, the format's best one that is installed."""
    if not isinstance(runtime, Runtime | str | None):
        raise TypeError(f"runtime is a name or a gl.Runtime, not {type(runtime).__name__}.")
    usable = backends_for(format)
    if not usable:
        raise GraphLensError(f"{label}: graphlens reads {format.title} models, but has no runtime for them.")
    if runtime is None:
        stand_ins = (backend for backend in usable if backend.as_default and backend.is_installed)
        backend = usable[0] if python is not None or usable[0].is_installed else next(stand_ins, usable[0])
        runtime = backend.name
    runtime = Runtime(runtime) if isinstance(runtime, str) else runtime
    backend = BACKENDS[runtime.name]
    if backend not in usable:
        names = listed(each.name for each in usable)
        raise GraphLensError(f"{label}: {backend.name} does not run {format.title} models. Choose from {names}.")
    interpreters = {os.fspath(each) for each in (python, runtime.python) if each is not None}
    if len(interpreters) > 1:
        raise GraphLensError(f"{label}: the runtime names another interpreter than python= does. Give one of them.")
    options = _checked_options(backend, runtime.options)
    notes = (backend.as_default,) if backend.as_default and not interpreters and not usable[0].is_installed else ()
    return Engine(backend, options, next(iter(interpreters), None), _settings(runtime), notes)


def _settings(runtime: Runtime) -> str:
    defaults = Runtime(runtime.name).options
    return ", ".join(f"{name}={value!r}" for name, value in runtime.options.items() if value != defaults[name])


def _checked_options(backend: Backend, given: Mapping[str, Any]) -> Any:
    """An instance of the backend's options. Text is read as the option's type, so that a shell can give any."""
    defaults = {field.name: field.default for field in dataclasses.fields(backend.options)} if backend.options else {}
    if unknown := [name for name in given if name not in defaults]:
        raise GraphLensError(
            f"{backend.name} has no option {unknown[0]!r}. Its options are: {listed(defaults) or 'none'}."
        )
    values = dict(given)
    for name, value in given.items():
        if isinstance(defaults[name], tuple):  # One item stands for a list of one.
            values[name] = (
                [value] if isinstance(value, str | os.PathLike) else sorted(value) if isinstance(value, Set) else value
            )
    try:
        for name in values.keys() & backend.path_options:  # The worker is in another folder.
            values[name] = [os.path.abspath(os.path.expanduser(path)) for path in values[name]]
        return backend.options and msgspec.convert(values, backend.options, strict=False)
    except (msgspec.ValidationError, TypeError) as error:
        raise GraphLensError(f"{backend.name}: {_wrong_option(backend, error)}.") from error


def _wrong_option(backend: Backend, error: Exception) -> str:
    problem, _, path = str(error).partition(" - at `$.")
    name = path.rstrip("`").partition("[")[0]
    types = {field.name: field.type for field in dataclasses.fields(backend.options)} if backend.options else {}
    return f"{name} takes {types[name]} ({problem})" if name in types else problem
