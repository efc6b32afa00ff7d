import asyncio
import time

from passoff import Fail, function, undoable
from tests.support.ledger import mark


def do(what: str, seconds: float) -> str:
    time.sleep(seconds / 2)
    mark("order", did=what)
    time.sleep(seconds / 2)
    return what


def undo(what: str) -> None:
    do(f"un{what}", 0.1)


async def async_do(what: str, seconds: float) -> str:
    await asyncio.sleep(seconds / 2)
    mark("order", did=what)
    await asyncio.sleep(seconds / 2)
    return what


def ship(form: dict) -> None:
    if form["fate"] == "fail":
        raise Fail("Out of stock.")
    time.sleep(1.6 if form["fate"] == "hang" else form["seconds"])


def notify(outcome):
    mark("order", did=f"end as {outcome.status}")


def take_order(form, ctx):
    ctx.step("charge", undoable(do, undo), "charge", form["seconds"])
    is_done = False
    try:
        ctx.step("reserve", undoable(do, lambda what: undo(what)), "reserve", form["seconds"])
        ctx.sleep("Sleeping", 0.2)
        ctx.step("book", undoable(do, undo), "book", form["seconds"])
        ctx.step("Shipping", ship, form)
        is_done = True
    finally:
        if not is_done:
            mark("order", did="leave early")
        ctx.step("release", do, "release", form["seconds"])


@function(on_end=notify)
def order(form: dict, ctx):
    take_order(form, ctx)


@function(on_end=notify, timeout=1)
def hasty_order(form: dict, ctx):
    take_order(form, ctx)


@function(on_end=notify)
async def async_order(form: dict, ctx):
    await ctx.step("charge", undoable(async_do, undo), "charge", form["seconds"])
    is_done = False
    try:
        await ctx.step("reserve", undoable(async_do, lambda what: undo(what)), "reserve", form["seconds"])
        await asyncio.gather(
            ctx.sleep("Sleeping", 0.2), ctx.step("book", undoable(async_do, undo), "book", form["seconds"])
        )
        await ctx.step("Shipping", ship, form)
        is_done = True
    finally:
        if not is_done:
            mark("order", did="leave early")
        await ctx.step("release", async_do, "release", form["seconds"])
