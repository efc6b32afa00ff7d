"""Jobs that stock RQ's `enqueue` makes."""

import re
import subprocess
import sys
from datetime import timedelta

import pytest
from rq import Callback, Queue, Retry

from tests.support.stack import Stack, wait_for

ANONYMOUS = {"Authorization": ""}
SQUARES = [0, 1, 4, 9, 16]
SOURCE = """
    from pydantic import BaseModel
    from passoff import current, function
    from tests.support.ledger import gate, is_open, mark

    class Letter(BaseModel):
        to: str

    @function(queue="mail", public=True)
    def letter(form: Letter, ctx):
        key = ctx.step("Sending", lambda: mark(form.to) and current().key)
        child = ctx.submit("Following up", parcel, {})
        return {"to": form.to, "key": key, "child": child, "copy": ctx.save("copy.txt", form.to)}

    @function(queue="mail")
    def parcel(form: dict):
        return "parcel"

    @function
    def fickle(form: dict, ctx):
        gate(form.get("gate"))
        return ctx.step("Trying", lambda: 1 // (ctx.attempt > 1))
"""


@pytest.fixture(scope="module")
def office():
    with Stack() as stack:
        stack.up(stack.write("office", SOURCE))
        yield stack


def test_enqueue_makes_a_job_with_steps_and_a_checkup(shared_stack):
    stack = shared_stack
    job = stack.rq_queue("squares").enqueue("squares", {"hold": 2, "gate": "enqueued"}, meta={"mine": [1]})
    checkup = stack.until(job.id, lambda checkup: checkup["message"] == "Square 2")
    assert (checkup["function"], checkup["status"], checkup["percent"]) == ("squares", "started", 40)
    assert stack.http.get(f"/jobs/{job.id}", headers=ANONYMOUS).status_code == 200
    stack.open_gate("enqueued")
    assert stack.end(job.id)["result"] == job.return_value() == SQUARES
    assert (job.get_meta()["mine"], job.meta["current_step"]) == ([1], 5)


def test_it_has_a_checkup_and_a_place_before_any_worker_has_seen_it(stack):
    worker = stack.up()
    worker.stop()
    queue = stack.rq_queue("squares")
    first, *rest = queue.enqueue_many([Queue.prepare_data("squares", [{}]) for _ in range(300)])
    last = stack.post("squares")
    assert [stack.checkup(job)["position"] for job in (first.id, rest[-1].id, last)] == [1, 300, 301]
    assert stack.checkup(first.id)["total_steps"] == 5
    assert stack.http.post(f"/jobs/{rest[-2].id}/cancel").json()["status"] == "canceled"
    rest[-3].cancel()
    worker.start()
    wait_for(lambda: queue.finished_job_registry.count == 299)
    assert [stack.ledger(job.id[:32]) for job in rest[-3:]] == [[], [], [0, 1, 2, 3, 4]]


def test_enqueue_in_waits(shared_stack):
    queue = shared_stack.rq_queue("echo")
    far, near = (queue.enqueue_in(timedelta(seconds=seconds), "echo", {"a": 1}) for seconds in (1000, 2))
    due = queue.scheduled_job_registry.get_scheduled_time(near)
    wait_for(lambda: near.get_status() == "finished")
    near.refresh()
    assert near.started_at >= due
    assert "Due to start at" in shared_stack.checkup(far.id)["waiting"]


def test_a_ttl_counts_from_when_the_job_falls_due(shared_stack):
    job = shared_stack.rq_queue("echo").enqueue_in(timedelta(seconds=6), "echo", {"a": 1}, ttl=4)
    assert wait_for(job.return_value) == {"a": 1}


def test_result_ttl_leaves_a_failure_alone(office):
    job = office.rq_queue("fickle").enqueue("fickle", result_ttl=0)
    office.end(job.id)
    over = job.failed_job_registry.get_expiration_time(job) - office.rq_job(job.id).ended_at
    assert over.total_seconds() == pytest.approx(7 * 86400, abs=1)


def test_a_map_runs_from_an_enqueued_job(shared_stack):
    job = shared_stack.rq_queue("mapper").enqueue("mapper", {"count": 20}, job_id="a-map")
    assert shared_stack.end(job.id)["result"] == [2 * n for n in range(20)]


@pytest.mark.parametrize(
    ("queue", "name", "origin"),
    [
        ("mail", "parcel", "parcel@mail"),
        ("mail.p1", "parcel", "parcel@mail.p1"),
        ("parcel", "functions.office.handler.parcel", "parcel"),
        ("fickle", "parcel", "parcel@fickle"),
    ],
)
def test_a_job_goes_to_the_rq_queue_of_its_function(office, queue, name, origin):
    job = office.rq_queue(queue).enqueue(name)
    assert wait_for(job.return_value) == "parcel"
    assert office.rq_job(job.id).origin == origin


def test_saving_the_callers_copy_does_not_lose_a_job_that_was_moved(office):
    office.stock_rq("suspend")
    job = office.rq_queue("mail").enqueue("parcel")
    wait_for(lambda: office.rq_job(job.id).origin == "parcel@mail")
    job.meta["mine"] = 1
    job.save()
    office.stock_rq("resume")
    assert office.end(job.id)["result"] == "parcel"


def test_a_large_form_moves_to_the_files_store(office):
    job = office.rq_queue("letter").enqueue("letter", {"to": "é" * 20_000})
    assert office.end(job.id)["result"]["to"] == "é" * 20_000
    assert office.rq_job(job.id).args[0].keys() == {"passoff_file", "bytes"}
    assert "é" * 20_000 in office.http.get(f"/admin/jobs/{job.id}").text


def test_the_model_judges_the_form(office):
    done = office.end(office.rq_queue("mail").enqueue("letter", {"to": 7}).id)
    assert [error["pointer"] for error in done["error"]["errors"]] == ["#/to"]


@pytest.mark.parametrize("job_id", ["letter-1", "0123456789abcdef" * 2])
def test_an_id_that_the_caller_chose_opens_nothing_without_the_token(office, job_id):
    office.rq_queue("letter").enqueue("letter", {"to": "Ada"}, job_id=job_id)
    copy = office.end(job_id)["result"]["copy"]
    for path in (f"/checkup/{job_id}", f"/checkup/{job_id}/events", f"/jobs/{job_id}", copy):
        assert [office.http.get(path, headers=headers).status_code for headers in (ANONYMOUS, {})] == [404, 200], path
    assert office.http.post(f"/jobs/{job_id}/cancel", headers=ANONYMOUS).status_code == 404


def test_an_id_that_is_used_again_starts_afresh(office):
    results = []
    for to in ("Ada", "Grace", "Edith"):
        job = office.rq_queue("letter").enqueue("letter", {"to": to}, job_id="daily")
        results.append(result := office.end("daily")["result"])
        assert (result["to"], office.http.get(result["copy"]).text) == (to, to)
        if to == "Grace":
            job.delete()
    assert ">daily</a>" in office.http.get("/admin/jobs").text
    assert office.ledger("daily") == ["Ada", "Grace", "Edith"]
    assert len({result["key"] for result in results}) == len({result["child"] for result in results}) == 3


def test_a_posted_jobs_id_that_is_used_again_starts_afresh_too(office):
    job = office.run("letter", to="Ada")["id"]
    wait_for(lambda: office.redis.client.time()[0] > office.rq_job(job).ended_at.timestamp() + 0.01)
    office.rq_queue("letter@mail").enqueue("letter", {"to": "Grace"}, job_id=job)
    assert (office.end(job)["result"]["to"], office.ledger(job)) == ("Grace", ["Ada", "Grace"])


def test_rqs_own_options_are_honoured(office):
    queue = office.rq_queue("fickle")
    plain, retried = queue.enqueue("fickle"), queue.enqueue("fickle", retry=Retry(max=1), result_ttl=1000)
    slow = queue.enqueue("fickle", {"gate": "slow"}, job_timeout=1)
    stale = office.rq_queue("fickle@paused")
    office.http.post("/admin/queues/paused/pause")
    skipped = stale.enqueue("fickle", ttl=2)
    assert [office.end(job.id)["status"] for job in (plain, retried, skipped)] == ["failed", "finished", "skipped"]
    assert "timeout of 1 s" in office.end(slow.id)["error"]["message"]
    office.open_gate("slow")
    over = queue.finished_job_registry.get_expiration_time(retried) - office.rq_job(retried.id).ended_at
    assert over.total_seconds() == pytest.approx(1000, abs=1)


def test_a_job_that_cannot_run_fails_with_the_reason_and_blocks_nothing(stack, tmp_path):
    stack.up()
    witness = tmp_path / "ran"
    queue, pickling = stack.rq_queue("echo"), Queue("echo", connection=stack.redis.client)
    stack.stock_rq("suspend")
    first = queue.enqueue("echo", {})
    refused = {
        "names no function": queue.enqueue("os.mkdir", str(witness)),
        "No worker has published a function named missing": queue.enqueue("missing", {}),
        "serializer=JSONSerializer": pickling.enqueue("os.mkdir", str(witness)),
        "as one dict": queue.enqueue("echo", name="Ada"),
        "no on_success": queue.enqueue("echo", {}, on_success=Callback("os.mkdir")),
        "no depends_on": queue.enqueue("echo", {}, depends_on=first),
        "Its form is over": queue.enqueue("echo", {"a": "x" * 17_000_000}),
        "Its meta is over": queue.enqueue("echo", {}, meta={"a": "x" * 70_000}),
    }
    last = stack.post("echo")
    stack.stock_rq("resume")
    assert stack.end(last)["status"] == "finished"
    for words, job in refused.items():
        wait_for(lambda job=job: job.get_status() == "failed")
        assert words in stack.checkup(job.id)["error"]["message"]
    assert not witness.exists()
    (row,) = [row for row in stack.http.get("/status").json()["functions"] if row["name"] == "echo"]
    assert (row["jobs"]["failed"], row["jobs"]["finished"]) == (len(refused), 2)


def test_a_queue_that_is_no_functions_is_left_alone_and_shows_in_the_status(stack):
    stack.up()
    jobs = [stack.rq_queue(name).enqueue("echo", {}) for name in ("default", "default", "a b.é")]
    before = [stack.redis.client.hgetall(job.key) for job in jobs]
    assert stack.run("echo")["status"] == "finished"
    assert stack.http.get(f"/checkup/{jobs[0].id}").status_code == 404
    command = [sys.executable, "-m", "passoff_infra", "status"]
    shown = subprocess.run(command, env=stack.env | {"PASSOFF_URL": stack.url}, capture_output=True, text=True).stdout
    assert re.search(r"a b\.é +1 .* no worker can run these\s+default +2 .* no worker can run these", shown)
    assert "unserved" in stack.http.get("/admin").text
    assert [stack.redis.client.hgetall(job.key) for job in jobs] == before
    for job in jobs:
        job.delete()
