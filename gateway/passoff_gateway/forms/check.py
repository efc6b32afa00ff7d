"""Checks a value against a JSON Schema, and says what is wrong in sentences that never quote the value."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import jsonschema_rs
from jsonschema_rs import ValidationErrorKind as Kind

from passoff_gateway.forms.formats import FORMATS
from passoff_gateway.forms.uploads import received

log = logging.getLogger("passoff.gateway")

Path = tuple[str | int, ...]
Violation = tuple[Path, str]

REQUIRED = "This field is required."
UNEXPECTED = "This form has no such field."
FILE_NEEDED = 'Choose a file. A form that sends one needs enctype="multipart/form-data".'
INVALID = "This value is not accepted."
TYPE_SENTENCES = {
    "integer": "Enter a whole number in digits only, like 42.",
    "number": "Enter a number in digits, with a point for decimals, like 1.5.",
    "boolean": "Answer true or false.",
    "string": "This must be text.",
    "array": "This must be a list.",
    "object": "This must be a group of named fields.",
    "null": "This must be left empty.",
}


class _UploadKeyword:
    def __init__(self, *_: object) -> None:
        pass

    def validate(self, value: object) -> None:
        if not isinstance(value, str) or value not in received.get():
            raise ValueError(FILE_NEEDED)


class Checker:
    def __init__(self, schema: dict[str, Any]) -> None:
        try:
            self._validator = jsonschema_rs.Draft202012Validator(
                schema,
                validate_formats=True,
                formats={name: known.accepts for name, known in FORMATS.items()},
                keywords={"x-upload": _UploadKeyword},
                pattern_options=jsonschema_rs.FancyRegexOptions(syntax="engine"),  # The dialect that pydantic uses.
                offline=True,
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            log.warning("Only the worker will check the form %s: %s", schema.get("title"), str(error).split("\n")[0])
            self._validator = jsonschema_rs.Draft202012Validator({})

    def accepts(self, value: Any) -> bool:
        return self._validator.is_valid(value)

    def violations(self, value: Any, path: Path) -> Iterator[Violation]:
        for error in self._validator.iter_errors(value):
            where = (*path, *error.instance_path)
            match error.kind:
                case Kind.Required(name):
                    yield (*where, name), REQUIRED
                case Kind.AdditionalProperties(names):
                    yield from (((*where, name), UNEXPECTED) for name in names)
                case kind:
                    yield where, _sentence(kind)


def choose_from(options: Sequence[Any]) -> str:
    if len(options) > 10:
        return "Choose one of the listed options."
    return f"Choose one of: {', '.join(str(option) for option in options if option is not None)}."


def _sentence(kind: Kind) -> str:
    match kind:
        case Kind.Type(types):
            return TYPE_SENTENCES[types[0]]
        case Kind.Format(name) if name in FORMATS:
            return FORMATS[name].sentence
        case Kind.Enum(options):
            return choose_from(options)
        case Kind.Constant(True):
            return "This must be ticked."
        case Kind.Constant(expected):
            return f"This must be {expected}."
        case Kind.MinLength(1):
            return REQUIRED
        case Kind.MinLength(length):
            return f"Use at least {length} characters."
        case Kind.MaxLength(length):
            return f"Use at most {length} character{'s' * (length != 1)}."
        case Kind.MinItems(count) | Kind.MinProperties(count):
            return f"Give at least {count} {'entry' if count == 1 else 'entries'}."
        case Kind.MaxItems(count) | Kind.MaxProperties(count):
            return f"Give at most {count} {'entry' if count == 1 else 'entries'}."
        case Kind.UniqueItems():
            return "Give each entry only once."
        case Kind.Minimum(limit):
            return f"Enter {_plain(limit)} or more."
        case Kind.Maximum(limit):
            return f"Enter {_plain(limit)} or less."
        case Kind.ExclusiveMinimum(limit):
            return f"Enter more than {_plain(limit)}."
        case Kind.ExclusiveMaximum(limit):
            return f"Enter less than {_plain(limit)}."
        case Kind.MultipleOf(step):
            return f"Enter a multiple of {_plain(step)}."
        case Kind.Pattern(pattern):
            return f"This must match the pattern {pattern}"
        case _:
            return INVALID


def _plain(number: object) -> str:
    return str(number).removesuffix(".0")
