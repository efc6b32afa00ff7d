"""A value as an operator may see it and search it. A part is shown only when nothing suggests that it is a secret."""

import re
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from passoff.model.places import ANYTHING, Place
from passoff.model.secret_names import has_doubtful_name
from passoff.model.secrets import STARS

MASK = "••••••"

_PASSWORD_IN_URL = re.compile(r"(://[^\s:/]*+:)[^\s/]*(?=@)")


def masked(value: Any, place: Place | None = ANYTHING) -> Any:
    # A field that the model does not know may be a secret one that has been renamed since the post.
    if place is None or place.is_secret or value == STARS:
        return MASK
    if isinstance(value, dict):
        return {
            key: MASK if has_doubtful_name(key) else masked(inner, place.field(key)) for key, inner in value.items()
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
