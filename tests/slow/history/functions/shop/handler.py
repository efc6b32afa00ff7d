import os

from pydantic import BaseModel, SecretStr

from passoff import Context, Fail, Upload, function, undoable
from tests.support.ledger import gate, is_open, mark


class Order(BaseModel):
    email: str = ""
    note: str = ""
    rows: list[str] = []
    api_key: str = ""
    pin: SecretStr | None = None
    needs: str = ""
    waits: str = ""


def charge(form: Order) -> dict:
    return {"charged": mark("charge"), "token": "tok-live-1"}


def ship(form: Order) -> str:
    gate(form.waits)
    if not is_open(form.needs):
        raise ConnectionError(f"The carrier refused parcel {os.urandom(4).hex()}1 for {form.email}")
    return mark("ship")


@function(public=True, steps=2)
def order(form: Order, ctx: Context) -> dict:
    ctx.log.info("Ordering for %s", form.email)
    ctx.step("Charging", charge, form)
    ctx.publish(paid=True)
    ctx.step("Shipping", ship, form)
    receipt = ctx.save("receipt.txt", f"Receipt for {form.email}")
    return {"receipt": receipt, "reference": f"REF-{form.email[::-1]}", "rows": form.rows}


@function(public=True)
def plain(form: dict) -> int:
    if "fail" in form:
        raise Fail(form["fail"])
    return form["missing"] if "look" in form else 1


@function(dedupe=600)
def once(form: dict) -> str:
    return mark("once")


@function(keep=8)
def brief(form: dict, ctx: Context) -> str:
    return ctx.save("note.txt", "Soon gone")


class Scan(BaseModel):
    file: Upload


@function
def scan(form: Scan) -> str:
    with form.file.open() as file:
        return file.read().decode()


def square(n: int) -> int:
    mark(f"item {n}")
    if n == 2500 and not is_open("squares"):
        raise ValueError("Not yet")
    return n * n


@function
def squares(form: dict, ctx: Context) -> int:
    for n in range(300):
        ctx.step(f"Step {n}", lambda n=n: mark(f"step {n}") * 100)
        ctx.log.info("Line %d", n)
    return sum(ctx.map("Squaring", square, range(2600), forks=1))


def refund(_) -> None:
    gate("refund")
    mark("refund")


@function
def booking(form: dict, ctx: Context) -> None:
    ctx.step("Charging", undoable(mark, refund), "charge")
    ctx.sleep("Waiting", 3600)
