"""An RQ app that knows nothing of Passoff."""

import os
import time
from dataclasses import dataclass
from os import system  # noqa: F401
from pathlib import Path

from rq import Retry, get_current_job


@dataclass
class Basket:
    items: set

    def size(self):
        return len(self.items)


def combine(basket, extra, *, when):
    return Basket(basket.items | {extra}), when


async def awaited(n):
    return n + 1


def count(steps, gate=None):
    job = get_current_job()
    for n in range(1, steps + 1):
        job.meta.update(current_step=n, total_steps=steps + 1, rows=n * 10, password="hunter2")
        job.save_meta()
    while gate and not Path(gate).exists():
        time.sleep(0.02)
    return {"counted": steps}


def tries():
    job = get_current_job()
    return job.connection.incr(f"tries:{job.id}")


def flaky(failures):
    if (n := tries()) <= failures:
        raise ValueError(f"Try {n}")
    return n


def asks_again():
    return Retry(max=2) if tries() == 1 else "asked"


def hangs_once():
    if tries() == 1:
        time.sleep(600)
    return "again"


def plus_one():
    return get_current_job().dependency.return_value() + 1


def crash():
    os.abort()


SEEN = []


def remember():
    SEEN.append(1)
    return len(SEEN)


def on_success(job, connection, result):
    connection.rpush("called", f"{job.id} gave {result}")


def on_failure(job, connection, kind, error, traceback):
    connection.rpush("called", f"{job.id} raised {kind.__name__}")
