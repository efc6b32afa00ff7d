"""One app under Compose, with a project name and a port of its own."""

import json
import os
import secrets

import httpx

from passoff.model.checkup import ENDS
from tests.slow.containers.engine import docker, run, succeeds
from tests.support.stack import wait_for


class Compose:
    def __init__(self, command, folder, images):
        self.project = f"passofftest{secrets.token_hex(4)}"
        self._command = [*command, "--project-name", self.project]
        self._folder = folder
        self.python_image = images.get("PASSOFF_PYTHON_IMAGE") or os.environ.get(
            "PASSOFF_PYTHON_IMAGE", "python:3.11-slim"
        )
        # These win over the developer's shell and .env, so that a test never calls their real partner.
        blank = dict.fromkeys(
            ["PASSOFF_TOKEN", "PARTNER_URL", "SIGNUP_DB", "PASSOFF_FILES", "PASSOFF_REDIS_PASSWORD"], ""
        )
        self._base_env = os.environ | images | blank | {"PASSOFF_PORT": "0"}
        self._env = self._base_env
        self.http = httpx.Client(trust_env=False, timeout=30)

    def __call__(self, *arguments):
        return run(*self._command, *arguments, cwd=self._folder, env=self._env)

    def up(self, workers=1, scaler=False, **env):
        self.start(workers, scaler, **env)
        self.wait_until_healthy()

    def start(self, workers=1, scaler=False, **env):
        self._env = self._base_env | env
        services = ["gateway", *["scaler"] * scaler, *["worker"] * (workers > 0)]
        self("up", "--detach", "--no-build", *["--scale", f"worker={workers}"] * (workers > 0), *services)

    def wait_until_healthy(self):
        """`http` then points at the gateway."""
        wait_for(self._is_healthy, timeout=90)
        self.http.base_url = f"http://{self('port', 'gateway', '8000').strip()}"

        self.token = self.exec("gateway", "passoff", "token").strip()
        self.http.headers["Authorization"] = f"Bearer {self.token}"

    def containers(self, service=None):
        """`docker inspect` of each container, running or not. Give an `Id` to `docker("kill", ...)` and the like."""
        labels = [f"project={self.project}", *([f"service={service}"] if service else [])]
        ids = docker("ps", "--all", "--quiet", *(f"--filter=label=com.docker.compose.{x}" for x in labels)).split()
        return json.loads(docker("inspect", *ids)) if ids else []

    def function_containers(self, folder=None):
        """The ids of the scaler's running workers."""
        labels = [f"passoff.app={self.project}", *([f"passoff.folder={folder}"] if folder else [])]
        listed = docker(
            "ps", "--format", '{{.ID}} {{.Label "passoff.version"}}', *(f"--filter=label={x}" for x in labels)
        )
        return [line.split()[0] for line in listed.splitlines() if len(line.split()) == 2 and "describing" not in line]

    def image(self, folder):
        """The scaler's report on a folder."""
        return next((image for image in self.http.get("/status").json()["images"] if image["folder"] == folder), {})

    @property
    def network(self):
        return f"{self.project}_default"

    def exec(self, service, *command):
        return docker("exec", self.containers(service)[0]["Id"], *command)

    def post(self, function, params=None, /, **form):
        reply = self.http.post(f"/f/{function}", json=form, params=params)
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
        for scaler in self.containers("scaler"):
            docker("rm", "--force", scaler["Id"])
        ours = f"--filter=label=passoff.app={self.project}"
        if left := docker("ps", "--all", "--quiet", ours).split():
            docker("rm", "--force", *left)
        if flags and (images := docker("images", "--format={{.Repository}}:{{.Tag}}", f"{self.project}-fn-*").split()):
            succeeds("docker", "rmi", "--force", *images)
        self("down", "--volumes", "--remove-orphans", "--timeout", "0", *flags)

    def _is_healthy(self):
        return all(c["State"].get("Health", {}).get("Status") == "healthy" for c in self.containers())
