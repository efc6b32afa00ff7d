"""Priorities, queues, delays and dropped jobs."""

import time
from datetime import UTC, datetime, timedelta, timezone

import pytest

from tests.support.stack import HANDLERS, Stack, wait_for


@pytest.fixture(scope="module")
def one_slot():
    with Stack(PASSOFF_BACKLOG="8") as stack:
        stack.up(HANDLERS, "--concurrency", 1)
        yield stack


def occupy(stack, gate):
    job = stack.post("marker", {"queue": "occupier"}, gate=gate)
    wait_for(lambda: stack.ledger(job))


def order_of(stack, gate, jobs):
    stack.open_gate(gate)
    for job in jobs:
        stack.end(job)
    return [entry["mark"] for entry in stack.ledger() if entry["job"] in jobs]


def test_priority_comes_first_then_arrival_and_ignorable_work_last(one_slot):
    occupy(one_slot, "priority")
    jobs = [
        one_slot.post("marker", {"ignorable": "true", "priority": 0}, name="ignorable"),
        one_slot.post("marker", {"priority": 9}, name="9"),
        one_slot.post("marker", name="5a"),
        one_slot.post("urgent", {"priority": 5}, name="5b"),
        one_slot.post("marker", name="5c"),
        one_slot.post("urgent", name="1"),
        one_slot.post("marker", {"priority": 0, "utm_source": "ignored"}, name="0"),
    ]
    assert [one_slot.checkup(job)["position"] for job in jobs] == [7, 6, 3, 4, 5, 2, 1]
    assert [queue["depth"] for queue in one_slot.http.get("/status").json()["queues"] if queue["depth"]] == [7]
    assert order_of(one_slot, "priority", jobs) == ["0", "1", "5a", "5b", "5c", "9", "ignorable"]


def test_queues_of_one_level_take_turns(one_slot):
    occupy(one_slot, "turns")
    jobs = [one_slot.post("marker", {"queue": queue}, name=queue) for queue in "aaaabbc"]
    assert "".join(order_of(one_slot, "turns", jobs)) == "abcabaa"


def test_a_worker_can_watch_or_ignore_queues(stack):
    stack.up(HANDLERS, "--queue", "mail")
    mail, other, never = (stack.post("marker", {"queue": queue}) for queue in ("mail", "other", "never"))
    assert stack.end(mail)["status"] == "finished"
    assert "no worker serves" in stack.checkup(other)["waiting"]
    stack.worker(HANDLERS, "--ignore", "never")
    assert stack.end(other)["status"] == "finished"
    assert stack.checkup(never)["status"] == "queued"


def test_delays_make_one_job_each_and_none_is_early(one_slot):
    began = time.time()
    reply = one_slot.http.post("/f/marker?delay=0.3, 1.7,0", json={}, headers={"Idempotency-Key": "three"}).json()
    assert (reply["status"], reply["id"], len(set(reply["ids"]))) == ("scheduled", reply["ids"][0], 3)
    assert "Due to start at" in reply["waiting"]
    again = one_slot.http.post("/f/marker?delay=0.3,1.7,0", json={}, headers={"Idempotency-Key": "three"})
    assert again.json()["ids"] == reply["ids"]
    for job, delay in zip(reply["ids"], (0.3, 1.7, 0), strict=True):
        one_slot.end(job)
        assert [entry["at"] >= began + delay for entry in one_slot.ledger() if entry["job"] == job] == [True]


def test_at_takes_an_offset_whose_plus_was_not_escaped(one_slot):
    at = datetime.now(timezone(timedelta(hours=2))) + timedelta(seconds=0.8)
    job = one_slot.http.post(f"/f/marker?at={at.isoformat()}", json={}).json()["id"]
    one_slot.end(job)
    assert one_slot.ledger()[-1]["at"] >= at.timestamp()


def test_a_stale_job_is_skipped_and_says_why_even_with_no_worker(stack):
    worker = stack.up()
    started = stack.post("sleeps", {"expires": 2}, seconds=3)
    stack.until(started, lambda checkup: checkup["status"] == "scheduled")
    worker.stop()
    stale = stack.end(stack.post("marker", {"expires": 0.5, "delay": 0.5}))
    assert (stale["status"], stale["error"]["message"]) == (
        "skipped",
        "This job was skipped. It had not started 0.5 s after it fell due.",
    )
    assert datetime.fromisoformat(stale["updated_at"]) - datetime.fromisoformat(stale["queued_at"]) >= timedelta(
        seconds=1
    )
    worker.start()
    assert stack.end(started)["status"] == "finished"


def test_a_full_queue_sheds_ignorable_jobs_and_takes_delays_all_or_none(one_slot):
    occupy(one_slot, "shed")
    ignorable = [one_slot.post("marker", {"ignorable": 1, "delay": delay}) for delay in (0, 1000)]
    jobs = [one_slot.post("marker") for _ in range(6)]
    for query in ("ignorable=true", "delay=1,2,3"):
        assert one_slot.http.post(f"/f/marker?{query}").status_code == 503
    assert [one_slot.checkup(job)["status"] for job in ignorable] == ["queued", "scheduled"]

    jobs += one_slot.http.post("/f/marker?delay=0,0").json()["ids"]
    assert all("queue was full" in one_slot.checkup(job)["error"]["message"] for job in ignorable)
    assert len(order_of(one_slot, "shed", jobs + ignorable)) == 8


SOON = (datetime.now(UTC) + timedelta(days=1)).strftime("%Y-%m-%dT%H:%M:%S")


@pytest.mark.parametrize(
    "query",
    [
        "priority=10",
        "priority=high",
        "priority=1&priority=2",
        "queue=a%20b",
        "queue=",
        "delay=-1",
        "delay=nan",
        "delay=1,,2",
        "delay=5m",
        "expires=0",
        "ignorable=maybe",
        "forks=0",
        "forks=1001",
        "at=1800000000",
        "at=9999-12-31T23:59:59Z",
        "at=SOON",
        "at=SOONZ&delay=1",
    ],
)
def test_a_bad_option_is_a_422_that_names_it(one_slot, query):
    reply = one_slot.http.post(f"/f/marker?{query.replace('SOON', SOON)}")
    name = query.split("=")[0]
    assert (reply.status_code, [error["parameter"] for error in reply.json()["errors"]]) == (422, [name])
    assert f"The option {name} must be" in reply.json()["detail"]


def test_an_anonymous_caller_can_set_no_option(one_slot):
    anonymous = {"Authorization": ""}
    assert one_slot.http.post("/f/echo?priority=0", headers=anonymous).status_code == 401
    job = one_slot.http.post("/f/echo", data={"delay": "1000"}, headers=anonymous).json()["id"]
    assert one_slot.end(job)["result"] == {"delay": "1000"}
    assert {one_slot.http.get(path, headers=anonymous).status_code for path in ("/status", f"/jobs/{job}/log")} == {401}


def test_submit_queues_once_across_a_crash(stack):
    stack.up()
    parent = stack.run("submits", crash=True, options={"priority": 2, "delay": 0.1})
    assert (parent["attempt"], stack.end(parent["result"])["status"]) == (2, "finished")
    assert [entry["job"] for entry in stack.ledger()] == [parent["result"]]
    assert stack.rq_job(parent["result"]).origin == "marker.p2"
    assert "The option priority" in stack.cause(stack.run("submits", options={"priority": 11}))
    assert "that a worker has published" in stack.cause(stack.run("submits", function="nowhere"))
