"""After a failure, a timeout or a cancel: the handler's cleanup steps, each undo, and `on_end`."""

import json
import os
import secrets
import signal

import httpx
import pytest

from passoff import Client, ClientError
from tests.slow.handlers.app import FUNCTIONS
from tests.support.dev import passoff
from tests.support.stack import ROOT, TOKEN, wait_for

KINDS = ["order", "async_order", "order_alone"]
BEGUN = ["charge", "reserve", "lock"]
UNDONE = ["unreserve", "uncharge", "notify"]
CANCELED = ["canceled", None, None, True]


def held(app, function, at, **form):
    """Posts a job, and returns it and its gate once it is in the step `at`."""
    job = app.post(function, hold=at, gate=(gate := secrets.token_hex(4)), **form)
    app.reach(job, f"in {at}")
    return job, gate


def done_by(app, job):
    return [mark for mark in app.ledger(job) if not str(mark).startswith("in ")]


@pytest.mark.parametrize("function", KINDS)
def test_a_finished_job_undoes_nothing_and_calls_on_end(app, function):
    done = app.closed(job := app.post(function))
    assert ("undo" in done, done["attempt"]) == (False, 1)
    assert app.ledger(job) == [*BEGUN, "pack", "ship", "release", "notify", ["finished", "shipped", None, True]]


@pytest.mark.parametrize("function", KINDS)
def test_a_failure_is_undone_latest_first(app, function):
    assert app.closed(job := app.post(function, fail="pack", final=True))["undo"] == "done"
    assert app.ledger(job) == [*BEGUN, "no pack", "release", *UNDONE, ["failed", None, "No pack.", True]]


@pytest.mark.parametrize("function", KINDS)
def test_a_mistake_runs_the_cleanup_too(app, function):
    assert app.closed(job := app.post(function, mistake=True))["undo"] == "done"
    assert app.ledger(job)[:-1] == [*BEGUN, "release", *UNDONE]


def test_a_step_that_raised_is_not_undone(app):
    done = app.closed(job := app.post("order", fail="charge"))
    assert ("undo" in done, app.ledger(job)[:-1]) == (False, ["no charge", "notify"])


@pytest.mark.parametrize("function", ["order", "async_order"])
@pytest.mark.parametrize(
    ("at", "expected"),
    [
        ("charge", ["charge", "uncharge", "notify"]),
        ("lock", [*BEGUN, "release", *UNDONE]),
        ("pack", [*BEGUN, "pack", "release", *UNDONE]),
        ("release", [*BEGUN, "pack", "ship", "release", *UNDONE]),
    ],
)
def test_a_cancel_in_any_step_is_at_once_and_then_closed(app, function, at, expected):
    job, gate = held(app, function, at)
    canceled = app.cancel(job)
    assert (canceled["status"], canceled["undo"]) == ("canceled", "running")
    app.open_gate(gate)
    assert (app.closed(job)["undo"], done_by(app, job)) == ("done", [*expected, CANCELED])


def test_a_cancel_in_the_last_step_of_a_try_runs_its_finally(app):
    job, gate = held(app, "order", "ship")
    app.cancel(job)
    app.open_gate(gate)
    app.closed(job)
    assert done_by(app, job) == [*BEGUN, "pack", "ship", "release", *UNDONE, CANCELED]


@pytest.mark.parametrize(("function", "at", "done"), [("async_order", "ship", ["pack"]), ("order_alone", "pack", [])])
def test_a_step_that_can_be_stopped_is(app, function, at, done):
    app.cancel(job := held(app, function, at)[0])
    assert (app.closed(job)["undo"], done_by(app, job)) == ("done", [*BEGUN, *done, "release", *UNDONE, CANCELED])


@pytest.mark.parametrize("function", KINDS)
def test_an_undoable_step_may_outlast_a_lease_after_a_cancel(own, function):
    own.start()
    job, gate = held(own, function, "charge")
    own.cancel(job)
    own.run("polls", rounds=0)
    clock = own.redis.client.time
    since = clock()[0]
    wait_for(lambda: clock()[0] > since + 4)
    own.open_gate(gate)
    assert (own.closed(job)["undo"], done_by(own, job)) == ("done", ["charge", "uncharge", "notify", CANCELED])


@pytest.mark.parametrize("function", KINDS)
@pytest.mark.parametrize("is_parked", [True, False])
def test_a_cancel_in_a_sleep_runs_the_cleanup_once(own, function, is_parked):
    worker = own.start()
    own.paused(job := own.post(function, sleep=True))
    if not is_parked:
        worker.stop()
    assert own.cancel(job)["undo"] == "running"
    if not is_parked:
        own.start()
    assert (own.closed(job)["undo"], own.ledger(job)) == ("done", [*BEGUN, "release", *UNDONE, CANCELED])


def test_an_undo_with_a_name_needs_no_replay(app):
    app.paused(job := app.post("undo_alone"))
    app.rq_job(job).cancel()
    assert (app.closed(job)["undo"], app.ledger(job)) == ("done", ["top", "charge", "uncharge"])


def test_a_cancel_before_the_first_step_runs_the_finally_once(app):
    job, gate = held(app, "late_block", "plain")
    app.cancel(job)
    app.open_gate(gate)
    app.reach(job, "release")
    app.closed(job)
    assert done_by(app, job) == ["plain", "finally", "release"]


@pytest.mark.parametrize("group", [False, True])
def test_a_failure_beside_an_undoable_step_waits_for_it_and_closes_its_branch(app, group):
    job, gate = held(app, "side_by_side", "charge", fail="pack", group=group)
    app.open_gate(f"{gate}-fail")
    app.reach(job, "no pack")
    app.run("polls", rounds=0)
    app.open_gate(gate)
    assert app.closed(job)["undo"] == "done"
    assert sorted(done_by(app, job)[:-1]) == ["charge", "no pack", "release"]
    assert done_by(app, job)[-1] == "uncharge"


@pytest.mark.parametrize("at", ["release", "unreserve", "uncharge", "notify"])
def test_the_closing_survives_a_crash_at_each_of_its_steps(own, at):
    worker = own.start()
    own.paused(job := own.post("order", sleep=True, hold=at, gate="go"))
    own.cancel(job)
    own.reach(job, f"in {at}")
    worker.signal(signal.SIGKILL, parent=False, children=True)
    wait_for(lambda: own.ledger(job).count(f"in {at}") == 2)
    own.open_gate("go")
    assert (own.closed(job)["undo"], done_by(own, job)) == ("done", [*BEGUN, "release", *UNDONE, CANCELED])


def test_a_job_that_crashes_its_workers_is_closed(own):
    own.start()
    assert own.closed(job := own.post("order", crash=True))["undo"] == "done"
    assert own.ledger(job)[:-1] == [*BEGUN, "release", *UNDONE]


def test_a_timeout_in_a_step_that_never_returns_is_closed(own):
    own.start()
    job, _ = held(own, "hasty_order", "pack")
    assert (own.closed(job)["undo"], done_by(own, job)[:-1]) == ("done", [*BEGUN, "release", *UNDONE])
    assert "timeout" in own.ledger(job)[-1][2]


def test_a_step_whose_outcome_is_unknown_is_put_before_the_operator(own):
    own.start()
    job, _ = held(own, "hasty_order", "reserve")
    assert (own.closed(job)["undo"], done_by(own, job)[:-1]) == ("failed", ["charge", "uncharge", "notify"])
    assert "'Reserving' was cut off" in own.problem(job)
    assert job in own.http.get("/admin").text
    own.http.post(f"/admin/jobs/{job}/dismiss")
    assert (own.problem(job), own.checkup(job)["undo"]) == (None, "failed")


def test_an_undo_is_retried_though_the_function_has_no_retries(app):
    app.paused(job := app.post("order", sleep=True, fail="unreserve", mended="mended"))
    app.cancel(job)
    app.reach(job, "no unreserve")
    app.open_gate("mended")
    assert app.closed(job)["undo"] == "done"
    assert [mark for mark in app.ledger(job) if mark != "no unreserve"] == [*BEGUN, "release", *UNDONE, CANCELED]


@pytest.mark.parametrize(("fails", "undo"), [("unreserve", "failed"), ("release", "done"), ("notify", "done")])
def test_what_fails_for_good_stops_nothing_else_and_can_be_tried_again(app, fails, undo):
    app.paused(job := app.post("order", sleep=True, fail=fails, final=True, mended=f"mended-{fails}"))
    app.cancel(job)
    assert (app.closed(job)["undo"], "uncharge" in app.ledger(job)) == (undo, True)
    assert f"No {fails}" in app.problem(job)
    app.open_gate(f"mended-{fails}")
    app.http.post(f"/admin/jobs/{job}/close-again")
    assert (app.closed(job)["undo"], app.problem(job)) == ("done", None)
    assert [app.ledger(job).count(mark) for mark in (*BEGUN, "release", *UNDONE)] == [1] * 7


def test_a_closer_that_rq_deletes_is_noticed(own):
    worker = own.start()
    own.paused(job := own.post("order", sleep=True))
    worker.stop()
    own.cancel(job)
    own.rq_queue("order.forks").empty()
    assert (own.closed(job)["undo"], "deleted" in own.problem(job)) == ("failed", True)


@pytest.mark.parametrize(
    ("function", "fails", "why"),
    [("order", "pack", "undone"), ("refunds_by_hand", "ship", "ran steps"), ("refunds_by_hand", "plain", "ran steps")],
)
def test_no_tool_resumes_a_job_that_answered_its_failure(own, function, fails, why):
    own.start()
    own.closed(job := own.post(function, fail=fails, final=fails != "plain", mended="mended"))
    own.open_gate("mended")
    before, client = own.ledger(job), Client(own.url, TOKEN)
    with pytest.raises(ClientError, match=f"{why}.*again.*force"):
        client.retry(job)
    assert "retried=0&left=1" in own.http.post("/admin/retry-failed").headers["location"]
    assert why in own.http.get(own.http.post(f"/admin/jobs/{job}/retry").headers["location"]).text
    own.rq_queue(function).failed_job_registry.requeue(job)
    wait_for(lambda: any(why in line["text"] and "Not requeued" in line["text"] for line in own.log(job)))
    assert own.rq_queue(function).failed_job_registry.get_job_ids() == [job]
    assert (own.checkup(job)["status"], own.ledger(job)) == ("failed", before)

    again = client.again(job)["id"]
    assert (own.closed(again)["result"], own.ledger(again)[0]) == ("shipped", "charge")
    client.retry(job, force=True)
    assert (own.closed(job)["result"], own.ledger(job).count("charge")) == ("shipped", 1)


def test_a_job_that_only_failed_is_resumed(app):
    job = app.run("refunds_by_hand", fail="ship", final=True, refunds=False, mended="only failed")["id"]
    app.open_gate("only failed")
    app.http.post(f"/jobs/{job}/retry").raise_for_status()
    assert app.end(job)["result"] == "shipped"


def test_a_cancel_with_nothing_to_clean_up_can_be_retried_at_once(app):
    app.reach(job := app.post("guarded", block="with", pause="step", hold="at once"), "holding")
    app.cancel(job)
    app.http.post(f"/jobs/{job}/retry").raise_for_status()
    app.open_gate("at once")
    assert app.end(job)["status"] == "finished"


def test_again_has_the_files_and_is_not_merged_by_dedupe(app):
    first = app.http.post("/f/firm", files={"scan": b"page one"}).json()["id"]
    app.end(first)
    assert httpx.post(f"{app.url}/jobs/{first}/again").status_code == 401
    reply = app.http.post(f"/jobs/{first}/again")
    assert (reply.status_code, reply.json()["id"] != first) == (202, True)
    app.rq_job(first).delete()
    assert app.end(reply.json()["id"])["result"] == "page one"


def test_only_the_token_cancels_a_job_that_is_not_cancelable(app):
    app.paused(job := app.post("firm", n=1))
    assert "Cancel" not in app.http.get(f"/jobs/{job}").text
    assert httpx.post(f"{app.url}/jobs/{job}/cancel").status_code == 401
    app.cancel(job)
    app.closed(job)
    assert app.ledger(job) == [["canceled", 1]]


def test_on_end_hears_of_a_refused_form_and_of_a_skipped_job(own):
    own.start().stop()
    skipped = own.post("firm", {"expires": 0.01}, n=2)
    own.end(skipped)
    own.start()
    refused = own.post("firm", n=10)
    for job in (skipped, refused):
        own.closed(job)
    assert own.ledger(skipped) + own.ledger(refused) == [["skipped", 2], ["failed", None]]


def test_the_commands_say_why_and_offer_again_and_force(app):
    def command(*arguments):
        return passoff(app.folder, *arguments, PASSOFF_URL=app.url, PASSOFF_TOKEN=TOKEN)

    app.closed(job := app.post("order", fail="pack", final=True, mended="commands"))
    app.open_gate("commands")
    assert "undone" in command("retry", job).stderr
    assert app.closed(command("again", job).stdout.strip())["status"] == "finished"
    assert command("retry", "--force", job).stdout == "queued\n"
    assert app.closed(job)["status"] == "finished"


def test_run_names_a_mistake_and_closes_the_job_before_its_stack_goes(tmp_path):
    (ledger := tmp_path / "ledger").touch()
    (tmp_path / "functions").mkdir()
    (tmp_path / "functions/orders").symlink_to(FUNCTIONS / "orders")
    done = passoff(tmp_path, "run", "order", "mistake=yes", LEDGER=str(ledger), PYTHONPATH=str(ROOT))
    assert (done.returncode, "'Opening'" in done.stderr) == (1, True)
    assert [json.loads(line)["mark"] for line in ledger.read_text().splitlines()][:-1] == [*BEGUN, "release", *UNDONE]


def test_a_closer_whose_parked_process_is_killed_goes_on(app):
    app.reach(job := app.post("patient_undo", mended="patient"), "waiting")
    wait_for(lambda: app.redis.client.zcard("rq:scheduled:patient_undo.forks"))
    os.kill(next(entry["pid"] for entry in app.ledger() if entry["job"] == job), signal.SIGKILL)
    app.open_gate("patient")
    assert (app.closed(job)["undo"], app.ledger(job)[-1]) == ("done", "uncharge")


@pytest.mark.parametrize("function", ["slow_charge", "async_slow_charge"])
def test_an_undoable_step_that_returns_after_a_timeout_is_not_run_again(app, function):
    job, gate = held(app, function, "charge")
    app.paused(job)
    app.open_gate(gate)
    assert (app.end(job)["status"], app.ledger(job)) == ("finished", ["in charge", "charge"])


@pytest.mark.parametrize("function", KINDS)
def test_a_cancel_lets_an_undoable_step_finish_in_a_process_that_is_draining(own, function):
    worker = own.start()
    job, gate = held(own, function, "charge")
    worker.signal(signal.SIGHUP)
    wait_for(lambda: worker.output.count("Serving") == 2)
    own.cancel(job)
    own.run("polls", rounds=30, seconds=0.05)
    own.open_gate(gate)
    assert (own.closed(job)["undo"], done_by(own, job)[:2]) == ("done", ["charge", "uncharge"])


def test_cleanup_that_edited_code_no_longer_reaches_is_put_before_the_operator(own):
    worker = own.start()
    own.paused(job := own.post("edited"))
    worker.stop()
    own.start(EDITED="1")
    own.cancel(job)
    own.closed(job)
    assert ("no longer gets to" in own.problem(job), own.ledger(job)) == (True, ["lock"])


def test_a_closers_replay_is_stopped_at_a_plain_await(own):
    worker = own.start()
    own.reach(job := own.post("at_a_plain_await"), "in await")
    worker.kill()
    own.cancel(job)
    own.start()
    assert (own.closed(job)["undo"], done_by(own, job)) == ("done", ["charge", "release", "uncharge"])


def test_a_mistake_while_the_job_is_parked_fails_it_and_runs_its_cleanup_once(app):
    app.paused(job := app.post("mistake_while_parked", gate="publish"))
    app.open_gate("publish")
    assert ("published data" in app.cause(app.closed(job)), app.ledger(job)) == (True, ["release"])
