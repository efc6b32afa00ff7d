"""Jobs that compute. Each entrant is up and idle when its burst comes, and is timed to the end of the last job."""

import multiprocessing
import time
from functools import partial

from benchmarks.functions.work.handler import compute
from benchmarks.rig import FUNCTIONS, PEER_PYTHON, fresh, peer, post_all, script, time_at
from benchmarks.workers import CELERY

CORES = 2


def _sleep_through_the_floor(began, count, seconds):
    """Asking Redis meanwhile would take CPU from the jobs."""
    time.sleep(max(began + count * seconds / CORES - time.monotonic(), 0))


def pool(count, seconds):
    with multiprocessing.Pool(CORES) as processes:
        began = time.monotonic()
        processes.map(compute, [seconds] * count, chunksize=1)
        return {"a second": count / (time.monotonic() - began)}


def passoff(function, count, seconds):
    with fresh() as stack:
        stack.worker(FUNCTIONS, "--processes", CORES)
        forms = [{"seconds": seconds, "count": count}] * (1 if "map" in function else count)
        began = time.monotonic()
        post_all(stack, function, forms)
        _sleep_through_the_floor(began, count, seconds)
        ended = time_at(partial(stack.redis.client.zcard, f"rq:finished:{function}"), len(forms))
        return {"a second": count / (ended - began)}


def celery(count):
    """It is frozen while its client starts and queues the jobs."""
    with fresh() as stack:
        worker = peer(stack, *CELERY, "--pool", "prefork", "--concurrency", CORES)
        time.sleep(3)
        stack.freeze(worker)
        script(stack, PEER_PYTHON, "celery", "computes", count)
        stack.thaw(worker)
        began = time.monotonic()
        _sleep_through_the_floor(began, count, 0.05)
        ended = time_at(lambda: len(stack.redis.client.keys("celery-task-meta-*")), count)
        return {"a second": count / (ended - began)}


def _entrants(count, seconds):
    return {
        "multiprocessing.Pool": partial(pool, count, seconds),
        "Passoff, a burst": partial(passoff, "computes", count, seconds),
        "Passoff, a map": partial(passoff, "computes_in_a_map", count, seconds),
        "Passoff, isolate=True": partial(passoff, "computes_alone", count, seconds),
    }


BENCHMARKS = {
    "cores": _entrants(300, 0.05) | {"Celery": partial(celery, 300)},
    "cores-long": _entrants(12, 1),
}
