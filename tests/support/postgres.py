"""A PostgreSQL server on loopback, in a temporary folder."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from tests.support.stack import free_port, wait_for


@contextmanager
def postgres():
    """Yields the server's URL."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    assert initdb, "PostgreSQL is missing. Run: infra/install-missing.sh postgresql"
    port = free_port()
    url = f"postgresql://test@127.0.0.1:{port}/postgres"
    with tempfile.TemporaryDirectory(prefix="passoff-postgres-") as folder, tempfile.TemporaryFile() as log:
        options = {"cwd": folder, "stdout": log, "stderr": log}
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"

        def output():
            log.seek(0)
            return log.read().decode(errors="replace")

        def answers():
            assert server.poll() is None, output()
            with suppress(psycopg.OperationalError), psycopg.connect(url):
                return True

        setup = ["--username=test", "--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8"]
        assert subprocess.run([initdb, *setup, folder], **options).returncode == 0, output()
        place = ["-D", folder, "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        server = subprocess.Popen([Path(initdb).resolve().with_name("postgres"), *place, "-F"], **options)
        try:
            wait_for(answers, what="PostgreSQL")
            yield url
        finally:
            server.send_signal(signal.SIGQUIT)
            server.wait()
