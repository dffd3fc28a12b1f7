"""The installed Firefox, headless and offline, through WebDriver BiDi. Playwright drives only its own build of it."""

import json
import os
import shutil
import subprocess
import time
from contextlib import closing, contextmanager

import pytest
import websocket

from tests.browser.harness import TIMEOUT


@contextmanager
def firefox(profile):
    """A tab of a Firefox whose files all go in the new folder `profile`."""
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if program is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("This test needs Firefox on PATH (on Debian: apt install firefox-esr).")
    profile.mkdir()
    command = [program, "--headless", "--offline", "--no-remote", "--profile", profile, "--remote-debugging-port=0"]
    with open(profile / "log", "w") as log:
        process = subprocess.Popen(command, env=os.environ | {"HOME": str(profile)}, stdout=log, stderr=log)
    try:
        with closing(websocket.create_connection(_address(process, profile), TIMEOUT, suppress_origin=True)) as socket:
            yield Tab(socket)
    finally:
        process.terminate()
        process.wait(TIMEOUT)


def _address(process, profile):
    deadline = time.monotonic() + TIMEOUT
    while process.poll() is None and time.monotonic() < deadline:
        for line in (profile / "log").read_text().splitlines(keepends=True):
            if line.startswith("WebDriver BiDi listening on") and line.endswith("\n"):
                return f"{line.split()[-1]}/session"
        time.sleep(0.05)
    raise RuntimeError("Firefox did not start:\n" + (profile / "log").read_text())


class Tab:
    """`errors` collects console errors and uncaught exceptions."""

    def __init__(self, socket):
        self._socket, self.errors = socket, []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])
        self.context = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **parameters):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": parameters}))
        while (message := json.loads(self._socket.recv()))["type"] == "event":
            if message["params"].get("level") == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def open(self, url, width, height=800):
        self.send("browsingContext.setViewport", context=self.context, viewport={"width": width, "height": height})
        self.send("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def evaluate(self, expression):
        """The value of some JavaScript, awaited, by way of JSON."""
        source = f"(async () => JSON.stringify(await ({expression}) ?? null))()"
        outcome = self.send("script.evaluate", expression=source, target={"context": self.context}, awaitPromise=True)
        assert outcome["type"] == "success", outcome
        return json.loads(outcome["result"]["value"])

    def until(self, expression):
        """Wait for some JavaScript to be truthy, and return its value."""
        deadline = time.monotonic() + TIMEOUT
        while not (value := self.evaluate(expression)):
            assert time.monotonic() < deadline, f"Never true: {expression}"
            time.sleep(0.1)
        return value

    def click(self, selector):
        self.drag(selector, 0)

    def drag(self, selector, right, down=0):
        """Press the mouse in the middle of an element, and move it by some pixels."""
        node = f"document.querySelector({json.dumps(selector)})"
        box = self.evaluate(f"({node}.scrollIntoView({{block: 'center'}}), {node}.getBoundingClientRect())")
        x, y = round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)
        steps = [
            {"type": "pointerMove", "x": x, "y": y},
            {"type": "pointerDown", "button": 0},
            *({"type": "pointerMove", "x": x + right * k // 4, "y": y + down * k // 4} for k in range(1, 5)),
            {"type": "pointerUp", "button": 0},
        ]
        mouse = {"type": "pointer", "id": "mouse", "actions": steps}
        self.send("input.performActions", context=self.context, actions=[mouse])
