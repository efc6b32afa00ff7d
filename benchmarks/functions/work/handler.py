import asyncio
import time

from passoff import AsyncContext, Context, function


@function(steps=20)
def stepper(form: dict, ctx: Context) -> None:
    for n in range(20):
        ctx.step(f"Step {n}", time.sleep, form["seconds"])


@function(steps=20)
async def async_stepper(form: dict, ctx: AsyncContext) -> None:
    for n in range(20):
        await ctx.step(f"Step {n}", asyncio.sleep, form["seconds"])


def double(n: int) -> int:
    return 2 * n


@function
def mapper(form: dict, ctx: Context) -> int:
    return sum(ctx.map("Doubling", double, range(form["count"])))
