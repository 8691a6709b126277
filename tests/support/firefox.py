"""The installed Firefox, driven over WebDriver BiDi. Playwright needs commands that its ESR releases lack."""

import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from itertools import count

import pytest
from websockets.sync.client import connect

from support.processes import PATIENCE_SECONDS, wait_until

CONTROL, ENTER = "\ue009", "\ue007"
_PATIENCE_SECONDS = 30
_OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
}
_FIND = """(selector, words) => [...document.querySelectorAll(selector)].find(
    (element) => element.textContent.includes(words) && element.checkVisibility())"""


class FirefoxTab:
    def __init__(self, socket):
        self._socket, self._numbers, self.errors = socket, count(), []
        self._send("session.new", capabilities={"alwaysMatch": {"acceptInsecureCerts": True}})
        self._context = self._send("browsingContext.create", type="tab")["context"]
        self._send("session.subscribe", events=["log.entryAdded"], contexts=[self._context])
        self._send("browsingContext.setViewport", context=self._context, viewport={"width": 1280, "height": 800})

    def goto(self, url):
        self._send("browsingContext.navigate", context=self._context, url=url, wait="complete")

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
        self._act("pointer", [move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}])

    def type(self, text, holding=""):
        keys = [(verb, key) for key in text for verb in ("keyDown", "keyUp")]
        keys = [*(("keyDown", key) for key in holding), *keys, *(("keyUp", key) for key in holding)]
        self._act("key", [{"type": verb, "value": key} for verb, key in keys])

    def _call(self, function, *texts):
        arguments = [{"type": "string", "value": text} for text in texts]
        call = {"functionDeclaration": function, "arguments": arguments, "awaitPromise": False}
        # While the page loads anew there is nowhere to run a script.
        return self._send("script.callFunction", may_fail=True, target={"context": self._context}, **call).get(
            "result", {}
        )

    def _act(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self._send("input.performActions", context=self._context, actions=[source])

    def _send(self, method, may_fail=False, **params):
        self._socket.send(json.dumps({"id": (number := next(self._numbers)), "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(PATIENCE_SECONDS))).get("id") != number:
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert may_fail or message["type"] == "success", message
        return message.get("result", {})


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
    with subprocess.Popen(command, env=os.environ | {"HOME": str(profile)}, **quiet) as process:
        try:
            port = json.loads(wait_until(lambda: address.exists() and address.read_text()))["ws_port"]
            with connect(f"ws://127.0.0.1:{port}/session", proxy=None, open_timeout=PATIENCE_SECONDS) as socket:
                yield (tab := FirefoxTab(socket))
        finally:
            process.terminate()
    assert tab.errors == []
