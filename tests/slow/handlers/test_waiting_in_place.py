"""A pause never runs a handler's cleanup."""

import signal
from pathlib import Path

import pytest

from tests.support.stack import wait_for

PLACES = [
    *(("guarded", block) for block in ("finally", "with", "catch-all", "threads")),
    *(("async_guarded", block) for block in ("with", "above", "beside", "group")),
    ("in_a_generator", None),
    ("guarded_alone", "with"),
]


@pytest.mark.parametrize("pause", ["sleep", "retry", "later", "map"])
def test_cleanup_runs_once_at_its_blocks_real_end(app, pause):
    jobs = {place: app.post(place[0], block=place[1], pause=pause) for place in PLACES}
    for place, job in jobs.items():
        assert (app.end(job)["result"], sorted(app.ledger(job))) == (1, ["end", "ship"]), place


@pytest.mark.parametrize("pause", ["sleep", "retry", "map"])
def test_any_other_pause_frees_its_stack(app, pause):
    done = app.run("unguarded", pause=pause)
    assert (done["result"], app.ledger(done["id"])) == (2, ["ship"])


def test_a_deploy_leaves_every_block_as_it_is(own):
    own.start()
    running = [own.post(name, block=block, pause="step", hold="go") for name, block in PLACES]
    for job in running:
        own.reach(job, "holding")
    sleeping = [own.post(name, block=block, pause="sleep", seconds=3600) for name, block in PLACES]
    for job in sleeping:
        own.paused(job)
    own.deploy("go")
    for place, job in zip(PLACES, running, strict=True):
        assert own.end(job)["result"] == 2, place
        assert [mark for mark in own.ledger(job) if mark != "end"] == ["holding", "ship"], place
    assert [own.checkup(job)["status"] for job in sleeping] == ["scheduled"] * len(PLACES)
    assert "refund" not in [entry["mark"] for entry in own.ledger()]


@pytest.mark.parametrize("function", ["guarded", "async_guarded"])
def test_a_worker_that_comes_back_after_its_lease_runs_no_cleanup(own, function):
    frozen = own.start()
    own.reach(job := own.post(function, block="with", pause="step", hold="go"), "holding")
    (process,) = frozen.job_processes()
    own.freeze(frozen)
    own.open_gate("go")
    own.start()
    assert own.end(job)["status"] == "finished"
    own.thaw(frozen)
    wait_for(lambda: not process.is_running(), what="the process to be replaced")
    assert own.ledger(job) == ["holding", "holding", "ship", "end"]


def test_a_timeout_with_a_retry_left_runs_no_cleanup(own):
    own.start()
    own.paused(job := own.post("guarded_briefly", block="finally", pause="step", hold="go"))
    own.open_gate("go")
    assert (own.end(job)["result"], own.ledger(job)) == (2, ["holding", "holding", "ship", "end"])


def test_one_slot_finishes_a_map_inside_a_with(own):
    own.start("--concurrency", 1)
    for job in [own.post("in_a_folder") for _ in range(3)]:
        text, total, folder = own.end(job)["result"]
        assert (text, total, Path(folder).exists()) == ("kept", 90, False)


def test_a_job_that_wakes_waits_for_a_slot_at_home_though_another_worker_is_free(own):
    own.start("--concurrency", 1)
    own.paused(sleeper := own.post("guarded", block="with", pause="sleep", seconds=3600))
    own.reach(own.post("unguarded", pause="step", hold="go"), "holding")
    own.start()
    own.redis.client.zadd("rq:scheduled:guarded", {sleeper: 1})
    own.until(sleeper, lambda checkup: checkup["status"] == "started")
    assert own.run("unguarded", pause="sleep", seconds=0.5)["status"] == "finished"
    assert own.checkup(sleeper)["status"] == "started"
    own.open_gate("go")
    assert own.paused(sleeper)["attempt"] == 1


def test_passing_the_bound_loses_nothing(own):
    worker = own.start("--concurrency", 10)
    (first,) = worker.job_processes()
    own.stock_rq("suspend")
    jobs = [own.post("guarded", block="finally", pause="sleep", seconds=4) for _ in range(130)]
    own.stock_rq("resume")
    assert {own.end(job, 60)["status"] for job in jobs} == {"finished"}
    assert {tuple(own.ledger(job)) for job in jobs} == {("ship", "end")}
    assert not first.is_running()


def test_a_killed_process_loses_no_parked_job_and_counts_no_crash(own):
    worker = own.start()
    own.paused(job := own.post("guarded", block="with", pause="sleep", seconds=2))
    worker.signal(signal.SIGKILL, parent=False, children=True)
    assert (own.end(job)["result"], own.ledger(job)) == (2, ["ship", "end"])


def test_a_parked_job_that_rq_deletes_frees_its_place(own):
    own.start()
    own.paused(job := own.post("guarded", block="with", pause="sleep", seconds=3600))
    assert own.redis.client.keys("passoff:parked:*")
    own.rq_job(job).delete()
    wait_for(lambda: not own.redis.client.keys("passoff:parked:*") + own.redis.client.keys("passoff:revoked:*"))


def test_a_paused_job_gives_up_its_share_of_a_limit_and_takes_it_again(app):
    app.reach(job := app.post("in_a_limit", hold="limit"), "holding")
    other = app.post("wants_the_limit")
    wait_for(lambda: app.redis.client.zcard("passoff:limit:partner") == 2)
    assert app.ledger(other) == []
    app.open_gate("limit")
    assert (app.end(job)["result"], app.end(other)["status"]) == ([0, 2, 4], "finished")


def test_a_long_loop_of_short_sleeps_is_replayed_no_more_often_than_a_short_one(app):
    assert app.run("polls", rounds=40)["result"] == app.run("polls", rounds=400)["result"] == 25


def test_a_handler_can_stop_waiting(app):
    done = app.run("gives_up")
    assert (done["result"], done["attempt"], app.ledger(done["id"])) == ("gave up", 2, ["gave up"])


def test_a_sleep_ends_while_a_step_beside_it_runs(app):
    app.reach(job := app.post("sleeps_beside_a_step", hold="beside"), "reminded")
    app.open_gate("beside")
    assert app.end(job)["status"] == "finished"


def test_branches_that_share_a_limit_get_through_maps_and_a_deploy(own):
    own.start()
    assert own.run("branches_in_a_limit", limit="maps")["result"] == [0, 2, 4]
    own.reach(job := own.post("branches_in_a_limit", limit="steps", hold="go"), "holding")
    own.deploy("go")
    assert (own.end(job)["result"], own.ledger(job)) == ([0, 1, 2], ["holding"] * 3)
