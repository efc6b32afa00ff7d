from pathlib import Path

import pytest

from tests.slow.handlers.app import App

FUNCTIONS = Path(__file__).with_name("functions")


class PoolApp(App):
    functions = FUNCTIONS

    def start(self, *options, **env):
        """With two cores' worth of processes, whatever this machine has."""
        return self.worker(FUNCTIONS, "--processes", 2, *options, **env)

    def count(self, mark):
        return sum(entry["mark"] == mark for entry in self.ledger())


@pytest.fixture
def app():
    """With default settings, and no worker yet."""
    with PoolApp() as stack:
        stack.gateway()
        yield stack


@pytest.fixture
def quick():
    with PoolApp(PASSOFF_LEASE="2") as stack:
        stack.gateway()
        yield stack
