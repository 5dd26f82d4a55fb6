"""What all pytest folders share."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--skipped-status", type=int, help="exit with this status if every test was skipped")


def pytest_sessionfinish(session, exitstatus):
    status = session.config.getoption("--skipped-status")
    outcomes = session.config.pluginmanager.get_plugin("terminalreporter").stats
    clean = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    if status is not None and clean and "skipped" in outcomes and "passed" not in outcomes:
        session.exitstatus = status
