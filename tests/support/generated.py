"""Seeded handlers of steps, loops, sleeps, maps, `try` and `with`, and what plain Python makes of them.

A module's source starts with `PRELUDE`, and its scope needs `effect(what)` and `is_first_try(name)`.
"""

import asyncio
import random
import textwrap

PRELUDE = """
import asyncio
from itertools import count

from passoff import Fail, function


def work(name: str, value: int) -> int:
    effect([name, value])
    return (value * 31 + len(name)) % 1009


def decline(name: str, value: int) -> int:
    effect([name, value])
    raise Fail(str(value))


def flaky(name: str, value: int) -> int:
    if is_first_try(name):
        raise ConnectionError
    return work(name, value)


def item(pair: tuple[str, int]) -> int:
    return work(*pair)


class Block:
    def __init__(self, ctx, name):
        self.ctx, self.name = ctx, name

    def __enter__(self): ...

    async def __aenter__(self): ...

    def __exit__(self, kind, *_):
        if kind and not issubclass(kind, Exception):
            effect(["left a with too soon", 0])
        return self.ctx.step(self.name, work, self.name, int(bool(kind))) and None

    async def __aexit__(self, kind, *_):
        if kind and not issubclass(kind, Exception):
            effect(["left a with too soon", 0])
        await self.ctx.step(self.name, work, self.name, int(bool(kind)))
"""


def source_of(seed):
    """Defines the function `generated_SEED`. Odd seeds are `async def`."""
    is_async = seed % 2 == 1
    body = _block(random.Random(seed), 3, is_async)
    head = 'x, names = 1, map("s{}".format, count())\n'
    return f"""
@function(retries=1)
{"async " * is_async}def generated_{seed}(form: dict, ctx):
{textwrap.indent(head + body, "    ")}
    return x
"""


def _block(chance, depth, is_async):
    return "\n".join(_statement(chance, depth, is_async) for _ in range(chance.randint(1, 2) + (depth == 3)))


def _statement(chance, depth, is_async):
    def inner():
        return textwrap.indent(_block(chance, depth - 1, is_async), "    ")

    wait, done = "await " * is_async, f"done{depth}"
    simple = {"work": 6, "lambda": 2, "flaky": 0.5, "decline": 1, "sleep": 3, "map": 1.5, "gather": 2 * is_async}
    nested = {"loop": 3, "if": 2, "except": 4, "finally": 4, "catch-all": 2, "with": 4} if depth else {}
    match chance.choices(*zip(*(simple | nested).items(), strict=True))[0]:
        case "lambda":
            return f"name = next(names)\nx = {wait}ctx.step(name, lambda: work(name, x))"
        case "sleep":
            return f"{wait}ctx.sleep(next(names), form['seconds'])"
        case "map":
            return f"name = next(names)\nx = sum({wait}ctx.map(name, item, [(name, x), (name, x + 1)], forks=1))"
        case "gather":
            calls = "ctx.step(a, work, a, x), ctx.sleep(b, form['seconds']), ctx.step(c, work, c, x + 1)"
            return (
                f"a, b, c = next(names), next(names), next(names)\nx = sum(filter(None, await asyncio.gather({calls})))"
            )
        case "loop":
            return f"for _ in range(2):\n{inner()}"
        case "if":
            return f"if x % 2:\n{inner()}\nelse:\n{inner()}"
        case "except":
            return f"try:\n{inner()}\nexcept Fail as error:\n    x = int(str(error)) + 1\n{inner()}"
        case "finally":
            return f"{done} = False\ntry:\n{inner()}\n    {done} = True\nfinally:\n    x += {done}\n{inner()}"
        case "catch-all":
            handler = "    if not isinstance(error, Fail):\n        effect(['caught a pause', 0])\n    x += 7"
            return f"try:\n{inner()}\nexcept BaseException as error:\n{handler}"
        case "with":
            return f"{'async ' * is_async}with Block(ctx, next(names)):\n{inner()}"
        case fn:
            return f"name = next(names)\nx = {wait}ctx.step(name, {fn}, name, x)"


class Plain:
    """A context that only calls."""

    def step(self, name, fn, *args):
        return fn(*args)

    def sleep(self, name, seconds): ...

    def map(self, name, fn, items, forks):
        return [*map(fn, items)]


class AsyncPlain:
    def __getattr__(self, method):
        async def call(*args, **kwargs):
            return getattr(Plain(), method)(*args, **kwargs)

        return call


def in_order(seed, effects):
    """Steps side by side have no order."""
    return sorted(effects) if seed % 2 else effects


def run_plainly(seed):
    """The result or the message of its failure, and the effects of its steps."""
    effects = []
    scope = {"effect": effects.append, "is_first_try": lambda name: False}
    exec(PRELUDE + source_of(seed), scope)
    handler, form = scope[f"generated_{seed}"], {"seconds": 0}
    try:
        end = asyncio.run(handler(form, AsyncPlain())) if seed % 2 else handler(form, Plain())
    except scope["Fail"] as error:
        end = {"message": str(error)}
    return end, in_order(seed, effects)
