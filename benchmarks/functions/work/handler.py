import asyncio
import time
import zlib

from pydantic import BaseModel

from passoff import AsyncContext, Context, function


@function(public=True)
def empty(form: dict) -> None:
    pass


@function(keep=10)
def brief(form: dict, ctx: Context) -> int:
    return ctx.step("Counting", len, form)


class Signup(BaseModel):
    name: str
    email: str
    company: str
    seats: int


@function(public=True, steps=3)
def signup(form: Signup, ctx: Context) -> dict[str, object]:
    account = ctx.step("Making the account", lambda: f"acct-{zlib.crc32(form.email.encode()):08x}")
    price = ctx.step("Working out the price", lambda: 12 * form.seats)
    if form.seats == 100:
        raise ConnectionError(f"The mail server refused {form.email}")
    ctx.step("Sending the welcome", len, form.email)
    return {"account": account, "price": price}


@function
def clock(form: dict, ctx: Context) -> float:
    return ctx.step("Reading the clock", time.time)


@function(steps=20)
def stepper(form: dict, ctx: Context) -> None:
    for n in range(20):
        ctx.step(f"Step {n}", time.sleep, form["seconds"])


@function(steps=20)
async def async_stepper(form: dict, ctx: AsyncContext) -> None:
    for n in range(20):
        await ctx.step(f"Step {n}", asyncio.sleep, form["seconds"])


async def pause(seconds: float, ctx: AsyncContext) -> None:
    await asyncio.sleep(seconds)
    ctx.publish(ended=time.time())


@function
async def watched(form: dict, ctx: AsyncContext) -> None:
    """Each step notes when its work ended."""
    for n in range(1000):
        await ctx.step(f"Step {n}", pause, 2 if n else form["offset"], ctx)


def double(n: int) -> int:
    return 2 * n


@function
def mapper(form: dict, ctx: Context) -> int:
    return sum(ctx.map("Doubling", double, range(form["count"])))


@function
def polls(form: dict, ctx):
    for n in range(form["rounds"]):
        ctx.step(f"Asking {n}", int)
        ctx.sleep(f"Waiting {n}", form["seconds"])


@function
def picks(form: dict, ctx):
    rows = [{"id": n, "name": f"Row {n}", "price": n / 4} for n in range(form["rows"])]
    for n in range(200):
        ctx.step(f"Picking {n}", len, rows)


def compute(seconds: float) -> None:
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        sum(range(1000))


@function
def computes(form: dict):
    compute(form["seconds"])


@function(isolate=True)
def computes_alone(form: dict):
    compute(form["seconds"])


@function
def computes_in_a_map(form: dict, ctx):
    ctx.map("Computing", compute, [form["seconds"]] * form["count"])


@function(per_owner=5)
def in_turns(form: dict) -> None:
    time.sleep(0.5)


@function
def in_line(form: dict) -> None:
    time.sleep(0.5)


@function
def asking(form: dict, ctx: Context) -> float:
    ctx.ask("Go on?", dict)
    return ctx.step("Going on", time.time)
