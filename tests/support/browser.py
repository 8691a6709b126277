"""The web page in a real browser, served over a real socket."""

import os
import re
import shutil
import socket
import threading
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from support.processes import wait_until

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# The address bar's pop-ups cost each new window a second. The rest are from Playwright's list, which this one replaces.
_FEATURES_OFF = (
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,"
    "AimEnabled,AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsFirstBalancedModeAutoEnable,"
    "HttpsUpgrades,LensOverlay,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch"
)
_PATIENCE_MILLISECONDS = 60_000
_KEEP_ALIVE_SECONDS = 600  # so that no connection is closed just as the next poll uses it
# The page polls what it shows, so a request for a record may cross the one that forgets it.
_CROSSED_POLL = re.compile(r"404 GET .*/ui/data/")


@contextmanager
def chromium():
    found = os.environ.get("TREERING_TEST_BROWSER") or next(filter(None, map(shutil.which, _NAMES)), None)
    if not found:
        pytest.skip("No browser: install Chromium, or name one in TREERING_TEST_BROWSER.")
    expect.set_options(timeout=_PATIENCE_MILLISECONDS)
    options = {"executable_path": found, "args": [*_OFFLINE, _FEATURES_OFF]}
    with sync_playwright() as playwright, playwright.chromium.launch(**options) as browser:
        yield browser


@contextmanager
def listening(service):
    """Gives the address at which the service's application answers."""
    options = {"lifespan": "off", "log_config": None, "loop": "asyncio", "timeout_keep_alive": _KEEP_ALIVE_SECONDS}
    server = uvicorn.Server(uvicorn.Config(service.http.app, **options))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_until(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


class Tab:
    def __init__(self, page, origin, project):
        self.page, self.origin, self.project = page, origin, project
        self.find = page.locator
        self.panel = page.locator(".panel")
        self.errors, self.requests = [], []
        self.allowed_status = None  # of the refusals that a test provokes
        page.set_default_timeout(_PATIENCE_MILLISECONDS)
        page.on("console", self._note_message)
        page.on("response", self._note_response)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("request", lambda request: self.requests.append(request.url))

    def open(self, view, **fields):
        self.page.goto(f"{self.origin}/ui#/{view}?{urlencode({'project': self.project, **fields})}")
        expect(self.find(f".view.{view}")).to_be_visible()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def click(self, name):
        self.page.get_by_role("button", name=name).last.click()

    def _note_message(self, message):
        # The browser also logs each request that failed or was cut off, without saying which. Responses do say.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.errors.append(message.text)

    def _note_response(self, response):
        line = f"{response.status} {response.request.method} {response.url}"
        if response.status >= 400 and response.status != self.allowed_status and not _CROSSED_POLL.match(line):
            self.errors.append(line)


@contextmanager
def opened(browser, origin, project, **options):
    """Whatever a test does, the page must log no error, be refused nothing, and ask no other origin."""
    with browser.new_context(viewport={"width": 1280, "height": 800}, reduced_motion="reduce", **options) as context:
        tab = Tab(context.new_page(), origin, project)
        yield tab
    assert tab.errors == [], tab.errors
    assert [url for url in tab.requests if not url.startswith(f"{origin}/")] == []
