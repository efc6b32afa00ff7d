"""For handlers under test: a record outside Redis of what really ran, and gates that hold a step in flight."""

import asyncio
import json
import os
import time
from pathlib import Path

from rq import get_current_job


def mark(what, **facts):
    """A fork's id starts with its parent's, under which its marks are filed."""
    entry = {"job": get_current_job().id[:32], "mark": what, "pid": os.getpid(), "at": time.time(), **facts}
    with open(os.environ["LEDGER"], "a") as ledger:
        ledger.write(json.dumps(entry) + "\n")
    return what


def is_open(name):
    return not name or Path(os.environ["LEDGER"]).with_name(f"gate-{name}").exists()


def gate(name):
    while not is_open(name):
        time.sleep(0.02)


async def async_gate(name):
    while not is_open(name):
        await asyncio.sleep(0.02)
