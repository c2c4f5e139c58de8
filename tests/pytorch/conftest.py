import importlib

import pytest

import graphlens as gl
import needs
from graphlens.execution.pool import WorkerPool


@pytest.fixture(scope="session")
def torch():
    return needs.package("torch")


@pytest.fixture(scope="session")
def models(torch):
    needs.package("onnxscript")
    return importlib.import_module("torch_models")


@pytest.fixture(scope="session")
def load(torch):
    """`gl.load`, with one worker for all models, since each new one imports torch."""
    workers = WorkerPool()

    def load(source, **options):
        model = source if isinstance(source, gl.Model) else gl.load(source, **options)
        model._inner.workers = workers
        return model

    return load
