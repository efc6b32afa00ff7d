"""What the benchmarks share. Every run gets a fresh Redis with Passoff's configuration, so fsync is always on."""

import asyncio
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from passoff.store import Store
from passoff.store.posting import Post, submit
from tests.support.stack import ROOT, Process, Stack, free_port, wait_for

FUNCTIONS = Path(__file__).with_name("functions")
PEERS = Path(__file__).with_name("peers")
PEER_PYTHON = ROOT / ".venv-peers/bin/python"


@contextmanager
def fresh(**env):
    with Stack(quiet=True, PASSOFF_BACKLOG="10000000", **env) as stack:
        stack.env["PYTHONPATH"] = str(PEERS)
        yield stack
        # The check for leaked keys is for tests, and would count the peers' keys.
        stack.redis.kill()


def peer(stack, *command, **env):
    """Starts a process that ends with the stack."""
    stack.workers.append(process := Process(command, stack.folder / "peer.log", stack.env | env, stack.folder))
    return process


def script(stack, python, name, *arguments):
    command = [python, PEERS / f"{name}_app.py", *map(str, arguments)]
    return subprocess.run(command, env=stack.env, check=True, stdout=subprocess.PIPE, text=True).stdout


def plain_gateway(stack):
    port = free_port()
    peer(stack, sys.executable, "-m", "uvicorn", "rq_app:app", "--port", port, "--no-access-log")

    def answers():
        with suppress(httpx.TransportError):
            return stack.http.get(f"http://127.0.0.1:{port}/")

    wait_for(answers)
    return f"http://127.0.0.1:{port}"


def post_all(stack, function, forms):
    """Straight to the store, as the peers' jobs go straight to their brokers."""

    async def post():
        async with Store(stack.settings, retrying=True, listening=False) as store:
            spec = await store.catalog.get(function)
            return [job["id"] for job in await asyncio.gather(*(submit(store, Post(spec, form)) for form in forms))]

    return asyncio.run(post())


def megabytes(process):
    """PSS, with its children."""
    return sum(each.memory_full_info().pss for each in (psutil.Process(process.pid), *process.children())) / 1e6


def time_at(done, count, timeout=600):
    """When `done()` reaches `count`."""
    wait_for(lambda: done() >= count, timeout)
    return time.monotonic()
