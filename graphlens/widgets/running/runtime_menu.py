"""The choices of the menu beside the Run button."""

from __future__ import annotations

from ...backends.runtime import Python, Runtime, RuntimeLike, backends_for, engine_for
from ...model import LoadedModel


class RuntimeMenu:
    """The runtime that the user asked for, or the default one, and then the others that are installed."""

    def __init__(self, model: LoadedModel, runtime: RuntimeLike, python: Python) -> None:
        self.choices: dict[Runtime, str] = {}
        self.place = 0
        self._profiling = {backend.name for backend in backends_for(model.format) if backend.profiler}
        if not (backends := backends_for(model.format)):
            return
        first = engine_for(model.format, model.network.label, runtime, python)
        for backend in backends:
            interpreter = first.python if backend is first.backend else None
            if backend is first.backend or backend.is_installed:
                self.choices[Runtime(backend.name, python=interpreter)] = backend.name
                for label, options in backend.presets:
                    self.choices[Runtime(backend.name, python=interpreter, **options)] = f"{backend.name}, {label}"
        given = Runtime(
            first.backend.name, python=first.python, **(runtime.options if isinstance(runtime, Runtime) else {})
        )
        self.choices.setdefault(given, f"{given.name}, {first.settings}")
        self.place = list(self.choices).index(given)

    @property
    def chosen(self) -> Runtime | None:
        return list(self.choices)[self.place] if self.choices else None

    @property
    def can_profile(self) -> bool:
        return self.chosen is not None and self.chosen.name in self._profiling

    def choose(self, place: int) -> None:
        self.place = place
