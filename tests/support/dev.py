"""The `passoff` command, run as a user runs it."""

import os
import re
import subprocess
import sys
from contextlib import suppress

import httpx
import psutil

from tests.support.stack import wait_for

PASSOFF = (sys.executable, "-m", "passoff_infra")
ENV = {name: value for name, value in os.environ.items() if not name.startswith(("PASSOFF_", "PYTHONPATH"))}


def passoff(folder, *arguments, command=PASSOFF, **env):
    return subprocess.run([*command, *arguments], cwd=folder, env=ENV | env, capture_output=True, text=True, timeout=60)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Dev:
    def __init__(self, folder, flags, log, command=PASSOFF, stdin=None):
        self.log = log
        self.http = httpx.Client(trust_env=False, timeout=60)
        with log.open("w") as output:
            streams = {"stdin": stdin, "stdout": output, "stderr": output}
            self.process = psutil.Popen([*command, "dev", "--port", "0", *flags], cwd=folder, env=ENV, **streams)

    def wait_until_ready(self):
        def printed_url():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"Passoff is ready at (\S+)\n", self.log.read_text())

        self.http.base_url = self.url = wait_for(printed_url, timeout=60)[1]

    def run(self, function, **form):
        """Post a job, and return its checkup once it has ended."""
        reply = self.http.post(f"/f/{function}", data=form, headers={"Prefer": "wait=30"})
        assert reply.status_code == 200, reply.text
        return reply.json()

    def checkup(self, job_id):
        return self.http.get(f"/checkup/{job_id}").raise_for_status().json()

    def close(self):
        self.http.close()
        if self.process.poll() is None:
            self.process.terminate()
            self.process.wait(60)
        # pytest shows this only when the test has failed.
        print(self.log.read_text())
