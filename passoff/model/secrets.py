"""A form's secret values. They are kept in a file of their own, and the stored form has stars in their places."""

import hashlib
import json
from base64 import b64decode, b64encode
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from secrets import token_hex
from typing import Any
from urllib.parse import quote, quote_plus

from pydantic_core import from_json, to_json

from passoff.model.places import ANYTHING, Place
from passoff.model.readings import put_at
from passoff.model.request import Request
from passoff.model.secret_names import has_secret_name, names_passwords, packs_secret

STARS = "**********"
FILE_KIND = "secret"
"""The name of every file that holds one starts with this."""
KEPT_FOR_RETRY = 24 * 3600
"""Seconds after a failure or a cancel."""

_SHORTEST_HIDDEN = 4

Path = list[str | int]


@dataclass(frozen=True)
class Secrets:
    values: list[tuple[Path, Any]] = field(repr=False)
    key: str = field(default="", repr=False)
    """Goes into the job's digests, so that they tell nothing once it has been erased."""
    request: Request | None = None
    """It is kept with them, as any part of it may be secret."""

    def __bool__(self) -> bool:
        return bool(self.values)

    def to_file(self) -> bytes:
        request = [[dict(self.request.headers), b64encode(self.request.body)]] if self.request else []
        return to_json([self.values, token_hex(16), *request])

    @classmethod
    def from_file(cls, content: str | bytes) -> "Secrets":
        values, key, *requests = from_json(content)
        return cls(values, key, *(Request(headers, b64decode(body)) for headers, body in requests))

    def put_back(self, form: Any) -> Any:
        """Changes the form in place."""
        for path, value in self.values:
            form = put_at(form, path, value)
        return form

    def occur_in(self, value_json: bytes) -> bool:
        return bool(self.values) and any(text in value_json for text in self._as_json)

    def hide(self, text: str) -> str:
        """For text that people read. Hiding a very short secret would garble it, and give the secret away."""
        for spelling in self._spellings:
            text = text.replace(spelling, STARS)
        return text

    def seal(self, digest: str) -> str:
        if not (self.key and digest):
            return digest
        return hashlib.blake2b(digest.encode(), digest_size=len(digest) // 2, key=self.key.encode()).hexdigest()

    @cached_property
    def _spellings(self) -> list[str]:
        spellings = {each for text in self._texts if len(text) >= _SHORTEST_HIDDEN for each in _spell(text)}
        return sorted(spellings, key=len, reverse=True)

    @cached_property
    def _as_json(self) -> set[bytes]:
        return {to_json(each)[1:-1] for text in self._texts for each in _spell(text)}

    @cached_property
    def _texts(self) -> set[str]:
        return set(filter(None, texts_in([value for _, value in self.values])))


NO_SECRETS = Secrets([])


def _spell(text: str) -> set[str]:
    """As a message, a URL or a request's body would quote it. pydantic quotes only the ends of a long one."""
    quoted = (repr(text), repr(text.encode())[1:], json.dumps(text), json.dumps(text, ensure_ascii=False))
    ends = (text[:20], text[-20:]) if len(text) > 40 else ()
    return {text, *(each[1:-1] for each in quoted), quote(text, safe=""), quote_plus(text), *ends}


def texts_in(value: Any) -> Iterator[str]:
    """Each text and number in a JSON value."""
    todo = [value]
    while todo:
        value = todo.pop()
        if isinstance(value, dict | list):
            todo += reversed(value.values() if isinstance(value, dict) else value)
        elif value is not None and not isinstance(value, bool):
            yield str(value)


def split_secrets(form: Any, place: Place, known: Secrets = NO_SECRETS) -> tuple[Any, Secrets]:
    """The form as it may be stored, and what was taken out of it. A text that holds a `known` secret is one too."""
    if place.is_secret and form:
        return {}, Secrets([([], form)])
    if not isinstance(form, dict | list):
        return form, NO_SECRETS
    found: list[tuple[Path, Any]] = []
    return _split(form, place, [], known, found), Secrets(found) if found else NO_SECRETS


def _split(value: Any, place: Place, path: Path, known: Secrets, found: list[tuple[Path, Any]]) -> Any:
    """Copies only what it changes."""
    kept = value
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        its_place = (place.field(key) or ANYTHING) if isinstance(key, str) else place.item(key)
        shown = inner
        if _is_secret(key, inner, its_place) or (
            known.values and isinstance(inner, str) and known.hide(inner) != inner
        ):
            found.append(([*path, key], inner))
            shown = STARS
        elif isinstance(inner, dict | list):
            shown = _split(inner, its_place, [*path, key], known, found)
        if shown is not inner:
            kept = value.copy() if kept is value else kept
            kept[key] = shown
    return kept


def _is_secret(key: str | int, value: object, place: Place) -> bool:
    if not (place.is_secret or (isinstance(key, str) and has_secret_name(key))):
        return type(value) is str and ":" in value and packs_secret(value)
    if value is None or value == "" or isinstance(value, bool):
        return False
    if isinstance(value, list) and names_passwords(str(key)):
        return bool(value)
    return place.is_secret or place.is_untyped or (isinstance(value, str) and not (place.is_file or place.is_choice))
