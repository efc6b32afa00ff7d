"""Turns the text of an HTML form into the JSON that its model expects."""

from itertools import chain, islice
from typing import Any

from passoff_gateway.forms.bounds import MAX_ERRORS
from passoff_gateway.forms.check import REQUIRED, Path, Violation
from passoff_gateway.forms.names import Sent, tidy
from passoff_gateway.forms.scalars import Unreadable, read_scalar
from passoff_gateway.forms.shape import Shape, as_text
from passoff_gateway.forms.text import parse_json
from passoff_gateway.forms.violations import find_violations

ABSENT: Any = object()


class Reader:
    """Reads one post. A value that cannot be read leaves a fault, and None in its place."""

    def __init__(self, *, absent_is_default: bool = False) -> None:
        self._absent_is_default = absent_is_default
        self.violations: list[Violation] = []
        self._trials: dict[tuple[Shape, Path], tuple[Any, list[Violation]]] = {}

    def read(self, shape: Shape, sent: Sent, path: Path) -> Any:
        if self._absent_is_default and not shape.required and not sent.values and not sent.children:
            return ABSENT
        try:
            value = self._read(shape, sent, path)
        except Unreadable as error:
            self.violations.append((path, str(error)))
            return None
        # An absent field takes the model's default. One that has no default but may be None, is None.
        return None if value is ABSENT and shape.required and shape.nullable else value

    def group(self, shape: Shape, sent: Sent, path: Path) -> dict[str, Any]:
        values = {name: self.read(field, sent.child(name), (*path, name)) for name, field in shape.fields.items()}
        if extra := shape.extra:
            for name, child in sent.children.items():
                if name not in values:
                    read = self._untyped if extra.kind == "any" else self.read
                    values[name] = read(extra, child, (*path, name))
        return {name: value for name, value in values.items() if value is not ABSENT}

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
                return self._untyped(shape, sent, path)
            case "boolean" if not sent.values and not sent.children:
                # A browser sends nothing for an unticked box.
                return ABSENT if _none_by_default(shape) else False
        if sent.children and not sent.values:
            raise Unreadable("Give a single value here, not a list or a group.")
        # The last one wins: that is how a ticked box overrides the hidden field before it.
        text = sent.values[-1] if sent.values else ""
        text = text if shape.secret else tidy(text)
        return read_scalar(shape, text) if text else ABSENT

    def _object(self, shape: Shape, sent: Sent, path: Path) -> Any:
        if any(map(tidy, sent.values)):
            try:
                return parse_json(sent.values[-1])
            except ValueError:
                raise Unreadable('Enter this as JSON, like {"name": "value"}.') from None
        if shape.skippable and sent.blank:
            return ABSENT
        if shape.kind == "object":
            return self.group(shape, sent, path)
        places = [self.read(place, sent.child(name), (*path, int(name))) for name, place in shape.fields.items()]
        while places and places[-1] is ABSENT and len(places) > shape.schema.get("minItems", 0):
            places.pop()
        return [self._needed(value, (*path, n)) for n, value in enumerate(places)]

    def _list(self, shape: Shape, sent: Sent, path: Path) -> Any:
        if not sent.numbered:
            raise Unreadable(f"Number the entries of this list, as in {shape.name}[0].")
        lines = [line for value in sent.values for line in value.replace("\r", "\n").split("\n") if tidy(line)]
        items = []
        for n, entry in enumerate(chain((Sent([line]) for line in lines), sent.rows())):
            items.append(self._needed(self.read(shape.item, entry, (*path, n)), (*path, n)))
            if len(self.violations) >= MAX_ERRORS:
                break
        if not items and _none_by_default(shape):
            return ABSENT
        return list({as_text(item): item for item in items}.values()) if shape.schema.get("uniqueItems") else items

    def _union(self, shape: Shape, sent: Sent, path: Path) -> Any:
        """The first member that fits. Plain text fits anything, so it is tried last."""
        misses: list[list[Violation]] = []
        for member in sorted(shape.members, key=lambda member: member.kind == "string"):
            value, violations = self._try(member, sent, path)
            if not violations:
                return value
            misses.append(violations)
        tag = (*path, shape.schema.get("discriminator", {}).get("propertyName"))
        self.violations += min(
            misses, key=lambda violations: (any(where == tag for where, _ in violations), len(violations))
        )
        return None

    def _try(self, member: Shape, sent: Sent, path: Path) -> tuple[Any, list[Violation]]:
        # Remembered, or a union that holds itself would take twice as long for each level of nesting.
        if (member, path) not in self._trials:
            kept, self.violations = self.violations, []
            value = self._needed(self.read(member, sent, path), path)
            violations = self.violations or list(islice(find_violations(member, value, path), MAX_ERRORS))
            self._trials[member, path], self.violations = (value, violations), kept
        return self._trials[member, path]

    def _untyped(self, shape: Shape, sent: Sent, path: Path) -> Any:
        """With no type to go by, text stays exactly as it was sent: it may be a password."""
        if not sent.children:
            return sent.values if sent.listed or len(sent.values) > 1 else sent.values[0]
        if sent.values:
            self.violations.append((path, "This was sent both as a value and as a group of fields."))
        values = {name: self._untyped(shape, child, (*path, name)) for name, child in sent.children.items()}
        indexes = [str(n) for n in range(len(values))]
        return [values[index] for index in indexes] if values.keys() == set(indexes) else values

    def _needed(self, value: Any, path: Path) -> Any:
        if value is not ABSENT:
            return value
        self.violations.append((path, REQUIRED))
        return None


def _none_by_default(shape: Shape) -> bool:
    return shape.nullable and shape.schema.get("default") is None
