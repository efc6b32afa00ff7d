from collections import Counter

import pytest
from rq import Queue

from passoff.model.checkup import ENDS
from tests.support.stack import HANDLERS, Stack, wait_for


def doubled(count):
    return [2 * n for n in range(count)]


def item_runs(stack, job):
    return Counter(mark for mark in stack.ledger(job) if isinstance(mark, int))


@pytest.mark.parametrize("function", ["mapper", "async_mapper"])
def test_each_item_runs_once_under_one_bar_and_a_slow_one_delays_no_other(shared_stack, function):
    stack = shared_stack
    job = stack.post(function, {"forks": 3}, count=40, special={"0": {"gate": function}})
    checkup = stack.until(job, lambda checkup: checkup["current_step"] == 40)
    assert (checkup["status"], checkup["total_steps"], checkup["percent"]) == ("started", 42, 95)
    assert (checkup["message"], checkup["waiting"]) == ("Working", None)
    assert stack.rq_job(job).meta["current_step"] == 40

    stack.open_gate(function)
    done = stack.end(job)
    assert (done["result"], done["current_step"], done["total_steps"]) == (doubled(40), 42, 42)
    before, *items, after = [entry for entry in stack.ledger() if entry["job"] == job]
    assert (before["mark"], sorted(item["mark"] for item in items), after["mark"]) == ("before", [*range(40)], "after")
    assert {(item["fork"], item["forks"]) for item in items} == {(0, 3), (1, 3), (2, 3)}
    assert len({item["key"] for item in items}) == 40


def test_a_worker_with_one_slot_finishes_a_map_and_lets_other_work_by(stack):
    stack.up(HANDLERS, "--concurrency", 1)
    job = stack.post("mapper", count=12, all={"do": "slow"})
    wait_for(lambda: item_runs(stack, job))
    assert stack.run("marker", name="between")["status"] == "finished"
    assert stack.end(job)["result"] == doubled(12)
    assert [entry["mark"] for entry in stack.ledger()].index("between") < 12


def test_forks_spread_over_workers_and_a_kill_repeats_only_the_items_in_flight():
    with Stack(PASSOFF_LEASE="2") as stack:
        victim = stack.up()
        stack.worker()
        job = stack.post("mapper", count=60, forks=10, special={str(n): {"gate": "go"} for n in range(30, 40)})
        wait_for(lambda: len(item_runs(stack, job)) == 40)
        pid = victim.job_processes()[0].pid
        in_flight = {entry["mark"] for entry in stack.ledger()[1:] if entry["pid"] == pid and entry["mark"] >= 30}
        assert 0 < len(in_flight) < 10
        victim.kill()
        stack.open_gate("go")
        done = stack.until(job, lambda checkup: checkup["status"] in ENDS or checkup["current_step"] < 31)
        assert done["result"] == doubled(60)
        assert item_runs(stack, job) == {n: 2 if n in in_flight else 1 for n in range(60)}


def test_a_stopping_worker_hands_its_forks_back_between_items(stack):
    worker = stack.up()
    job = stack.post("mapper", count=20, all={"do": "slow"})
    wait_for(lambda: item_runs(stack, job))
    assert worker.stop() == 0
    assert "no worker" in stack.checkup(job)["waiting"]
    worker.start()
    assert stack.end(job)["result"] == doubled(20)
    assert set(item_runs(stack, job).values()) == {1}


def test_retries_are_per_item_and_a_retry_by_hand_runs_only_items_with_no_result(shared_stack):
    stack = shared_stack
    job = stack.post("retrying_mapper", count=10, special={"3": {"fail_until": "item"}})
    failed = stack.end(job)
    assert (failed["status"], failed["current_step"], "item 3" in str(failed)) == ("failed", 10, False)
    assert "KeyError: 'item 3'" in stack.http.get(f"/jobs/{job}/log").json()["traceback"]

    stack.open_gate("item")
    stack.http.post(f"/jobs/{job}/retry").raise_for_status()
    assert stack.until(job, lambda checkup: checkup["status"] in ENDS or checkup["current_step"] < 10)[
        "result"
    ] == doubled(10)
    assert item_runs(stack, job) == {n: 3 if n == 3 else 1 for n in range(10)}
    assert len({entry["key"] for entry in stack.ledger() if entry["job"] == job and entry["mark"] == 3}) == 1


def test_retry_after_puts_an_item_back_without_spending_a_retry(shared_stack):
    job = shared_stack.post("mapper", count=3, forks=1, special={"0": {"fail_until": "later", "do": "wait"}})
    wait_for(lambda: item_runs(shared_stack, job)[0] > 2)
    assert shared_stack.checkup(job)["current_step"] == 3
    shared_stack.open_gate("later")
    assert shared_stack.end(job)["result"] == doubled(3)


def test_collect_puts_errors_in_their_items_places(shared_stack):
    special = {"1": {"do": "fail"}, "2": {"fail_until": "never"}}
    assert shared_stack.run("mapper", count=4, errors="collect", special=special)["result"] == [
        0,
        "A bad one",
        "'item 2'",
        6,
    ]
    assert shared_stack.run("mapper", count=2, special=special)["error"] == {"message": "A bad one"}


def test_timeout_is_per_item(shared_stack):
    special = {"0": {"gate": "timeout"}}
    done = shared_stack.run("impatient_mapper", count=6, forks=2, errors="collect", all={"do": "slow"}, special=special)
    shared_stack.open_gate("timeout")
    assert done["status"] == "finished"
    assert done["result"] == ["The item ran past its timeout of 1 s.", *doubled(6)[1:]]


def test_an_item_that_crashes_its_process_fails_alone(stack):
    stack.up()
    done = stack.end(stack.post("mapper", count=3, forks=1, errors="collect", special={"1": {"do": "segfault"}}), 90)
    assert done["result"][::2] == [0, 4]
    assert "SIGSEGV" in done["result"][1]


def test_cancel_and_priority_reach_the_forks(shared_stack):
    stack = shared_stack
    job = stack.post("mapper", {"priority": 2}, count=20, special={str(n): {"gate": "cancel"} for n in range(4, 8)})
    wait_for(lambda: len(item_runs(stack, job)) == 8)
    forks = [stack.rq_job(f"{job}-1-{n}") for n in range(4)]
    assert {(fork.origin, fork.get_status()) for fork in forks} == {("mapper.p2.forks", "started")}

    stack.http.post(f"/jobs/{job}/cancel").raise_for_status()
    assert {fork.get_status() for fork in forks} == {"canceled"}
    stack.http.post(f"/jobs/{job}/retry").raise_for_status()
    stack.until(job, lambda checkup: "earlier attempt" in (checkup["waiting"] or ""), timeout=8)
    stack.open_gate("cancel")
    assert stack.end(job)["result"] == doubled(20)
    assert item_runs(stack, job) == {n: 2 if 4 <= n < 8 else 1 for n in range(20)}


def test_a_job_that_waits_for_its_forks_counts_towards_concurrency(shared_stack):
    first = shared_stack.post("capped_mapper", count=4, all={"gate": "capped map"})
    wait_for(lambda: len(item_runs(shared_stack, first)) == 4)
    second = shared_stack.post("capped_mapper", count=1)
    shared_stack.run("marker")
    assert shared_stack.checkup(second)["status"] == "queued"
    shared_stack.open_gate("capped map")
    assert shared_stack.end(second)["result"] == [0]


def test_empty_and_long_maps_follow_one_another(shared_stack):
    done = shared_stack.end(shared_stack.post("wrong_map", how="none"), 90)
    assert (done["result"], done["total_steps"]) == ([[], ["a", "b"], 11_999], 12_002)


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ("lambda", "cannot be a lambda"),
        ("item", "An item of the map 'Mapping' is an object"),
        ("result", "The result for item 0 of a map is an object"),
        ("changing", "differ from those of the earlier attempt"),
        ("endless", "more than 1,000,000 items"),
    ],
)
def test_a_map_that_cannot_work_says_why(shared_stack, how, words):
    assert words in shared_stack.cause(shared_stack.run("wrong_map", how=how))


def test_emptying_rqs_queue_of_forks_ends_their_parent(stack):
    stack.up(HANDLERS, "--concurrency", 1)
    job = stack.post("mapper", count=2, all={"gate": "go"})
    wait_for(lambda: item_runs(stack, job))
    Queue("mapper.forks", connection=stack.redis.client).empty()
    stack.worker()
    assert stack.end(job)["status"] == "canceled"
