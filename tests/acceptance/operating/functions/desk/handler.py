"""Functions for an operator to look after."""

from typing import Literal

from pydantic import BaseModel, Field, SecretStr

from passoff import Upload, function
from tests.support.ledger import gate, is_open, mark


class Card(BaseModel):
    kind: Literal["card"]
    digits: SecretStr


class Voucher(BaseModel):
    kind: Literal["voucher"]
    code: str


class Account(BaseModel):
    name: str
    payments: list[Card | Voucher] = []
    answers: dict[str, SecretStr] = {}
    pair: tuple[str, SecretStr] | None = None
    hint: str = Field("", json_schema_extra={"writeOnly": True})
    parent: "Account | None" = None
    scan: Upload | None = None


def charge(partner):
    if not is_open(partner):
        raise ConnectionError(f"The partner {partner} is down")


@function(steps=3)
def invoice(form: dict, ctx):
    ctx.step(form.get("step", "Adding up"), mark, "added")
    ctx.log.info("Charging %s", form.get("customer"))
    ctx.step("Charging the card", charge, form.get("partner"))
    ctx.step("Sending the receipt", gate, form.get("gate"))
    return {"customer": form.get("customer"), "receipt": ctx.save("receipt.txt", "Paid")}


@function(retries=1)
def remind(form: dict, ctx):
    ctx.sleep("Giving them time", 0.1)
    ctx.step("Calling", charge, form.get("partner"))


@function
def register(form: Account):
    return "registered"
