"""Dates and times as people type them in a language. What this does not know is left to the model, as it was sent."""

import re
import unicodedata
from contextlib import suppress
from datetime import date
from functools import cache

from babel import Locale

from passoff.model.field_errors import DATE
from passoff_gateway.forms.numbers import Ambiguous, Unreadable, in_ascii, plain_number

_ISO_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:$|[T ][0-9]{2}:[0-9]{2}[-+:.0-9Zz]*$)")
_TIME = (
    r"(?P<before>午前|上午|午後|下午)?(?P<hour>[0-9]{1,2})"
    r"(?:\s?[:h時时点]\s?(?P<minute>[0-9]{2})分?(?P<second>:[0-9]{2})?|(?=\s*[aphu時时点]))"
    r"\s*(?:(?P<half>[ap])\.?\s?m\.?|uhr|uur|[h時时点])?"
)
_DAY_AND_TIME = re.compile(rf"(?P<day>.+?)[\s,t]+(?:(?:at|um|om|à|às|alle|a las?)\s)?{_TIME}")
_WORD_OR_NUMBER = re.compile(r"[0-9]+|[^\W\d]+")
_FILLERS = {"de", "del", "of", "st", "nd", "rd", "th", "er", "o", "年", "月", "日"}
_LONGEST = 60


def read_date(text: str, locale: Locale) -> str:
    if _ISO_DAY.match(text) or len(text) > _LONGEST:
        return text
    return _day(in_ascii(text).lower(), locale) or text


def read_date_and_time(text: str, locale: Locale) -> str:
    if _ISO_DAY.match(text) or len(text) > _LONGEST:
        return text
    if not (found := _DAY_AND_TIME.fullmatch(in_ascii(text).lower())):
        return read_date(text, locale)
    return f"{day}T{_clock(found)}" if (day := _day(found["day"], locale)) else text


def read_time(text: str, locale: Locale) -> str:
    found = re.fullmatch(_TIME, re.sub(r"^([0-9]{1,2})\.", r"\1:", in_ascii(text[:_LONGEST]).lower()))
    return _clock(found) if found else text


def is_stray_number(text: str) -> bool:
    """pydantic would read 20270131 or 31.01 as seconds since 1970. Ten digits are such seconds, and 13 milliseconds."""
    return plain_number(text) is not None and len(text.partition(".")[0]) not in (10, 13)


def _clock(found: re.Match[str]) -> str:
    hour = int(found["hour"])
    if (half := found["half"] or found["before"]) and hour <= 12:
        hour = hour % 12 + 12 * (half in ("p", "午後", "下午"))
    return f"{hour:02}:{found['minute'] or '00'}{found['second'] or ''}"


def _day(text: str, locale: Locale) -> str | None:
    parts = [part for part in _WORD_OR_NUMBER.findall(text) if part not in _FILLERS]
    numbers = [part for part in parts if part.isascii() and part.isdigit()]
    months = [_months(locale).get(_unaccented(part)) for part in parts if part not in numbers]
    years = [number for number in numbers if len(number) == 4]
    others = [int(number) for number in numbers if len(number) <= 2]
    if len(parts) != 3 or len(years) != 1 or None in months or len(others) + len(months) != 2 or not others:
        return None
    if months:
        readings = [(months[0] or 0, others[0])]
    elif parts[0] == years[0]:
        readings = [(others[0], others[1])]
    else:
        readings = [(others[1], others[0]) if day_first else (others[0], others[1]) for day_first in _orders(locale)]
    days = set()
    for month, day in readings:
        with suppress(ValueError):
            days.add(date(int(years[0]), month, day).isoformat())
    if len(days) > 1:
        raise Ambiguous(*sorted(days))
    if not days:
        raise Unreadable(DATE)
    return days.pop()


@cache
def _orders(locale: Locale) -> list[bool]:
    """Whether the day comes first, in a date that ends with its year. English without a country has both."""
    pattern = locale.date_formats["short"].pattern
    if str(locale) == "en" or pattern.startswith("y"):
        return [True, False]
    return [pattern.index("d") < pattern.index("M")]


@cache
def _months(locale: Locale) -> dict[str, int]:
    lists = (names[width] for names in locale.months.values() for width in ("wide", "abbreviated"))
    return {_unaccented(name.lower().rstrip(".")): number for names in lists for number, name in names.items()}


def _unaccented(word: str) -> str:
    return "".join(letter for letter in unicodedata.normalize("NFD", word) if not unicodedata.combining(letter))
