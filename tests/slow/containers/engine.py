"""The Docker engine, and the base images that it can get."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.stack import ROOT

# What the tests' own images install.
S3_SERVER = ["moto[s3]==5.2.7", "flask", "flask-cors"]
TEST_WHEELS = ["six==1.16.0", "six==1.17.0", "django~=5.2", *S3_SERVER]


def containers(app):
    """One xdist process runs all the tests of an app, so that its images are built once. The first pays for that."""
    return [pytest.mark.xdist_group(app), pytest.mark.timeout(800)]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command} exited with {done.returncode}:\n{done.stdout}\n{done.stderr}"
    return done.stdout


def docker(*arguments):
    return run("docker", *arguments)


def succeeds(*command):
    return bool(shutil.which(command[0])) and subprocess.run(command, capture_output=True).returncode == 0


def find_compose():
    return next((c for c in (["docker", "compose"], ["docker-compose"]) if succeeds(*c, "version")), None)


def base_images():
    """The variables that choose the base images. With mmdebstrap at hand, no image registry is needed."""
    if "PASSOFF_PYTHON_IMAGE" in os.environ or not shutil.which("mmdebstrap"):
        return {}
    script = ROOT / "infra/docker/offline-base.sh"
    wheels = [*(ROOT / "functions/thumbnails/requirements.txt").read_text().split(), *TEST_WHEELS]
    recipe = repr(wheels).encode() + script.read_bytes() + (ROOT / "requirements.txt").read_bytes()
    # Named by its recipe and left on the engine, so that the next run need not make it again.
    image = f"passoff-test-base:{hashlib.sha256(recipe).hexdigest()[:12]}"
    with (Path(tempfile.gettempdir()) / "passoff-test-base.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not succeeds("docker", "image", "inspect", image):
            run(script, image, *wheels, env=os.environ | {"PYTHON": sys.executable})
    return {"PASSOFF_PYTHON_IMAGE": image, "PASSOFF_REDIS_IMAGE": image}
