"""Handlers that pause inside cleanup blocks. Each marks `refund` if a block ends before its work has."""

import asyncio
import contextvars
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from rq import get_current_job

from passoff import RetryAfter, function, limit
from tests.support.ledger import async_gate, gate, mark

tried = set()


def flaky(how):
    if (job := get_current_job().id) not in tried:
        tried.add(job)
        raise ConnectionError if how == "retry" else RetryAfter(0.1)


def double(n: int) -> int:
    return 2 * n


def hold(name):
    mark("holding")
    gate(name)


def pause(form, ctx):
    """Returns what to await, under an `AsyncContext`."""
    match form["pause"]:
        case "sleep":
            return ctx.sleep("Waiting", form.get("seconds", 0.1))
        case "map":
            return ctx.map("Doubling", double, range(4), forks=2)
        case "step":
            return ctx.step("Holding", hold, form["hold"])
    return ctx.step("Trying", flaky, form["pause"])


@contextmanager
def order():
    try:
        yield
    except BaseException:
        mark("refund")
        raise
    mark("end")


def batches():
    is_read = False
    try:
        yield 1
        is_read = True
    finally:
        mark("end" if is_read else "refund")


def work(form, ctx):
    pause(form, ctx)
    ctx.step("Shipping", mark, "ship")


async def async_work(form, ctx):
    await pause(form, ctx)
    await ctx.step("Shipping", mark, "ship")


def guard(form, ctx):
    is_done = False
    match form["block"]:
        case "finally":
            try:
                work(form, ctx)
                is_done = True
            finally:
                mark("end" if is_done else "refund")
        case "with":
            with order():
                work(form, ctx)
        case "catch-all":
            try:
                work(form, ctx)
            except:  # noqa: E722
                mark("refund")
            mark("end")
        case "threads":
            with order(), ThreadPoolExecutor() as pool:
                others = pool.submit(ctx.step, "Packing", time.sleep, 0.05)
                pool.submit(contextvars.copy_context().run, work, form, ctx).result()
                others.result()
    return ctx.attempt


@function(retries=1)
def guarded(form: dict, ctx):
    return guard(form, ctx)


@function(retries=1, isolate=True)
def guarded_alone(form: dict, ctx):
    return guard(form, ctx)


@function(retries=1, timeout=1)
def guarded_briefly(form: dict, ctx):
    return guard(form, ctx)


@function(retries=1)
def in_a_generator(form: dict, ctx):
    for _ in batches():
        work(form, ctx)
    return ctx.attempt


@function(retries=1)
async def async_guarded(form: dict, ctx):
    async def branch():
        with order():
            await asyncio.gather(async_work(form, ctx), ctx.step("Packing", asyncio.sleep, 0.05))

    async def beside():
        with order():
            await ctx.step("Packing", asyncio.sleep, 0.05)
            await ctx.sleep("Resting", 0.3)

    match form["block"]:
        case "with":
            with order():
                await async_work(form, ctx)
        case "above":
            await asyncio.gather(branch())
        case "beside":
            await asyncio.gather(async_work(form, ctx), beside())
        case "group":
            with order():
                async with asyncio.TaskGroup() as group:
                    group.create_task(async_work(form, ctx))
                    group.create_task(ctx.step("Packing", asyncio.sleep, 0.05))
    return ctx.attempt


@function(retries=1)
def unguarded(form: dict, ctx):
    try:
        work(form, ctx)
    except Exception:
        mark("refund")
    return ctx.attempt


@function
def in_a_folder(form: dict, ctx):
    with TemporaryDirectory() as folder:
        ctx.step("Writing", Path(folder, "a").write_text, "kept")
        total = sum(ctx.map("Doubling", double, range(10)))
        return [ctx.step("Reading", Path(folder, "a").read_text), total, folder]


def limited_double(n: int) -> int:
    with limit("partner", at_once=1):
        return 2 * n


@function
def in_a_limit(form: dict, ctx):
    with limit("partner", at_once=1):
        doubled = ctx.map("Doubling", limited_double, range(3))
        ctx.step("Holding", hold, form["hold"])
    return doubled


@function
async def branches_in_a_limit(form: dict, ctx):
    async def branch(n):
        async with limit(form["limit"], at_once=1):
            if form.get("hold"):
                return await ctx.step(f"Holding {n}", hold, form["hold"]) or n
            return sum(await ctx.map(f"Doubling {n}", double, [n]))

    return await asyncio.gather(*map(branch, range(3)))


@function
def wants_the_limit(form: dict, ctx):
    with limit("partner", at_once=1):
        mark("in")


@function
def polls(form: dict, ctx):
    for n in range(form["rounds"]):
        ctx.step(f"Asking {n}", int)
        ctx.sleep(f"Waiting {n}", form.get("seconds", 0))
    return ctx.attempt


@function
async def gives_up(form: dict, ctx):
    try:
        async with asyncio.timeout(0.2):
            await ctx.sleep("Waiting", 3600)
    except TimeoutError:
        await ctx.step("Giving up", mark, "gave up")
    await ctx.sleep("Resting", 0)
    return "gave up"


@function
async def sleeps_beside_a_step(form: dict, ctx):
    async def reminder():
        await ctx.sleep("Waiting", 0.1)
        await ctx.step("Reminding", mark, "reminded")

    await asyncio.gather(reminder(), ctx.step("Holding", async_gate, form["hold"]))
