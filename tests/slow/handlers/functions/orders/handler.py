"""Orders. A form's `hold` names the step or undo that waits at the gate `gate`, and `fail` the one that raises."""

import asyncio
import os

from pydantic import BaseModel, field_validator
from rq import get_current_job

from passoff import Fail, RetryAfter, Upload, function, undoable
from tests.support.ledger import async_gate, gate, is_open, mark


def form_value(name):
    return get_current_job().args[0].get(name)


def do(what: str) -> tuple[str, int]:
    if form_value("hold") == what:
        mark(f"in {what}")
        gate(form_value("gate"))
    if form_value("fail") == what and not is_open(form_value("mended") or "never"):
        mark(f"no {what}")
        raise Fail(f"No {what}.") if form_value("final") else ConnectionError(what)
    mark(what)
    return what, 1


async def async_do(what: str) -> tuple[str, int]:
    if form_value("hold") == what:
        mark(f"in {what}")
        await async_gate(form_value("gate"))
        return mark(what), 1
    return do(what)


def undo(done: tuple[str, int]) -> object:
    assert type(done) is tuple
    do(f"un{done[0]}")
    return object()


async def async_undo(done: tuple[str, int]) -> None:
    await async_do(f"un{done[0]}")


def notify(outcome):
    do("notify")
    mark([outcome.status, outcome.result, outcome.error and outcome.error["message"], outcome.id == job_id()])


def job_id():
    return get_current_job().id[:32]


def take_order(form, ctx):
    ctx.step("Charging", undoable(do, undo), "charge")
    ctx.step("Reserving", undoable(do, lambda done: undo(done)), "reserve")
    ctx.step("Locking", do, "lock")
    try:
        if form.get("sleep"):
            ctx.sleep("Waiting", 3600)
        if form.get("crash"):
            ctx.step("Crashing", os.abort)
        if form.get("mistake"):
            ctx.step("Opening", object)
        ctx.step("Packing", do, "pack")
        ctx.step("Shipping", do, "ship")
    finally:
        ctx.step("Releasing", do, "release")
    return "shipped"


@function(public=True, on_end=notify)
def order(form: dict, ctx):
    return take_order(form, ctx)


@function(on_end=notify, isolate=True)
def order_alone(form: dict, ctx):
    return take_order(form, ctx)


@function(on_end=notify, timeout=1)
def hasty_order(form: dict, ctx):
    return take_order(form, ctx)


@function(on_end=notify)
async def async_order(form: dict, ctx):
    await ctx.step("Charging", undoable(async_do, async_undo), "charge")
    await ctx.step("Reserving", undoable(do, lambda done: undo(done)), "reserve")
    await ctx.step("Locking", do, "lock")
    try:
        if form.get("sleep"):
            await ctx.sleep("Waiting", 3600)
        if form.get("mistake"):
            await ctx.step("Opening", object)
        await ctx.step("Packing", do, "pack")
        await ctx.step("Shipping", async_do, "ship")
    finally:
        await asyncio.sleep(0.01)
        await ctx.step("Releasing", async_do, "release")
    return "shipped"


@function
async def side_by_side(form: dict, ctx):
    async def locked():
        try:
            await ctx.step("Charging", undoable(async_do, async_undo), "charge")
            await ctx.step("Shipping", async_do, "ship")
        finally:
            await ctx.step("Releasing", async_do, "release")

    async def fails():
        await async_gate(form["gate"] + "-fail")
        await ctx.step("Packing", async_do, "pack")

    if form["group"]:
        async with asyncio.TaskGroup() as group:
            group.create_task(locked())
            group.create_task(fails())
    else:
        await asyncio.gather(locked(), fails())


@function
def undo_alone(form: dict, ctx):
    mark("top")
    ctx.step("Charging", undoable(do, undo), "charge")
    ctx.sleep("Waiting", 3600)


@function
def late_block(form: dict, ctx):
    try:
        do("plain")
        ctx.step("Shipping", do, "ship")
    finally:
        mark("finally")
        ctx.step("Releasing", do, "release")


@function(retries=2)
def refunds_by_hand(form: dict, ctx):
    ctx.step("Charging", do, "charge")
    try:
        do("plain")
        ctx.step("Shipping", do, "ship")
    except Exception:
        if form.get("refunds", True):
            ctx.step("Refunding", do, "refund")
        raise
    return "shipped"


class Strict(BaseModel):
    n: int = 0
    scan: Upload | None = None

    @field_validator("n")
    @classmethod
    def is_small(cls, n):
        assert n < 10
        return n


@function(
    public=True,
    cancelable=False,
    dedupe=60,
    on_end=lambda outcome: mark([outcome.status, outcome.form and outcome.form.n]),
)
def firm(form: Strict, ctx):
    ctx.sleep("Waiting", 3600 * (form.n == 1))
    if form.scan:
        with form.scan.open() as file:
            return file.read().decode()


def wait_and_undo(done):
    if not is_open(form_value("mended")):
        mark("waiting")
        raise RetryAfter(1)
    undo(done)


@function(isolate=True)
def patient_undo(form: dict, ctx):
    ctx.step("Charging", undoable(do, wait_and_undo), "charge")
    raise Fail("No.")


@function(timeout=1, retries=1)
def slow_charge(form: dict, ctx):
    return ctx.step("Charging", undoable(do, undo), "charge")


@function(timeout=1, retries=1)
async def async_slow_charge(form: dict, ctx):
    return await ctx.step("Charging", undoable(async_do, undo), "charge")


@function
def edited(form: dict, ctx):
    if os.environ.get("EDITED"):
        ctx.step("Checking", do, "check")
    ctx.step("Locking", do, "lock")
    try:
        ctx.sleep("Waiting", 3600)
    finally:
        ctx.step("Releasing", do, "release")


@function
async def at_a_plain_await(form: dict, ctx):
    await ctx.step("Charging", undoable(do, undo), "charge")
    try:
        mark("in await")
        await async_gate("never")
    finally:
        await ctx.step("Releasing", do, "release")


@function
async def mistake_while_parked(form: dict, ctx):
    async def publish():
        await async_gate(form["gate"])
        ctx.publish(what=object())

    publishing = asyncio.create_task(publish())
    try:
        await ctx.sleep("Waiting", 3600)
        await publishing
    finally:
        await ctx.step("Releasing", do, "release")
