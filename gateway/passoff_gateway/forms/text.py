"""Bytes to text and text to JSON, strictly: what cannot be read exactly is refused."""

import math
import re
from contextlib import suppress
from encodings import normalize_encoding
from encodings.aliases import aliases
from typing import Any

from pydantic_core import from_json

from passoff.model.messages import _
from passoff.model.places import Place, without_ignored
from passoff_gateway.forms.bounds import MAX_DEPTH, MAX_FIELDS
from passoff_gateway.problems import Problem

# Python also has codecs that are no charset, and UTF-7, which can decode to text that has no UTF-8 form.
_NO_CHARSET = {"base64_codec", "bz2_codec", "hex_codec", "mbcs", "quopri_codec", "rot_13", "uu_codec", "zlib_codec"}
_CODECS = set(aliases.values()) - _NO_CHARSET - {"utf_7"}
_CAUSES = (
    (r"//|/\*|#", "it has a comment, which JSON does not allow"),
    ("`", "it is in a Markdown fence, which has to be taken off"),
    ("NaN|-?Infinity|nan|inf", "it has NaN or Infinity, which JSON does not allow (send null instead)"),
    ("['\u2018\u2019\u201c\u201d]", "it has single or curly quotes, where JSON needs straight double ones"),
    ("True|False|None|undefined", "it has a word that JSON lacks (write true, false or null)"),
)


def known_charset(charset: str) -> str:
    if charset != "UTF-8":
        name = normalize_encoding(charset.lower())
        if not charset.isascii() or not charset.isprintable() or aliases.get(name, name) not in _CODECS:
            raise Problem(415, "The charset in Content-Type or _charset_ is unknown. Send the body as UTF-8.")
    return charset


def too_large(limit: int) -> Problem:
    return Problem(413, _("The post is too large. This function takes at most {limit:,} bytes.", limit=limit))


def not_in(charset: str) -> Problem:
    return Problem(
        400,
        _(
            "The body holds bytes that are not {charset}. Send it as UTF-8, or name its charset in Content-Type.",
            charset=charset,
        ),
    )


def too_many_fields() -> Problem:
    return Problem(413, _("A form may have at most {limit} fields.", limit=MAX_FIELDS))


def read_json(data: bytes, charset: str, place: Place) -> Any:
    try:
        try:
            text = data.decode(charset).removeprefix("\ufeff")
        except UnicodeError:
            # Such bytes do no harm in a field that the model ignores: there, how they are read changes nothing.
            text = data.decode(charset, "replace").removeprefix("\ufeff")
            other = data.decode(charset, "ignore").removeprefix("\ufeff")
            with suppress(ValueError):
                if without_ignored(value := parse_json(text), place) == without_ignored(parse_json(other), place):
                    return value
            raise not_in(charset) from None
        return parse_json(text)
    except ValueError as error:
        raise Problem(400, f"The body cannot be read as JSON: {_cause(text, str(error))}.") from None


def _cause(text: str, reason: str) -> str:
    """The parser says only where it stopped."""
    if not text.strip():
        return "it is empty"
    if not (place := re.search(r"at line (\d+) column (\d+)", reason)):
        return reason
    line = text.split("\n")[int(place[1]) - 1].encode()
    rest = line[max(int(place[2]) - 1, 0) :][:20].decode(errors="ignore")
    return next((f"{cause}, {place[0]}" for start, cause in _CAUSES if re.match(start, rest)), reason)


def parse_json(text: str) -> Any:
    """Raises `ValueError` with a reason that quotes none of the text."""
    value = from_json(text, allow_inf_nan=False)
    level = [value]
    for _level in range(MAX_DEPTH + 1):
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
