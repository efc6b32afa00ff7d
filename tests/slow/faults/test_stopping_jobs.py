"""Cancel and timeout."""

import pytest

from tests.support.stack import HANDLERS, wait_for

ANONYMOUS = {"Authorization": ""}


def cancel(stack, job, **options):
    return stack.http.post(f"/jobs/{job}/cancel", **options)


@pytest.mark.parametrize("function", ["stubborn", "async_stubborn", "impatient", "async_impatient"])
def test_a_running_job_stops_and_cannot_swallow_it(shared_stack, function):
    stack = shared_stack
    job = stack.post(function, gate=function)
    wait_for(lambda: stack.ledger(job))
    if "stubborn" in function:
        assert cancel(stack, job).json()["status"] == "canceled"
    else:
        assert stack.end(job)["error"] == {"message": "The job ran past its timeout of 1 s."}
    ended = stack.checkup(job)

    if "async" not in function:
        stack.open_gate(function)
    wait_for(lambda: not stack.redis.client.exists(f"passoff:lingering:{function}"), timeout=8)
    assert stack.ledger(job) == ["start", "end"]
    assert stack.checkup(job) == ended


def test_a_timeout_spends_a_retry(shared_stack):
    done = shared_stack.run("impatient_twice")
    assert (done["status"], shared_stack.ledger(done["id"])) == ("failed", ["try", "try"])


def test_queued_and_sleeping_jobs_are_canceled_and_never_run(stack):
    stack.up(HANDLERS, "--concurrency", 1)
    sleeping = stack.post("sleeps", seconds=3)
    stack.until(sleeping, lambda checkup: checkup["status"] == "scheduled")
    stack.post("squares", hold=0, gate="go")
    wait_for(lambda: len(stack.ledger()) == 2)
    queued = stack.post("squares")
    assert [cancel(stack, job).json()["status"] for job in (sleeping, queued)] == ["canceled"] * 2
    stack.open_gate("go")
    stack.run("sleeps", seconds=3)
    assert (stack.ledger(sleeping), stack.ledger(queued)) == (["before"], [])


def test_who_may_cancel_and_retry(shared_stack):
    stack = shared_stack
    public, private = stack.post("stubborn", gate="who"), stack.post("async_stubborn", gate="who")
    assert cancel(stack, private, headers=ANONYMOUS).status_code == 401
    assert cancel(stack, public, headers=ANONYMOUS).status_code == 200
    assert cancel(stack, public).status_code == 409
    assert cancel(stack, "0" * 32).status_code == 404
    assert stack.http.post(f"/jobs/{public}/retry", headers=ANONYMOUS).status_code == 401
    stack.open_gate("who")
    done = stack.end(private)
    assert cancel(stack, private).status_code == stack.http.post(f"/jobs/{private}/retry").status_code == 409
    assert stack.checkup(private) == done


def test_the_next_attempt_waits_for_the_earlier_thread(shared_stack):
    stack = shared_stack
    job = stack.post("stubborn", gate="earlier")
    wait_for(lambda: stack.ledger(job))
    cancel(stack, job)
    stack.http.post(f"/jobs/{job}/retry").raise_for_status()
    stack.until(job, lambda checkup: "earlier attempt" in (checkup["waiting"] or ""), timeout=8)
    stack.open_gate("earlier")
    assert stack.end(job)["status"] == "finished"
    assert stack.ledger(job) == ["start", "end", "start", "end", "after"]


def test_a_stuck_thread_gives_up_its_slot_and_costs_its_neighbour_no_step(quick):
    worker = quick.up(HANDLERS, "--concurrency", 2)
    (child,) = worker.job_processes()
    neighbour = quick.post("squares", hold=1, gate="go")
    assert quick.run("impatient", gate="never")["status"] == "failed"
    assert quick.run("echo")["status"] == "finished"
    quick.open_gate("go")
    assert quick.end(neighbour)["status"] == "finished"
    assert quick.ledger(neighbour) == [0, 1, 2, 3, 4]
    wait_for(lambda: child not in worker.children())


@pytest.mark.parametrize("function", ["async_impatient", "hogs_the_gil_for_ever"])
def test_a_job_that_blocks_its_neighbours_times_out_and_they_resume(quick, function):
    quick.up()
    neighbour = quick.post("async_squares", hold=1, gate="go")
    wait_for(lambda: quick.ledger(neighbour) == [0, 1])
    blocker = quick.run(function, block=True, gate="never" if "async" in function else None)
    assert "timeout" in blocker["error"]["message"]
    quick.open_gate("go")
    assert quick.end(neighbour)["result"] == [0, 1, 4, 9, 16]


def test_cancel_reaches_a_step_that_runs_on_beside_a_sleep(shared_stack):
    job = shared_stack.post("beside_a_sleep")
    wait_for(lambda: shared_stack.ledger(job))
    cancel(shared_stack, job)
    assert wait_for(lambda: shared_stack.ledger(job) == ["start", "stopped"], timeout=8)
