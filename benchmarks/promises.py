"""The times and costs that the manual states for Passoff alone."""

import time
from bisect import bisect_left
from collections import Counter
from functools import partial

from benchmarks.rig import FUNCTIONS, fresh, post_all, time_at
from tests.support.servers import serving
from tests.support.stack import EXAMPLES, HANDLERS, ROOT, wait_for


def _three_workers(stack, functions):
    stack.env["PYTHONPATH"] = str(ROOT)
    return [stack.up(functions), stack.worker(functions), stack.worker(functions)]


def urls():
    with fresh() as stack, serving(lambda _: (time.sleep(3), (200, b"page"))[1]) as server:
        _three_workers(stack, EXAMPLES)
        began = time.monotonic()
        job = stack.post("fetch_urls", {"forks": 100}, urls=[f"{server.url}/{n}" for n in range(1000)], per_host=100)
        time.sleep(29)
        assert stack.end(job)["result"]["ok"] == 1000
        assert set(Counter(request.path for request in server.requests).values()) == {1}
        return {"seconds": time.monotonic() - began}


def rate_limit():
    with fresh() as stack, serving(lambda _: (200, b"")) as server:
        _three_workers(stack, HANDLERS)
        stack.run("limited", url=server.url, count=400, limit={"per_second": 50})
    at = sorted(request.at for request in server.requests)
    busiest = max(bisect_left(at, start + 1) - n for n, start in enumerate(at))
    return {"a second": (len(at) - 1) / (at[-1] - at[0]), "most in any second": busiest}


def behind_another(function):
    """One job of half a second, posted behind another owner's 500, on a worker with 10 slots."""
    with fresh() as stack:
        stack.up(FUNCTIONS, "--concurrency", 10)
        for _ in range(500):
            stack.post(function, {"owner": "many"})
        began = time.monotonic()
        stack.end(stack.post(function, {"owner": "one"}), 60)
        return {"seconds": time.monotonic() - began}


def takeover_and_lateness():
    with fresh() as stack:
        workers = _three_workers(stack, HANDLERS)
        job = stack.post("squares", hold=0, gate="never")
        (first,) = wait_for(stack.ledger)
        killed = time.time()
        next(worker for worker in workers if worker.job_processes()[0].pid == first["pid"]).kill()
        lateness = []
        while len(stack.ledger(job)) < 2:
            posted = time.time()
            delayed = stack.end(stack.post("marker", {"delay": 0.37}))["id"]
            lateness += [entry["at"] - posted - 0.37 for entry in stack.ledger() if entry["job"] == delayed]
        resumed = [entry["at"] for entry in stack.ledger() if entry["job"] == job][1]
        return {
            "takeover s": resumed - killed,
            "least late ms": min(lateness) * 1000,
            "most late ms": max(lateness) * 1000,
        }


def redis_cost():
    """Per job with no steps, and what each step adds."""

    def cost(stack, function, count):
        client = stack.redis.client

        def used():
            facts = client.info()
            seconds = facts["used_cpu_user"] + facts["used_cpu_sys"]
            return facts["used_memory"] - facts["mem_not_counted_for_evict"], facts["aof_current_size"], seconds * 1e6

        before = used()
        post_all(stack, function, [{"name": "Ada Lovelace", "email": "ada@example.com", "seconds": 0.02}] * count)
        time_at(lambda: client.zcard(f"rq:finished:{function}"), count)
        return [(after - earlier) / count for after, earlier in zip(used(), before, strict=True)]

    with fresh() as stack:
        stack.redis.client.config_set("auto-aof-rewrite-percentage", 0)
        stack.worker(FUNCTIONS)
        job, stepped = cost(stack, "empty", 10_000), cost(stack, "stepper", 1000)
    step = [(more - less) / 20 for more, less in zip(stepped, job, strict=True)]
    names = [f"{unit} a {what}" for what in ("job", "step") for unit in ("bytes of memory", "bytes of disk", "CPU µs")]
    return dict(zip(names, job + step, strict=True))


def _seconds(stack, function, **form):
    began = time.monotonic()
    assert stack.end(stack.post(function, **form), 600)["status"] == "finished"
    return time.monotonic() - began


def loop(seconds):
    with fresh() as stack:
        stack.up(FUNCTIONS)
        return {f"s for {rounds:,}": _seconds(stack, "polls", rounds=rounds, seconds=seconds) for rounds in (200, 2000)}


def inputs():
    with fresh() as stack:
        stack.up(FUNCTIONS)
        return {f"s for {rows:,}": _seconds(stack, "picks", rows=rows) for rows in (1, 20_000, 200_000)}


BENCHMARKS = {
    "per-owner": {"per_owner=5": partial(behind_another, "in_turns"), "Without": partial(behind_another, "in_line")},
    "urls": {"Passoff": urls},
    "rate-limit": {"Passoff": rate_limit},
    "takeover": {"Passoff": takeover_and_lateness},
    "loop": {f"Sleeps of {seconds} s": partial(loop, seconds) for seconds in (0, 0.001)},
    "inputs": {"Passoff": inputs},
    "redis-cost": {"Passoff": redis_cost},
}
