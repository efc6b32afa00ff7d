import asyncio
import ctypes
import datetime
import os
import time

import httpx
from pydantic import BaseModel

from passoff import Fail, ItemError, RetryAfter, current, function, limit
from tests.support.ledger import async_gate, gate, is_open, mark


class Item(BaseModel):
    n: int
    gate: str | None = None
    fail_until: str | None = None
    do: str = ""


def work(item: Item) -> tuple[int, datetime.date]:
    mark(item.n, fork=current().fork, forks=current().forks, key=current().key)
    gate(item.gate)
    if not is_open(item.fail_until):
        raise RetryAfter(0.1) if item.do == "wait" else KeyError(f"item {item.n}")
    if item.do == "fail":
        raise Fail("A bad one")
    if item.do == "segfault":
        ctypes.string_at(0)
    if item.do == "slow":
        time.sleep(0.4)
    return item.n * 2, datetime.date(2027, 1, 1)


async def async_work(item: Item) -> tuple[int, datetime.date]:
    mark(item.n, fork=current().fork, forks=current().forks, key=current().key)
    await async_gate(item.gate)
    return item.n * 2, datetime.date(2027, 1, 1)


def items_of(form):
    """`count` items, with the fields in `all`, or in `special` under an item's number."""
    special = form.get("special", {})
    return [Item(n=n, **special.get(str(n), form.get("all", {}))) for n in range(form["count"])]


def shown(results):
    return [result.message if isinstance(result, ItemError) else result[0] * result[1].day for result in results]


def spread(form, ctx):
    ctx.step("Before", mark, "before")
    results = ctx.map("Working", work, items_of(form), forks=form.get("forks", 4), errors=form.get("errors", "raise"))
    ctx.step("After", mark, "after")
    return shown(results)


@function(steps=2)
def mapper(form: dict, ctx):
    return spread(form, ctx)


@function(steps=2, retries=1)
def retrying_mapper(form: dict, ctx):
    return spread(form, ctx)


@function(steps=2, timeout=1)
def impatient_mapper(form: dict, ctx):
    return spread(form, ctx)


@function(steps=2, concurrency=1)
def capped_mapper(form: dict, ctx):
    return spread(form, ctx)


@function(steps=2)
async def async_mapper(form: dict, ctx):
    await ctx.step("Before", mark, "before")
    results = await ctx.map("Working", async_work, items_of(form), forks=form.get("forks", 4))
    await ctx.step("After", mark, "after")
    return shown(results)


def same(item):
    return item


def unstorable(item):
    return object()


@function
def wrong_map(form: dict, ctx):
    match form["how"]:
        case "lambda":
            ctx.map("Mapping", lambda item: item, [1])
        case "item":
            ctx.map("Mapping", same, [object()])
        case "result":
            ctx.map("Mapping", unstorable, [1])
        case "changing":
            ctx.map("Mapping", same, [ctx.attempt])
        case "endless":
            ctx.map("Mapping", same, iter(int, 1))
        case "none":
            return [
                ctx.map("First", same, []),
                ctx.map("Second", same, "ab"),
                ctx.map("Third", same, range(12_000), forks=50)[-1],
            ]


client = httpx.Client(trust_env=False, verify=False)


def call(request):
    with limit("partner", **request["limit"]):
        mark("in")
        gate(request.get("gate"))
        client.get(request["url"])


async def async_call(request):
    async with limit("partner", **request["limit"]):
        await asyncio.to_thread(client.get, request["url"])


@function
def limited(form: dict, ctx):
    ctx.map("Calling", async_call if form.get("async") else call, [form] * form["count"], forks=12)


@function
def marker(form: dict):
    mark(form.get("name"))
    gate(form.get("gate"))


@function(queue="marker", priority=1)
def urgent(form: dict):
    mark(form["name"])


@function(concurrency=2)
def capped(form: dict):
    mark("start")
    gate(form["gate"])


@function
def submits(form: dict, ctx):
    child = ctx.submit("Telling", form.get("function", "marker"), {"name": "child"}, **form.get("options", {}))
    if ctx.attempt == 1 and form.get("crash"):
        os._exit(1)
    return child
