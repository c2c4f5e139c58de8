import dataclasses

import pytest
from hypothesis import HealthCheck, settings

from graphlens.backends.registry import BACKENDS

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

PASSED = "graphlens/passed"


@pytest.fixture(autouse=True, scope="module")
def warm_workers(request):
    """Starting a worker for each tiny model would take most of the suite's time, so models share them.

    A module whose tests look at processes imports psutil, and gets the real arrangement.
    """
    with pytest.MonkeyPatch.context() as patch:
        for name, backend in () if hasattr(request.module, "psutil") else BACKENDS.items():
            patch.setitem(BACKENDS, name, dataclasses.replace(backend, shares_workers=True))
        yield


def pytest_addoption(parser):
    parser.addoption("--not-passed", action="store_true", help="leave out the tests that passed in the last run")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--not-passed"):
        passed = set(config.cache.get(PASSED, ()))
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in passed])
        items[:] = [item for item in items if item.nodeid not in passed]


def pytest_terminal_summary(terminalreporter, config):
    is_worker = hasattr(config, "workerinput")
    if hasattr(config, "cache") and not is_worker and not config.getoption("--not-passed"):
        config.cache.set(PASSED, [report.nodeid for report in terminalreporter.stats.get("passed", ())])
