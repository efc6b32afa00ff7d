"""The `<input>` type and the browser-side checks for a field that is typed in."""

import math
import re
from collections.abc import Callable
from datetime import date, datetime, time

from babel import Locale
from babel.numbers import get_decimal_symbol

from passoff_gateway.forms.scalars import NUMBERS
from passoff_gateway.forms.shape import Shape

Attributes = dict[str, object]

_TYPES = {"email": "email", "uri": "url", "date": "date", "date-time": "datetime-local", "time": "time"}
_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d(:\d\d(\.\d{1,3})?)?"
_MOMENTS: dict[str, tuple[Callable[[str], object], str]] = {
    "date": (date.fromisoformat, _DAY),
    "datetime-local": (datetime.fromisoformat, f"{_DAY}[T ]{_CLOCK}"),
    "time": (time.fromisoformat, _CLOCK),
}
_AUTOCOMPLETE = {
    "name": "name",
    "full_name": "name",
    "first_name": "given-name",
    "last_name": "family-name",
    "email": "email",
    "phone": "tel",
    "company": "organization",
}
_HTML_NUMBER = re.compile(r"-?(?:[0-9]++(?:\.[0-9]++)?|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")
# A browser anchors a pattern, and its \w, \d and \b know only ASCII. It must never refuse what the model takes.
_PORTABLE_PATTERN = re.compile(r"\^(?:[^\\|(]|\\[^A-Za-z]|\((?!\?))*\$")
_LONG_TEXT = 255


def is_long_text(shape: Shape) -> bool:
    if shape.kind != "string" or shape.secret:
        return False
    return (
        shape.schema.get("format") == "textarea"
        or "\n" in str(shape.schema.get("default"))
        or ("format" not in shape.schema and shape.schema.get("maxLength", 0) > _LONG_TEXT)
    )


def input_attributes(shape: Shape, value: str, locale: Locale, *, is_checked: bool) -> Attributes:
    """A number or date control would drop a refused value that it cannot show, so that comes back as plain text."""
    if shape.secret:
        return {"type": "password"}
    if shape.kind in NUMBERS:
        # A number control follows the browser's language, not the page's, and may drop a comma without a word.
        has_control = is_checked and get_decimal_symbol(locale) == "." and (not value or _HTML_NUMBER.fullmatch(value))
        return _number(shape) if has_control else {"type": "text", "inputmode": _keyboard(shape), "dir": "ltr"}
    kind = "text" if "x-zoned" in shape.schema else _TYPES.get(shape.schema.get("format", ""), "text")
    if (kind in _MOMENTS and value and not _can_show(kind, value)) or (kind in ("email", "url") and not is_checked):
        kind = "text"
    pattern = shape.schema.get("pattern", "")
    return {
        "type": kind,
        "autocomplete": _AUTOCOMPLETE.get(shape.name),
        "pattern": pattern if is_checked and _PORTABLE_PATTERN.fullmatch(pattern) else None,
    }


def _can_show(kind: str, value: str) -> bool:
    parse, spelling = _MOMENTS[kind]
    try:
        return parse(value) is not None and re.fullmatch(spelling, value) is not None
    except ValueError:
        return False


def _keyboard(shape: Shape) -> str | None:
    """Some phones' keyboards for numbers have no minus."""
    least = _number(shape)["min"]
    if not isinstance(least, int | float) or least < 0:
        return None
    return "numeric" if shape.kind == "integer" else "decimal"


def text_checks(shape: Shape) -> Attributes:
    return {"minlength": shape.schema.get("minLength"), "maxlength": shape.schema.get("maxLength")}


def _number(shape: Shape) -> Attributes:
    schema = shape.members[0].schema if shape.members else shape.schema
    above, below = schema.get("exclusiveMinimum"), schema.get("exclusiveMaximum")
    if shape.kind == "integer":
        above = None if above is None else math.floor(above) + 1
        below = None if below is None else math.ceil(below) - 1
    return {
        "type": "number",
        "step": 1 if shape.kind == "integer" else "any",
        "min": schema.get("minimum", above),
        "max": schema.get("maximum", below),
    }
