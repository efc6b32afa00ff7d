"""One suite for both databases. Where a test says so, it also runs with no history."""

from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.history import sqlite_in
from tests.support.postgres import Postgres
from tests.support.stack import Stack

SHOP = Path(__file__).with_name("functions")


def kinds(*names):
    """The tests of one kind share a process, and so a server."""
    return [pytest.param(name, marks=pytest.mark.xdist_group(f"history {name}")) for name in names]


@pytest.fixture(scope="session")
def server():
    with Postgres() as server:
        yield server


@contextmanager
def stack_with(request):
    with Stack(PASSOFF_WEBHOOK_SECRET="whsec_" + "A" * 32) as stack:
        stack.server = request.getfixturevalue("server") if request.param == "postgresql" else None
        if request.param != "none":
            stack.env["PASSOFF_HISTORY"] = stack.server.new_database() if stack.server else sqlite_in(stack)
        yield stack


@pytest.fixture(params=kinds("sqlite", "postgresql"))
def fresh(request):
    """Nothing is running yet."""
    with stack_with(request) as stack:
        yield stack


@pytest.fixture(scope="module", params=kinds("sqlite", "postgresql"))
def shop(request):
    with stack_with(request) as stack:
        stack.up(SHOP)
        yield stack


@pytest.fixture(scope="module", params=kinds("sqlite", "postgresql", "none"))
def any_shop(request):
    with stack_with(request) as stack:
        stack.up(SHOP)
        yield stack
