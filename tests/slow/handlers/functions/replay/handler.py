import os
import uuid
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

import httpx
import numpy as np
import pandas as pd
import requests
from pydantic import BaseModel, Field, SecretStr

from passoff import function
from tests.support.ledger import gate, mark


class Guests(BaseModel):
    names: set[str]
    hold: str = ""


def invite(name: str, hold: str) -> str:
    mark(name)
    gate(hold)
    return name


@function
def greet(form: Guests, ctx):
    return [
        ctx.step(f"Inviting guest {n}", invite, name, form.hold if n == 10 else "")
        for n, name in enumerate(form.names, 1)
    ]


@function
def greet_each_once(form: dict, ctx):
    return greet(Guests.model_construct(names=set(form["names"]) - {"nobody"}, hold=form["hold"]), ctx)


def mail(address: str, table: str) -> None:
    """Takes its row out of the query, and fails once at the third."""
    rows, failed = Path(table), Path(table + ".failed")
    if address == "c" and not failed.exists():
        failed.touch()
        raise ConnectionError
    mark(address)
    rows.write_text(rows.read_text().replace(address, ""))


@function(retries=1)
def mailing(form: dict, ctx):
    query = Path(form["table"]).read_text
    for n, address in enumerate(ctx.step("Querying", query) if form["how"] == "in a step" else query()):
        if form["how"] == "lambda":
            ctx.step(f"Mailing {n}", lambda: mail(address, form["table"]))  # noqa: B023
        else:
            ctx.step(f"Mailing {n}", mail, address, form["table"])


def enrich(order: dict) -> None:
    order["total"] = 5


@function
def in_place(form: dict, ctx):
    order = {"items": [1]}
    if form["copies"]:
        order = ctx.step("Enriching", lambda given: given | {"total": 5}, order)
    else:
        ctx.step("Enriching", enrich, order)
    ctx.sleep("Waiting", 0)
    return order


def use(*things: object) -> int:
    mark("used")
    return len(things)


def hold(folder: str, name: str) -> None:
    mark("holding")
    gate(name)


class Order(BaseModel):
    key: uuid.UUID = Field(default_factory=uuid.uuid4)
    hold: str


@function
def harmless(form: Order, ctx):
    """Each of these differs in the next process."""
    secret = os.environ["PARTNER_API_KEY"]
    with httpx.Client() as client, TemporaryDirectory() as folder:
        things = client, folder, Path(folder) / "a", f"{folder}/b", SecretStr(secret), {"auth": f"Bearer {secret}"}
        key = ctx.step("Keying", lambda order: str(order.key), form)
        ctx.step("Using", use, *things)
        ctx.step("Holding", lambda: hold(folder, form.hold))
        ctx.step("Using again", use, *things)
    return key == str(form.key)


@function
def many_rows(form: dict, ctx):
    rows = [{"id": n, "name": f"Row {n}", "price": n / 4} for n in range(20_000)]
    rows[12_345]["price"] += form["drift"] * ctx.attempt
    picked = [ctx.step(f"Picking {n}", lambda table, at: table[at]["id"], rows, n) for n in range(200)]
    ctx.sleep("Waiting", 61 * (ctx.attempt == 1))
    return sum(picked)


def meeting() -> datetime:
    return datetime(2027, 3, 27, 12, tzinfo=ZoneInfo("Europe/Berlin"))


def counts() -> dict:
    return {1: np.int64(2), 2: float("nan")}


@function
def odd_values(form: dict, ctx):
    at, counted = ctx.step("Meeting", meeting), ctx.step("Counting", counts)
    if form.get("frame"):
        ctx.step("Loading", lambda: {"rows": [pd.DataFrame({"a": [1]})]})
    ctx.sleep("Waiting", 0)
    return [(at + timedelta(days=1)).isoformat(), repr(counted), ctx.attempt]


@function
def saves(form: dict, ctx):
    first = ctx.step("Saving", ctx.save, form["names"][0], "first")
    ctx.sleep("Waiting", 0)
    return [first, ctx.save(form["names"][1], "second"), ctx.save(form["names"][0], "first again")]


@function
def calls_out(form: dict, ctx):
    library = {"httpx": httpx, "requests": requests}[form["library"]]
    try:
        ctx.step("Calling", lambda: library.get(form["url"]).raise_for_status())
    except (httpx.HTTPStatusError, requests.HTTPError) as error:
        seen = [error.response.status_code, error.response.headers["content-type"], error.response.json()["status"]]
        mark(seen)
    ctx.sleep("Waiting", 0)
