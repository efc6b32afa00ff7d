"""Functions for journeys in a browser."""

import os
import time

from pydantic import BaseModel, EmailStr, Field, field_validator

from passoff import Context, Fail, Upload, function
from tests.support.ledger import gate, mark


class Line(BaseModel):
    sku: str
    count: int = Field(1, ge=1)


class Booking(BaseModel):
    name: str
    email: EmailStr = "ada@example.com"
    gate: str = ""
    lines: list[Line] = []

    @field_validator("name")
    @classmethod
    def is_free(cls, name: str) -> str:
        if name.startswith("taken"):
            raise ValueError(f"Someone has {name}.")
        return name


class Papers(BaseModel):
    email: EmailStr = "ada@example.com"
    paper: Upload = Field(description="Any text file.", json_schema_extra={"accept": ".txt"})
    extras: list[Upload] = []


@function(public=True, steps=2)
def book(form: Booking, ctx: Context) -> dict:
    """Reserve a seat at the autumn workshop."""
    ctx.step("Starting", mark, form.name)
    ctx.publish(held_for=form.name)
    ctx.step(f"Booking for {form.name}", gate, form.gate)
    if form.name.startswith("fail"):
        raise Fail(f"No seat for {form.name}")
    return {"guest": form.name, "ticket_id": 2**70 + 1, form.name: [True]}


@function(public=True, redirect=os.environ["OTHER_SITE"] + "/thanks?job={id}")
def leave(form: Booking, ctx: Context) -> None:
    ctx.step("Packing", gate, form.gate)


@function(public=True, max_body=5_000_000)
def shout(form: Papers, ctx: Context) -> dict:
    """Get your text back in capitals."""
    with form.paper.open() as paper:
        loud = ctx.save(form.paper.filename, paper.read().upper())
    return {"loud": loud, "extras": [extra.filename for extra in form.extras]}


@function(public=True)
def links(form: dict, ctx: Context) -> dict:
    ctx.publish(draft=ctx.save("draft.txt", "early"))
    return {
        "deep": [[[[[ctx.save("deep.txt", "deep")]]]]],
        "not_ours": [f"/jobs/{'0' * 32}/files/a.txt", f"/jobs/{ctx.job_id}/files/../../x", "javascript:alert(1)"],
    }


@function()
def internal(form: Booking, ctx: Context) -> None:
    ctx.step("Working", gate, form.gate)


@function(public=True, steps=100)
def paced(form: Booking, ctx: Context) -> None:
    ctx.step("Setting the pace", time.sleep, 1.2)
    ctx.step("Working", gate, form.gate)
