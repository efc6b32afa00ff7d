import pytest

from tests.stack import Stack


@pytest.fixture
def stack():
    with Stack() as stack:
        yield stack


@pytest.fixture(scope="module")
def shared_stack():
    """A gateway and a worker with the handlers in tests/functions, for tests that harm neither."""
    with Stack() as stack:
        stack.up()
        yield stack
