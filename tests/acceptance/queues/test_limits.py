import threading
import time

import pytest

from tests.support.servers import serving
from tests.support.stack import Stack, wait_for


@pytest.fixture(scope="module")
def three():
    with Stack(PASSOFF_LEASE="3") as stack:
        others = [stack.worker(wait=False) for _ in range(2)]
        stack.up()
        for worker in others:
            worker.wait_ready()
        yield stack


@pytest.mark.parametrize("is_async", [False, True])
def test_three_workers_never_exceed_at_once(three, is_async):
    lock, inside, counts = threading.Lock(), [], []

    def partner(request):
        with lock:
            inside.append(request)
            counts.append(len(inside))
        time.sleep(0.05)
        with lock:
            inside.pop()
        return 200, b""

    with serving(partner) as server:
        done = three.run("limited", **{"url": server.url, "count": 48, "limit": {"at_once": 3}, "async": is_async})
    assert (done["status"], len(counts), max(counts)) == ("finished", 48, 3)


def test_three_workers_share_one_rate(three):
    """How close they come to it, and in every one second, is measured by the benchmark."""
    with serving(lambda _: (200, b"")) as server:
        began = time.time()
        three.run("limited", url=server.url, count=40, limit={"per_second": 20})
    arrivals = sorted(request.at for request in server.requests)
    assert len(arrivals) == 40
    assert all(at - began >= n / 20 for n, at in enumerate(arrivals))


def test_function_concurrency_holds_over_all_workers(three):
    jobs = [three.post("capped", gate=f"capped{n}") for n in range(5)]
    for n in range(3):
        wait_for(lambda: three.ledger(jobs[n + 1]))  # noqa: B023
        three.run("marker")
        assert [three.checkup(job)["status"] for job in jobs].count("started") == 2
        three.open_gate(f"capped{n}")


def test_a_canceled_job_keeps_its_share_until_its_code_stops(three):
    with serving(lambda _: (200, b"")) as server:
        holding = three.post("limited", url=server.url, count=1, limit={"at_once": 1}, gate="share")
        wait_for(lambda: three.ledger(holding))
        waiting = three.post("limited", url=server.url, count=1, limit={"at_once": 1})
        wait_for(lambda: three.redis.client.zcard("passoff:limit:partner") == 2)
        three.http.post(f"/jobs/{holding}/cancel")
        assert three.redis.client.zcard("passoff:limit:partner") == 2
        three.open_gate("share")
        assert three.end(waiting)["status"] == "finished"


def test_a_dead_workers_share_comes_back():
    with Stack(PASSOFF_LEASE="2") as stack, serving(lambda _: (200, b"")) as server:
        worker = stack.up()
        job = stack.post("limited", url=server.url, count=2, limit={"at_once": 1}, gate="go")
        wait_for(lambda: stack.ledger(job))
        worker.kill()
        stack.open_gate("go")
        stack.worker()
        assert stack.end(job)["status"] == "finished"


def test_a_job_canceled_while_it_waits_for_its_turn_does_not_take_it(shared_stack):
    stack = shared_stack
    with serving(lambda _: (200, b"")) as server:
        job = stack.post("limited", url=server.url, count=2, limit={"per_second": 0.25})
        stack.until(job, lambda checkup: checkup["current_step"] == 1)
        stack.http.post(f"/jobs/{job}/cancel")
        wait_for(lambda: not stack.redis.client.exists("passoff:lingering:limited"))
    assert len(server.requests) == 1
