"""pydantic's validators, made from the rules that a worker has published (`passoff/model/rules.py`)."""

import logging
from collections.abc import Iterator
from enum import Enum
from functools import cached_property
from ipaddress import IPv4Address, IPv6Address
from typing import Any

from pydantic import EmailStr, IPvAnyAddress, NameEmail, TypeAdapter
from pydantic_core import SchemaError, SchemaValidator, ValidationError, core_schema, from_json

from passoff.model.field_errors import Path, violations
from passoff.model.rules import ANY, Core, Rule
from passoff.upload import read_reference

log = logging.getLogger("passoff.gateway")

Violation = tuple[Path, str]

_TYPES: dict[str, Any] = {"email": EmailStr, "name-email": NameEmail}
_TYPES |= {"ipv4": IPv4Address, "ipv6": IPv6Address, "ip": IPvAnyAddress}
_NAMED: dict[str, Core] = {name: TypeAdapter(kind).core_schema for name, kind in _TYPES.items()}
_NAMED["upload"] = core_schema.no_info_plain_validator_function(read_reference)
_INNER = ("schema", "items_schema", "keys_schema", "values_schema", "extras_schema")
_MOST_REPORTED = 50_000


class Validator:
    def __init__(self, rules: str | None, definitions: str | None) -> None:
        self._rule: Rule = from_json(rules) if rules else ANY
        self._definitions: dict[str, Rule] = from_json(definitions or "{}")

    def violations(self, value_json: bytes) -> list[Violation]:
        if not (found := _refusal(self._quick, value_json)):
            return []
        # pydantic builds its report whole, which takes gigabytes for a megabyte of empty rows. Such a body is told only
        # of the first wrong entry of each list.
        fields = sum(len(rule.get("fields", ())) for rule in self._definitions.values())
        if value_json.count(b",") + fields * value_json.count(b"{") <= _MOST_REPORTED:
            found = _refusal(self._thorough, value_json) or found
        return [*violations(*found)]

    @cached_property
    def _quick(self) -> tuple[SchemaValidator, Core]:
        return self._compile(fail_fast=True)

    @cached_property
    def _thorough(self) -> tuple[SchemaValidator, Core]:
        return self._compile(fail_fast=False)

    def _compile(self, *, fail_fast: bool) -> tuple[SchemaValidator, Core]:
        try:
            definitions = [self._core(rule, fail_fast) | {"ref": name} for name, rule in self._definitions.items()]
            schema = core_schema.definitions_schema(self._core(self._rule, fail_fast), definitions)
            return SchemaValidator(schema), schema
        except (SchemaError, LookupError, TypeError) as error:
            log.warning("Only the worker will check a form, whose rules this gateway cannot read: %s", error)
            return SchemaValidator(core_schema.any_schema()), ANY

    def _core(self, rule: Rule, fail_fast: bool) -> Core:
        def core(inner: Any) -> Any:
            return [*map(core, inner)] if isinstance(inner, list) else self._core(inner, fail_fast)

        made = rule | {key: core(rule[key]) for key in _INNER if key in rule}
        match rule["type"]:
            case "named":
                return _NAMED[rule["name"]]
            case "enum":
                base = {"int": int, "float": float, "str": str}.get(rule.get("sub_type", ""))
                members = Enum("Choice", {f"m{n}": value for n, value in enumerate(rule["members"])}, type=base)  # type: ignore[misc]
                return made | {"cls": members, "members": [*members]}
            case "typed-dict":
                return made | {"fields": {name: core(field) for name, field in rule["fields"].items()}}
            case "tagged-union":
                return made | {"choices": {tag: core(choice) for tag, choice in rule["choices"]}}
            case "union" if sum(map(self._is_endless, rule["choices"])) > 1:
                return core(self._by_tag(rule["choices"]))
            case "union":
                return made | {"choices": [(core(choice), str(n)) for n, choice in enumerate(rule["choices"])]}
            case "list" | "set" | "frozenset" | "tuple" | "dict":
                return made | {"fail_fast": fail_fast}
        return made

    def _is_endless(self, rule: Rule) -> bool:
        """pydantic tries each member of a union, so two that can hold it take twice as long for each level."""
        return any(name in self._reached(self._definitions[name]) for name in self._reached(rule))

    def _reached(self, rule: Rule) -> set[str]:
        reached, todo = set[str](), [*_references(rule)]
        while todo:
            if (name := todo.pop()) not in reached:
                reached.add(name)
                todo += _references(self._definitions[name])
        return reached

    def _by_tag(self, choices: list[Rule]) -> Rule:
        """The same union, if one field tells its members apart. If none does, the worker is the judge."""
        members = [self._definitions.get(choice.get("schema_ref", ""), ANY).get("fields", {}) for choice in choices]
        for name, first in members[0].items():
            fields = [member.get(name, {}) for member in members]
            if all(
                field.get("required") and field["validation_alias"] == first["validation_alias"] for field in fields
            ):
                tags = [field["schema"].get("expected", [None]) for field in fields]
                pairs = [[tag, choice] for its, choice in zip(tags, choices, strict=True) for tag in its]
                if len({tag for tag, _ in pairs if isinstance(tag, str)}) == len(pairs):
                    return {"type": "tagged-union", "discriminator": first["validation_alias"], "choices": pairs}
        return ANY


def _references(rule: Any) -> Iterator[str]:
    if isinstance(rule, dict) and rule.get("type") == "definition-ref":
        yield rule["schema_ref"]
    elif isinstance(rule, dict | list):
        for inner in rule.values() if isinstance(rule, dict) else rule:
            yield from _references(inner)


def _refusal(compiled: tuple[SchemaValidator, Core], value_json: bytes) -> tuple[ValidationError, Core] | None:
    try:
        compiled[0].validate_json(value_json)
    except ValidationError as invalid:
        return invalid, compiled[1]
    return None
