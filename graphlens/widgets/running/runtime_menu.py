"""The choices of the menu beside the Run button."""

from __future__ import annotations

from ...backends.runtime import Python, Runtime, RuntimeLike, backends_for, engine_for, is_described
from ...model import LoadedModel
from ...values.run import RunValues


class RuntimeMenu:
    """The installed runtimes. It starts at the one that the user asked for, or else at the one that made `run`."""

    def __init__(self, model: LoadedModel, runtime: RuntimeLike, python: Python, run: RunValues | None = None) -> None:
        is_open = runtime is None and python is None
        self.choices: dict[Runtime, str] = {}
        self.place = 0
        self._profiling = {backend.name for backend in backends_for(model.format) if backend.profiler}
        if not (backends := backends_for(model.format)):
            return
        if run and is_open:
            runtime = run.store.made_by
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
        if run and is_open and runtime is None:
            named = (place for place, choice in enumerate(self.choices) if is_described(choice, run.store.runtime))
            self.place = next(named, self.place)

    @property
    def chosen(self) -> Runtime | None:
        return list(self.choices)[self.place] if self.choices else None

    @property
    def can_profile(self) -> bool:
        return self.chosen is not None and self.chosen.name in self._profiling

    def made(self, run: RunValues) -> bool:
        """Return whether the chosen runtime is known to have made this run."""
        return self.chosen is not None and run.store.made_by == self.chosen

    def choose(self, place: int) -> None:
        self.place = place
