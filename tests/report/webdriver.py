"""Pages in Firefox and in WebKitGTK, through the WebDriver commands that each one has built in."""

import http.client
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import closing, contextmanager

import pytest

_TIMEOUT_S = 120
_FIREFOX_SETTINGS = {
    "marionette.port": 0,  # It then writes the port that it got to its profile.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
    "browser.newtabpage.enabled": False,
}


class DrivenTab:
    """`send(command, arguments)` takes the names of Firefox's Marionette."""

    def __init__(self, send):
        self.send = send

    def open(self, path):
        self.send("Navigate", {"url": path.as_uri()})
        self.run("window.errors = []; window.onerror = (text) => window.errors.push(text);")

    def run(self, body):
        """Return the result of an async function's body, after the 3D view is drawn in full."""
        script = f"""const done = arguments[0];
            {_SETTLED % body}.then(
                (value) => done(JSON.stringify({{ value }})),
                (error) => done(JSON.stringify({{ error: `${{error}}` }})));"""
        result = json.loads(self.send("ExecuteAsyncScript", {"script": script, "args": []}))
        assert "error" not in result, result
        return result.get("value")

    def act(self, kind, *actions):
        self.send("PerformActions", {"actions": [{"type": kind, "id": kind, "actions": actions}]})

    def click(self, selector):
        x, y = self.run(f"""const element = document.querySelector({json.dumps(selector)});
            element.scrollIntoView({{ block: "center" }});
            const box = element.getBoundingClientRect();
            return [box.x + box.width / 2, box.y + box.height / 2].map(Math.round);""")
        presses = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        self.act("pointer", {"type": "pointerMove", "x": x, "y": y, "duration": 0}, *presses)

    def press(self, key):
        self.act("key", *({"type": kind, "value": key} for kind in ("keyDown", "keyUp")))


_SETTLED = """(async () => {
    do await new Promise((drawn) => window.requestAnimationFrame(drawn));
    while (document.getElementById("viewer").ariaBusy !== "false");
    %s
})()"""


@contextmanager
def _start(*command, **options):
    """Run a program, and end it with its children."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, start_new_session=True, **quiet | options) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def _wait_for(attempt, process):
    deadline = time.monotonic() + _TIMEOUT_S
    while True:
        try:
            return attempt()
        except (OSError, ValueError):
            if process.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def _find(*names):
    if os.name != "posix" or not (found := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip(f"there is no {names[0]} on PATH")
    return found


@contextmanager
def open_firefox(folder):
    program = _find("firefox-esr", "firefox")
    settings = (f"user_pref({json.dumps(list(one))[1:-1]});" for one in _FIREFOX_SETTINGS.items())
    (folder / "user.js").write_text("\n".join(settings))
    options = "--headless", "--marionette", "--no-remote", "--profile", folder
    with _start(program, *options, env=os.environ | {"HOME": str(folder)}) as process:
        port = _wait_for(lambda: int((folder / "MarionetteActivePort").read_text()), process)
        link = socket.create_connection(("127.0.0.1", port), _TIMEOUT_S)
        with link, link.makefile("rwb") as stream:

            def receive():
                digits = itertools.takewhile(bytes.isdigit, iter(lambda: stream.read(1), b""))
                return json.loads(stream.read(int(b"".join(digits))))

            def send(command, arguments):
                message = json.dumps([0, 0, f"WebDriver:{command}", arguments]).encode()
                stream.write(b"%d:%s" % (len(message), message))
                stream.flush()
                _, _, error, result = receive()
                assert error is None, error
                return result.get("value", result)

            receive()
            send("NewSession", {})
            yield DrivenTab(send)


_ROUTES = {
    "Navigate": "url",
    "ExecuteAsyncScript": "execute/async",
    "PerformActions": "actions",
    "SetWindowRect": "window/rect",
}


@contextmanager
def open_webkit(folder):
    driver, display = _find("WebKitWebDriver"), _find("Xvfb")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    screen = "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1280x1024x24"
    with _start(display, *screen, stdout=subprocess.PIPE) as server:
        settings = {"DISPLAY": f":{int(server.stdout.readline())}", "HOME": str(folder)}
        settings["WEBKIT_DISABLE_COMPOSITING_MODE"] = "1"  # There is no GPU.
        with (
            _start(driver, f"--port={port}", env=os.environ | settings) as process,
            closing(http.client.HTTPConnection("127.0.0.1", port, timeout=_TIMEOUT_S)) as link,
        ):

            def post(route, arguments):
                link.request("POST", route, json.dumps(arguments))
                response = link.getresponse()
                value = json.load(response)["value"]
                assert response.status == 200, value
                return value

            _wait_for(link.connect, process)
            session = post("/session", {"capabilities": {}})["sessionId"]
            yield DrivenTab(lambda name, given: post(f"/session/{session}/{_ROUTES[name]}", given))
