import asyncio
import secrets
import time

from passoff import function
from tests.ledger import mark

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


@function(steps=STEPS)
async def awaiting(form: dict, ctx):
    values = []
    for n in range(STEPS):
        values.append(saw(ctx, n, await ctx.step(f"Step {n}", async_work, ctx, n, form["seconds"])))
        if n == form["sleep_after"]:
            await ctx.sleep("Sleeping", 0.3)
    return {"number": form["number"], "values": values}
