"""A function's form: takes a body, and gives the value to store or a 422."""

import asyncio
from collections.abc import Iterable
from itertools import chain
from typing import Any

from passoff.model.checkup import FieldError, pointer
from passoff_gateway.forms.body import Body
from passoff_gateway.forms.bounds import MAX_ERRORS
from passoff_gateway.forms.check import Violation
from passoff_gateway.forms.names import Sent, arrange
from passoff_gateway.forms.reader import Reader
from passoff_gateway.forms.shape import Schema, Shapes
from passoff_gateway.forms.text import parse_json
from passoff_gateway.forms.violations import find_violations
from passoff_gateway.problems import Problem

KEY_FIELD = "_key"


class Form:
    def __init__(self, schema: Schema) -> None:
        self.shape = Shapes(schema).of(schema)

    async def read(self, body: Body) -> tuple[dict[str, Any], str | None]:
        """The form, and apart from it the `_key` that tells a repeat from a new post."""
        return await asyncio.to_thread(self._read, body) if body.is_large else self._read(body)

    def _read(self, body: Body) -> tuple[dict[str, Any], str | None]:
        reader = Reader(absent_is_default=body.absent_is_default)
        if isinstance(body.content, str):
            value = _json_object(body.content)
            key = value.pop(KEY_FIELD, None)
        else:
            sent = arrange(body.content, self.shape.fields)
            key = "".join(sent.children.pop(KEY_FIELD, Sent()).values[-1:]).strip()
            value = reader.group(self.shape, sent, ())
        if errors := _first_of_each_field(chain(reader.violations, find_violations(self.shape, value, ()))):
            raise Problem(422, "Some fields need another look.", errors=errors)
        return value, str(key) if key else None


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = parse_json(text)
    except ValueError as error:
        raise Problem(400, f"The body cannot be read as JSON: {error}.") from None
    if not isinstance(value, dict):
        detail = 'The body must be a JSON object, like {"name": "value"}.'
        raise Problem(422, detail, errors=[{"pointer": "#", "detail": detail}])
    return value


def _first_of_each_field(violations: Iterable[Violation]) -> list[FieldError]:
    sentences: dict[str, str] = {}
    for path, sentence in violations:
        sentences.setdefault(pointer(path), sentence)
        if len(sentences) == MAX_ERRORS:
            break
    return [{"pointer": where, "detail": sentence} for where, sentence in sentences.items()]
