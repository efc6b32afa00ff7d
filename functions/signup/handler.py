"""A signup that takes a minute: one insert, then 60 calls to a partner's slow API."""

from accounts import create_user
from partner import call_partner
from pydantic import BaseModel, EmailStr, Field

from passoff import Context, current, function

BATCHES = 19
CALLS = 60


class Signup(BaseModel):
    name: str = Field(min_length=1, max_length=200)
    email: EmailStr
    items: list[str] = Field([], max_length=100, description="Anything you would like registered, one per line.")


def register(user_id: int, calls: range, items: list[str]) -> list[str]:
    # If the worker dies in this step, the step runs again with the same keys, and the partner makes nothing twice.
    return [
        call_partner(f"{current().key}-{call}", {"user_id": user_id, "call": call, "items": items[call::CALLS]})
        for call in calls
    ]


@function(public=True, steps=1 + BATCHES, retries=3, dedupe=60)
def signup(form: Signup, ctx: Context) -> dict[str, object]:
    """Create your account and register it with our partner."""
    user_id = ctx.step("Creating your account", create_user, form.name, form.email)
    ctx.publish(user_id=user_id)
    partner_ids = []
    for batch in range(BATCHES):
        calls = range(batch * CALLS // BATCHES, (batch + 1) * CALLS // BATCHES)
        name = f"Registering with our partner, part {batch + 1} of {BATCHES}"
        partner_ids += ctx.step(name, register, user_id, calls, form.items)
    return {"user_id": user_id, "partner_ids": partner_ids}
