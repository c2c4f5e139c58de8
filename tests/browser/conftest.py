from functools import partial

import pytest
from playwright.sync_api import sync_playwright

from lab import CHROMIUM_FLAGS, Server, open_notebook
from needs import program


@pytest.fixture(scope="package")
def browser():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


@pytest.fixture(scope="package")
def server(browser, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("lab"))
    yield server
    server.stop()


@pytest.fixture
def lab(server, browser):
    """Opens a notebook with these cells and runs them."""
    return partial(open_notebook, server, browser)
