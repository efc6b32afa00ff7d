import asyncio
import ctypes
import multiprocessing
import os
import signal
import time

from passoff import RetryAfter, function
from tests.support.ledger import async_gate, gate, is_open, mark


@function
def hogs_the_gil(form: dict, ctx):
    # PyDLL keeps the GIL for the whole call.
    return ctx.step("Hogging", lambda: mark("hog") and ctypes.PyDLL(None).sleep(form["seconds"]))


@function(timeout=1)
def hogs_the_gil_for_ever(form: dict, ctx):
    gate(form["gate"])
    ctypes.PyDLL(None).sleep(1000)


def die(how):
    mark("dying")
    if how == "segfault":
        ctypes.string_at(0)
    if how == "exit":
        os._exit(0)
    os.kill(os.getpid(), signal.SIGKILL)


@function
def crashes(form: dict, ctx):
    ctx.step("Before", mark, "before")
    ctx.step("Dying", die, form["how"])


@function(isolate=True)
def isolated(form: dict, ctx):
    ctx.step("Starting", mark, "started")
    ctx.step("Waiting", gate, form.get("gate"))
    if "how" in form:
        die(form["how"])
    return os.getpid()


def swallowing(form, ctx):
    try:
        ctx.step("Waiting", lambda: (mark("start") and gate(form["gate"])) or mark("end"))
    except Exception:
        mark("swallowed")
    ctx.step("After", mark, "after")


async def async_swallowing(form, ctx):
    async def wait():
        mark("start")
        try:
            if form.get("block"):
                gate(form["gate"])
            await async_gate(form["gate"])
        finally:
            mark("end")

    try:
        await ctx.step("Waiting", wait)
    except Exception:
        mark("swallowed")
    await ctx.step("After", mark, "after")


@function(public=True)
def stubborn(form: dict, ctx):
    swallowing(form, ctx)


@function
async def async_stubborn(form: dict, ctx):
    await async_swallowing(form, ctx)


@function(timeout=1)
def impatient(form: dict, ctx):
    swallowing(form, ctx)


@function(timeout=1)
async def async_impatient(form: dict, ctx):
    await async_swallowing(form, ctx)


@function(timeout=0.5, retries=1)
async def impatient_twice(form: dict, ctx):
    mark("try")
    await asyncio.sleep(1000)


@function(timeout=2)
def short_timeout(form: dict, ctx):
    ctx.step("Waiting", lambda: mark("start") and gate(form["gate"]))


@function
def sleeps(form: dict, ctx):
    before = ctx.step("Before", lambda: mark("before") and time.time())
    ctx.sleep("Napping", form["seconds"])
    return ctx.step("After", lambda: mark("after") and time.time()) - before


def flaky(form):
    mark("try")
    if not is_open(form["gate"]):
        raise RetryAfter(0.2) if form.get("politely") else ConnectionError("Partner is down")


@function(retries=1, steps=3)
def retrying(form: dict, ctx):
    ctx.step("Before", mark, "before")
    try:
        ctx.step("Optional", flaky, {"gate": "never"}) if form.get("optional") else None
    except ConnectionError:
        ctx.log.info("Doing without")
    ctx.step("Calling", flaky, form)
    return "called"


@function(keep=1)
def brief(form: dict, ctx):
    ctx.log.info("Here")
    ctx.publish(early=1)
    ctx.step("Waiting", gate, form.get("gate"))
    return 1 / form["by"]


@function
def wordy(form: dict, ctx):
    for n in range(5):
        ctx.log.info("Line %d", n)
        ctx.step(f"Step {n}", mark, n)
    return "done"


@function
async def side_by_side(form: dict, ctx):
    await asyncio.gather(*(ctx.step(f"Call {n}", flaky, form) for n in range(4)))


@function
async def beside_a_sleep(form: dict, ctx):
    async def wait():
        try:
            await async_gate(mark("start") and "never")
        finally:
            mark("stopped")

    await asyncio.gather(ctx.step("Waiting", wait), ctx.sleep("Napping", 1000))


def square(n):
    return n * n


@function
def pooled(form: dict):
    context = multiprocessing.get_context(form["method"])
    (sleeper := context.Process(target=time.sleep, args=[1000])).start()
    time.sleep(0.2)
    sleeper.terminate()
    sleeper.join()
    with context.Pool(1) as pool:
        return [pool.map(square, [2, 3]), os.getpid()]
