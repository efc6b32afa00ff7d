"""Numbers as people type them in a language, and as number controls send them in any."""

import re
import unicodedata
from decimal import Decimal

from babel import Locale
from babel.numbers import format_decimal, get_decimal_symbol, get_group_symbol

from passoff.model.field_errors import NUMBER, TOO_LARGE, WHOLE_NUMBER
from passoff.model.messages import _

# Python's own parsers also take "nan" and "infinity".
_PLAIN = re.compile(r"[+-]?(?:[0-9]++(?:_[0-9]++)*+\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]{1,4})?")
_THOUSANDS_OR_NOT = re.compile(r"([+-]?[1-9][0-9]{0,2})[.,]000")
_MOST_DIGITS, _MOST_GROUPED, _LARGEST_EXPONENT = 4000, 24, 20
_DIRECTION_MARKS = dict.fromkeys(map(ord, "\u200e\u200f\u061c\u2066\u2067\u2068\u2069"))


class Unreadable(Exception):
    def __init__(self, sentence: str) -> None:
        self.sentence = sentence


class Ambiguous(Unreadable):
    def __init__(self, one: str, other: str) -> None:
        super().__init__(_("This could mean {one} or {other}. Type the one that you mean.", one=one, other=other))


def in_ascii(text: str) -> str:
    """With the digits of other scripts, and full-width signs, as ASCII has them."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", text).translate(_DIRECTION_MARKS).replace("\u2212", "-")
    return "".join(str(unicodedata.decimal(letter, letter)) for letter in text)


def plain_number(text: str) -> Decimal | None:
    """As a program or a number control writes it."""
    return Decimal(text) if _PLAIN.fullmatch(text) else None


def read_whole(text: str, locale: Locale) -> int:
    if text.isascii() and text.isdigit() and len(text) <= _MOST_DIGITS:
        return int(text)
    text = in_ascii(text)
    number = _local_number(text, locale)
    if (found := _THOUSANDS_OR_NOT.fullmatch(text)) and number in (None, int(found[1])):
        raise Ambiguous(found[1], found[1] + "000")
    number = plain_number(text) if number is None else number
    if number is None or number != number.to_integral_value():
        raise Unreadable(WHOLE_NUMBER)
    if number.adjusted() >= min(len(text) + _LARGEST_EXPONENT, _MOST_DIGITS):
        raise Unreadable(TOO_LARGE)
    return int(number)


def read_decimal(text: str, locale: Locale) -> Decimal:
    text = in_ascii(text)
    plain, local = plain_number(text), _local_number(text, locale)
    if plain is not None and local is not None and plain != local:
        # With a fourth decimal, it is clear even when a number control sends it.
        shortest = f"{plain.normalize():f}"
        raise Ambiguous(write_number(shortest + "0" * (shortest == text), locale), f"{local:f}")
    if (number := plain if local is None else local) is None:
        raise Unreadable(NUMBER)
    return number


def write_number(plain: str, locale: Locale) -> str:
    """Every digit is kept, and none is grouped."""
    return plain.replace(".", get_decimal_symbol(locale)) if _PLAIN.fullmatch(plain) else plain


def split_numbers(line: str, locale: Locale, *, is_whole: bool) -> list[str]:
    """A line of a list of numbers, such as `1,2` or `1,5; 2,5`."""
    is_spaced = re.fullmatch("[0-9]+( +[0-9]+)+", line.strip())
    line = in_ascii(line).replace("\u3001", "; ").strip().rstrip(",;")
    if is_spaced and _local_number(line, locale) is not None:
        raise Ambiguous(line.replace(" ", ""), "; ".join(line.split()))
    if is_spaced:
        return line.split()
    if "," not in line and ";" not in line:
        return [line]
    has_decimal_comma, number = get_decimal_symbol(locale) == ",", _local_number(line, locale)
    keeps_commas = ";" in line or ", " in line or (has_decimal_comma and not (is_whole and number is None))
    parts = [part.strip() for part in re.split(r";|,\s" if keeps_commas else ",", line) if part.strip()]
    if number is not None and len(parts) > 1:
        raise Ambiguous(f"{number:f}", "; ".join(parts))
    return parts


def _local_number(text: str, locale: Locale) -> Decimal | None:
    """Thousands may be set apart by the language's own sign or by spaces, but only where the language puts them."""
    point, group = get_decimal_symbol(locale), get_group_symbol(locale)
    text = text.replace("\u066b", point)
    whole, _point, fraction = text.lstrip("+-").partition(point)
    whole = re.sub("[ \u066c'\u2019]", group, whole)
    digits = whole.replace(group, "")
    if not re.fullmatch("[0-9]+", digits + fraction) or text[:2] in ("--", "++", "+-", "-+"):
        return None
    if digits != whole and (
        not 0 < len(digits) <= _MOST_GROUPED or format_decimal(int(digits), locale=locale) != whole
    ):
        return None
    return Decimal(f"{'-' * text.startswith('-')}{digits or 0}{'.' * bool(fraction)}{fraction}")
