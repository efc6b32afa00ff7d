"""Ordinary sizes that must not stop Redis. They run alone, since a busy machine would stall Redis by itself."""

import signal
import threading
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.slow.large.functions.large.handler import noise
from tests.support.proxy import Proxy
from tests.support.stack import wait_for

FUNCTIONS = Path(__file__).with_name("functions")
MB = 1_000_000

pytestmark = pytest.mark.timeout(400)


@contextmanager
def harming_nobody(stack):
    """No call holds Redis for 100 ms, Redis stays under 100 MB, and another visitor's posts all succeed."""
    client, done, statuses = stack.redis.client, threading.Event(), []
    client.config_set("slowlog-log-slower-than", 100_000)
    client.slowlog_reset()

    def visit():
        with httpx.Client(trust_env=False, timeout=30) as visitor:
            while not done.wait(0.2):
                statuses.append(visitor.post(f"{stack.url}/f/small").status_code)

    with ThreadPoolExecutor(1) as pool:
        visiting = pool.submit(visit)
        try:
            yield
            wait_for(lambda: statuses)
        finally:
            done.set()
        visiting.result()
    assert set(statuses) == {202}
    assert [(entry["duration"], entry["command"][:200]) for entry in client.slowlog_get()] == []
    assert client.info("memory")["used_memory_peak"] < 100 * MB
    assert not any("Redis is away" in process.output for process in (*stack.gateways, *stack.workers))


def test_500_step_results_of_a_megabyte_and_a_sleep(stack):
    stack.up(FUNCTIONS)
    with harming_nobody(stack):
        done = stack.end(stack.post("hoard", steps=500, size=MB, sleep=True), 200)
        assert stack.http.get(f"/admin/jobs/{done['id']}").status_code == 200
    assert (done["result"], done["attempt"], stack.ledger(done["id"])) == (500 * MB, 2, [*range(500)])


@pytest.mark.parametrize(("steps", "size"), [(7, MB), (440, 16_000)])
def test_a_deploy_of_100_jobs_that_hold_7_mb_each(stack, steps, size):
    worker = stack.up(FUNCTIONS, "--concurrency", 110)
    with harming_nobody(stack):
        jobs = [stack.post("hoard", steps=steps, size=size, gate="go") for _ in range(100)]
        for job in jobs:
            stack.until(job, lambda checkup: checkup["message"] == "Waiting", 300)
        worker.signal(signal.SIGTERM)
        wait_for(lambda: "Stopping" in worker.output and not stack.redis.client.exists("passoff:serves:hoard"))
        stack.open_gate("go")
        assert worker.popen.wait(60) == 0
        worker.start()
        assert {(done["result"], done["attempt"]) for done in (stack.end(job, 200) for job in jobs)} == {
            (steps * size, 2)
        }
    assert set(Counter((entry["job"], entry["mark"]) for entry in stack.ledger()).values()) == {1}


@pytest.mark.parametrize("way", ["post", "enqueue"])
def test_a_worker_on_a_100_mbit_link_runs_60_forms_of_a_megabyte(stack, way):
    stack.up(FUNCTIONS).stop()
    texts, queue = [noise(1_040_000) for _ in range(60)], stack.rq_queue("weigh")
    with Proxy(stack.redis.port, bytes_a_second=12.5 * MB) as link, harming_nobody(stack):
        jobs = [
            stack.post("weigh", text=text) if way == "post" else queue.enqueue("weigh", {"text": text}).id
            for text in texts
        ]
        stack.worker(FUNCTIONS, PASSOFF_REDIS_URL=link.url)
        assert [stack.end(job, 100)["result"] for job in jobs] == [zlib.crc32(text.encode()) for text in texts]


def test_a_reply_that_takes_longer_than_the_timeout_arrives_if_it_keeps_coming(stack):
    with Proxy(stack.redis.port, bytes_a_second=100_000) as link:
        worker = stack.worker(FUNCTIONS, PASSOFF_REDIS_URL=link.url)
        job = stack.rq_queue("weigh").enqueue("weigh", {"text": (text := noise(700_000))})
        assert wait_for(job.return_value, 60) == zlib.crc32(text.encode())
        assert "Redis is away" not in worker.output


def test_25_checkups_of_an_8_mb_result(stack):
    stack.up(FUNCTIONS)
    done = stack.run("produce", size=8 * MB)
    with harming_nobody(stack), ThreadPoolExecutor(25) as pool:
        assert set(pool.map(lambda _: stack.checkup(done["id"])["result"], range(25))) == {done["result"]}
    assert len(done["result"]) == 8 * MB


def test_a_map_of_1300_results_of_900_kb_that_is_canceled_and_retried(stack):
    stack.up(FUNCTIONS)
    with harming_nobody(stack):
        job = stack.post("fan_out", count=1300, size=900_000, hold=1200, padding=90_000)
        stack.until(job, lambda checkup: checkup["current_step"] == 1200, 300)
        stack.http.post(f"/jobs/{job}/cancel").raise_for_status()
        assert stack.redis.client.info("memory")["used_memory"] < 10 * MB
        stack.open_gate("go")
        stack.http.post(f"/jobs/{job}/retry").raise_for_status()
        assert stack.end(job, 200)["result"] == 1300 * 900_000
    assert {count for n, count in Counter(stack.ledger(job)).items() if n < 1200} == {1}


def test_a_map_of_many_results_that_are_each_small_enough_for_redis(stack):
    stack.up(FUNCTIONS)
    with harming_nobody(stack):
        assert stack.end(stack.post("fan_out", count=10_000, size=16_000), 300)["result"] == 160 * MB


def test_a_thousand_forks_start_and_are_canceled(stack):
    stack.up(FUNCTIONS, "--concurrency", 500)
    with harming_nobody(stack):
        job = stack.post("fan_out", count=1000, size=4, hold=0, forks=1000)
        wait_for(lambda: stack.redis.client.zcard("rq:wip:fan_out.forks") > 400)
        assert stack.http.post(f"/jobs/{job}/cancel").json()["status"] == "canceled"
        stack.open_gate("go")


def test_a_full_log_is_written_and_read_in_pages(stack):
    stack.up(FUNCTIONS)
    with harming_nobody(stack):
        assert [line["text"] for line in stack.log(stack.run("chatter")["id"])] == ["é" * 4000] * 1000


def test_past_its_cap_a_job_fails_alone(stack):
    stack.up(FUNCTIONS)
    with harming_nobody(stack):
        neighbour = stack.post("hoard", steps=1, size=MB, gate="go")
        done = stack.end(stack.post("hoard", steps=2200, size=MB), 300)
        stack.open_gate("go")
        assert stack.end(neighbour)["result"] == MB
    assert "'Part 2147' would take the job's steps and maps past 2,147,483,648 bytes" in stack.cause(done)
