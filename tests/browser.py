"""Headless Chromium, driven through chromedriver's W3C WebDriver endpoint on the loopback interface."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager

import requests

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
DRIVER = shutil.which("chromedriver")
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
KEYS = {"left": "\ue012", "up": "\ue013", "right": "\ue014", "down": "\ue015", "home": "\ue011"}


class Browser:
    def __init__(self, address):
        self.address = address
        self.http = requests.Session()
        self.http.trust_env = False

    def call(self, path, method="POST", **body):
        reply = self.http.request(method, self.address + path, json=body if method == "POST" else None, timeout=120)
        assert reply.ok, reply.text
        return reply.json()["value"]

    def open(self, path, fragment=""):
        self.call("/url", url="about:blank")
        self.call("/url", url=f"{path.as_uri()}#{fragment}")

    def run(self, script, *arguments):
        return self.call("/execute/sync", script=script, args=arguments)

    def text(self, selector):
        return self.run("return document.querySelector(arguments[0]).innerText", selector)

    def _element(self, selector):
        return "/element/" + next(iter(self.call("/element", using="css selector", value=selector).values()))

    def click(self, selector):
        self.call(self._element(selector) + "/click")
        self.call("/execute/async", script="requestAnimationFrame(() => setTimeout(arguments[0]))", args=[])

    def click_at(self, x, y):
        steps = [{"type": "pointerMove", "x": int(x), "y": int(y)}]
        steps += [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self.call("/actions", actions=[{"type": "pointer", "id": "mouse", "actions": steps}])

    def press(self, *keys):
        steps = [{"type": kind, "value": KEYS[key]} for key in keys for kind in ("keyDown", "keyUp")]
        self.call("/actions", actions=[{"type": "key", "id": "keyboard", "actions": steps}])

    def devtools(self, command, **parameters):
        return self.call("/goog/cdp/execute", cmd=command, params=parameters)

    def complaints(self):
        """What the page has logged since the last call: script errors, and anything that its policy blocked."""
        return [entry["message"] for entry in self.call("/se/log", type="browser")]


@contextmanager
def chromium(profile):
    with subprocess.Popen([DRIVER, "--port=0"], stdout=subprocess.PIPE, text=True) as driver:
        try:
            port = next(found[1] for line in driver.stdout if (found := re.search(r"successfully on port (\d+)", line)))
            browser = Browser(f"http://127.0.0.1:{port}/session")
            options = {"binary": CHROMIUM, "args": [*FLAGS, f"--user-data-dir={profile}", "--window-size=1400,900"]}
            wanted = {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "ALL"}}
            browser.address += "/" + browser.call("", capabilities={"alwaysMatch": wanted})["sessionId"]
            try:
                yield browser
            finally:
                browser.call("", "DELETE")
        finally:
            driver.terminate()
