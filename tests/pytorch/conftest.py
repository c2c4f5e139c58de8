import importlib

import pytest

import needs


@pytest.fixture(scope="session")
def torch():
    return needs.package("torch")


@pytest.fixture(scope="session")
def models(torch):
    needs.package("onnxscript")
    return importlib.import_module("torch_models")
