"""What one worker gets through."""

import sys
import time
from functools import partial

from benchmarks.rig import FUNCTIONS, PEER_PYTHON, PEERS, fresh, megabytes, peer, post_all, script, time_at

CELERY = [PEER_PYTHON, "-m", "celery", "-A", "celery_app", "worker", "--without-gossip", "--without-mingle"]
CELERY += ["--without-heartbeat"]
DRAMATIQ = [PEER_PYTHON, "-m", "dramatiq", "dramatiq_app", "--processes", 1]
DRAMATIQ_GEVENT = [PEER_PYTHON.with_name("dramatiq-gevent"), *DRAMATIQ[3:]]
RQ = [sys.executable, "-m", "rq.cli", "worker", "--serializer", "json", "--quiet"]


def _rate(done, count):
    """Over the middle four fifths of a backlog, which leaves starting up out."""
    began, first = time_at(done, count // 10), done()
    ended, last = time_at(done, count * 9 // 10), done()
    return {"a second": (last - first) / (ended - began)}


def passoff_empty():
    with fresh() as stack:
        stack.worker(FUNCTIONS).stop()
        post_all(stack, "empty", [{}] * 20_000)
        stack.worker(FUNCTIONS, wait=False)
        return _rate(partial(stack.redis.client.zcard, "rq:finished:empty"), 20_000)


def rq_empty(count, *options):
    with fresh() as stack:
        script(stack, sys.executable, "rq", "empty", count)
        peer(stack, *RQ, "--url", stack.redis.url, *options)
        return _rate(partial(stack.redis.client.zcard, "rq:finished:default"), count)


def plain_rq_empty(processes):
    with fresh() as stack:
        script(stack, sys.executable, "rq", "empty", 600)
        options = ["--rq", "builtins", "--rq-serializer", "json", "--processes", processes]
        stack.worker("functions", *options, wait=False)
        return _rate(partial(stack.redis.client.zcard, "rq:finished:default"), 600)


def keyed_empty(name, command, **env):
    """For peers that store each result under a key of its own."""
    with fresh() as stack:
        script(stack, PEER_PYTHON, name, "empty", 5000)
        peer(stack, *command, **env)
        return _rate(stack.redis.client.dbsize, 5000)


def saq_empty(concurrency):
    with fresh() as stack:
        script(stack, PEER_PYTHON, "saq", "empty", 5000)
        peer(stack, PEER_PYTHON, PEERS / "saq_app.py", "work", concurrency)
        return _rate(lambda: 5000 - stack.redis.client.zcard("saq:default:incomplete"), 5000)


def _waiting(stack, worker, queue_work, done, count, floor):
    """The worker is warm, and frozen while its jobs are queued, so that only its own time counts."""
    stack.freeze(worker)
    queue_work()
    stack.thaw(worker)
    began, sizes = time.monotonic(), []
    for _ in range(3):
        time.sleep(floor * 0.3)
        sizes.append(megabytes(worker))
    return {"seconds": time_at(done, count) - began, "MB": max(sizes)}


def passoff_waiting(function, count, seconds):
    with fresh() as stack:
        worker = stack.worker(FUNCTIONS, "--concurrency", count)
        queue_work = partial(post_all, stack, function, [{"seconds": seconds}] * count)
        done = partial(stack.redis.client.zcard, f"rq:finished:{function}")
        return _waiting(stack, worker, queue_work, done, count, 20 * seconds)


def peer_waiting(name, command):
    with fresh() as stack:
        worker = peer(stack, *command)
        time.sleep(4)
        queue_work = partial(script, stack, PEER_PYTHON, name, "stepper", 1000)
        return _waiting(stack, worker, queue_work, lambda: int(stack.redis.client.get("done") or 0), 1000, 10)


def passoff_map(count, forks):
    with fresh() as stack:
        worker = stack.up(FUNCTIONS)
        client, checkups, idle = stack.redis.client, [], megabytes(worker)
        stored, began = client.info("memory")["used_memory"], time.monotonic()
        job = stack.post("mapper", {"forks": forks}, count=count)
        while True:
            asked, checkup = time.monotonic(), stack.checkup(job)
            checkups.append(time.monotonic() - asked)
            if checkup["result"] == count * (count - 1):
                break
            time.sleep(0.05)
        return {
            "a second": count / (time.monotonic() - began),
            "Redis MB": (client.info("memory")["used_memory"] - stored) / 1e6,
            "worker MB": megabytes(worker) - idle,
            "checkup ms": sorted(checkups)[len(checkups) // 2] * 1000,
        }


def celery_chord(count, *options, **env):
    with fresh() as stack:
        peer(stack, *CELERY, *options, **env)
        time.sleep(3)
        return {"a second": count / float(script(stack, PEER_PYTHON, "celery", "chord", count))}


# Each peer has the fastest of the pools and sizes that docs/performance.md lists.
BENCHMARKS = {
    "empty": {
        "Passoff": passoff_empty,
        "Dramatiq": partial(keyed_empty, "dramatiq", [*DRAMATIQ, "--threads", 128]),
        "SAQ": partial(saq_empty, 200),
        "Celery": partial(keyed_empty, "celery", [*CELERY, "--pool", "prefork", "--concurrency", 2], PREFETCH="100"),
        "RQ SimpleWorker": partial(rq_empty, 2000, "--worker-class", "rq.SimpleWorker"),
        "RQ": partial(rq_empty, 300),
    },
    "plain-rq": {
        "Passoff, 2 processes": partial(plain_rq_empty, 2),
        "Passoff, 1 process": partial(plain_rq_empty, 1),
        "RQ": partial(rq_empty, 600),
    },
    "waiting": {
        "Passoff": partial(passoff_waiting, "stepper", 1000, 0.5),
        "Dramatiq": partial(peer_waiting, "dramatiq", [*DRAMATIQ_GEVENT, "--threads", 1000]),
        "Celery": partial(peer_waiting, "celery", [*CELERY, "--pool", "gevent", "--concurrency", 1000]),
    },
    "async": {"Passoff": partial(passoff_waiting, "async_stepper", 10_000, 2)},
    "map": {
        "Passoff, 100,000 items, 100 forks": partial(passoff_map, 100_000, 100),
        "Passoff, 100,000 items, 10 forks": partial(passoff_map, 100_000, 10),
        "Passoff, 10,000 items, 10 forks": partial(passoff_map, 10_000, 10),
        "Celery chord, 10,000 items": partial(
            celery_chord, 10_000, "--pool", "prefork", "--concurrency", 2, PREFETCH="100"
        ),
    },
}
