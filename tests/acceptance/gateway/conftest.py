import pytest

from tests.acceptance.gateway.site import FUNCTIONS
from tests.support.stack import Stack


@pytest.fixture(scope="module")
def site():
    with Stack() as stack:
        stack.up(FUNCTIONS)
        yield stack
