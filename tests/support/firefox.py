"""A stock Firefox over WebDriver BiDi, with the few calls of a Playwright page that tests use.

Playwright itself needs commands that Firefox ESR lacks.
"""

import contextlib
import itertools
import json
import re
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

QUIET = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.trr.mode": 5,
    "dom.ipc.processPrelaunch.enabled": False,
    "media.autoplay.default": 0,
}
KEYS = {"Enter": "\ue006", "Escape": "\ue00c", "ArrowUp": "\ue013", "ArrowDown": "\ue015"}


@contextlib.contextmanager
def firefox(program):
    client = pytest.importorskip("websockets.sync.client")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        lines = (f"user_pref({json.dumps(name)}, {json.dumps(v)});\n" for name, v in QUIET.items())
        Path(profile, "user.js").write_text("".join(lines))
        command = [program, "--headless", "--profile", profile, "--remote-debugging-port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                address = next(filter(None, (re.search(r"ws://\S+", n) for n in process.stderr)))[0]
                options = {"proxy": None, "open_timeout": 300, "ping_interval": None}
                with client.connect(f"{address}/session", **options) as connection:
                    yield Firefox(connection)
            finally:
                process.terminate()


class Firefox:
    def __init__(self, connection):
        self._connection, self._numbers = connection, itertools.count()
        self.complaints = []
        self.send("session.new", capabilities={})
        events = ["log.entryAdded", "browsingContext.userPromptOpened"]
        self.send("session.subscribe", events=events)

    def send(self, method, **params):
        number = next(self._numbers)
        self._connection.send(json.dumps({"id": number, "method": method, "params": params}))
        while (message := json.loads(self._connection.recv(300))).get("id") != number:
            if message["params"].get("level", "error") == "error":
                self.complaints.append(message["params"])
        assert message["type"] == "success", message
        return message["result"]


class FirefoxPage:
    def __init__(self, browser, url, viewport=None):
        self._browser = browser
        self._tab = browser.send("browsingContext.create", type="tab")["context"]
        self._send(
            "browsingContext.setViewport", viewport=viewport or {"width": 1280, "height": 720}
        )
        self._send("browsingContext.navigate", url=url, wait="complete")
        self.keyboard = SimpleNamespace(press=lambda key: self._type([key]), type=self._type)
        self.mouse = SimpleNamespace(click=self._click)

    def evaluate(self, expression):
        answer = self._browser.send(
            "script.evaluate",
            expression=f"(async () => JSON.stringify((await ({expression})) ?? null))()",
            target={"context": self._tab},
            awaitPromise=True,
        )
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    def close(self):
        if self._tab:
            self._send("browsingContext.close")
        self._tab = None

    def _type(self, keys):
        strokes = [
            {"type": way, "value": KEYS.get(k, k)} for k in keys for way in ("keyDown", "keyUp")
        ]
        self._act("key", strokes)

    def _click(self, x, y):
        press = [{"type": way, "button": 0} for way in ("pointerDown", "pointerUp")]
        self._act("pointer", [{"type": "pointerMove", "x": round(x), "y": round(y)}, *press])

    def _act(self, kind, actions):
        self._send("input.performActions", actions=[{"type": kind, "id": kind, "actions": actions}])

    def _send(self, method, **params):
        return self._browser.send(method, context=self._tab, **params)
