"""Stand-ins for a payment provider, a mail service and a carrier. Each only prints what it would have done."""

from decimal import Decimal

from pydantic import BaseModel

from passoff import current


class Payment(BaseModel):
    reference: str
    amount: Decimal


def pretend_to_charge(amount: Decimal) -> Payment:
    print(f"Stand-in: charged {amount}")
    return Payment(reference=current().key[:8], amount=amount)


def pretend_to_refund(payment: Payment) -> None:
    print(f"Stand-in: refunded {payment.amount}")


def pretend_to_mail_the_manager(link: str) -> None:
    print(f"Stand-in: mailed the manager this link: {link}")


def pretend_to_book_a_carrier() -> str:
    return f"PARCEL-{current().key[:6].upper()}"
