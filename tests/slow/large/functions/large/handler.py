import base64
import os
import zlib

from passoff import RetryAfter, function
from tests.support.ledger import gate, mark


def noise(size: int) -> str:
    """Text that does not compress."""
    return base64.b64encode(os.urandom(size * 3 // 4)).decode()


def marked_noise(n: int, size: int) -> str:
    mark(n)
    return noise(size)


@function(public=True)
def small(form: dict):
    return 1


@function
def hoard(form: dict, ctx):
    total = sum(len(ctx.step(f"Part {n}", marked_noise, n, form["size"])) for n in range(form["steps"]))
    if form.get("sleep"):
        ctx.sleep("Sleeping", 0.1)
        # After so many steps a short sleep waits in place, and the replay is what is costly.
        if ctx.attempt == 1:
            raise RetryAfter(0.1)
    ctx.step("Waiting", gate, form.get("gate"))
    return ctx.step("Last", int, total)


@function
def weigh(form: dict):
    return zlib.crc32(form["text"].encode())


@function
def produce(form: dict):
    return noise(form["size"])


def inflate(item: dict) -> str:
    gate(item["gate"])
    return marked_noise(item["n"], item["size"])


@function
def fan_out(form: dict, ctx):
    padding = "x" * form.get("padding", 0)
    items = [
        {"n": n, "size": form["size"], "gate": "go" if n >= form.get("hold", 10**9) else None, "padding": padding}
        for n in range(form["count"])
    ]
    return sum(map(len, ctx.map("Inflating", inflate, items, forks=form.get("forks", 10))))


@function
def chatter(form: dict, ctx):
    for _ in range(1000):
        ctx.log.info("é" * 4000)
