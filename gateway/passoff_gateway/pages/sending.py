"""A default, or a stored form, as a page would send it."""

from contextlib import suppress
from typing import Any

from babel import Locale

from passoff.model.readings import get_at
from passoff.model.secrets import STARS
from passoff.upload import read_reference
from passoff_gateway.forms.names import Sent
from passoff_gateway.forms.numbers import write_number
from passoff_gateway.forms.scalars import NUMBERS
from passoff_gateway.forms.shape import Shape, as_text
from passoff_gateway.forms.uploads import Uploaded


def as_sent(shape: Shape, value: Any, locale: Locale) -> Sent:
    def inner(its: Shape, value: Any) -> Sent:
        return as_sent(its, value, locale)

    if value is None:
        return Sent()
    if shape.kind == "list" and isinstance(value, list):
        return Sent(children={str(n): inner(shape.item, item) for n, item in enumerate(value)})
    if shape.kind == "tuple" and isinstance(value, list):
        return Sent(
            children={name: inner(its, item) for (name, its), item in zip(shape.fields.items(), value, strict=False)}
        )
    if shape.fields and isinstance(value, dict):
        found = {name: _field(value, [*shape.paths(name), [name]]) for name in shape.fields}
        return Sent(children={name: inner(shape.fields[name], each) for name, each in found.items()})
    text = as_text(value)
    if STARS in text:
        return Sent()
    with suppress(ValueError):
        if shape.holds_file and read_reference(value):
            return Sent([Uploaded(value)])
    is_number = isinstance(value, float) or (shape.kind in NUMBERS and isinstance(value, str))
    return Sent([write_number(text.removesuffix(".0"), locale) if is_number and shape.kind != "choice" else text])


def _field(group: dict[str, Any], paths: list[list[Any]]) -> Any:
    for path in paths:
        with suppress(LookupError, TypeError):
            return get_at(group, path)
    return None
