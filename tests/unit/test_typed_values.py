"""Numbers and dates as people type them."""

import random
from decimal import Decimal
from functools import partial

import pytest
from babel import Locale
from babel.numbers import format_decimal

from passoff_gateway.forms.dates import read_date, read_date_and_time, read_time
from passoff_gateway.forms.numbers import Ambiguous, Unreadable, read_decimal, read_whole, split_numbers

LOCALES = [*map(Locale.parse, "en en_IN de de_CH fr es pt it nl ja zh ar".split())]  # noqa: SIM905


def outcome(read, language, text):
    try:
        return read(text, Locale.parse(language))
    except Ambiguous as ambiguous:
        return tuple(ambiguous.sentence.values.values())
    except Unreadable:
        return None


@pytest.mark.parametrize(
    ("language", "text", "whole", "decimal"),
    [
        ("en", "1,000", 1000, "1000"),
        ("en", "1.000", ("1", "1000"), "1.000"),
        ("en", "2.0", 2, "2.0"),
        ("en", "1,5", None, None),
        ("en", "1,00,000", None, None),
        ("en", "1e3", 1000, "1E+3"),
        ("en", "1e999", None, "1E+999"),
        ("en", "1 000", 1000, "1000"),
        ("en", "--1", None, None),
        ("en_IN", "1,00,000", 100000, "100000"),
        ("de", "1.000", 1000, ("1", "1000")),
        ("de", "1,000", ("1", "1000"), "1.000"),
        ("de", "1.500", 1500, ("1,5", "1500")),
        ("de", "1.234", 1234, ("1,2340", "1234")),
        ("de", "1.2340", None, "1.2340"),
        ("de", "0.500", None, "0.500"),
        ("de", "-1.500,50", None, "-1500.50"),
        ("de", "1,500.50", None, None),
        ("de_CH", "1'500.50", None, "1500.50"),
        ("fr", "1\u202f500,5", None, "1500.5"),
        ("fr", "1.500", None, "1.500"),
        ("ar", "\u0661\u066c\u0662\u0663\u0664\u066b\u0665", None, "1234.5"),
        ("ja", "\uff11\uff0c\uff12\uff13\uff14", 1234, "1234"),
    ],
)
def test_a_number(language, text, whole, decimal):
    assert outcome(read_whole, language, text) == whole
    assert outcome(lambda *given: str(read_decimal(*given)), language, text) == decimal


def test_no_number_is_misread_as_its_language_or_a_number_control_writes_it():
    chance = random.Random(1)
    for _ in range(5000):
        locale = chance.choice(LOCALES)
        number = Decimal(chance.randint(-(10 ** chance.randint(1, 9)), 10**6)).scaleb(
            -chance.choice([0, 0, 1, 2, 3, 4])
        )
        written = format_decimal(number, locale=locale, decimal_quantization=False)
        for text in (written, f"{number:f}"):
            read = outcome(read_decimal, locale, text)
            # Only a point before three digits is ever in doubt.
            assert read == number or (isinstance(read, tuple) and text[-4] == "."), (locale, text)
        if number == int(number):
            assert read_whole(written, locale) == read_whole(str(int(number)), locale) == number


@pytest.mark.parametrize(
    ("language", "line", "parts"),
    [
        ("en", "1,2", ["1", "2"]),
        ("en", "1 2", ["1", "2"]),
        ("fr", "100 200", ("100200", "100; 200")),
        ("en", "1,200", ("1200", "1; 200")),
        ("en", "1,200; 3", ["1,200", "3"]),
        ("de", "1,5", ["1,5"]),
        ("de", "1,5; 2, 3", ["1,5", "2", "3"]),
        ("de", "1,2,3", ["1,2,3"]),
        ("de", "\u22121,5,", ["-1,5"]),
        ("fr", "1\u00a0234,5", ["1 234,5"]),
        ("en", "1\uff0c200", ("1200", "1; 200")),
    ],
)
def test_a_line_of_numbers(language, line, parts):
    assert outcome(partial(split_numbers, is_whole=False), language, line) == parts


@pytest.mark.parametrize(
    ("language", "text", "day"),
    [
        ("en", "03/04/2027", ("2027-03-04", "2027-04-03")),
        ("en", "31/01/2027", "2027-01-31"),
        ("en", "January 31st, 2027", "2027-01-31"),
        ("en_US", "03/04/2027", "2027-03-04"),
        ("en_GB", "03/04/2027", "2027-04-03"),
        ("de", "3.4.2027", "2027-04-03"),
        ("de", "3. März 2027", "2027-03-03"),
        ("de", "01/31/2027", None),
        ("de", "31.01.27", "31.01.27"),
        ("fr", "1er févr. 2027", "2027-02-01"),
        ("ja", "2027年3月4日", "2027-03-04"),
        ("ar", "٣/٤/٢٠٢٧", "2027-04-03"),
        *((locale, "2027-03-04", "2027-03-04") for locale in LOCALES),
    ],
)
def test_a_date(language, text, day):
    assert outcome(read_date, language, text) == day


def test_a_time():
    assert outcome(read_date_and_time, "de", "3.4.2027, 9:30 Uhr") == "2027-04-03T09:30"
    assert outcome(read_date_and_time, "en_US", "3/4/2027 12:05 AM") == "2027-03-04T00:05"
    assert [outcome(read_time, "en", text) for text in ("9:30 pm", "9.30", "9h30")] == ["21:30", "09:30", "09:30"]
    assert {outcome(read_time, "fr", text) for text in ("15h", "15 h 00", "3pm", "3:00 p. m.", "午後3時")} == {"15:00"}
    assert outcome(read_date_and_time, "fr", "3 fevrier 2027 à 14h30") == "2027-02-03T14:30"
