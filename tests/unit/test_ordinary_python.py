"""More of what people write: races between steps, changes to the handler's variables, and undos that misbehave."""

import asyncio
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice

import pytest
from pydantic import BaseModel

from passoff import Fail, function, undoable
from passoff.runtime import sync_bridge
from passoff.testing import run


async def quote(name, after, signals):
    """Ends just after the quote that is named."""
    if after:
        await signals()[after].wait()
    signals()[name].set()
    return name


@pytest.mark.parametrize("race", ["as_completed", "wait", "gather"])
def test_steps_side_by_side_end_in_the_same_order_on_replay(race):
    orders = []

    @function
    async def handler(form, ctx):
        events, order = {name: asyncio.Event() for name in "abc"}, []

        async def ask(name, after):
            order.append(await ctx.step(name, quote, name, after, lambda: events))
            return name

        tasks = [asyncio.create_task(ask(*pair)) for pair in (("a", "b"), ("b", "c"), ("c", None))]
        if race == "as_completed":
            order.append(await next(asyncio.as_completed(tasks)) + " wins")
        elif race == "wait":
            done, _ = await asyncio.wait(tasks, return_when="FIRST_COMPLETED")
            order.append("".join(task.result() for task in done) + " wins")
        await asyncio.gather(*tasks)
        orders.append(order)
        await ctx.sleep("Waiting", 3600)

    assert run(handler).status == "finished"
    assert len(orders) > 1
    assert orders == [["c", "b", "a"] if race == "gather" else ["c", "c wins", "b", "a"]] * len(orders)


def test_steps_on_threads_do_too(monkeypatch):
    """How long a replay waits for threads is a matter of timing, so this one waits longer."""
    monkeypatch.setattr(sync_bridge, "_THREADS_SETTLE", 0.2)
    orders, has_answered = [], threading.Event()

    def slow():
        has_answered.wait()
        return "slow"

    @function
    def handler(form, ctx):
        with ThreadPoolExecutor() as pool:
            steps = [pool.submit(ctx.step, "Slow", slow), pool.submit(ctx.step, "Fast", str, "fast")]
            orders.append([has_answered.set() or step.result() for step in as_completed(steps)])

    assert run(handler).status == "finished"
    assert orders == [["fast", "slow"]] * 2


class Order(BaseModel):
    total: int = 0


def change_by(how):
    @function
    def handler(form: Order, ctx):
        rows, numbers = [], iter(range(4))
        match how:
            case "attribute":
                ctx.step("Changing", lambda: setattr(form, "total", 99))
            case "method":
                ctx.step("Changing", rows.append, 1)
            case "closure":
                ctx.step("Changing", lambda: rows.append(1))
            case "iterator":
                for name in ("Reading", "Changing"):
                    ctx.step(name, lambda source: list(islice(source, 2)), numbers)
            case "nothing":
                ctx.step("Reading", lambda: form.total + len(rows))
                ctx.step("Adding", sum, numbers)

    return handler


@pytest.mark.parametrize(
    ("how", "words"), [("attribute", "`form`"), ("method", "`rows`"), ("closure", "`rows`"), ("iterator", "iterator")]
)
def test_a_step_that_changes_the_handlers_variables_fails_the_first_time(how, words):
    outcome = run(change_by(how), replay=False)
    assert ("'Changing'" in str(outcome.exception), words in str(outcome.exception)) == (True, True)


def test_a_step_may_read_the_handlers_variables():
    assert run(change_by("nothing")).status == "finished"


def test_an_undoable_inside_a_step_is_refused_before_it_runs():
    charges = []

    @function
    def handler(form, ctx):
        ctx.step("Charging", lambda: undoable(charges.append, print)(1))

    assert ("never be undone" in str(run(handler).exception), charges) == (True, [])


def test_a_timeout_around_an_undoable_step_waits_for_its_result():
    done = []

    async def charge():
        await asyncio.sleep(0.1)
        done.append("charge")
        return "paid"

    @function
    async def handler(form, ctx):
        payment = None
        try:
            async with asyncio.timeout(0.02):
                payment = await ctx.step("Charging", undoable(charge, done.append))
                await ctx.step("Shipping", done.append, "ship")
        except TimeoutError:
            return await ctx.step("Apologizing", str, payment)

    assert (run(handler).result, done) == ("paid", ["charge"])


def test_a_step_in_a_task_that_nobody_awaits_is_run():
    mails = []

    @function
    async def handler(form, ctx):
        asyncio.create_task(ctx.step("Mailing", mails.append, 1))  # noqa: RUF006

    assert (run(handler).status, mails) == ("finished", [1])


async def canceled(_):
    raise asyncio.CancelledError


@pytest.mark.parametrize("how", ["step", "exit", "cancel"])
def test_an_undo_that_misbehaves_fails_alone(how):
    undone = []

    def handler(form, ctx):
        undo = (lambda _: ctx.step("Refunding", int)) if how == "step" else sys.exit
        ctx.step("Reserving", undoable(str, undone.append), "seat")
        ctx.step("Charging", undoable(int, undo))
        raise Fail("No.")

    async def async_handler(form, ctx):
        await ctx.step("Reserving", undoable(str, undone.append), "seat")
        await ctx.step("Charging", undoable(int, canceled))
        raise Fail("No.")

    outcome = run(function(async_handler if how == "cancel" else handler))
    assert (outcome.undo, undone, "'Undoing: Charging'" in outcome.problem) == ("failed", ["seat"], True)


def test_cleanup_that_raises_after_a_cancel_is_a_problem():
    @function
    def handler(form, ctx):
        try:
            ctx.sleep("Waiting", 60)
        finally:
            ctx.step("Releasing", int, form["missing"])

    assert "KeyError" in run(handler, cancel_at="Waiting").problem


def test_an_undo_waits_for_a_step_on_another_thread():
    done, pool, is_shipping = [], ThreadPoolExecutor(), threading.Event()

    def ship():
        is_shipping.set()
        time.sleep(0.1)
        done.append("ship")

    @function
    def handler(form, ctx):
        ctx.step("Charging", undoable(str, done.append), "refund")
        pool.submit(ctx.step, "Shipping", ship)
        is_shipping.wait()
        raise Fail("No.")

    assert (run(handler, replay=False).undo, done) == ("done", ["ship", "refund"])
