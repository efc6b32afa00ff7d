import asyncio
import ctypes
import secrets
import time

from rq import get_current_job

from passoff import function
from tests.support.ledger import mark

STEPS = 6


def work(ctx, n, seconds):
    """Every run gives a different value, so a step that ran twice cannot hide."""
    mark("ran", step=n, attempt=ctx.attempt)
    time.sleep(seconds)
    return secrets.token_hex(4)


async def async_work(ctx, n, seconds):
    mark("ran", step=n, attempt=ctx.attempt)
    await asyncio.sleep(seconds)
    return secrets.token_hex(4)


def saw(ctx, n, value):
    mark("saw", step=n, attempt=ctx.attempt, value=value)
    return value


@function(steps=STEPS)
def threaded(form: dict, ctx):
    values = []
    for n in range(STEPS):
        values.append(saw(ctx, n, ctx.step(f"Step {n}", work, ctx, n, form["seconds"])))
        if n == form["sleep_after"]:
            ctx.sleep("Sleeping", 0.3)
    return {"number": form["number"], "values": values}


@function(steps=STEPS, isolate=True)
def isolated(form: dict, ctx):
    return threaded(form | {"seconds": form["seconds"] / 4}, ctx)


@function
def crashing(form: dict):
    time.sleep(form["seconds"])
    ctypes.string_at(0)


@function(steps=STEPS)
async def awaiting(form: dict, ctx):
    values = []
    for n in range(STEPS):
        values.append(saw(ctx, n, await ctx.step(f"Step {n}", async_work, ctx, n, form["seconds"])))
        if n == form["sleep_after"]:
            await ctx.sleep("Sleeping", 0.3)
    return {"number": form["number"], "values": values}


def item(entry):
    mark("item", step=entry["step"], fork=get_current_job().id, value=(value := secrets.token_hex(4)))
    time.sleep(entry["seconds"])
    return value


@function
def mapping(form: dict, ctx):
    ctx.progress(total=STEPS)
    values = ctx.map("Mapping", item, [{"step": n, "seconds": form["seconds"]} for n in range(STEPS)], forks=2)
    return {"number": form["number"], "values": [saw(ctx, n, value) for n, value in enumerate(values)]}


@function(cron="*/2 * * * * *")
def ticker(form: dict, ctx):
    mark("tick", period=ctx.queued_at.timestamp() // 2)
