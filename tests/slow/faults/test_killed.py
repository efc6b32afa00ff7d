"""Workers that are killed, frozen, cut off or stopped."""

import signal

import psutil
import pytest

from passoff.model.checkup import ENDS
from tests.support.proxy import Proxy
from tests.support.stack import HANDLERS, wait_for

SQUARES = [0, 1, 4, 9, 16]


def held_at_step_two(stack, function="squares", gate="go"):
    job = stack.post(function, hold=2, gate=gate)
    stack.until(job, lambda checkup: checkup["message"] == "Square 2")
    return job


def test_a_killed_workers_jobs_carry_on_from_the_step_in_flight(stack):
    """With default settings."""
    worker = stack.up()
    jobs = [held_at_step_two(stack, function) for function in ("squares", "async_squares")]
    worker.kill()
    stack.open_gate("go")

    for words in ("gone quiet", "no worker serves"):
        checkup = stack.until(jobs[0], lambda checkup: words in (checkup["waiting"] or ""))  # noqa: B023
        assert checkup["percent"] == 40
        stack.stock_rq("info")
    assert "carry on from its last step" in checkup["waiting"]

    stack.worker()
    for job in jobs:
        done = stack.until(job, lambda checkup: checkup["percent"] < 40 or checkup["status"] in ENDS)
        assert (done["result"], done["attempt"]) == (SQUARES, 2)
        assert stack.ledger(job) == [0, 1, 2, 2, 3, 4]


def test_a_dead_workers_job_resumes_even_if_its_timeout_has_passed(stack):
    worker = stack.up()
    job = stack.post("short_timeout", gate="go")
    wait_for(lambda: stack.ledger(job))
    worker.kill()
    stack.open_gate("go")
    stack.worker()
    assert stack.end(job)["status"] == "finished"


def test_the_child_dies_with_its_parent_even_while_it_holds_the_gil(stack):
    worker = stack.up()
    job = stack.post("hogs_the_gil", seconds=1000)
    wait_for(lambda: stack.ledger(job))
    (child,) = worker.job_processes()
    worker.signal(signal.SIGKILL)

    def is_dead():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    try:
        assert wait_for(is_dead, timeout=10)
    finally:
        is_dead() or child.kill()


@pytest.mark.parametrize("signum", [signal.SIGKILL, signal.SIGSTOP])
def test_a_killed_or_frozen_child_is_replaced_and_meta_is_not_rewound(quick, signum):
    worker = quick.up()
    job = held_at_step_two(quick)
    worker.signal(signum, parent=False, children=True)
    assert quick.until(job, lambda checkup: checkup["attempt"] == 2)["current_step"] == 2
    assert quick.rq_job(job).meta["current_step"] == 2
    quick.open_gate("go")
    assert quick.end(job)["result"] == SQUARES
    assert quick.ledger(job) == [0, 1, 2, 2, 3, 4]


@pytest.mark.parametrize("fault", ["frozen", "cut off"])
def test_a_worker_that_comes_back_changes_nothing(quick, fault):
    with Proxy(quick.redis.port) as proxy:
        quick.gateway()
        first = quick.worker(PASSOFF_REDIS_URL=proxy.url)
        job = held_at_step_two(quick)
        if fault == "frozen":
            quick.freeze(first)
        else:
            proxy.dark = True
        quick.open_gate("go")
        second = quick.worker()
        done = quick.end(job)
        second.stop()

        proxy.dark = False
        quick.thaw(first)
        assert quick.run("squares")["result"] == SQUARES, "the first worker serves again"
        assert first.stop() == 0
    assert quick.checkup(job) == done
    assert quick.ledger(job) == [0, 1, 2, 2, 3, 4]
    assert len(quick.rq_job(job).results()) == 1


def test_a_healthy_job_is_kept_however_long_it_holds_the_gil(quick):
    quick.up()
    job = quick.post("hogs_the_gil", seconds=8)
    wait_for(lambda: quick.ledger(job))
    quick.worker()
    done = quick.end(job)
    assert (done["status"], done["attempt"], quick.ledger(job)) == ("finished", 1, ["hog"])


def test_sigterm_hands_jobs_back_at_their_next_step(stack):
    worker = stack.up()
    jobs = [held_at_step_two(stack, function) for function in ("squares", "async_squares")]
    alone = stack.post("isolated", gate="go")
    stack.until(alone, lambda checkup: checkup["message"] == "Waiting")
    worker.signal(signal.SIGTERM)
    wait_for(lambda: "no worker serves" in (stack.checkup(stack.post("brief", by=1))["waiting"] or ""))
    late = stack.post("echo")
    stack.open_gate("go")
    assert worker.popen.wait(20) == 0

    assert stack.checkup(late)["status"] == "queued"
    assert stack.checkup(alone)["status"] == "finished"
    assert [(stack.checkup(job)["status"], stack.ledger(job)) for job in jobs] == [("queued", [0, 1, 2])] * 2
    stack.worker()
    assert [(stack.end(job)["result"], stack.ledger(job)) for job in jobs] == [(SQUARES, [0, 1, 2, 3, 4])] * 2


def test_only_a_step_that_outlasts_the_grace_period_is_repeated(stack):
    stack.gateway()
    worker = stack.worker(HANDLERS, PASSOFF_GRACE="0.5")
    job = held_at_step_two(stack)
    assert worker.stop() == 0
    assert stack.checkup(job)["status"] == "queued"
    stack.open_gate("go")
    stack.worker()
    assert stack.end(job)["result"] == SQUARES
    assert stack.ledger(job) == [0, 1, 2, 2, 3, 4]
