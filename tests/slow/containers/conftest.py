"""Every module here sets `pytestmark = containers(...)`, from tests.slow.containers.engine."""

import os
from contextlib import contextmanager

import pytest

from tests.slow.containers.compose import Compose
from tests.slow.containers.engine import base_images, find_compose, succeeds
from tests.support.stack import ROOT


def _cannot_run(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"CONTAINER TESTS DID NOT RUN: {reason}")


@pytest.fixture(scope="session")
def build_app():
    """`with build_app(folder) as app:` builds the folder's images, and removes all of the app afterwards."""
    if not succeeds("docker", "info"):
        _cannot_run("no Docker engine answers")
    if not (command := find_compose()):
        _cannot_run("Docker Compose is not installed")
    images = base_images()

    @contextmanager
    def build(folder, *services):
        app = Compose(command, folder, images)
        try:
            app("build", *services)
            yield app
        finally:
            app.wipe("--rmi", "local")
            app.http.close()

    return build


@pytest.fixture(scope="session")
def built_checkout(build_app):
    with build_app(ROOT, "redis", "gateway", "worker") as app:
        yield app


@pytest.fixture
def compose(built_checkout):
    """The checkout's own app: built, with no data, and not yet up."""
    yield built_checkout
    built_checkout.wipe()
