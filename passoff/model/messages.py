"""Text that a visitor reads. It is English until a gateway looks its template up in a catalog."""

from datetime import datetime
from decimal import Decimal
from typing import Any, Self


class Message(str):
    """The English text, which remembers what it was made from."""

    template: str
    plural: str | None
    """The template for a `count` other than 1."""
    values: dict[str, Any]

    def __new__(cls, template: str, plural: str | None = None, values: dict[str, Any] | None = None) -> Self:
        values = values or {}
        text = plural if plural and values["count"] != 1 else template
        shown = {name: in_english(value) for name, value in values.items()}
        message = super().__new__(cls, text.format_map(shown) if shown else text)
        message.template, message.plural, message.values = template, plural, values
        return message

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.template, self.plural, self.values


def _(template: str, /, **values: object) -> Message:
    """`{count:,}` groups a number's digits. A value that is a message is translated too."""
    return Message(template, None, values)


def ngettext(singular: str, plural: str, count: int, /, **values: object) -> Message:
    return Message(singular, plural, {"count": count, **values})


def one_after_another(first: str, second: str) -> Message:
    return Message("{first} {second}", None, {"first": first, "second": second})


def in_english(value: object) -> object:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S} UTC"
    return f"{Decimal(repr(value)).normalize():f}" if isinstance(value, float) else value
