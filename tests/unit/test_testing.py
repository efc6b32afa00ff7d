"""What `passoff.testing.run` shows of a handler's mistakes, and of its end."""

import threading
from itertools import count

import pytest

from passoff import Fail, function, undoable
from passoff.model.checkup import UNEXPECTED
from passoff.testing import run


def test_a_query_outside_a_step_shows_with_no_crash_asked_for():
    rows = count()

    @function
    def handler(form, ctx):
        ctx.step("Mailing", str, next(rows))

    outcome = run(handler)
    assert (outcome.error, "'Mailing'" in str(outcome.exception)) == ({"message": UNEXPECTED}, True)
    assert run(handler, replay=False).status == "finished"


def test_replays_add_no_attempts_and_no_lines():
    @function
    def handler(form, ctx):
        for name in "abc":
            ctx.log.info("Before %s", name)
            ctx.step(name, ctx.log.info, "In %s", name)
        ctx.log.info("After")
        return ctx.attempt

    outcome = run(handler)
    assert (outcome.result, outcome.attempts) == (1, 1)
    assert outcome.log == ["Before a", "In a", "Before b", "In b", "Before c", "In c", "After"]


def test_a_block_is_replayed_only_once_it_has_ended():
    lock, rows, ends = threading.Lock(), count(), []

    @function
    def handler(form, ctx):
        with lock:
            try:
                ctx.step("First", int)
                ctx.sleep("Waiting", 60)
                ctx.step("Second", str, next(rows) * form["drift"])
                is_done = True
            finally:
                ends.append("is_done" in locals() and is_done)

    assert (run(handler, {"drift": 0}).status, set(ends)) == ("finished", {True})
    assert "'Second'" in str(run(handler, {"drift": 1}).exception)
    assert not lock.locked()


def test_a_long_job_is_replayed_ever_less_often():
    tops = count()

    @function
    def handler(form, ctx):
        next(tops)
        for n in range(600):
            ctx.step(f"Step {n}", int)

    assert run(handler).status == "finished"
    assert 200 < next(tops) < 220


def order_of(done, is_async, **options):
    def do(what):
        if what == options.get("fails"):
            raise Fail(f"No {what}.")
        done.append(what)
        return what

    def undo(what):
        do(f"un{what}")

    def handler(form, ctx):
        ctx.step("Charging", undoable(do, undo), "charge")
        try:
            ctx.sleep("Waiting", 60)
            ctx.step("Reserving", undoable(do, undo), "reserve")
            ctx.step("Shipping", do, "ship")
        finally:
            ctx.step("Releasing", do, "release")

    async def async_handler(form, ctx):
        await ctx.step("Charging", undoable(do, undo), "charge")
        try:
            await ctx.sleep("Waiting", 60)
            await ctx.step("Reserving", undoable(do, undo), "reserve")
            await ctx.step("Shipping", do, "ship")
        finally:
            await ctx.step("Releasing", do, "release")

    return function(on_end=lambda outcome: done.append(outcome.status))(async_handler if is_async else handler)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("fault", "expected", "undo"),
    [
        ({}, "charge reserve ship release finished", None),
        ({"cancel_at": "Charging"}, "canceled", None),
        ({"cancel_at": "Waiting"}, "charge release uncharge canceled", "done"),
        ({"cancel_at": "Releasing"}, "charge reserve ship release unreserve uncharge canceled", "done"),
        ({"timeout_at": "Shipping"}, "charge reserve release unreserve uncharge failed", "done"),
        (
            {"cancel_at": "Shipping", "crash_after": ["Releasing", "Undoing: Reserving"]},
            "charge reserve release unreserve uncharge canceled",
            "done",
        ),
    ],
)
def test_a_job_can_be_ended_at_a_named_step(is_async, fault, expected, undo):
    outcome = run(order_of(done := [], is_async), **fault)
    assert (done, outcome.status, outcome.undo, outcome.problem) == (expected.split(), done[-1], undo, None)


def test_an_undo_that_fails_is_the_outcomes_problem():
    outcome = run(order_of([], False, fails="unreserve"), cancel_at="Shipping")
    assert (outcome.undo, outcome.problem) == ("failed", "'Undoing: Reserving' failed with Fail: No unreserve.")


def test_a_misspelt_step_is_an_error():
    with pytest.raises(AssertionError, match="No step is named"):
        run(order_of([], False), cancel_at="Typo")


def test_an_undo_or_an_on_end_with_the_wrong_parameters_is_refused_at_once():
    with pytest.raises(TypeError, match="one argument"):
        undoable(int, lambda: None)
    with pytest.raises(TypeError, match="one argument"):
        function(on_end=lambda form, ctx: None)(lambda form: None)


RESERVE = undoable(abs, print)


def test_a_map_refuses_to_promise_an_undo():
    @function
    def handler(form, ctx):
        ctx.map("Reserving", RESERVE, [1])

    assert "cannot undo its items" in str(run(handler).exception)
