"""No job pays for its neighbour."""

import signal
from contextlib import suppress

import psutil
import pytest

from tests.support.stack import wait_for


def post_and_hold(app, count, gate="go"):
    before = app.count("in")
    jobs = [app.post("waits", gate=gate) for _ in range(count)]
    wait_for(lambda: app.count("in") == before + count)
    return jobs


def test_a_function_that_segfaults_fails_no_other_job(app):
    app.start()
    healthy = post_and_hold(app, 4)
    for _ in range(6):
        assert "SIGSEGV" in app.cause(app.end(app.post("segfaults"), 60))
    later = post_and_hold(app, 4)
    assert app.run("segfaults")["status"] == "failed"
    app.open_gate("go")
    assert {app.end(job)["status"] for job in healthy + later} == {"finished"}
    assert max(app.ledger(job).count("in") for job in healthy) <= 3
    assert [app.ledger(job) for job in later] == [["in", "out"]] * 4, "by now it has a process apart"


def test_it_is_found_among_many(app):
    app.start()
    healthy = post_and_hold(app, 60)
    guilty = app.post("segfaults")
    wait_for(lambda: app.count("dying") >= 2)
    app.open_gate("go")
    assert "SIGSEGV" in app.cause(app.end(guilty, 60))
    assert {app.end(job)["status"] for job in healthy} == {"finished"}


def test_500_jobs_all_carry_on_after_their_worker_is_killed_twice(app):
    worker = app.start("--concurrency", 500)
    jobs = post_and_hold(app, 500)
    for kills in (1, 2):
        worker.kill()
        worker.start()
        wait_for(lambda kills=kills: app.count("in") == 500 * (kills + 1), 60)
    app.open_gate("go")
    assert {app.end(job)["status"] for job in jobs} == {"finished"}


def test_a_job_that_kills_whole_workers_is_found(quick, tmp_path):
    worker = quick.start()
    (file := tmp_path / "pid").write_text(str(worker.pid))
    healthy = post_and_hold(quick, 3)
    guilty = quick.post("kills_its_worker", file=str(file))

    def has_failed():
        if not worker.alive:
            worker.start()
            file.write_text(str(worker.pid))
        # The healthy ones are in its way for as long as they run, once the search is down to one at a time.
        if quick.count("dying") >= 3:
            quick.open_gate("go")
        return quick.checkup(guilty)["status"] == "failed"

    wait_for(has_failed, 120)
    assert quick.count("dying") == 6, "three times to become a suspect, and three times by itself"
    assert "stopped answering" in quick.cause(quick.checkup(guilty))
    assert {quick.end(job)["status"] for job in healthy} == {"finished"}


def test_cancels_of_long_steps_never_raise_the_live_jobs_or_the_processes(quick):
    worker = quick.start("--concurrency", 100)
    jobs = post_and_hold(quick, 100)
    for _ in range(300):
        quick.post("waits", gate="go")
    for number, job in enumerate(jobs[:6], 1):
        quick.cancel(job)
        wait_for(lambda number=number: quick.count("in") == 100 + number)
    for _ in range(6):
        latest = quick.ledger()[-1]["job"]
        quick.cancel(latest)
        since = quick.redis.client.time()[0]
        wait_for(lambda since=since: quick.redis.client.time()[0] > since + 2)
        assert quick.redis.client.zcard("rq:wip:waits") <= 100
        assert len(worker.job_processes()) <= 6
    assert quick.count("in") <= 112
    quick.open_gate("go")
    wait_for(lambda: quick.redis.client.zcard("rq:finished:waits") == 388, 60)


@pytest.mark.parametrize("is_held_first", [False, True])
def test_a_job_may_hold_the_gil_for_45_s_around_anothers_cancel(app, is_held_first):
    app.start()
    (other,) = post_and_hold(app, 1, "never")
    app.reach(holder := app.post("holds_the_gil", gate="hold", seconds=45), "ready")
    if not is_held_first:
        app.cancel(other)
        wait_for(lambda: app.redis.client.keys("passoff:revoked:*"))
    app.open_gate("hold")
    app.reach(holder, "holding")
    if is_held_first:
        app.cancel(other)
    assert app.run("waits", gate=None)["status"] == "finished"
    assert app.checkup(holder)["status"] == "started"
    assert (app.end(holder, 60)["attempt"], app.ledger(holder)) == (1, ["ready", "holding"])


def sleepers(file):
    """Those that were started, and those of them that still run."""
    started, running = file.read_text().split() if file.exists() else [], []
    for pid in started:
        with suppress(psutil.NoSuchProcess):
            running += [pid] if psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE else []
    return len(started), len(running)


@pytest.mark.parametrize(
    ("function", "how"),
    [
        ("spawns", "run"),
        ("spawns", "system"),
        ("spawns_alone", "run"),
        ("spawns_async", "loop"),
        ("spawns_async", "run"),
    ],
)
def test_a_cancel_ends_a_steps_subprocess_and_no_other(app, tmp_path, function, how):
    (process,) = app.start().job_processes()
    job, _ = (app.post(function, how=how, file=str(tmp_path / name)) for name in ("own", "other"))
    wait_for(lambda: sleepers(tmp_path / "own") == sleepers(tmp_path / "other") == (1, 1))
    app.cancel(job)
    wait_for(lambda: sleepers(tmp_path / "own") == (1, 0), 8)
    app.closed(job)
    assert (sleepers(tmp_path / "other"), process.is_running()) == ((1, 1), True)
    app.http.post(f"/jobs/{job}/retry").raise_for_status()
    wait_for(lambda: sleepers(tmp_path / "own") == (2, 1), what="the step, which was not recorded, to run again")


def test_timeouts_leave_no_copies(app, tmp_path):
    app.start()
    job, file = app.post("spawns_briefly", how="run", file=str(tmp_path / "pids")), tmp_path / "pids"
    app.until(job, lambda checkup: sleepers(file)[1] > 1 or checkup["status"] == "failed")
    assert wait_for(lambda: sleepers(file) == (3, 0), 8)


@pytest.mark.parametrize("dies", ["job process", "supervisor"])
def test_a_crash_ends_a_steps_subprocess(app, tmp_path, dies):
    worker, file = app.start(), tmp_path / "pids"
    app.post("spawns", how="crash", gate="crash", file=str(file))
    wait_for(lambda: sleepers(file) == (1, 1))
    app.stock_rq("suspend")
    app.open_gate("crash") if dies == "job process" else worker.signal(signal.SIGKILL)
    assert wait_for(lambda: sleepers(file) == (1, 0), 8)
    worker.kill()
    app.stock_rq("resume")
