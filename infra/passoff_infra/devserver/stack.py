"""Starts Redis, a gateway and a worker, and stops them in the opposite order."""

import os
import signal
import socket
import sys
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Self

from passoff.model.settings import Settings
from passoff.worker.debugger import TERMINAL_VARIABLE
from passoff_infra.devserver import data_folder
from passoff_infra.devserver.process import Process
from passoff_infra.devserver.redis_server import find_server, start_redis
from passoff_infra.errors import CommandError

_HOST = "127.0.0.1"
_GATEWAY_ONLY = ("PASSOFF_TOKEN", "PASSOFF_WEBHOOK_SECRET", "PASSOFF_HISTORY")
# -P keeps the current folder off the import path, where an app's own `token.py` or `redis.py` would shadow ours.
_PASSOFF = [sys.executable, "-P", "-m", "passoff_infra"]


class LocalStack:
    """A context manager, entered once a post to `url` would succeed. Port 0 takes any free port.

    Enter it on the main thread: Linux ends the children when the thread that started them ends.
    """

    url: str

    def __init__(self, settings: Settings, functions: Path, port: int = 0) -> None:
        self._data = settings.data.resolve()
        self._patience = settings.grace + 5
        self._functions = functions.resolve()
        self._port = port
        self._cron = settings.cron
        self._history = settings.history or f"sqlite:///{self._data / 'history.db'}"

    def __enter__(self) -> Self:
        server = find_server()
        with ExitStack() as cleanup:
            lock = cleanup.enter_context(data_folder.locked(self._data))
            port = _free_port(self._port)
            ready_file = self._data / "worker.ready"
            ready_file.unlink(missing_ok=True)

            self._redis, redis_url = start_redis(server, self._data / "redis", lock, cleanup)
            env = os.environ | {"PASSOFF_REDIS_URL": redis_url, "PASSOFF_DATA": str(self._data)}
            env["PASSOFF_CRON"] = str(self._cron)
            env["PASSOFF_HISTORY"] = self._history
            for_the_worker = _for_breakpoints() | {"PASSOFF_PUBLIC_URL": f"http://{_HOST}:{port}"}
            options = ["--role", "sole", "--ready-file", str(ready_file)]
            self._worker = Process(
                "The worker",
                [*_PASSOFF, "worker", str(self._functions), *options],
                env=for_the_worker | {name: value for name, value in env.items() if name not in _GATEWAY_ONLY},
                patience=self._patience,
            )
            cleanup.callback(self._worker.stop)
            self._port, self._env = port, env
            self._start_gateway()
            cleanup.callback(lambda: self._gateway.stop())

            self._gateway.wait_until(lambda: _is_ready(port))
            self._worker.wait_until(ready_file.exists)
            self.url = f"http://{_HOST}:{port}"
            data_folder.record_address(self._data, self.url, redis_url, self._history)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def reload(self) -> None:
        self._worker.send(signal.SIGHUP)

    def restart_gateway(self) -> None:
        self._gateway.stop()
        self._start_gateway()
        self._gateway.wait_until(lambda: _is_ready(self._port))

    def check(self) -> None:
        """Raise if one of the processes has ended."""
        for process in (self._redis, self._worker, self._gateway):
            process.check()

    def _start_gateway(self) -> None:
        command = [*_PASSOFF, "gateway", "--host", _HOST, "--port", str(self._port)]
        self._gateway = Process("The gateway", command, env=self._env, patience=self._patience)


def _for_breakpoints() -> dict[str, str]:
    terminal = os.ttyname(0) if os.isatty(0) else f"/proc/{os.getpid()}/fd/0"
    return {"PYTHONBREAKPOINT": "passoff.worker.debugger.set_trace", TERMINAL_VARIABLE: terminal}


def _free_port(wanted: int) -> int:
    try:
        with socket.create_server((_HOST, wanted)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise CommandError(f"Cannot listen on port {wanted}: {reason}. Choose another with --port.") from None


def _is_ready(port: int) -> bool:
    with closing(HTTPConnection(_HOST, port, timeout=2)) as connection:
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
