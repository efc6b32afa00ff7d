import logging
import os
import threading
import time

from pydantic import BaseModel, SecretStr

from passoff import Fail, function, undoable


class Card(BaseModel):
    password: SecretStr
    does: str = ""


def charge(form):
    number = form.password.get_secret_value()
    logging.getLogger("bank").info("Charging %s", number)
    if form.does == "raise":
        raise ValueError(f"The bank refused {number}")
    if form.does == "decline":
        raise Fail("Your card was declined.")
    if form.does == "crash":
        time.sleep(0.5)
        os.abort()
    if form.does == "thread":
        (thread := threading.Thread(target=int, args=[number])).start()
        thread.join()
    if form.does == "hang":
        time.sleep(600)


def refund(_):
    raise RuntimeError("No refunds")


def pack(item):
    return 1 / item


@function(public=True, retries=1)
def checkout(form: Card, ctx):
    ctx.step("Reserving", int)
    ctx.sleep("Resting", 1.2 * (form.does == "rest"))
    ctx.step("Charging", charge, form)
    return ctx.map("Packing", pack, [0 if form.does == "item" else 1])


@function
async def awaited(form: Card, ctx):
    await ctx.step("Charging", charge, form)


@function(isolate=True, timeout=1)
def isolated(form: Card, ctx):
    ctx.step("Charging", charge, form)


@function
def undone(form: Card, ctx):
    ctx.step("Charging", undoable(charge, refund), form)
    raise Fail("Sold out.")


@function
def parent(form: Card, ctx):
    return ctx.submit("Handing on", awaited, form)
