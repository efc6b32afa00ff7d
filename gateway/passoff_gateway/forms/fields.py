"""A urlencoded or multipart body's names and values, from bytes to text."""

from dataclasses import dataclass

from passoff.model.checkup import FORM_REFUSED, pointer
from passoff.upload import NOT_TEXT, saved_encoding
from passoff_gateway.forms.names import Pairs, Saved, split_name
from passoff_gateway.forms.shape import Shape
from passoff_gateway.forms.text import known_charset, not_in
from passoff_gateway.forms.uploads import Uploaded
from passoff_gateway.problems import Problem

CHARSET_FIELD = b"_charset_"
"""A browser fills a hidden field of this name with the charset that it sends in."""


@dataclass(slots=True)
class RawField:
    name: bytes
    value: bytes | Uploaded
    charset: str | None = None
    is_file: bool = False


def charset_of(fields: list[RawField], declared: str) -> str:
    named = (field.value for field in fields if field.name == CHARSET_FIELD and isinstance(field.value, bytes))
    return known_charset(next(named, b"").decode("latin-1") or declared)


def decode_fields(fields: list[RawField], declared: str, shape: Shape) -> Pairs:
    """Blocks, if one is a file."""
    charset, pairs = charset_of(fields, declared), Pairs()
    for field in fields:
        if field.name == CHARSET_FIELD:
            continue
        name = field.name.decode(charset, "replace")
        try:
            pairs.append((field.name.decode(charset), _text_of(field, name, charset)))
        except UnicodeError:
            if shape.at(split_name(name, shape.names)[0]):
                raise not_in(field.charset or charset) from None
    return pairs


def _text_of(field: RawField, name: str, charset: str) -> str:
    if isinstance(field.value, Uploaded):
        return field.value
    if not field.is_file:
        return field.value.decode(known_charset(field.charset or charset))
    if not (encoding := known_charset(field.charset) if field.charset else saved_encoding(field.value)):
        raise Problem(422, FORM_REFUSED, errors=[{"pointer": pointer(split_name(name, ())[0]), "detail": NOT_TEXT}])
    return Saved(field.value.decode(encoding).removeprefix("\ufeff"))
