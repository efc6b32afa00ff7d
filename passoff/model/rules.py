"""A model's rules, as JSON: its pydantic core schema, less the code that only a worker can run.

A gateway makes a validator of them (`forms/validators.py`), which refuses only what the model would surely refuse. So
whatever the model's own code sees first, and whatever is in doubt, becomes `any`.

The rules differ from a core schema in these ways:

    A model, a dataclass or a typed dict is a `typed-dict` among the definitions, and its config is in its rules.
    A field's `validation_alias` lists every path that is read.
    An `enum` has values for `members`, and a `tagged-union` has pairs for `choices`.
    `{"type": "named", "name": …}` stands for one of `NAMED`.
"""

import math
from collections.abc import Iterable
from enum import Enum
from functools import cached_property
from typing import Any

from pydantic_core import to_jsonable_python

Rule = dict[str, Any]
Core = Any
"""A core schema."""

ANY: Rule = {"type": "any"}

NAMED = {
    "EmailStr._validate": "email",
    "NameEmail._validate": "name-email",
    "ip_v4_address_validator": "ipv4",
    "ip_v6_address_validator": "ipv6",
    "IPvAnyAddress._validate": "ip",
    "Upload._read": "upload",
}
"""The functions that a gateway has too."""

_BOUNDS = ("gt", "ge", "lt", "le", "multiple_of")
_LENGTHS = ("min_length", "max_length")
_URL = ("max_length", "allowed_schemes", "host_required", "default_host", "default_port", "default_path")
_SCALARS: dict[str, tuple[str, ...]] = {
    "none": (),
    "bool": (),
    "int": _BOUNDS,
    "float": (*_BOUNDS, "allow_inf_nan"),
    "decimal": (*_BOUNDS, "allow_inf_nan", "max_digits", "decimal_places"),
    "str": (*_LENGTHS, "pattern", "strip_whitespace", "to_lower", "to_upper", "coerce_numbers_to_str", "ascii_only"),
    "date": _BOUNDS,
    "time": (*_BOUNDS, "tz_constraint"),
    "datetime": (*_BOUNDS, "tz_constraint"),
    "timedelta": _BOUNDS,
    "uuid": ("version",),
    "url": _URL,
    "multi-host-url": _URL,
}
_OF_VALUES = {"strict", "allow_inf_nan", "coerce_numbers_to_str", "regex_engine", "val_temporal_unit"}
_WITH_FIELDS = ("model", "dataclass", "typed-dict")
_LENGTH_CHECKS = ("min_length_validator", "max_length_validator")


def function_name(schema: Core) -> str | None:
    """Of a function schema: the name of its function if that is pydantic's or Passoff's, and not the model's own."""
    function = schema["function"]["function"]
    function = getattr(function, "func", function)
    is_known = str(getattr(function, "__module__", "")).startswith(("pydantic.", "passoff.upload"))
    return getattr(function, "__qualname__", None) if is_known else None


def runs_code_first(schema: Core) -> bool:
    """Whether the model's own code sees this value as it was sent."""
    if schema["type"] in ("function-before", "function-wrap", "function-plain"):
        return function_name(schema) is None
    return bool(schema.get("custom_init"))


def choices_of(union: Core) -> list[Core]:
    choices = union["choices"]
    return [*choices.values()] if isinstance(choices, dict) else [c[0] if isinstance(c, tuple) else c for c in choices]


def alias_paths(alias: Any) -> list[list[Any]]:
    if not alias:
        return []
    return [[alias]] if isinstance(alias, str) else alias if isinstance(alias[0], list) else [alias]


def paths_read(name: str, field: Core, config: Any) -> list[list[Any]]:
    """Where the model looks for a field, in order."""
    aliases = alias_paths(field.get("validation_alias")) if config.get("validate_by_alias", True) else []
    by_name = not aliases or config.get("validate_by_name") or config.get("populate_by_name")
    return [*aliases, [name]] if by_name and [name] not in aliases else aliases


class Rules:
    def __init__(self, root: Core) -> None:
        self._root = root
        self._cores = {each["ref"]: each for each in root.get("definitions", ())}
        self._names: dict[int, str] = {}
        self.definitions: dict[str, Rule] = {}

    def of(self, schema: Core, config: Any) -> Rule:
        """`config` is that of the model around it."""
        kind = schema["type"]
        if runs_code_first(schema):
            return ANY
        if kind in ("date", "datetime", "time", "timedelta") and config.get("val_temporal_unit", "infer") != "infer":
            return ANY
        if kind in _SCALARS:
            return _scalar(schema, config)
        if kind in _WITH_FIELDS:
            return self._defined(schema, schema.get("config", {}))
        match kind:
            case "definition-ref":
                return self._referred_to(self._cores.get(schema["schema_ref"], ANY))
            case "definitions" | "custom-error":
                return self.of(schema["schema"], config)
            case "default" if schema.get("on_error", "raise") == "raise":
                return self.of(schema["schema"], config)
            case "lax-or-strict":
                return self.of(schema["lax_schema"], config)
            case "json-or-python":
                return self.of(schema["json_schema"], config)
            case "chain":
                return self.of(schema["steps"][0], config)
            case "nullable" | "json":
                return {"type": kind, "schema": self.of(schema.get("schema", ANY), config)}
            case "function-after" | "function-wrap" | "function-plain":
                return self._function(schema, config)
            case "literal" | "enum":
                return _choice(schema)
            case "list" | "set" | "frozenset" | "deque" | "dict":
                return self._collection(schema, config)
            case "tuple":
                items = [self.of(item, config) for item in schema["items_schema"]]
                more = _picked(schema, ("variadic_item_index", "min_length", *(() if ANY in items else _LENGTHS)))
                return {"type": "tuple", "items_schema": items, **more}
            case "union" | "tagged-union":
                return self._union(schema, config)
        return ANY

    def _referred_to(self, schema: Core) -> Rule:
        inner = schema
        while inner["type"].startswith("function-") and "schema" in inner:
            inner = inner["schema"]
        if inner["type"] in (*_WITH_FIELDS, "enum"):
            return self.of(schema, {})
        # pydantic gives a type alias the config of one of the models around it, and which one depends on their order.
        return ANY if self._has_config_for_values else self._defined(schema, {})

    @cached_property
    def _has_config_for_values(self) -> bool:
        todo = [self._root]
        while todo:
            if isinstance(each := todo.pop(), dict):
                if each.get("type") in _WITH_FIELDS and _config_for_values(each.get("config", {})):
                    return True
                todo += each.values()
            elif isinstance(each, list | tuple):
                todo += each
        return False

    def _defined(self, schema: Core, config: Any) -> Rule:
        if id(schema) not in self._names:
            name = self._names[id(schema)] = str(len(self._names))
            has_fields = schema["type"] in _WITH_FIELDS
            self.definitions[name] = self._fields(schema, config) if has_fields else self.of(schema, config)
        return {"type": "definition-ref", "schema_ref": self._names[id(schema)]}

    def _fields(self, schema: Core, config: Any) -> Rule:
        if schema.get("root_model"):
            return self.of(schema["schema"], config)
        inner = schema if schema["type"] == "typed-dict" else schema["schema"]
        if "fields" not in inner:
            return ANY
        fields, rules = inner["fields"], {}
        for name, field in fields.items() if isinstance(fields, dict) else ((each["name"], each) for each in fields):
            is_read = field.get("init", True)
            rules[name] = {
                "type": "typed-dict-field",
                "schema": self.of(field["schema"], config) if is_read else ANY,
                "required": is_read and field.get("required", True) and field["schema"]["type"] != "default",
                "validation_alias": paths_read(name, field, config),
            }
        rule = {"type": "typed-dict", "fields": rules}
        extra = inner.get("extra_behavior") or config.get("extra_fields_behavior")
        if extra == "allow" and "extras_schema" in inner:
            return rule | {"extra_behavior": "allow", "extras_schema": self.of(inner["extras_schema"], config)}
        return rule | {"extra_behavior": "forbid"} if extra == "forbid" else rule

    def _function(self, schema: Core, config: Any) -> Rule:
        name, inner = function_name(schema) or "", schema.get("schema", ANY)
        if name in NAMED:
            return {"type": "named", "name": NAMED[name]}
        if schema["type"] != "function-after" and inner["type"] not in ("url", "multi-host-url"):
            return ANY
        rule = self.of(inner, config)
        # The length of a SecretStr or a Sequence.
        if name in _LENGTH_CHECKS and rule["type"] in ("str", "list") and not _changes_value(inner):
            return rule | dict(schema["function"]["function"].keywords)
        return rule

    def _collection(self, schema: Core, config: Any) -> Rule:
        """Its length counts after its entries have been merged or left out, which only the worker may see."""
        parts = {
            key: self.of(schema[key], config)
            for key in ("items_schema", "keys_schema", "values_schema")
            if key in schema
        }
        kind, unique = schema["type"], schema.get("keys_schema", schema.get("items_schema", ANY))
        may_shrink = any(rule == ANY and schema[key]["type"] != "any" for key, rule in parts.items())
        if kind in ("set", "frozenset", "dict") and (unique["type"] not in _SCALARS or may_shrink):
            kind, may_shrink = "dict" if kind == "dict" else "list", True
        lengths = _picked(schema, ("min_length",) if may_shrink or kind == "deque" else _LENGTHS)
        return {"type": "list" if kind == "deque" else kind, **parts, **lengths}

    def _union(self, schema: Core, config: Any) -> Rule:
        choices = [self.of(choice, config) for choice in choices_of(schema)]
        if schema["type"] == "tagged-union" and not callable(schema["discriminator"]):
            tags = _plain_values(schema["choices"])
            if tags is not None:
                pairs = [[tag, choice] for tag, choice in zip(tags, choices, strict=True)]
                return {"type": "tagged-union", "discriminator": schema["discriminator"], "choices": pairs}
        return ANY if ANY in choices else {"type": "union", "choices": choices}


def _scalar(schema: Core, config: Any) -> Rule:
    given = (_config_for_values(config) if schema["type"] == "str" else _picked(config, _OF_VALUES)) | schema
    rule = _picked(given, ("type", "strict", *_SCALARS[schema["type"]]))
    # Python's own patterns can take for ever, and would hold up every other request.
    if not isinstance(rule.get("pattern"), str) or given.get("regex_engine") == "python-re":
        rule.pop("pattern", None)
    return {key: to_jsonable_python(value) for key, value in rule.items() if _is_finite(value)}


def _config_for_values(config: Any) -> dict[str, Any]:
    of_text = {key.removeprefix("str_"): value for key, value in config.items() if key.startswith("str_")}
    return of_text | _picked(config, _OF_VALUES)


def _choice(schema: Core) -> Rule:
    if schema["type"] == "literal":
        values = _plain_values(schema["expected"])
        return ANY if values is None else {"type": "literal", "expected": values}
    values = _plain_values(member.value for member in schema["members"])
    # An enum may have its own way to find a member.
    if values is None or getattr(schema["cls"]._missing_, "__func__", None) is not vars(Enum)["_missing_"].__func__:
        return ANY
    return {"type": "enum", "members": values, **_picked(schema, ("sub_type", "strict"))}


def _plain_values(given: Iterable[Any]) -> list[Any] | None:
    """None unless JSON keeps them as they are."""
    values = [value.value if isinstance(value, Enum) and isinstance(value, str) else value for value in given]
    are_plain = all(type(value) in (str, int, bool, float, type(None)) and _is_finite(value) for value in values)
    return values if are_plain else None


def _changes_value(schema: Core) -> bool:
    """Whether a function inside may hand on something of another length than was sent."""
    if schema["type"].startswith("function-") and function_name(schema) not in ("SecretStr", *_LENGTH_CHECKS):
        return True
    if schema["type"] in ("set", "frozenset", "chain", "definition-ref", "json"):
        return True
    inner = (schema[key] for key in ("schema", "lax_schema", "json_schema", "items_schema") if key in schema)
    return any(isinstance(each, list) or _changes_value(each) for each in inner) or "on_error" in schema


def _is_finite(value: object) -> bool:
    return not isinstance(value, float) or math.isfinite(value)


def _picked(source: Any, keys: Iterable[str]) -> dict[str, Any]:
    return {key: source[key] for key in sorted(keys) if source.get(key) is not None}
