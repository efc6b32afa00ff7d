import asyncio
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated
from uuid import uuid4

from pydantic import AfterValidator, BaseModel, Field, SecretStr

from passoff import CallFailed, Fail, RetryAfter, Upload, WaitTimeout, function, undoable
from tests.support.ledger import async_gate, gate, is_open, mark


def even(n):
    if n % 2:
        raise ValueError("It must be even.")
    return n


class Count(BaseModel):
    n: Annotated[int, AfterValidator(even)]
    note: str = "none"
    token_of_its_own: str = Field(default_factory=lambda: uuid4().hex, alias="made")


class Papers(BaseModel):
    scan: Upload
    phrase: SecretStr


@function(public=True, concurrency=1, timeout=20)
def signaled(form: dict, ctx):
    ctx.step("Mailing", mark, ctx.signal_url("count"))
    ctx.step("Holding", gate, form.get("gate"))
    try:
        count = ctx.wait_for("count", Count, timeout=form.get("timeout", 600))
    except WaitTimeout:
        if not form.get("catches"):
            raise
        count = Count(n=0, made="")
    ctx.step("Noting", mark, f"{count.n} {count.token_of_its_own}")
    ctx.sleep("Resting", form.get("sleep", 0))
    return count.n


@function(public=True)
def asks(form: dict, ctx):
    show = {"Rows": [{"n": n} for n in range(form.get("rows", 2))], "Chart": ctx.save("chart.png", b"png")}
    count = ctx.ask("How many?", Count, show=show, defaults={"n": 4}, timeout=form.get("timeout", 600))
    return [count.n, count.note]


def quote(text):
    raise ValueError(f"Wrong phrase: {text}")


@function(public=True)
def papers(form: dict, ctx):
    given = ctx.ask("Your papers", Papers)
    ctx.step("Logging", ctx.log.info, "Got %s", given.phrase.get_secret_value())
    if form.get("maps"):
        ctx.map("Quoting", quote, [given.phrase.get_secret_value()], errors="collect")
    ctx.sleep("Resting", 0.1)
    return [given.scan.open().read().decode(), len(given.phrase.get_secret_value())]


@function
def guarded(form: dict, ctx):
    try:
        return ctx.wait_for("go")
    finally:
        ctx.step("Cleaning", mark, f"cleaned on attempt {ctx.attempt}")


@function
async def races(form: dict, ctx):
    waits = {asyncio.ensure_future(ctx.wait_for(name)): name for name in ("yes", "no")}
    if "gate" in form:
        waits[asyncio.ensure_future(ctx.step("Working", async_gate, form["gate"]))] = "work"
    done, others = await asyncio.wait(waits, return_when="FIRST_COMPLETED")
    for each in others:
        each.cancel()
    await asyncio.gather(*others, return_exceptions=True)
    await ctx.step("Noting", mark, waits[done.pop()])
    await ctx.wait_for("end")


class Total(BaseModel):
    total: int
    padding: str = ""


def fail_once():
    if not is_open("mended"):
        raise Fail("The carrier is away.")


@function(steps=4)
def child(form: dict, ctx) -> Total:
    ctx.step("First part", undoable(mark, lambda _: mark("undone")) if form.get("undoable") else mark, "child began")
    ctx.step("Second part", int)
    ctx.step("Third part", gate, form.get("gate"))
    ctx.step("Last part", fail_once if form.get("fails") else int)
    n = (
        ctx.ask("How many?", Count, show=[ctx.save("a.txt", "shown"), ctx.save("b.txt", "")][0]).n
        if form.get("asks")
        else 7
    )
    return Total(total=n, padding="x" * form.get("size", 0))


@function(public=True, steps=2)
def parent(form: dict, ctx):
    ctx.step("Preparing", int)
    try:
        found = ctx.call("Calling", child, form)
    except CallFailed as failure:
        if form.get("catches"):
            return [failure.status, str(failure)]
        raise
    ctx.sleep("Resting", 0.05)
    return [found.total, len(found.padding)]


@function
async def nests(form: dict, ctx):
    if not form["depth"]:
        return 1
    calls = (ctx.call(f"Call {n}", "nests", form | {"depth": form["depth"] - 1}) for n in range(form.get("each", 1)))
    return sum(await asyncio.gather(*calls))


def speak(ctx, words, hold):
    run = uuid4().hex[:4]
    for n in range(words):
        ctx.stream(f"{run}-{n} 🙂\n")
        time.sleep(0.002)
        if n == words // 2:
            mark("halfway")
            gate(hold)
    return run


@function(public=True)
def streams(form: dict, ctx):
    ctx.stream("Before. ")
    run = ctx.step("Speaking", speak, ctx, form.get("words", 40), form.get("gate"))
    ctx.sleep("Resting", 0.05)
    ctx.stream("After.")
    return run


@function(retries=1)
def wavers(form: dict, ctx):
    def on_a_thread():
        with ThreadPoolExecutor() as pool:
            pool.submit(ctx.stream, "From a thread.").result()

    ctx.step("Speaking", on_a_thread)
    ctx.stream(" Hello.")
    if ctx.attempt == 1:
        ctx.stream(" Sorry, it broke.")
        raise ValueError


@function
async def gives_up(form: dict, ctx):
    end = asyncio.ensure_future(ctx.wait_for("end"))
    with suppress(TimeoutError):
        async with asyncio.timeout(1):
            await ctx.call("Calling", child, {"undoable": True, "asks": True})
    return await end


@function
async def ordered(form: dict, ctx):
    waits = {asyncio.ensure_future(ctx.wait_for(name)): name for name in "ab"}
    done, _ = await asyncio.wait(waits, return_when="FIRST_COMPLETED")
    mark(first := waits[done.pop()])
    await asyncio.gather(*waits)
    await ctx.sleep("Resting", 0.1)
    return first


def not_yet():
    mark("tried")
    raise RetryAfter(600)


@function
async def backs_off(form: dict, ctx):
    async def listen():
        await ctx.wait_for("go")
        await ctx.step("Noting", mark, "heard")

    await asyncio.gather(ctx.step("Trying", not_yet), listen())


class Receipt(BaseModel):
    ok: bool
    scan: Upload | None = None


@function
def receipts(form: dict, ctx):
    ctx.step("Holding", gate, "receipt")
    return ctx.wait_for("receipt", Receipt).ok


@function
async def crowds(form: dict, ctx):
    await asyncio.gather(*(ctx.wait_for(f"signal {n}") for n in range(101)))


@function
def careful(form: dict, ctx):
    defaults = form.get("defaults") or {"token_of_its_own": "given", "note": form["password"]}
    ctx.ask("Sure?", Count, show=[f"Your {form['password']}"], defaults=defaults)


@function(isolate=True)
def dies_mailing(form: dict, ctx):
    ctx.step("Mailing", lambda url: mark(url) and ctx.attempt == 1 and os._exit(1), ctx.signal_url("go"))
    return ctx.wait_for("go")
