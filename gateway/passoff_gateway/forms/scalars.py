"""Reads one typed value from the text that a form sent for it."""

import math
from typing import Any

from babel import Locale

from passoff.model.field_errors import DATE, DATE_AND_TIME, TOO_LARGE, YES_OR_NO
from passoff_gateway.forms import dates
from passoff_gateway.forms.numbers import Unreadable, read_decimal, read_whole
from passoff_gateway.forms.shape import Shape

BOOLEANS = dict.fromkeys(("on", "true", "1", "yes", "y", "t"), True)
BOOLEANS |= dict.fromkeys(("off", "false", "0", "no", "n", "f"), False)
NUMBERS = ("integer", "number", "decimal")

_MOMENTS = {"date": dates.read_date, "date-time": dates.read_date_and_time, "time": dates.read_time}


def read_scalar(shape: Shape, text: str, locale: Locale) -> Any:
    match shape.kind:
        case "integer":
            return read_whole(text, locale)
        case "number":
            if math.isinf(number := float(read_decimal(text, locale))):
                raise Unreadable(TOO_LARGE)
            return number
        case "decimal":
            return str(read_decimal(text, locale))  # As text, it keeps every digit.
        case "boolean":
            if text.lower() not in BOOLEANS:
                raise Unreadable(YES_OR_NO)
            return BOOLEANS[text.lower()]
        case "choice":
            return shape.options.get(text, text)
    if not (read_moment := _MOMENTS.get(kind := shape.schema.get("format", ""))):
        return text
    if kind != "time" and dates.is_stray_number(text):
        raise Unreadable(DATE if kind == "date" else DATE_AND_TIME)
    return read_moment(text, locale)
