"""One Chromium for all the tests of a module. Each test gets its own signed-in page, and fails on a console error."""

import pytest
from playwright.sync_api import expect

from tests.gateway.dashboard.browsing import Served, Tab, chromium, up

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    # Not for the whole session: while Playwright is open it holds this thread's event loop, and async tests need that.
    with chromium() as browser:
        yield browser


@pytest.fixture
def tab(browser):
    with Tab.open(browser) as tab:
        yield tab
    assert tab.errors == []


@pytest.fixture
def served(tmp_path):
    """A gateway on a real store, with no worker. The test appends the events."""
    with Served.start(tmp_path) as served:
        yield served


@pytest.fixture
def page(tab, served):
    """Signed in to `served`."""
    return tab.sign_in(served.link)


@pytest.fixture
def live(world, tab):
    """A page signed in to a real `wakeline up`. Use `world.spawn` and `world.call` beside it, and not `world.cli`."""
    world.project()
    with up(world) as link:
        yield tab.sign_in(link)
        tab.page.close()
