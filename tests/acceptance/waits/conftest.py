import pytest

from tests.acceptance.waits.talk import FUNCTIONS
from tests.support.stack import Stack


@pytest.fixture(scope="module")
def app():
    with Stack() as stack:
        stack.up(FUNCTIONS)
        yield stack
