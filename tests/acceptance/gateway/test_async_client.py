import asyncio
import inspect
import io
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field, SecretStr

from passoff import AsyncClient, Client, ClientError, Context, Upload, function
from tests.support.stack import TOKEN, Stack


class Line(BaseModel):
    price: Decimal = Field(validation_alias="unitPrice", serialization_alias="shown")


class Order(BaseModel):
    due: date = Field(alias="dueDate")
    password: SecretStr
    lines: list[Line]
    note: str | None = "none given"


class Scanned(Order):
    scan: Upload
    more: list[Upload]


class Receipt(BaseModel):
    total: Decimal
    facts: list[str | None]


@function
def order(form: Order, ctx: Context) -> Receipt:
    facts = [str(form.due), form.password.get_secret_value()[::-1], form.note, ctx.save("receipt.txt", "paid")]
    return Receipt(total=sum(line.price for line in form.lines), facts=facts)


@function
def scanned(form: Scanned) -> list[str | None]:
    return [str(form.lines[0].price), form.note, *(each.open().read().decode() for each in (form.scan, *form.more))]


ORDER = Order(dueDate=date(2027, 3, 4), password="hunter2", lines=[Line(unitPrice="1.10")] * 2, note=None)


@pytest.fixture(scope="module")
def app():
    with Stack() as stack:
        stack.up(stack.write("orders", f"from {__name__} import order, scanned"))
        yield stack


def test_both_clients_have_the_same_methods():
    def methods(kind):
        return {name: inspect.signature(fn).parameters for name, fn in vars(kind).items() if not name.startswith("_")}

    assert methods(Client) == methods(AsyncClient)


def in_a_loop(test):
    return lambda app: asyncio.run(test(app))


@in_a_loop
async def test_the_async_client_takes_a_model_and_follows_its_jobs_side_by_side(app):
    async with AsyncClient(app.url, TOKEN) as client:
        jobs = await asyncio.gather(*(client.submit("order", ORDER) for _ in range(10)))
        for done in await asyncio.gather(*(client.wait(job["id"], 30) for job in jobs)):
            assert (done["result"]["total"], done["result"]["facts"][:3]) == ("2.20", ["2027-03-04", "2retnuh", None])
        await client.download(done["result"]["facts"][3], saved := io.BytesIO())
        assert saved.getvalue() == b"paid"
        assert {job["id"] for job in jobs} <= {job["id"] async for job in client.jobs(function="order")}
        with pytest.raises(ClientError) as refused:
            await client.submit("order", {})
        assert refused.value.status == 422


@in_a_loop
async def test_the_blocking_client_takes_a_model_with_files_even_inside_an_event_loop(app):
    with Client(app.url, TOKEN) as client:
        job = client.submit("scanned", ORDER, files={"scan": ("scan.txt", b"scanned"), "more": [("a.txt", b"a")]})
        assert client.wait(job["id"], 30)["result"] == ["1.10", None, "scanned", "a"]


def test_one_async_client_serves_one_event_loop_after_another(app):
    client = AsyncClient(app.url, TOKEN)
    assert all("functions" in asyncio.run(client.get("/")) for _ in range(2))


def test_openapi_describes_the_result(app):
    schemas = app.http.get("/openapi.json").json()["components"]["schemas"]
    assert schemas["order.result"]["properties"].keys() == {"total", "facts"}
    assert schemas["scanned.result"]["type"] == "array"
