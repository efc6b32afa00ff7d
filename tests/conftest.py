import pytest

from passoff_infra.cli.new_app import create_app
from tests.support.dev import Dev
from tests.support.stack import Stack


@pytest.fixture
def stack():
    with Stack() as stack:
        yield stack


@pytest.fixture(scope="module")
def shared_stack():
    """A gateway and a worker with the handlers in tests/support/functions, for tests that harm neither."""
    with Stack() as stack:
        stack.up()
        yield stack


@pytest.fixture
def app_folder(tmp_path):
    create_app(tmp_path / "app")
    return tmp_path / "app"


@pytest.fixture
def start_dev(tmp_path):
    """`start_dev(folder, *flags)` runs `passoff dev` there, and returns once it has printed its URL."""
    started = []

    def start(folder, *flags, **options):
        started.append(dev := Dev(folder, flags, tmp_path / f"dev{len(started)}.log", **options))
        dev.wait_until_ready()
        return dev

    yield start
    for dev in started:
        dev.close()
