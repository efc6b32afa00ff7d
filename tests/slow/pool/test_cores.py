"""Work that computes is spread over the cores. These run alone, since a process judges by the time that it gets."""

import pytest

from tests.support.stack import wait_for


@pytest.mark.parametrize("function", ["burns", "burns_in_a_map"])
def test_work_that_computes_gets_a_process_for_each_core_which_goes_afterwards(app, function):
    worker = app.start()
    jobs = [app.post(function, gate="go") for _ in range(4 if function == "burns" else 1)]
    wait_for(lambda: app.count("burning") == 4)
    assert len({entry["pid"] for entry in app.ledger()}) == len(worker.job_processes()) == 2
    assert app.run("waits", gate=None)["status"] == "finished", "a short job does not wait for the long ones"
    app.open_gate("go")
    assert {app.end(job)["status"] for job in jobs} == {"finished"}
    wait_for(lambda: len(worker.job_processes()) == 1)


def test_concurrency_is_the_total_over_all_processes(app):
    app.start("--concurrency", 3)
    jobs = [app.post("burns", gate="go") for _ in range(6)] + [app.post("alone")]
    wait_for(lambda: app.count("burning") == 3)
    app.until(jobs[-1], lambda checkup: checkup["status"] in ("queued", "finished"))
    wait_for(lambda: len({entry["pid"] for entry in app.ledger()}) == 2)
    since = app.redis.client.time()[0]
    wait_for(lambda: app.redis.client.time()[0] > since + 2)
    assert app.count("burning") == 3
    app.open_gate("go")
    assert {app.end(job)["status"] for job in jobs} == {"finished"}
