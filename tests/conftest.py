from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

PASSED = "graphlens/passed"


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
