import pytest

from tests.slow.handlers.app import FUNCTIONS, App


@pytest.fixture(scope="module")
def app():
    """For tests that harm no process."""
    with App() as stack:
        stack.up(FUNCTIONS)
        yield stack


@pytest.fixture
def own():
    """With no worker yet."""
    with App(PASSOFF_LEASE="2") as stack:
        stack.gateway()
        yield stack
