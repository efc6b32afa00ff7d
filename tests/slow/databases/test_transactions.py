"""A step that returns while its writes are uncommitted fails the job, and no other use of a database does."""

import sqlite3
from contextlib import closing
from pathlib import Path
from uuid import uuid4

import psycopg
import pytest

from passoff.model.record import step_field
from tests.support.postgres import postgres
from tests.support.stack import Stack

pytestmark = pytest.mark.xdist_group("databases")

KINDS = ["sqlite3", "psycopg", "a Session on sqlite", "a Session on postgres", "a Connection on postgres"]
DJANGO = ["Django on sqlite", "Django on postgres"]
ASYNC = ["async psycopg", "an AsyncSession", "an AsyncConnection"]
AROUND = [("around", kind) for kind in KINDS + DJANGO] + [("around_async", kind) for kind in KINDS + ASYNC]
INSIDE = [(name, kind) for name in ("inside", "inside_async") for kind in KINDS + DJANGO]
INSIDE += [("inside_async", kind) for kind in ASYNC]


def connections(env):
    yield sqlite3.connect(env["SQLITE"], isolation_level=None)
    yield psycopg.connect(env["POSTGRES"], autocommit=True)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    file = tmp_path_factory.mktemp("databases") / "notes.db"
    with postgres() as url, Stack(SQLITE=str(file), POSTGRES=url) as stack:
        for connection in connections(stack.env):
            with closing(connection):
                connection.execute("CREATE TABLE notes (key text PRIMARY KEY)")
        with closing(sqlite3.connect(file)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
        stack.up(Path(__file__).with_name("functions"))
        yield stack


@pytest.fixture
def key():
    return uuid4().hex


def rows(stack, key):
    count = 0
    for connection in connections(stack.env):
        with closing(connection):
            count += connection.execute(f"SELECT count(*) FROM notes WHERE key LIKE '{key}%'").fetchone()[0]
    return count


def is_recorded(stack, job):
    client = stack.redis.client
    hashes = client.scan_iter(f"*{job}*", _type="hash")
    return any(client.hexists(name, step_field("Saving")) for name in hashes)


def assert_refused(stack, function, key, **form):
    job = stack.post(function, key=key, **form)
    checkup = stack.end(job)
    assert (checkup["status"], checkup["attempt"]) == ("failed", 1)
    traceback = stack.http.get(f"/jobs/{job}/log").json()["traceback"]
    assert "'Saving'" in traceback
    assert "transaction" in traceback.strip().splitlines()[-1]
    assert stack.ledger(job) == ["ran"]
    assert not is_recorded(stack, job)
    assert rows(stack, key) == 0


def assert_finishes(stack, job):
    checkup = stack.end(job)
    assert (checkup["status"], checkup["attempt"]) == ("finished", 1), stack.http.get(f"/jobs/{job}/log").text


@pytest.mark.parametrize(("function", "kind"), AROUND)
def test_a_write_in_a_transaction_around_a_step_fails_the_job(stack, key, function, kind):
    assert_refused(stack, function, key, kind=kind)


@pytest.mark.parametrize(("function", "kind"), AROUND)
def test_a_transaction_that_only_reads_is_fine(stack, function, kind):
    assert_finishes(stack, stack.post(function, kind=kind, reads=True))


@pytest.mark.parametrize(("function", "kind"), INSIDE)
def test_a_transaction_inside_a_step_is_fine(stack, key, function, kind):
    assert_finishes(stack, stack.post(function, kind=kind, key=key))
    assert rows(stack, key) == 1


@pytest.mark.parametrize("way", ["a_module", "a_thread_local", "a_cache", "an_object", "a_scoped_session"])
def test_a_connection_is_found_through(stack, key, way):
    assert_refused(stack, f"through_{way}", key)


def test_a_write_left_open_on_the_thread_of_an_async_handlers_step_fails_the_job(stack, key):
    assert_refused(stack, "left_open_on_a_thread", key)


def test_an_aborted_transaction_fails_the_job(stack, key):
    assert_refused(stack, "aborted", key)


def test_a_step_is_not_recorded_when_the_failure_of_another_rolls_it_back(stack, key):
    job = stack.post("beside_a_failure", key=key)
    assert stack.end(job)["status"] == "failed"
    assert not is_recorded(stack, job)
    assert rows(stack, key) == 0


def test_a_lazy_object_is_left_alone(stack):
    assert_finishes(stack, stack.post("lazy"))


def test_another_programs_lock_on_the_file_is_not_taken_for_a_write(stack, tmp_path):
    with closing(sqlite3.connect(tmp_path / "locked.db")) as other:
        other.executescript("CREATE TABLE notes (key); BEGIN EXCLUSIVE")
        assert_finishes(stack, stack.post("locked_out", file=str(tmp_path / "locked.db")))


@pytest.mark.parametrize("function", ["sharing", "sharing_async"])
@pytest.mark.parametrize("server", ["sqlite", "postgres"])
def test_many_jobs_can_share_a_connection_under_a_lock(stack, key, function, server):
    jobs = [stack.post(function, server=server, key=f"{key} {n}", gate=key) for n in range(40)]
    stack.open_gate(key)
    for job in jobs:
        assert_finishes(stack, job)
    assert rows(stack, key) == 120


def test_a_step_may_return_during_the_transaction_of_one_beside_it(stack, key):
    assert stack.run("side_by_side", key=key)["result"] == [None, True]
    assert rows(stack, key) == 1
