import pytest

from tests.gateway.site import FUNCTIONS
from tests.stack import Stack


@pytest.fixture(scope="module")
def site():
    with Stack() as stack:
        stack.up(FUNCTIONS)
        yield stack
