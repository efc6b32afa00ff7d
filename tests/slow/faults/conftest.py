import pytest

from tests.support.stack import Stack


@pytest.fixture
def quick():
    """A stack with a short lease, for faults whose cure waits for one."""
    with Stack(PASSOFF_LEASE="2") as stack:
        yield stack
