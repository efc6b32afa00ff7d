"""Turns the text of an HTML form into the JSON that its model expects."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from babel import Locale
from pydantic_core import to_json

from passoff.model.field_errors import JSON, MAX_ERRORS, REQUIRED, Path
from passoff.model.messages import _
from passoff.model.readings import Reading, put_along
from passoff_gateway.forms.either import Either, as_read, first_readings
from passoff_gateway.forms.names import Saved, Sent, tidy
from passoff_gateway.forms.numbers import Ambiguous, Unreadable, plain_number, split_numbers
from passoff_gateway.forms.scalars import NUMBERS, read_scalar
from passoff_gateway.forms.shape import VALUE_FIELD, Shape, as_text
from passoff_gateway.forms.text import parse_json
from passoff_gateway.forms.uploads import Uploaded
from passoff_gateway.forms.validators import Violation

ABSENT: Any = object()

_LINE_END = re.compile(r"[\r\n]")
_AN_IDENTIFIER = re.compile(r"(?:\+|0)[0-9]+")


class Reader:
    """Reads one post. A value that cannot be read leaves a violation, and None in its place."""

    def __init__(self, locale: Locale, *, absent_is_default: bool = False) -> None:
        self._locale, self._absent_is_default = locale, absent_is_default
        self.violations: list[Violation] = []
        self._trials: dict[tuple[Shape, Path, bool], tuple[Any, list[Violation]]] = {}
        self._in_code = self._has_either = False
        self._misread: set[Path] = set()

    def form(self, shape: Shape, sent: Sent) -> tuple[Any, list[Reading]]:
        self._in_code = shape.has_code
        if shape.is_one_value:
            value = self._needed(self.read(shape, sent.children.get(VALUE_FIELD, sent), ()), ())
        else:
            value = self._group(shape, sent, ()) if shape.kind == "object" or not sent.blank else {}
        readings: list[Reading] = []
        return first_readings(value, [], readings) if self._has_either else value, readings

    def read(self, shape: Shape, sent: Sent, path: Path) -> Any:
        if self._absent_is_default and not shape.required and not sent.values and not sent.children:
            return ABSENT
        was_in_code = self._in_code
        self._in_code |= shape.has_code
        try:
            value = self._for_code(shape, sent, path) if self._in_code else self._read(shape, sent, path)
        except Unreadable as error:
            self.violations.append((path, error.sentence))
            if isinstance(error, Ambiguous):
                self._misread.add(path)
            return None
        finally:
            self._in_code = was_in_code
        # An absent field takes the model's default. One that has no default but may be None, is None.
        return None if value is ABSENT and shape.required and shape.nullable else value

    def _for_code(self, shape: Shape, sent: Sent, path: Path) -> Any:
        """The model's own code may take anything, so only a value that pydantic would misread is refused."""
        text, before = _single_text(shape, sent), len(self.violations)
        try:
            value = self._read(shape, sent, path)
        except Unreadable as error:
            if text and _would_be_misread(shape, text, error):
                self._misread.add(path)
                raise
            return self._untyped(sent, path) if text is None else text
        if text is None or value is ABSENT or value == text or shape.holds_secret or len(self.violations) > before:
            return value
        self._has_either = True
        return Either(text, value, shape.has_code)

    def _read(self, shape: Shape, sent: Sent, path: Path) -> Any:
        match shape.kind:
            case "list":
                return self._list(shape, sent, path)
            case "object" | "tuple":
                return self._object(shape, sent, path)
            case "union" | "any" if sent.blank:
                return ABSENT
            case "union":
                return self._union(shape, sent, path)
            case "any":
                return self._untyped(sent, path)
            case "boolean" if not sent.values and not sent.children:
                # A browser sends nothing for an unticked box.
                return ABSENT if _none_by_default(shape) else False
        if sent.children and not sent.values:
            raise Unreadable(_("Give a single value here, not a list or a group."))
        # The last one wins: that is how a ticked box overrides the hidden field before it.
        text = sent.values[-1] if sent.values else ""
        text = text if shape.secret or isinstance(text, Uploaded) else tidy(text)
        return read_scalar(shape, text, self._locale) if text else ABSENT

    def _object(self, shape: Shape, sent: Sent, path: Path) -> Any:
        if any(map(tidy, sent.values)):
            try:
                return parse_json(tidy(sent.values[-1]))
            except ValueError:
                raise Unreadable(JSON) from None
        if shape.skippable and sent.blank:
            return ABSENT
        if shape.kind == "object":
            return self._group(shape, sent, path)
        places = [self.read(place, sent.child(name), (*path, int(name))) for name, place in shape.fields.items()]
        while places and places[-1] is ABSENT and len(places) > shape.schema.get("minItems", 0):
            places.pop()
        return [self._needed(value, (*path, n)) for n, value in enumerate(places)]

    def _group(self, shape: Shape, sent: Sent, path: Path) -> dict[str, Any]:
        values: dict[str, Any] = {}
        known = set(shape.fields)
        from_the_end = []
        for name, field in shape.fields.items():
            where, its = sent.find(paths := shape.paths(name), name)
            known.update(each[0] for each in paths)
            if (value := self.read(field, its, (*path, *where))) is ABSENT:
                continue
            if isinstance(where[-1], int) and where[-1] < 0:
                from_the_end.append((where, value))
            else:
                put_along(values, where, value)
        for where, value in sorted(from_the_end, key=lambda each: each[0][-1]) if from_the_end else ():
            put_along(values, where, value)
        for name, child in sent.children.items():
            if name in known or not (shape.extra or shape.kind == "any" or self._in_code or name in shape.names):
                continue
            if not shape.extra or shape.extra.kind == "any":
                values[name] = self._untyped(child, (*path, name))
            elif (value := self.read(shape.extra, child, (*path, name))) is not ABSENT:
                values[name] = value
        return values

    def _list(self, shape: Shape, sent: Sent, path: Path) -> Any:
        if not sent.numbered:
            raise Unreadable(_("Number the entries of this list, as in {example}.", example=shape.name + "[0]"))
        if (whole := _json_list(shape, sent)) is not None:
            return whole
        items = []
        for n, entry in enumerate(chain((Sent([text]) for text in self._entries(shape, sent)), sent.rows())):
            items.append(self._needed(self.read(shape.item, entry, (*path, n)), (*path, n)))
            if len(self.violations) >= MAX_ERRORS:
                break
        if not items and _none_by_default(shape):
            return ABSENT
        return (
            list({as_text(as_read(item)): item for item in items}.values())
            if shape.schema.get("uniqueItems")
            else items
        )

    def _entries(self, shape: Shape, sent: Sent) -> Iterator[str]:
        """One box or file holds an entry on each line. Of several boxes, each is one entry."""
        for value in sent.values:
            is_lines = isinstance(value, Saved) or (len(sent.values) == 1 and not sent.listed)
            for line in _LINE_END.split(value) if is_lines and not isinstance(value, Uploaded) else [value]:
                if tidy(line):
                    yield from (
                        split_numbers(line, self._locale, is_whole=shape.item.kind == "integer")
                        if is_lines and shape.item.kind in NUMBERS
                        else [line]
                    )

    def _union(self, shape: Shape, sent: Sent, path: Path) -> Any:
        """The first member that fits. Plain text fits anything, so it is tried last, unless it is like 01234."""
        text_first = bool(_AN_IDENTIFIER.fullmatch(tidy(sent.values[-1]) if sent.values else ""))
        misses: list[list[Violation]] = []
        for member in sorted(shape.members, key=lambda member: (member.kind == "string") != text_first):
            if member.kind == "string" and path in self._misread:
                break
            value, violations = self._try(member, sent, path)
            if not violations:
                return value
            misses.append(violations)
        if self._in_code and path not in self._misread:
            return self._untyped(sent, path)
        tag = (*path, shape.schema.get("discriminator", {}).get("propertyName"))
        self.violations += min(
            misses, key=lambda violations: (any(where == tag for where, _ in violations), len(violations))
        )
        return None

    def _try(self, member: Shape, sent: Sent, path: Path) -> tuple[Any, list[Violation]]:
        # Remembered, or a union that holds itself would take twice as long for each level of nesting.
        if (key := (member, path, self._in_code)) not in self._trials:
            kept, self.violations = self.violations, []
            value = self._needed(self.read(member, sent, path), path)
            found = member.validator.violations(to_json(as_read(value) if self._has_either else value))
            violations = self.violations + [((*path, *where), sentence) for where, sentence in found]
            self._trials[key], self.violations = (value, [*dict(reversed(violations)).items()][::-1]), kept
        return self._trials[key]

    def _untyped(self, sent: Sent, path: Path) -> Any:
        """With no type to go by, text stays exactly as it was sent: it may be a password."""
        if not sent.children:
            return sent.values if sent.listed or len(sent.values) != 1 else sent.values[0]
        if sent.values:
            self.violations.append((path, _("This was sent both as a value and as a group of fields.")))
        values = {name: self._untyped(child, (*path, name)) for name, child in sent.children.items()}
        indexes = [str(n) for n in range(len(values))]
        return [values[index] for index in indexes] if values.keys() == set(indexes) else values

    def _needed(self, value: Any, path: Path) -> Any:
        if value is ABSENT and not self._in_code:
            self.violations.append((path, REQUIRED))
        return None if value is ABSENT else value


def _none_by_default(shape: Shape) -> bool:
    return shape.nullable and shape.schema.get("default") is None


def _would_be_misread(shape: Shape, text: str, error: Unreadable) -> bool:
    """Code that is on the field itself is trusted with more than code that is on the model around it."""
    if shape.kind == "object":
        return shape.holds_secret  # As one text, it would be stored in the open.
    is_number = plain_number(text) is not None
    if isinstance(error, Ambiguous) or shape.has_code:
        return is_number and isinstance(error, Ambiguous)
    return shape.kind != "integer" and (is_number or text.lower().lstrip("+-") in ("nan", "inf", "infinity"))


def _single_text(shape: Shape, sent: Sent) -> str | None:
    """None unless one box holds all that was sent."""
    if sent.children or not sent.values or isinstance(sent.values[-1], Uploaded):
        return None
    if (sent.listed or len(sent.values) > 1) and shape.kind in ("list", "union", "any"):
        return None
    return sent.values[-1] if shape.secret or shape.kind == "any" else tidy(sent.values[-1])


def _json_list(shape: Shape, sent: Sent) -> list[Any] | None:
    text = _single_text(shape, sent) or ""
    with suppress(ValueError):
        whole = parse_json(text) if text.startswith("[") else None
        # In a list of lists, `[1, 2]` is one line.
        if whole is not None and (
            shape.item.kind not in ("list", "tuple") or all(type(each) is list for each in whole)
        ):
            return list(whole)
    return None
