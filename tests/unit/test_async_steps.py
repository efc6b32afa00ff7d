"""Steps under gather, TaskGroup and timeouts."""

import asyncio
import time

import pytest

from passoff import Fail, function
from passoff.testing import run


def raise_(error):
    raise error


@pytest.mark.parametrize("is_async", [False, True])
def test_a_step_is_recorded_though_its_task_group_is_torn_down_for_a_retry(is_async):
    calls, tries = [], []

    def charge():
        calls.append(1)
        time.sleep(0.05)

    async def async_charge():
        calls.append(1)
        await asyncio.sleep(0.05)

    @function(retries=2)
    async def handler(form, ctx):
        async with asyncio.TaskGroup() as group:
            group.create_task(ctx.step("Charging", async_charge if is_async else charge))
            group.create_task(ctx.step("Flaky", lambda: tries.append(1) or 1 / (len(tries) > 2)))

    assert (run(handler).status, len(tries), calls) == ("finished", 3, [1])


@pytest.mark.parametrize("is_async", [False, True])
def test_a_timeout_around_a_step_takes_the_same_branch_on_replay(is_async):
    branches, waits = [], [0.3, 0]

    @function
    async def handler(form, ctx):
        try:
            async with asyncio.timeout(0.05):
                await ctx.step("Asking", asyncio.sleep if is_async else time.sleep, waits.pop(0))
            branches.append("ship")
        except TimeoutError:
            branches.append("refund")
        await ctx.sleep("Waiting", 60)

    assert (run(handler).status, branches) == ("finished", ["refund", "refund"])


def test_fail_is_found_in_a_group_and_a_group_is_replayed_as_one():
    tries = []

    async def both():
        tries.append(1)
        raise ExceptionGroup("Both", [Fail("Inner"), KeyError("a")])

    @function(retries=3)
    async def handler(form, ctx):
        try:
            await ctx.step("Both", both)
        except* (Fail, KeyError):
            pass
        await ctx.sleep("Waiting", 1)
        async with asyncio.TaskGroup() as group:
            group.create_task(ctx.step("Charging", raise_, Fail("Card declined")))

    assert (run(handler).error, tries) == ({"message": "Card declined"}, [1])
