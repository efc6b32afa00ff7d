"""Reads one typed value from the text that a form sent for it."""

import math
import re
from typing import Any

from passoff_gateway.forms.check import TYPE_SENTENCES, choose_from
from passoff_gateway.forms.shape import Shape

# Python's own parsers also take "1_000", "nan" and the digits of other scripts.
_INTEGER = re.compile(r"([+-]?[0-9]{1,4000})(?:\.0*)?")
_NUMBER = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]{1,4})?")

BOOLEANS = dict.fromkeys(("on", "true", "1", "yes"), True) | dict.fromkeys(("off", "false", "0", "no"), False)


class Unreadable(Exception):
    """Its message is the sentence for the sender."""


def read_scalar(shape: Shape, text: str) -> Any:
    match shape.kind:
        case "integer":
            if whole := _INTEGER.fullmatch(text):
                return int(whole[1])
            raise Unreadable(TYPE_SENTENCES["integer"])
        case "number":
            return _number(text)
        case "decimal":
            for _, sentence in shape.members[0].checker.violations(_number(text), ()):
                raise Unreadable(sentence)
            return text  # As text, it keeps every digit.
        case "boolean":
            if text.lower() in BOOLEANS:
                return BOOLEANS[text.lower()]
            raise Unreadable("Answer yes or no.")
        case "choice":
            if text in shape.options:
                return shape.options[text]
            raise Unreadable(choose_from(list(shape.options)))
        case _:
            return text


def _number(text: str) -> float:
    if not _NUMBER.fullmatch(text):
        raise Unreadable(TYPE_SENTENCES["number"])
    if math.isinf(number := float(text)):
        raise Unreadable("This number is too large.")
    return number
