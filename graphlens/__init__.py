"""Explore neural-network graphs in Jupyter and debug their names. Only the names in `__all__` are public."""

# Names load on first use: that keeps the import instant, and lets a worker import this package
# in an environment that has neither pandas nor a recent Python.
from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api.comparison import Comparison as Comparison
    from .api.comparison import compare as compare
    from .api.diagnosis import Diagnosis as Diagnosis
    from .api.diagnosis import Remedy as Remedy
    from .api.diagnosis import Reproducer as Reproducer
    from .api.diagnosis import diagnose as diagnose
    from .api.model import Model as Model
    from .api.model import Repair as Repair
    from .api.model import load as load
    from .api.model import targets as targets
    from .api.recording import Recording as Recording
    from .api.recording import record as record
    from .api.run import Run as Run
    from .backends.runtime import Runtime as Runtime
    from .backends.runtime import runtimes as runtimes
    from .diagram.diagram import Diagram as Diagram
    from .errors import AmbiguousName as AmbiguousName
    from .errors import GraphLensError as GraphLensError
    from .errors import UnknownName as UnknownName
    from .errors import ValueUnavailable as ValueUnavailable
    from .examples import example as example
    from .graph.records import Tensor as Tensor
    from .naming.lookup import Lookup as Lookup
    from .widgets.explorer import Explorer as Explorer
    from .widgets.explorer import explore as explore
    from .widgets.report import report as report

__version__ = "0.2.0"

_HOMES = {
    "AmbiguousName": "errors",
    "Comparison": "api.comparison",
    "Diagnosis": "api.diagnosis",
    "Diagram": "diagram.diagram",
    "Explorer": "widgets.explorer",
    "GraphLensError": "errors",
    "Lookup": "naming.lookup",
    "Model": "api.model",
    "Recording": "api.recording",
    "Remedy": "api.diagnosis",
    "Repair": "api.model",
    "Reproducer": "api.diagnosis",
    "Run": "api.run",
    "Runtime": "backends.runtime",
    "Tensor": "graph.records",
    "UnknownName": "errors",
    "ValueUnavailable": "errors",
    "compare": "api.comparison",
    "diagnose": "api.diagnosis",
    "example": "examples",
    "explore": "widgets.explorer",
    "load": "api.model",
    "record": "api.recording",
    "report": "widgets.report",
    "runtimes": "backends.runtime",
    "targets": "api.model",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'graphlens' has no attribute {name!r}")
    from .graph.bulk import in_bulk

    with in_bulk():
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
