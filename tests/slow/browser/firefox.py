"""Drives the system's Firefox over Marionette, its built-in WebDriver. Playwright drives only a build of its own."""

import json
import shutil
import socket
from contextlib import contextmanager, suppress

from tests.support.stack import Process, free_port, wait_for


class Firefox:
    def __init__(self, connection):
        self._stream = connection.makefile("rwb")
        self._read()
        self.call("NewSession", capabilities={})

    def call(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%b" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._read()
        if error:
            raise LookupError(error["message"])
        return result["value"] if result and "value" in result else result

    def find(self, selector):
        def found():
            with suppress(LookupError):
                return [*self.call("FindElement", using="css selector", value=selector).values()]

        return wait_for(found, what=selector)[0]

    def type(self, selector, text):
        self.call("ElementClear", id=self.find(selector))
        self.call("ElementSendKeys", id=self.find(selector), text=text)

    def click(self, selector):
        self.call("ElementClick", id=self.find(selector))

    def wait_for_text(self, text):
        def is_shown():
            with suppress(LookupError):
                return text in self.call("ExecuteScript", script="return document.body.innerText", args=[])

        wait_for(is_shown, what=text)

    def _read(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))


@contextmanager
def firefox(folder):
    # Its own calls home go to a closed port. Loopback addresses bypass a proxy.
    settings = {"marionette.port": (port := free_port()), "network.proxy.type": 1, "network.trr.mode": 5}
    for scheme in ("http", "ssl"):
        settings |= {f"network.proxy.{scheme}": "127.0.0.1", f"network.proxy.{scheme}_port": free_port()}
    settings |= {"network.proxy.failover_direct": False, "network.proxy.allow_bypass": False}
    (folder / "user.js").write_text(
        "".join(f'user_pref("{name}", {json.dumps(to)});\n' for name, to in settings.items())
    )
    program = (
        shutil.which("firefox-esr") or shutil.which("firefox") or "/Applications/Firefox.app/Contents/MacOS/firefox"
    )
    process = Process([program, "--headless", "--marionette", "--no-remote", "--profile", folder], folder / "log")

    def connect():
        assert process.alive, process.output
        with suppress(OSError):
            return socket.create_connection(("127.0.0.1", port), 60)

    try:
        with wait_for(connect, 90, "Firefox") as connection:
            yield Firefox(connection)
    finally:
        process.kill()
