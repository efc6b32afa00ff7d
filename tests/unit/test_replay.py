"""Replay, through `passoff.testing`."""

import asyncio
import contextlib
import dataclasses
import datetime
import decimal
import functools
import subprocess

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, ValidationError

from passoff import Fail, RetryAfter, Upload, current, function, limit
from passoff.runtime.progress import Progress
from passoff.testing import File, run


class User(BaseModel):
    user_id: int = Field(alias="userId")
    born: datetime.date


class Declined(Exception):
    def __init__(self, *, code):
        super().__init__(f"Declined with {code}")
        self.code = code


def users(n: int) -> "list[User]":
    return [User(userId=n, born=datetime.date(1815, 12, 10))]


async def price() -> tuple[decimal.Decimal, set[int]]:
    return decimal.Decimal("1.10"), {1}


def test_a_replayed_step_returns_the_same_typed_value_without_running():
    seen, calls = [], []

    @function
    def handler(form, ctx):
        ctx.step("Counting", calls.append, 1)
        seen.append((ctx.step("Users", functools.partial(users, 7)), ctx.step("Price", price)))
        ctx.sleep("A week", 7 * 86400)
        ctx.log.info("Awake")
        return ctx.attempt

    outcome = run(handler, crash_after=["Counting", "Price"])
    assert (outcome.status, outcome.result, outcome.current_step, outcome.log) == ("finished", 4, 3, ["Awake"])
    assert outcome.steps == ["Counting", "Users", "Price", "A week"]
    assert calls == [1]
    assert seen == [(users(7), (decimal.Decimal("1.10"), {1}))] * 2


def raise_(error):
    raise error


def invalid_user():
    return User.model_validate({})


NOT_FOUND = httpx.Response(404, request=httpx.Request("GET", "http://partner.test"))


@pytest.mark.parametrize(
    ("step", "kind", "facts"),
    [
        (
            lambda: raise_(Declined(code=51)),
            Declined,
            lambda error: (error.code, str(error)) == (51, "Declined with 51"),
        ),
        (lambda: {}["name"], KeyError, lambda error: error.args == ("name",)),
        (lambda: open("/no/such"), FileNotFoundError, lambda error: (error.errno, error.filename) == (2, "/no/such")),  # noqa: SIM115
        (lambda: b"\xff".decode(), UnicodeDecodeError, lambda error: "0xff" in str(error)),
        (
            lambda: subprocess.run("false", check=True),
            subprocess.CalledProcessError,
            lambda error: error.returncode == 1,
        ),
        (invalid_user, ValidationError, lambda error: error.errors()[0]["loc"] == ("userId",)),
        (NOT_FOUND.raise_for_status, httpx.HTTPStatusError, lambda error: error.response.status_code == 404),
        (lambda: raise_(Fail("No")), Fail, lambda error: str(error) == "No"),
    ],
)
def test_a_caught_exception_takes_the_same_branch_on_replay(step, kind, facts):
    branches = []

    @function
    def handler(form, ctx):
        try:
            ctx.step("Trying", step)
        except kind as error:
            branches.append(facts(error))
        ctx.step("After", int)

    assert run(handler).status == "finished"
    assert branches == [True] * 3


def test_retries_are_counted_per_step_and_the_key_stays():
    keys = {"A": [], "B": []}

    def flaky(name):
        keys[name].append(current().key)
        if len(keys[name]) == 1:
            raise RetryAfter("30")
        if len(keys[name]) < 4:
            raise ConnectionError

    @function(retries=2)
    def handler(form, ctx):
        ctx.step("A", flaky, "A")
        ctx.step("B", flaky, "B")

    assert run(handler).status == "finished"
    assert [(len(each), len(set(each))) for each in keys.values()] == [(4, 1), (4, 1)]


def test_spent_retries_are_not_spent_again_by_the_handler():
    calls = []

    @function(retries=2)
    def handler(form, ctx):
        ctx.step("Failing", lambda: calls.append(1) or 1 / 0)

    outcome = run(handler)
    assert (outcome.status, outcome.attempts, len(calls)) == ("failed", 3, 3)
    assert isinstance(outcome.exception, ZeroDivisionError)


def test_a_handler_cannot_swallow_a_sleep():
    @function
    def handler(form, ctx):
        try:
            ctx.sleep("Nap", 60)
        except BaseException:
            return "swallowed"
        return "woke"

    assert run(handler).result == "woke"


def test_a_step_beside_a_sleep_is_recorded_before_the_job_is_let_go():
    calls = []

    async def slow():
        await asyncio.sleep(0.05)
        calls.append(1)

    @function
    async def handler(form, ctx):
        await asyncio.gather(ctx.step("Slow", slow), ctx.sleep("Nap", 60))

    outcome = run(handler)
    assert (outcome.status, outcome.attempts, calls) == ("finished", 2, [1])


def test_a_misspelt_crash_point_is_an_error():
    with pytest.raises(AssertionError, match="No step is named"):
        run(_one_step, crash_after="Typo")


@function
def _one_step(form, ctx):
    ctx.step("Only", int)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=8), st.sets(st.integers(0, 7)))
def test_no_crash_moves_the_bar_back_or_changes_the_count(moves, crashes):
    shown, real = [], Progress.as_meta

    def as_meta(progress, updated_at):
        meta = real(progress, updated_at)
        shown.append(int(meta.split(b":")[1].split(b",")[0]))
        return meta

    @function
    def handler(form, ctx):
        ctx.progress(0, 100)
        done = 0
        for n, move in enumerate(moves):
            ctx.step(f"Step {n}", lambda to: move and ctx.progress(to), done + move)  # noqa: B023
            done += move + 1
        raise Fail("Stop here, short of the total")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Progress, "as_meta", as_meta)
        outcome = run(handler, crash_after=[f"Step {n}" for n in crashes])
    assert shown == sorted(shown)
    assert outcome.current_step == sum(moves) + len(moves)


class Photo(BaseModel):
    photo: Upload


def test_files_go_in_and_come_out_across_a_crash():
    @function
    def handler(form: Photo, ctx):
        def shout():
            with form.photo.open() as file:
                return ctx.save(form.photo.filename, file.read().upper())

        return ctx.step("Shouting", shout)

    outcome = run(handler, {"photo": File("a b.txt", b"hello")}, crash_after="Shouting")
    assert (outcome.files, outcome.result.split("/")[-1]) == ({"a b.txt": b"HELLO"}, "a%20b.txt")


def invert(n: int) -> float:
    with limit("maths", at_once=1):
        return 1 / n


@function
def _follow_up(form): ...


def test_maps_limits_and_submits_run_with_no_server():
    @function(retries=1)
    def handler(form, ctx):
        results = ctx.map("Inverting", invert, [1, 0, 4], errors="collect")
        ctx.submit("Following up", _follow_up, {"first": results[0]}, delay=60)
        try:
            ctx.map("Strictly", invert, [2, 0])
        except ZeroDivisionError:
            return [str(result) for result in results]

    outcome = run(handler, crash_after=["Inverting", "Following up"])
    assert outcome.result == ["1.0", "division by zero", "0.25"]
    assert outcome.submitted == [("_follow_up", {"first": 1.0})]


def test_a_class_made_at_run_time_is_caught_on_replay_whichever_namesake_came_last():
    first, _last = (type("NoSuchKey", (Exception,), {}) for _ in range(2))

    @dataclasses.dataclass(frozen=True)
    class Frozen(Exception):
        code: int

    @function
    def handler(form, ctx):
        with contextlib.suppress(first):
            ctx.step("Fetching", raise_, first())
        try:
            ctx.step("Freezing", raise_, Frozen(7))
        except Frozen as error:
            return ctx.step("After", int, error.code)

    assert run(handler, crash_after="After").result == 7


def test_binary_results_and_hints_that_cannot_be_resolved_are_stored():
    def binary() -> bytes:
        return b"\xff\x00"

    def odd() -> "datetime.nothing":
        return 1

    @function
    def handler(form, ctx):
        return [*ctx.step("Binary", binary), ctx.step("Odd", odd)]

    assert run(handler, crash_after="Odd").result == [255, 0, 1]


def test_decorators_run_above_and_below_function():
    calls = []

    def traced(handler):
        return functools.wraps(handler)(lambda *arguments: calls.append(1) or handler(*arguments))

    @traced
    @function
    @traced
    async def handler(form, ctx):
        return await ctx.step("One", int, "1")

    assert (run(handler, replay=False).result, calls) == (1, [1, 1])
