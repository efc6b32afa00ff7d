"""An order that waits for a manager, asks its buyer, and calls another function. The manager's link is in the log."""

from datetime import date
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field
from stand_ins import pretend_to_book_a_carrier, pretend_to_charge, pretend_to_mail_the_manager, pretend_to_refund

from passoff import Context, Fail, Outcome, function, undoable


class Order(BaseModel):
    item: str = Field(min_length=1, max_length=200)
    total: Decimal = Field(gt=0, max_digits=9, decimal_places=2)


class Approval(BaseModel):
    approved: bool = Field(title="I approve this order")


class Slot(BaseModel):
    day: date
    time: Literal["morning", "afternoon"]


class Shipment(BaseModel):
    order: Order
    slot: Slot


class Receipt(BaseModel):
    item: str
    arrives: date
    tracking: str


@function(steps=1)
def ship(form: Shipment, ctx: Context) -> Receipt:
    tracking = ctx.step("Booking a carrier", pretend_to_book_a_carrier)
    return Receipt(item=form.order.item, arrives=form.slot.day, tracking=tracking)


def notify(outcome: Outcome) -> None:
    print(f"Stand-in: told the buyer that the order ended as {outcome.status}")


@function(public=True, steps=3, on_end=notify)
def order(form: Order, ctx: Context) -> Receipt:
    """Nothing is really charged or sent. Approve the order by the link that the worker prints."""
    payment = ctx.step("Charging your card", undoable(pretend_to_charge, pretend_to_refund), form.total)
    ctx.step("Asking for approval", pretend_to_mail_the_manager, ctx.signal_url("approval"))
    if not ctx.wait_for("approval", Approval, timeout=3 * 86400).approved:
        raise Fail("Your order was declined.")
    slot = ctx.ask("When shall we deliver?", Slot, show={"Paid": payment.amount})
    return ctx.call("Shipping", ship, Shipment(order=form, slot=slot))
