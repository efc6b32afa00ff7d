"""pydantic's errors as a visitor reads them: one sentence for each field, which never quotes its value.

A gateway has them from the model's rules, and a worker from the model.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby
from typing import Any

from pydantic_core import ErrorDetails, ValidationError

from passoff.model.checkup import FieldError, pointer
from passoff.model.messages import _, ngettext
from passoff.model.rules import ANY, Core, alias_paths, choices_of

Path = tuple[str | int, ...]

MAX_ERRORS = 100

REQUIRED = _("This field is required.")
INVALID = _("This value is not accepted.")
FILE_NEEDED = _('Choose a file. A form that sends one needs enctype="multipart/form-data".')
WHOLE_NUMBER = _("Enter a whole number in digits only, like 42.")
NUMBER = _("Enter a number in digits, like {example}.", example=1.5)
TOO_LARGE = _("This number is too large.")
DATE = _("Enter a date as YYYY-MM-DD, like 2027-01-31.")
DATE_AND_TIME = _("Enter a date and time as YYYY-MM-DDTHH:MM, like 2027-01-31T09:30.")
JSON = _("Enter this as JSON, like {example}.", example='{"name": "value"}')
YES_OR_NO = _("Answer yes or no.")

_WEB_ADDRESS = _("Enter a full web address, like https://example.com.")
_LIST, _GROUP = _("This must be a list."), _("This must be a group of named fields (in JSON, an object).")
# By the start of an error's type. The first that fits counts.
_SENTENCES = {
    "missing": REQUIRED,
    "extra_forbidden": _("This form has no such field."),
    "unexpected_keyword": _("This form has no such field."),
    "none_required": _("This must be left empty."),
    "int_parsing_size": TOO_LARGE,
    "int_": WHOLE_NUMBER,
    **dict.fromkeys(("float_", "decimal_type", "decimal_parsing", "finite_number"), NUMBER),
    "bool_": YES_OR_NO,
    **dict.fromkeys(("string_type", "bytes_type"), _("This must be text.")),
    **dict.fromkeys(("list_type", "set_type", "frozen_set_type", "tuple_type", "deque_type"), _LIST),
    **dict.fromkeys(("dict_type", "model_type", "model_attributes_type", "dataclass_type"), _GROUP),
    **dict.fromkeys(("date_past", "datetime_past"), _("This must be in the past.")),
    **dict.fromkeys(("date_future", "datetime_future"), _("This must be in the future.")),
    "date_": DATE,
    "datetime_": DATE_AND_TIME,
    "time_delta_": _("Enter a length of time as HH:MM:SS, like 01:30:00."),
    "timezone_aware": _("Add the time zone, like 2027-01-31T09:30+01:00."),
    "timezone_naive": _("Leave the time zone out."),
    "time_": _("Enter a time as HH:MM, like 09:30."),
    **dict.fromkeys(("url_type", "url_parsing", "url_syntax", "url_scheme"), _WEB_ADDRESS),
    "uuid_": _("Enter a UUID, like 123e4567-e89b-42d3-a456-426614174000."),
    "json_": JSON,
    "ip_v4_address": _("Enter an IPv4 address, like 192.0.2.1."),
    "ip_v6_address": _("Enter an IPv6 address, like 2001:db8::1."),
    "ip_any_address": _("Enter an IP address, like 192.0.2.1."),
    "passoff_upload": FILE_NEEDED,
}
_EMAIL = _("Enter an email address, like name@example.com.")
# Errors that have no `url`, and yet are not the model's own.
_OF_PYDANTIC = (
    "ip_v",
    "ip_any",
    "path_type",
    "path_not",
    "byte_size",
    "zoneinfo_",
    "pattern_regex",
    "base64_",
    "passoff_",
)
_LONGEST = 500


@dataclass(frozen=True, slots=True)
class Located:
    error: ErrorDetails
    path: Path
    members: tuple[tuple[Path, object], ...]
    """For each union on the way: where it is, and the label of the member that this error is from."""
    schema: Core


def locate(invalid: ValidationError, schema: Core) -> list[Located]:
    """An error's `loc` mixes the way to its value with the labels of unions' members."""
    definitions = {each["ref"]: each for each in schema.get("definitions", ())}

    def walk(error: ErrorDetails, schema: Core, at: int, path: Path, members: Any) -> Located | None:
        schema, rest = _unwrapped(schema, definitions), error["loc"][at:]
        if not rest or schema["type"] in ("any", "function-plain") or rest == ("[key]",):
            return Located(error, path + (() if rest == ("[key]",) else rest), members, schema)
        if schema["type"] in ("union", "tagged-union"):
            choices, members = choices_of(schema), (*members, (path, rest[0]))
            if schema["type"] == "tagged-union" and rest[0] in schema["choices"]:
                choices = [schema["choices"][rest[0]]]
            # Members have no order in `loc`, so a model that bears the label's name goes first.
            choices.sort(key=lambda choice: _class_name(choice, definitions) != rest[0])
            return next(filter(None, (walk(error, choice, at + 1, path, members) for choice in choices)), None)
        for taken, step, inner in _ways_in(schema, rest):
            if found := walk(error, inner, at + taken, path + step, members):
                return found
        return None

    errors = invalid.errors(include_input=False)[: 20 * MAX_ERRORS]
    return [walk(error, schema, 0, (), ()) or Located(error, error["loc"], (), ANY) for error in errors]


def violations(invalid: ValidationError, schema: Core) -> Iterator[tuple[Path, str]]:
    for found in _of_nearest_members(locate(invalid, schema), 0):
        # A key may be of any length.
        path = tuple(part[:_LONGEST] if isinstance(part, str) else part for part in found.path)
        if found.error["type"].startswith("union_tag_") and not callable(tag := found.schema.get("discriminator", len)):
            path += tuple(alias_paths(tag)[-1])
        yield path, _sentence(found.error, found.schema)


def choose_from(options: list[Any]) -> str:
    if options == [True] and options[0] is True:
        return _("This must be ticked.")
    if len(options) > 10 or not options:
        return _("Choose one of the listed options.")
    shown = ", ".join(str(getattr(option, "value", option)) for option in options if option is not None)
    return (
        _("Choose one of: {options}.", options=shown) if len(options) > 1 else _("This must be {value}.", value=shown)
    )


def _unwrapped(schema: Core, definitions: dict[str, Core]) -> Core:
    while True:
        if schema["type"] == "definition-ref":
            schema = definitions.get(schema["schema_ref"], ANY)
        elif inner := schema.get("schema") or schema.get("lax_schema") or schema.get("json_schema"):
            schema = inner
        else:
            return schema["steps"][0] if schema["type"] == "chain" else schema


def _class_name(schema: Core, definitions: dict[str, Core]) -> str | None:
    target: Core = definitions.get(schema.get("schema_ref"), schema)
    return getattr(target.get("cls"), "__name__", None)


def _ways_in(schema: Core, loc: Path) -> Iterator[tuple[int, Path, Core]]:
    """How many parts of `loc` lead to a value inside, what a sender calls that, and its schema."""
    if fields := schema.get("fields"):
        for name, field in fields.items() if isinstance(fields, dict) else ((each["name"], each) for each in fields):
            aliases = [tuple(path) for path in alias_paths(field.get("validation_alias"))]
            yield from ((len(path), path, field["schema"]) for path in aliases if loc[: len(path)] == path)
            if loc[0] == name and (name,) not in aliases:
                yield 1, (name,), field["schema"]
    if "fields" in schema:
        if len(loc) == 1 or "extras_schema" in schema:
            yield 1, loc[:1], schema.get("extras_schema", ANY)
    elif "items_schema" in schema and isinstance(loc[0], int):
        items = schema["items_schema"]
        yield 1, loc[:1], (items[loc[0] :] or items[-1:] or [ANY])[0] if isinstance(items, list) else items
    elif "keys_schema" in schema or "values_schema" in schema:
        yield 1, loc[:1], schema.get("keys_schema" if loc[1:2] == ("[key]",) else "values_schema", ANY)


def _of_nearest_members(errors: list[Located], depth: int) -> Iterator[Located]:
    """Each member of a union has its complaints. Those that count are of the member that the sender meant."""
    for union, group in groupby(errors, lambda found: found.members[depth][0] if found.members[depth:] else None):
        if union is None:
            yield from group
            continue
        by_member = groupby(group, lambda found: found.members[depth][1])
        members = [[*_of_nearest_members([*its], depth + 1)] for _label, its in by_member]
        yield from min(members, key=lambda member: _distance(member, len(union)))


def _distance(errors: list[Located], depth: int) -> tuple[bool, bool, int, int]:
    kinds = [(len(found.path) - depth, found.error["type"]) for found in errors]
    is_other_type = any(level == 0 and kind.endswith(("_type", "_required")) for level, kind in kinds)
    return is_other_type, (1, "literal_error") in kinds, kinds.count((1, "missing")), len(errors)


def _sentence(error: ErrorDetails, schema: Core) -> str:
    kind, context = error["type"], error.get("ctx", {})
    if kind == "value_error" and error["msg"].startswith("value is not a valid email address"):
        return _EMAIL
    if kind in ("value_error", "assertion_error") or not ("url" in error or kind.startswith(_OF_PYDANTIC)):
        return error["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ")[:_LONGEST] or INVALID
    if kind in ("literal_error", "enum", "union_tag_invalid"):
        return choose_from([*(schema.get("expected") or schema.get("members") or schema.get("choices") or ())])
    if kind == "union_tag_not_found":
        return REQUIRED
    if kind.endswith(("too_short", "too_long")):
        return _length_sentence(kind, context, is_text=schema["type"] in ("str", "bytes", "url") or kind.count("_") > 1)
    if sentence := _bound_sentence(kind, context, is_moment=schema["type"] in ("date", "datetime", "time")):
        return sentence
    return next((sentence for start, sentence in _SENTENCES.items() if kind.startswith(start)), INVALID)


def _length_sentence(kind: str, context: dict[str, Any], *, is_text: bool) -> str:
    count = context["min_length" if kind.endswith("short") else "max_length"]
    match kind.endswith("short"), is_text:
        case True, True if count == 1:
            return REQUIRED
        case True, True:
            return ngettext("Use at least {count:,} character.", "Use at least {count:,} characters.", count)
        case False, True:
            return ngettext("Use at most {count:,} character.", "Use at most {count:,} characters.", count)
        case True, False:
            return ngettext("Give at least {count:,} entry.", "Give at least {count:,} entries.", count)
    return ngettext("Give at most {count:,} entry.", "Give at most {count:,} entries.", count)


def _bound_sentence(kind: str, context: dict[str, Any], *, is_moment: bool) -> str | None:
    limit = next(iter(context.values()), None)
    if isinstance(limit, Decimal):
        limit = float(limit) if Decimal(repr(float(limit))) == limit else f"{limit:f}"
    elif not isinstance(limit, int | float):
        limit = str(limit)
    match kind, is_moment:
        case "greater_than_equal", False:
            return _("Enter {limit} or more.", limit=limit)
        case "less_than_equal", False:
            return _("Enter {limit} or less.", limit=limit)
        case "greater_than", False:
            return _("Enter more than {limit}.", limit=limit)
        case "less_than", False:
            return _("Enter less than {limit}.", limit=limit)
        case "greater_than_equal", True:
            return _("This must be {limit} or later.", limit=limit)
        case "less_than_equal", True:
            return _("This must be {limit} or earlier.", limit=limit)
        case "greater_than", True:
            return _("This must be after {limit}.", limit=limit)
        case "less_than", True:
            return _("This must be before {limit}.", limit=limit)
        case "multiple_of", _:
            return _("Enter a multiple of {step}.", step=limit)
        case "string_pattern_mismatch", _:
            return _("This must match the pattern {pattern}", pattern=limit)
        case "decimal_max_places", _:
            places = context["decimal_places"]
            return ngettext("Use at most {count} decimal place.", "Use at most {count} decimal places.", places)
        case "decimal_max_digits", _:
            return ngettext("Use at most {count} digit.", "Use at most {count} digits.", context["max_digits"])
        case "decimal_whole_digits", _:
            return TOO_LARGE
    return None


def first_of_each_field(found: Iterable[tuple[Path, str]]) -> list[FieldError]:
    sentences: dict[str, str] = {}
    for path, sentence in found:
        sentences.setdefault(pointer(path), sentence)
        if len(sentences) == MAX_ERRORS:
            break
    return [{"pointer": where, "detail": sentence} for where, sentence in sentences.items()]
