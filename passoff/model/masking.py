"""A value as an operator may see it and search it. A part is shown only when nothing suggests that it is a secret."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic_core import from_json

from passoff.model.schema import ANYTHING, Place
from passoff.model.secrets import STARS

MASK = "••••••"

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[^A-Za-z]+")
_SECRET_WORDS = re.compile(
    r"passw|passphrase|passcode|secret|token|credential|authori[sz]ation|cookie|signature|cardnumber"
    r"|(api|access|private)key|\b(pass|pwd?|keys?|pin|t?otp|cv[cv]|card|iban|ssn|auth|jwt|session)\b"
)
_PASSWORD_IN_URL = re.compile(r"(://[^\s:/]*+:)[^\s/]*(?=@)")


def masked(value: Any, place: Place | None = ANYTHING) -> Any:
    # A field that the model does not know may be a secret one that has been renamed since the post.
    if place is None or place.is_secret or value == STARS:
        return MASK
    if isinstance(value, dict):
        return {
            key: MASK if _looks_secret(key[-200:]) else masked(inner, place.field(key)) for key, inner in value.items()
        }
    if isinstance(value, list):
        return [masked(inner, place.item(n)) for n, inner in enumerate(value)]
    if not isinstance(value, str):
        return value
    if place.is_file:
        with suppress(ValueError):
            match from_json(value):
                case [_, str(filename), _, int(size), _]:
                    return f"{filename} (a file of {size:,} byte{'s' * (size != 1)})"
    return _PASSWORD_IN_URL.sub(rf"\1{MASK}", value) if "://" in value else value


@lru_cache(4096)
def _looks_secret(key: str) -> bool:
    return _SECRET_WORDS.search(_WORD_BREAK.sub(" ", key).lower()) is not None
