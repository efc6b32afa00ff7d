"""A function's form: takes a body, and gives the value to store or a 422."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from babel import Locale
from pydantic_core import to_json

from passoff.model.checkup import FORM_REFUSED
from passoff.model.field_errors import FILE_NEEDED, Path, first_of_each_field
from passoff.model.posted import JSON_PART
from passoff.model.readings import Reading
from passoff.model.spec import FunctionSpec
from passoff.upload import read_reference
from passoff_gateway.forms.body import Body
from passoff_gateway.forms.names import Sent, arrange, split_name
from passoff_gateway.forms.reader import Reader
from passoff_gateway.forms.shape import Shapes
from passoff_gateway.forms.text import read_json
from passoff_gateway.forms.uploads import Uploaded
from passoff_gateway.forms.validators import Violation
from passoff_gateway.problems import Problem

KEY_FIELD = "_key"

_OF_PROGRAMS = Locale("en")


class Filled(NamedTuple):
    value: Any
    key: str | None
    """The `_key` that tells a repeat from a new post."""
    readings: Sequence[Reading]


class Form:
    def __init__(self, spec: FunctionSpec, locale: Locale, *, has_no_model: bool = False) -> None:
        """With no model yet, any field may turn out to be a file's."""
        self.shape = Shapes(spec.form_schema).of(spec.form_schema)
        self._may_hold_file = has_no_model or self.shape.holds_file
        self._place, self._locale = spec.form, locale

    async def read(self, body: Body) -> Filled:
        return await asyncio.to_thread(self._read, body) if body.is_large else self._read(body)

    def _read(self, body: Body) -> Filled:
        violations: list[Violation] = []
        readings: Sequence[Reading] = ()
        if isinstance(body.content, bytes):
            value = read_json(body.content, body.charset, self._place)
            key = value.pop(KEY_FIELD, None) if isinstance(value, dict) else None
        elif body.from_program and body.content and body.content[0][0] == JSON_PART:
            value, key = read_json(body.content[0][1].encode(), "utf-8", self._place), None
            for name, file in body.content[1:]:
                _put_file(value, *split_name(name, self.shape.names), file)
        else:
            reader = Reader(_OF_PROGRAMS if body.from_program else self._locale, absent_is_default=body.from_program)
            sent = arrange(body.content, self.shape.names)
            key = "".join(sent.children.pop(KEY_FIELD, Sent()).values[-1:]).strip()
            value, readings = reader.form(self.shape, sent)
            violations = reader.violations
        if self._may_hold_file:
            violations += _forged_files(value, ())
            violations += (each for path, second in readings for each in _forged_files(second, tuple(path)))
        if violations := violations + self.shape.validator.violations(to_json(value)):
            raise Problem(422, FORM_REFUSED, errors=first_of_each_field(violations))
        return Filled(value, str(key) if key else None, readings)


def _put_file(form: Any, path: list[str], is_listed: bool, file: str) -> None:
    try:
        for step in path[:-1]:
            form = form[int(step)] if isinstance(form, list) else form.setdefault(step, {})
        form[path[-1]] = [*(form.get(path[-1]) or ()), file] if is_listed else file
    except (AttributeError, IndexError, TypeError, ValueError):
        raise Problem(400, f"The form in {JSON_PART} has no place for one of the files.") from None


def _forged_files(value: Any, path: Path) -> Iterator[Violation]:
    """Only a file that came with this post passes for one."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _forged_files(inner, (*path, key))
    elif isinstance(value, str) and "[" in value and not isinstance(value, Uploaded):
        with suppress(ValueError):
            read_reference(value)
            yield path, FILE_NEEDED
