"""The `<input>` type and the browser-side checks for a field that is typed in."""

import math
import re

from passoff_gateway.forms.formats import FORMATS
from passoff_gateway.forms.shape import Shape

Attributes = dict[str, object]

_TYPES = {"email": "email", "uri": "url", "date": "date", "date-time": "datetime-local", "time": "time"}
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
    return shape.schema.get("format") == "textarea" or (
        "format" not in shape.schema and shape.schema.get("maxLength", 0) > _LONG_TEXT
    )


def input_attributes(shape: Shape, value: str) -> Attributes:
    """A number or date control would drop a refused value that it cannot show, so that comes back as plain text."""
    if shape.secret:
        return {"type": "password", **text_checks(shape)}
    if shape.kind in ("integer", "number", "decimal"):
        return _number(shape) if not value or _HTML_NUMBER.fullmatch(value) else {"type": "text"}
    format_name = shape.schema.get("format", "")
    kind = _TYPES.get(format_name, "text")
    if kind in ("date", "datetime-local", "time") and value:
        has_zone = re.search(r":.*[Zz+-]", value)
        kind = kind if FORMATS[format_name].accepts(value) and not has_zone else "text"
    pattern = shape.schema.get("pattern", "")
    return {
        "type": kind,
        "autocomplete": _AUTOCOMPLETE.get(shape.name),
        "pattern": pattern if _PORTABLE_PATTERN.fullmatch(pattern) else None,
        **text_checks(shape),
    }


def text_checks(shape: Shape) -> Attributes:
    return {"minlength": shape.schema.get("minLength"), "maxlength": shape.schema.get("maxLength")}


def _number(shape: Shape) -> Attributes:
    schema = shape.members[0].schema if shape.kind == "decimal" else shape.schema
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
