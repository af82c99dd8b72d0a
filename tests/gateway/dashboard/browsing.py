"""A browser, and gateways for it to visit."""

import shutil
from contextlib import ExitStack, contextmanager
from urllib.parse import urljoin

from anyio.from_thread import start_blocking_portal
from playwright.sync_api import expect, sync_playwright

from tests.gateway.story import TOKEN
from tests.support.nats import NatsServer
from wakeline.event_store.bus import Bus
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets
from wakeline.event_store.service import serve_store
from wakeline.gateway.dashboard.access import BrowserAccess
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.server import serve_gateway
from wakeline.launcher.home import Home

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
HOSTILE = '<img src=x onerror="alert(1)"><script>alert(2)</script> [a](javascript:alert(3)) ![b](/b.png) {{ 7*7 }}'


@contextmanager
def chromium():
    path = shutil.which("chromium")
    assert path, "chromium is not on PATH; `make test` installs it"
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=FLAGS) as browser:
        yield browser


class Tab:
    def __init__(self, page):
        self.page = page
        self.errors = []
        page.on("console", self._hear)
        page.on("pageerror", lambda error: self.errors.append(str(error)))

    def _hear(self, message):
        if message.type == "error":
            self.errors.append(f"{message.text} at {message.location['url']}")

    @classmethod
    @contextmanager
    def open(cls, browser, **options):
        with browser.new_context(**{"viewport": {"width": 1360, "height": 860}, **options}) as context:
            context.set_default_timeout(60_000)
            yield cls(context.new_page())

    def sign_in(self, link):
        self.page.goto(link)
        expect(self.page.locator("#connection")).to_have_text("Live")
        return self.page

    def expect_error(self, words):
        """Chromium logs each refused request as an error. This takes one that the test caused off the list."""
        while not any(words in error for error in self.errors):
            self.page.wait_for_event("console")
        self.errors.remove(next(error for error in self.errors if words in error))


def visit(page, path):
    page.goto(urljoin(page.url, path))
    expect(page.locator("#connection")).to_have_text("Live")


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


class Served:
    """Runs in a thread of its own, since Playwright has this one's event loop."""

    def __init__(self, portal, stack, log):
        self.log = log
        self.call = portal.call
        self.within = portal.wrap_async_context_manager
        self._stack = stack
        self.url = self.enter(serve_gateway(Gateway(log), TOKEN))
        self.link = BrowserAccess(TOKEN).link(self.url)

    @classmethod
    @contextmanager
    def start(cls, folder):
        nats = NatsServer(folder / "nats")
        nats.start()
        with start_blocking_portal() as portal, ExitStack() as stack:
            stack.callback(nats.kill)
            bus = stack.enter_context(portal.wrap_async_context_manager(Bus.connect(nats.url)))
            stack.enter_context(portal.wrap_async_context_manager(serve_store(bus, folder / "store")))
            yield cls(portal, stack, Log(bus, Secrets([])))

    def enter(self, context):
        """Keeps an async context open until the test ends."""
        return self._stack.enter_context(self.within(context))

    def append(self, *events, session_id="s1"):
        return self.call(self.log.append, session_id, "test", events)


@contextmanager
def up(world):
    """Gives the sign-in link of a `wakeline up`."""
    process = world.spawn("up", "--port", 0)
    exported = dict(word.split("=") for word in process.stdout.readline().split()[1:])
    try:
        yield BrowserAccess(exported["WAKELINE_TOKEN"]).link(exported["WAKELINE_URL"])
    finally:
        process.terminate()
        print(process.communicate(timeout=60)[1])
        # The cause of a 500 is only in the log.
        for log in Home(world.home).logs.glob("*.log"):
            print(log.read_text())
