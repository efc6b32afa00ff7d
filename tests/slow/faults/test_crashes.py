"""Handlers that take their process down."""

import pytest

from tests.support.stack import wait_for


@pytest.mark.parametrize(
    ("how", "cause"), [("segfault", "crashed (SIGSEGV)"), ("exit", "exited with code 0"), ("kill", "too much memory")]
)
def test_the_guilty_job_fails_and_its_neighbours_resume(stack, how, cause):
    stack.up()
    neighbours = [stack.post(name, hold=2, gate="go") for name in ("squares", "async_squares")]
    wait_for(lambda: len(stack.ledger()) == 6)
    guilty = stack.end(stack.post("crashes", how=how), timeout=60)
    assert guilty["status"] == "failed"
    assert cause in stack.cause(guilty)
    assert stack.ledger(guilty["id"]) == ["before", *["dying"] * 5]

    stack.open_gate("go")
    for job in neighbours:
        assert stack.end(job)["result"] == [0, 1, 4, 9, 16]
        assert [mark for mark in stack.ledger(job) if mark != 2] == [0, 1, 3, 4]


def test_an_isolated_job_has_its_own_process_and_crashes_alone(shared_stack):
    stack = shared_stack
    neighbour = stack.post("squares", hold=0, gate="isolated")
    jobs = [stack.post("isolated"), stack.post("isolated"), stack.post("isolated", how="segfault")]
    first, second, crashed = map(stack.end, jobs)
    assert len({first["result"], second["result"], stack.workers[0].job_processes()[0].pid}) == 3
    assert "SIGSEGV" in stack.cause(crashed)
    stack.open_gate("isolated")
    assert stack.end(neighbour)["attempt"] == 1


def test_canceling_an_isolated_job_kills_its_process(shared_stack):
    job = shared_stack.post("isolated", gate="never")
    wait_for(lambda: shared_stack.ledger(job))
    shared_stack.http.post(f"/jobs/{job}/cancel")
    wait_for(lambda: len(shared_stack.workers[0].job_processes()) == 1, timeout=8)
    assert shared_stack.checkup(job)["status"] == "canceled"
