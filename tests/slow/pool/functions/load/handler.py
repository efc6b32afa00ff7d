import asyncio
import ctypes
import os
import random
import signal
import subprocess
import threading
import time

from passoff import function
from tests.support.ledger import gate, is_open, mark

kept, local = [], threading.local()


def burn(name: str) -> int:
    mark("burning")
    while not is_open(name):
        # Longer than the switch interval. A thread that lets go of the GIL more often can starve the others of it.
        sum(range(1_000_000))
    return os.getpid()


@function
def burns(form: dict, ctx):
    return ctx.step("Burning", burn, form["gate"])


@function
def burns_in_a_map(form: dict, ctx):
    return ctx.map("Burning", burn, [form["gate"]] * 4)


def hold(name):
    mark("in")
    # Rarely, since there may be hundreds.
    while not is_open(name):
        time.sleep(0.2)
    mark("out")


@function
def waits(form: dict, ctx):
    ctx.step("Waiting", hold, form["gate"])
    return os.getpid()


@function(timeout=3)
def waits_briefly(form: dict, ctx):
    ctx.step("Waiting", hold, form["gate"])


@function
def segfaults(form: dict, ctx):
    mark("dying")
    ctypes.string_at(0)


@function
def kills_its_worker(form: dict, ctx):
    mark("dying")
    os.kill(int(open(form["file"]).read()), signal.SIGKILL)  # noqa: SIM115
    time.sleep(100)


@function
def holds_the_gil(form: dict, ctx):
    mark("ready")
    gate(form["gate"])
    ctx.step("Holding", lambda: mark("holding") and ctypes.PyDLL(None).sleep(form["seconds"]))


def start_sleeper(form):
    command = f"sleep 1000 & echo $! >> {form['file']}; wait"
    if form["how"] == "crash":
        subprocess.Popen(command, shell=True)
        gate(form["gate"])
        os.abort()
    return os.system(command) if form["how"] == "system" else subprocess.run(command, shell=True).returncode


def with_a_subprocess(form, ctx):
    try:
        return ctx.step("Converting", start_sleeper, form)
    finally:
        pass


@function
def spawns(form: dict, ctx):
    return with_a_subprocess(form, ctx)


@function(isolate=True)
def spawns_alone(form: dict, ctx):
    return with_a_subprocess(form, ctx)


@function(timeout=1, retries=2)
def spawns_briefly(form: dict, ctx):
    return ctx.step("Converting", start_sleeper, form)


@function
async def spawns_async(form: dict, ctx):
    async def convert():
        await (await asyncio.create_subprocess_shell(f"sleep 1000 & echo $! >> {form['file']}; wait")).wait()

    await (ctx.step("Converting", convert) if form["how"] == "loop" else ctx.step("Converting", start_sleeper, form))


def leak(form):
    mark("leak")
    kept.append(b"x" * 2**20 * form.get("mib", 0))
    kept.extend(os.open(os.devnull, os.O_RDONLY) for _ in range(form.get("descriptors", 0)))
    time.sleep(0.06)
    return os.getpid()


@function
def leaks(form: dict, ctx):
    return [ctx.step(f"Leaking {n}", leak, form) for n in range(2)]


@function
def loads_lazily(form: dict):
    if not kept:
        leak(form)
    time.sleep(0.1)
    return os.getpid()


class Resource:
    def __init__(self, path):
        self.path = path

    def __del__(self):
        open(self.path, "w").close()


@function
def keeps_a_thread_local(form: dict):
    local.resource = Resource(form["file"])


@function
def moves(form: dict, ctx):
    os.chdir(form["to"])
    return ctx.save("a.txt", "here")


def look_around():
    kept.append(1)
    signal.signal(signal.SIGALRM, lambda *_: None)
    return [len(kept), random.random(), os.getpid()]


@function(isolate=True)
def alone(form: dict):
    return look_around()


@function(isolate=True)
async def async_alone(form: dict):
    return look_around()
