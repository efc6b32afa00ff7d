"""One app under Compose, with a project name and a port of its own."""

import json
import os
import secrets

import httpx

from passoff.checkup import ENDS
from tests.containers.engine import docker, run
from tests.stack import wait_for


class Compose:
    def __init__(self, command, folder, images):
        self.project = f"passofftest{secrets.token_hex(4)}"
        self._command = [*command, "--project-name", self.project]
        self._folder = folder
        # These win over the developer's shell and .env, so that a test never calls their real partner.
        blank = dict.fromkeys(["PASSOFF_TOKEN", "PARTNER_URL", "SIGNUP_DB"], "")
        self._base_env = os.environ | images | blank | {"PASSOFF_PORT": "0"}
        self._env = self._base_env
        self.http = httpx.Client(trust_env=False, timeout=30)

    def __call__(self, *arguments):
        return run(*self._command, *arguments, cwd=self._folder, env=self._env)

    def up(self, workers=1, **env):
        """Start the app with these variables and wait until it is healthy. `http` then points at its gateway."""
        self._env = self._base_env | env
        self("up", "--detach", "--no-build", "--scale", f"worker={workers}")
        wait_for(self._is_healthy, timeout=90)
        self.http.base_url = f"http://{self('port', 'gateway', '8000').strip()}"

    def containers(self, service=None):
        """`docker inspect` of each container, running or not. Give an `Id` to `docker("kill", ...)` and the like."""
        labels = [f"project={self.project}", *([f"service={service}"] if service else [])]
        ids = docker("ps", "--all", "--quiet", *(f"--filter=label=com.docker.compose.{x}" for x in labels)).split()
        return json.loads(docker("inspect", *ids)) if ids else []

    @property
    def network(self):
        return f"{self.project}_default"

    def exec(self, service, *command):
        return docker("exec", self.containers(service)[0]["Id"], *command)

    def post(self, function, **form):
        reply = self.http.post(f"/f/{function}", json=form)
        assert reply.status_code == 202, reply.text
        return reply.json()["id"]

    def checkup(self, job_id):
        return self.http.get(f"/checkup/{job_id}").raise_for_status().json()

    def ended(self, job_id):
        """Wait for the job's end, and return its checkup."""
        wait_for(lambda: self.checkup(job_id)["status"] in ENDS, timeout=90)
        return self.checkup(job_id)

    def wipe(self, *flags):
        # pytest shows this only when the test has failed.
        print(self("logs", "--no-color", "--tail", "40"))
        self("down", "--volumes", "--remove-orphans", "--timeout", "0", *flags)

    def _is_healthy(self):
        return all(c["State"].get("Health", {}).get("Status") == "healthy" for c in self.containers())
