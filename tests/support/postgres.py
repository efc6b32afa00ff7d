"""A PostgreSQL server on loopback, in a temporary folder."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from tests.support.stack import free_port, wait_for


class Postgres:
    def __init__(self, socket_folder=""):
        """A socket is for a container, which cannot reach this machine's loopback."""
        self._socket_folder = socket_folder

    def __enter__(self):
        initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        assert initdb, "PostgreSQL is missing. Run: infra/install-missing.sh postgresql"
        port, self.folder = free_port(), tempfile.mkdtemp(prefix="passoff-postgres-")
        self.port = port
        self.url, self._log = f"postgresql://test@127.0.0.1:{port}/postgres", tempfile.TemporaryFile()
        self._options = {"cwd": self.folder, "stdout": self._log, "stderr": self._log}
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(self.folder, "nobody")
            self._options["user"] = "nobody"
        setup = ["--username=test", "--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8"]
        assert subprocess.run([initdb, *setup, self.folder], **self._options).returncode == 0, self._output()
        place = ["-D", self.folder, "-h", "127.0.0.1", "-p", str(port), "-k", self._socket_folder]
        self._command = [Path(initdb).resolve().with_name("postgres"), *place, "-F"]
        self.start()
        return self

    def __exit__(self, *_):
        self._server.send_signal(signal.SIGQUIT)
        self._server.wait()
        self._log.close()
        shutil.rmtree(self.folder)

    def start(self):
        self._server = subprocess.Popen(self._command, **self._options)
        wait_for(self._answers, what="PostgreSQL")

    def kill(self):
        self._server.send_signal(signal.SIGSTOP)
        children = psutil.Process(self._server.pid).children()
        for process in (*children, self._server):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._server.wait()
        wait_for(lambda: not any(map(_is_running, children)))

    def new_database(self):
        """Returns its URL."""
        name = f"db{os.urandom(4).hex()}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url.removesuffix("postgres") + name

    def _output(self):
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def _answers(self):
        assert self._server.poll() is None, self._output()
        with suppress(psycopg.OperationalError), psycopg.connect(self.url):
            return True


def _is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@contextmanager
def postgres():
    """Yields the server's URL."""
    with Postgres() as server:
        yield server.url
