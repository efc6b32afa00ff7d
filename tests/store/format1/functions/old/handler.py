"""The functions whose jobs are in the fixture. Both 0.1.0 and the working tree run this file."""

from pydantic import BaseModel

from passoff import Fail, Upload, function
from tests.support.ledger import gate, is_open, mark

KEEP = 10 * 365 * 86400
LARGE = 17_000
LONG_NAME = "A step whose name goes on " + "and on " * 200


def letters(name, count):
    mark(name)
    return name[0] * count


def held(name):
    mark(name)
    gate("go")
    return name


def out_of_stock():
    mark("raised")
    raise LookupError("out of stock")


def partner():
    mark("partner")
    if not is_open("go"):
        raise ConnectionError("The partner is down")
    return "up"


@function(keep=KEEP, steps=4, queue="shared", public=True)
def order(form: dict, ctx):
    small, large = ctx.step("Small", letters, "small", 3), ctx.step(LONG_NAME, letters, "large", LARGE)
    try:
        ctx.step("Raising", out_of_stock)
    except LookupError as error:
        ctx.publish(caught=str(error))
    ctx.log.info("Half way")
    match form.get("then"):
        case "hold":
            ctx.step("Last", held, "held")
        case "sleep":
            ctx.sleep("Sleeping", 30)
        case "fail":
            ctx.step("Last", partner)
    return {"small": small, "large": large[: form.get("length", 1)], "padding": len(form.get("padding", ""))}


@function(keep=KEEP, queue="shared")
def echo(form: dict):
    return mark(form["name"])


def stretch(item: str) -> str:
    mark(item[0])
    if item == "x":
        raise Fail("No x")
    if item == "h":
        gate("go")
    return item.upper()


@function(keep=KEEP, concurrency=1)
def spread(form: dict, ctx):
    results = ctx.map(
        "Stretching", stretch, ["a", "b" * LARGE, "x", "h", "h", "c" * LARGE, "d"], forks=2, errors="collect"
    )
    return [str(result)[:4] + f" {len(str(result))}" for result in results]


class Scan(BaseModel):
    page: Upload


@function(keep=KEEP)
def shout(form: Scan, ctx):
    with form.page.open() as page:
        text = page.read().upper()
    return ctx.step("Saving", ctx.save, "loud.txt", text)
