import os

import pytest
from playwright.sync_api import expect

from tests.browser import harness

expect.set_options(timeout=harness.TIMEOUT * 1000)


@pytest.fixture(scope="session")
def browser():
    if harness.find_chromium() is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("The browser tests need Chromium or Chrome on PATH (on Debian: apt install chromium).")
    with harness.chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def server(browser):
    with harness.serve() as server:
        yield server


@pytest.fixture(scope="session")
def shared_lab(server, browser):
    with harness.Lab(server, browser) as lab:
        yield lab


@pytest.fixture
def lab(shared_lab):
    """A JupyterLab tab with no notebook open, in an empty folder. A console error fails the test."""
    yield shared_lab
    errors = [*shared_lab.errors]
    shared_lab.clear()
    assert errors == []
