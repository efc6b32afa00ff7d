"""Generated handlers do what plain Python does, though the worker is reloaded at every step boundary."""

import signal

import pytest

from passoff.model.checkup import ENDS
from tests.support.generated import PRELUDE, in_order, run_plainly, source_of
from tests.support.stack import wait_for

SEEDS = [seed for seed in range(100, 220) if len(run_plainly(seed)[1]) <= 10]
HOOKS = """
import os
from pathlib import Path

from rq import get_current_job

from tests.support.ledger import gate, mark


def effect(what):
    mark(what)
    gate(os.getpid())


def is_first_try(name):
    flag = Path(os.environ["LEDGER"] + get_current_job().id + name)
    return not flag.exists() and not flag.touch()
"""


@pytest.mark.timeout(300)
def test_results_and_effects_are_those_of_plain_python(own):
    """A step ends only once its process is draining, so no process runs two in a row."""
    functions = own.write("generated", HOOKS + PRELUDE + "".join(map(source_of, SEEDS)))
    worker, client = own.worker(functions, "--concurrency", 1000, "--processes", 1), own.redis.client
    jobs = {own.post(f"generated_{seed}", seconds=0.02): seed for seed in SEEDS}

    def has_settled():
        waiting = [f"rq:{kind}:generated_{seed}" for seed in SEEDS for kind in ("queue", "scheduled")]
        return not client.exists(*waiting)

    while any(own.checkup(job)["status"] not in ENDS for job in jobs):
        (lease,) = wait_for(lambda: client.hkeys(f"passoff:serves:generated_{SEEDS[0]}"))
        (process,) = wait_for(lambda: len(children := worker.job_processes()) == 1 and children)
        wait_for(has_settled)
        worker.signal(signal.SIGHUP)
        wait_for(lambda lease=lease: not client.hexists(f"passoff:serves:generated_{SEEDS[0]}", lease))
        own.open_gate(process.pid)
        wait_for(lambda process=process: not process.is_running())

    for job, seed in jobs.items():
        done = own.checkup(job)
        assert (done["error"] or done["result"], in_order(seed, own.ledger(job))) == run_plainly(seed), source_of(seed)
        processes = [entry["pid"] for entry in own.ledger() if entry["job"] == job]
        assert seed % 2 or len(set(processes)) == len(processes)
    assert len(own.ledger()) > 300
