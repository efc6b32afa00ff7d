"""Bytes to text and text to JSON, strictly: what cannot be read exactly is refused."""

import math
from typing import Any

from pydantic_core import from_json

from passoff_gateway.forms.limits import MAX_DEPTH
from passoff_gateway.problems import Problem


def decode(data: bytes, charset: str) -> str:
    try:
        return data.decode(charset)
    except UnicodeError:
        raise Problem(
            400, f"The body holds bytes that are not {charset}. Send it as UTF-8, or name its charset in Content-Type."
        ) from None


def parse_json(text: str) -> Any:
    """Raises `ValueError` with a reason that quotes none of the text."""
    value = from_json(text, allow_inf_nan=False)
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        below: list[Any] = []
        for item in level:
            if isinstance(item, dict):
                below += item.values()
            elif isinstance(item, list):
                below += item
            elif isinstance(item, float) and math.isinf(item):  # 1e999 is valid JSON, but could not be stored.
                raise ValueError("a number is too large")
        if not below:
            return value
        level = below
    raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
