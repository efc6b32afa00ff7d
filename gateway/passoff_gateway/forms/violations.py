"""Finds where a value breaks its schema, one level at a time.

The validator's own report is built whole, for every item and every member of every union. That takes 800 MB for one
megabyte of wrong items, and doubles with each level of a union that holds itself. This walk stops when its caller does.
"""

from collections.abc import Iterator
from typing import Any

from passoff_gateway.forms.check import FILE_NEEDED, INVALID, Path, Violation
from passoff_gateway.forms.shape import Shape


def find_violations(shape: Shape, value: Any, path: Path) -> Iterator[Violation]:
    if (value is None and shape.nullable) or shape.checker.accepts(value):
        return
    if shape.kind == "file":
        yield path, FILE_NEEDED
        return
    if shape.members:
        yield from find_violations(min(shape.members, key=lambda member: _distance(member, value)), value, path)
        return
    violations = _explain(shape, value, path)
    yield next(violations, (path, INVALID))
    yield from violations


def _explain(shape: Shape, value: Any, path: Path) -> Iterator[Violation]:
    yield from shape.shallow_checker.violations(value, path)
    if shape.kind == "object" and isinstance(value, dict):
        for name, inner in value.items():
            if field := shape.fields.get(name, shape.extra):
                yield from find_violations(field, inner, (*path, name))
    elif shape.kind in ("list", "tuple") and isinstance(value, list):
        for n, inner in enumerate(value):
            yield from find_violations(shape.fields.get(str(n), shape.item), inner, (*path, n))


def _distance(member: Shape, value: Any) -> tuple[bool, bool, int]:
    """How far a value is from one member of a union. The nearest member is the one that the sender meant."""
    given = value if isinstance(value, dict) else {}
    tags = (field for name, field in member.fields.items() if field.kind == "choice" and name in given)
    return (
        not member.type_checker.accepts(value),
        not all(tag.checker.accepts(given[tag.name]) for tag in tags),
        sum(field.required and name not in given for name, field in member.fields.items()),
    )
