"""Bytes to text and text to JSON, strictly: what cannot be read exactly is refused."""

import math
from encodings import normalize_encoding
from encodings.aliases import aliases
from typing import Any

from pydantic_core import from_json

from passoff_gateway.forms.bounds import MAX_DEPTH
from passoff_gateway.problems import Problem

# Python also has codecs that are no charset, and UTF-7, which can decode to text that has no UTF-8 form.
_NO_CHARSET = {"base64_codec", "bz2_codec", "hex_codec", "mbcs", "quopri_codec", "rot_13", "uu_codec", "zlib_codec"}
_CODECS = set(aliases.values()) - _NO_CHARSET - {"utf_7"}


def known_charset(charset: str) -> str:
    if charset != "UTF-8":
        name = normalize_encoding(charset.lower())
        if not charset.isascii() or not charset.isprintable() or aliases.get(name, name) not in _CODECS:
            raise Problem(415, "The charset in Content-Type is unknown. Send the body as UTF-8.")
    return charset


def too_large(limit: int, unit: str = "bytes") -> Problem:
    return Problem(413, f"The post is too large. This function takes at most {limit:,} {unit}.")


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
