import asyncio
import datetime
import time

import rq
from pydantic import BaseModel, field_validator

from passoff import Fail, current, function
from tests.support.ledger import async_gate, gate, mark


@function(public=True)
def echo(form: dict, ctx):
    return form


def piece(n, form):
    mark(n, key=current().key)
    time.sleep(form.get("seconds", 0))
    if n == form.get("hold"):
        gate(form["gate"])
    return n * n


async def async_piece(n, form):
    mark(n, key=current().key)
    await asyncio.sleep(form.get("seconds", 0))
    if n == form.get("hold"):
        await async_gate(form["gate"])
    return n * n


@function(steps=5)
def squares(form: dict, ctx):
    """Five steps. Step `hold` waits for the gate."""
    return [ctx.step(f"Square {n}", piece, n, form) for n in range(5)]


@function(steps=5)
async def async_squares(form: dict, ctx):
    return [await ctx.step(f"Square {n}", async_piece, n, form) for n in range(5)]


@function
async def mixed(form: dict, ctx):
    """A plain function that blocks, beside a coroutine that opens its gate."""
    return await asyncio.gather(ctx.step("Blocking", gate, form["gate"]), ctx.step("Awaiting", async_piece, 3, {}))


@function
def by_hand(form: dict, ctx):
    ctx.publish(day=datetime.date(2027, 1, 31))
    ctx.publish(big=2**80)
    for n in range(50_001):
        ctx.progress(n, 100_000, f"Row {n}")
    ctx.log.info("Half of %s", "the rows")
    gate(form["gate"])
    return {"attempt": ctx.attempt, "id": ctx.job_id, "queued_at": ctx.queued_at}


@function
def rq_idiom(form: dict):
    job = rq.get_current_job()
    job.meta.update(current_step=3, total_steps=4, message="By RQ", private="hidden")
    job.save_meta()
    gate(form["gate"])


class Even(BaseModel):
    number: int
    secret: str = ""

    @field_validator("number")
    @classmethod
    def is_even(cls, number):
        if number % 2:
            raise ValueError("Give an even number.")
        return number


@function
def even(form: Even, ctx):
    return ctx.step("Halving", lambda: form.number // 2)


@function
def wrong(form: dict, ctx):
    match form["how"]:
        case "fail":
            raise Fail("That name is taken.")
        case "raise":
            raise KeyError("operator-only")
        case "exit":
            raise SystemExit(3)
        case "object":
            ctx.step("Opening", object)
        case "nan":
            return float("nan")
        case "result":
            return object()
        case "twice":
            ctx.step("Same", int)
            ctx.step("Same", int)
        case "nested":
            ctx.step("Outer", lambda: ctx.step("Inner", int))
        case "big step":
            ctx.step("Reading", lambda: "x" * 2**20)
        case "big data":
            ctx.publish(text="x" * 2**16)
        case "big result":
            return "x" * 2**24
        case "progress":
            ctx.progress("half")
        case "surrogate":
            ctx.log.info("\udcff")
            ctx.step("\udcff", int)
            raise Fail("No \udcff")
        case "chatty":
            ctx.log.info("x" * 10_000)
            for n in range(1100):
                ctx.log.info("Line %d", n)
    return "done"
