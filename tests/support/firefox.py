"""The installed Firefox, driven over WebDriver BiDi. Playwright needs commands that its ESR releases lack."""

import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from itertools import count

import pytest
from websockets.sync.client import connect

from support.processes import wait_until

CONTROL, ENTER = "\ue009", "\ue007"
_PATIENCE_SECONDS = 120
_OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
}
_FIND = """(selector, words) => [...document.querySelectorAll(selector)].find(
    (element) => element.textContent.includes(words) && element.checkVisibility())"""
_CLICK_LATER = "(selector) => void setTimeout(() => document.querySelector(selector).click())"


class _StaleElementError(Exception):
    """The page has been redrawn since the element was found."""


class FirefoxTab:
    def __init__(self, socket):
        self._socket, self._numbers, self.errors = socket, count(), []
        self._loads = 0
        self._send("session.new", capabilities={"alwaysMatch": {"acceptInsecureCerts": True}})
        self._context = self._send("browsingContext.create", type="tab")["context"]
        self._send("session.subscribe", events=["log.entryAdded", "browsingContext.load"], contexts=[self._context])
        self._send("browsingContext.setViewport", context=self._context, viewport={"width": 1280, "height": 800})

    def goto(self, url):
        with self._loading():
            self._send("browsingContext.navigate", context=self._context, url=url, wait="none")

    def find(self, selector, words=""):
        """Waits for a visible element that holds the words."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (element := self._call(_FIND, selector, words).get("sharedId")):
            assert time.monotonic() < deadline, (selector, words, self._call("() => document.body.innerText"))
            time.sleep(0.05)
        return element

    def click(self, selector, words=""):
        origin = {"type": "element", "element": {"sharedId": self.find(selector, words)}}
        move = {"type": "pointerMove", "x": 0, "y": 0, "origin": origin}
        try:
            self._act("pointer", [move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}])
        except _StaleElementError:
            self.click(selector, words)

    def click_and_reload(self, selector):
        """Clicks what reloads the page. A command that the reload overtakes may get no reply, so none is left open."""
        self.find(selector)
        with self._loading():
            self._call(_CLICK_LATER, selector)

    def type(self, text, holding=""):
        keys = [(verb, key) for key in text for verb in ("keyDown", "keyUp")]
        keys = [*(("keyDown", key) for key in holding), *keys, *(("keyUp", key) for key in holding)]
        self._act("key", [{"type": verb, "value": key} for verb, key in keys])

    def _call(self, function, *texts):
        arguments = [{"type": "string", "value": text} for text in texts]
        call = {"functionDeclaration": function, "arguments": arguments, "awaitPromise": False}
        return self._send("script.callFunction", target={"context": self._context}, **call)["result"]

    @contextmanager
    def _loading(self):
        before = self._loads
        yield
        while self._loads == before:
            self._receive()

    def _act(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self._send("input.performActions", context=self._context, actions=[source])

    def _send(self, method, **params):
        self._socket.send(json.dumps({"id": (number := next(self._numbers)), "method": method, "params": params}))
        while (message := self._receive()).get("id") != number:
            pass
        if message.get("error") in ("no such element", "no such node"):
            raise _StaleElementError
        assert message["type"] == "success", message
        return message["result"]

    def _receive(self):
        message = json.loads(self._socket.recv(_PATIENCE_SECONDS))
        if message.get("method") == "browsingContext.load":
            self._loads += message["params"]["url"] != "about:blank"
        elif message.get("method") == "log.entryAdded" and message["params"]["level"] == "error":
            self.errors.append(message["params"]["text"])
        return message


@contextmanager
def firefox(profile):
    """Gives a tab. Whatever a test does, the page must log no error."""
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not installed.")
    profile.mkdir()
    (profile / "user.js").write_text("".join(f'user_pref("{k}", {json.dumps(v)});\n' for k, v in _OFFLINE.items()))
    address = profile / "WebDriverBiDiServer.json"
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0", "about:blank"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | {"HOME": str(profile)}, process_group=0, **quiet) as process:
        try:
            wait_until(lambda: process.poll() is not None or (address.exists() and address.read_text()))
            url = f"ws://127.0.0.1:{json.loads(address.read_text())['ws_port']}/session"
            with connect(url, proxy=None, open_timeout=_PATIENCE_SECONDS, ping_interval=None) as socket:
                yield (tab := FirefoxTab(socket))
        finally:
            os.killpg(process.pid, signal.SIGKILL)  # an orderly exit takes seconds, and has no limit
    assert tab.errors == []
