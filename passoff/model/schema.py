"""A form's JSON Schema, with what the model reads: three keywords that JSON Schema lacks.

x-ignores   On an object whose model drops the names that it does not know.
x-names     Other names that the model may read, each with the property that it stands for. If there is none, true
                says that it may hold a secret.
x-whole     The model's own code sees this value as it was sent, so any part of it may matter.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticOmit

Schema = dict[str, Any]

KEYWORDS = ("x-ignores", "x-names", "x-whole")

_SECRET_NAME = re.compile(
    r"(?i:passw(?:or)?[dt](?!less)|passphrase|passcode|^(?:(?:user|db|admin|new|old)[_\-. ]?)?(?:pass|pw)$)"
    r"|(?:^|[_\-. ])(?i:secret|pwd)(?![a-z])|[a-z](?:Secret|Pwd)(?![a-z])"
)
_NO_TEXT = {"enum", "const", "x-upload"}
_OF_OTHERS = {"$ref", "anyOf", "oneOf", "allOf"}


def has_secret_name(name: str) -> bool:
    return _has_secret_name(name) if len(name) <= 100 else _SECRET_NAME.search(name) is not None


@lru_cache(4096)
def _has_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


class FormSchema(GenerateJsonSchema):
    _omitted = 0
    """How many parts have been left out with `SkipJsonSchema`."""

    def generate_inner(self, schema: Any) -> Schema:
        omitted = self._omitted
        try:
            made = super().generate_inner(schema)
        except PydanticOmit:
            self._omitted += 1
            raise
        reads_more = (
            schema["type"] in ("function-before", "function-wrap", "function-plain", "chain")
            or schema.get("custom_init")
            or callable(schema.get("discriminator"))
            or (schema["type"] == "any" and made.keys() & {"$ref", "properties", "items", "anyOf"})
            or (schema["type"] in ("union", "tagged-union") and self._omitted > omitted)
        )
        if not reads_more or made.get("type") not in (None, "object", "array"):
            return made
        # Of a model that is used twice, only the definition is kept.
        if "ref" in schema and (name := self.json_to_defs_refs.get(made.get("$ref", ""))) in self.definitions:
            self.definitions[name]["x-whole"] = True
        return made | {"x-whole": True}

    def model_fields_schema(self, schema: Any) -> Schema:
        return _with_names(super().model_fields_schema(schema), schema["fields"])

    def typed_dict_schema(self, schema: Any) -> Schema:
        return _with_names(super().typed_dict_schema(schema), schema["fields"])

    def dataclass_args_schema(self, schema: Any) -> Schema:
        return _with_names(super().dataclass_args_schema(schema), {field["name"]: field for field in schema["fields"]})


def _with_names(made: Schema, fields: dict[str, Any]) -> Schema:
    properties, names = made["properties"], dict[str, str | bool]()
    for name, field in fields.items():
        paths = [*_paths(field.get("validation_alias")), [name]]
        shown = next((path[0] for path in paths if len(path) == 1 and path[0] in properties), None)
        members = [own := properties.get(shown, {}), *own.get("anyOf", ())]
        is_text = any(member.get("type") == "string" and not member.keys() & _NO_TEXT for member in members)
        is_secret = any(map(_is_secret, members)) or (is_text and any(has_secret_name(str(path[-1])) for path in paths))
        for head, *rest in paths:
            if is_secret and (len(paths) > 1 or rest):
                names[head] = True
            elif (head != shown or rest) and names.get(head) is not True:
                names[head] = shown if shown and not rest and head not in names else False
    return made | {"x-ignores": True} | ({"x-names": names} if names else {})


def _paths(alias: Any) -> list[list[Any]]:
    if not alias:
        return []
    return [[alias]] if isinstance(alias, str) else alias if isinstance(alias[0], list) else [alias]


class Place:
    """What a schema says of the values at one place in a form. In a union, that is what any of its members says."""

    def __init__(self, schemas: list[Schema], root: Schema, made: dict[frozenset[int], "Place"]) -> None:
        self._root, self._made = root, made
        self._schemas = schemas
        self._members = [schema for schema in schemas if "properties" in schema or not schema.keys() & _OF_OTHERS]
        self._objects = [schema for schema in self._members if schema.get("type") in (None, "object")]
        self.is_whole = any("x-whole" in schema for schema in schemas)
        self.is_file = any("x-upload" in schema for schema in schemas)
        self.is_choice = all(
            schema.keys() & {"enum", "const"} or schema.get("type") == "null" for schema in self._members
        )
        self.is_untyped = any(not schema.keys() & {"type", "enum", "const"} for schema in self._members)
        # JSON inside a text cannot be taken apart.
        packs_secret = any("contentSchema" in schema for schema in schemas) and "'writeOnly': True" in repr(root)
        self.is_secret = packs_secret or any(map(_is_secret, schemas))
        self.ignores_others = bool(self._objects) and all(
            "x-ignores" in schema and "additionalProperties" not in schema for schema in self._objects
        )

    @classmethod
    def of(cls, root: Schema) -> "Place":
        return cls([], root, {})._merge([root]) or ANYTHING

    @cached_property
    def fields(self) -> dict[str, "Place | None"]:
        names = (name for schema in self._objects for key in ("properties", "x-names") for name in schema.get(key, ()))
        return {name: self._merge(inner for each in self._objects for inner in _field(each, name)) for name in names}

    def field(self, name: str) -> "Place | None":
        """None if the model has no such field."""
        return self.fields.get(name) or self._other

    def item(self, index: int) -> "Place":
        return self._first_items[index] if index < len(self._first_items) else self._later_items

    @cached_property
    def _other(self) -> "Place | None":
        return self._merge(inner for schema in self._objects for inner in _field(schema, None))

    @cached_property
    def _first_items(self) -> list["Place"]:
        count = max((len(schema.get("prefixItems", ())) for schema in self._members), default=0)
        return [self._items_at(index) for index in range(count)]

    @cached_property
    def _later_items(self) -> "Place":
        return self._items_at(len(self._first_items))

    def _items_at(self, index: int) -> "Place":
        lists = (schema for schema in self._members if schema.get("type") in (None, "array"))
        inner = ((schema.get("prefixItems", [])[index:] or [schema.get("items", True)])[0] for schema in lists)
        return self._merge(inner) or ANYTHING

    def _merge(self, schemas: Iterable[Any]) -> "Place | None":
        """Each is made once, so a model that holds itself is a loop, which posts cannot grow."""
        found: dict[int, Schema] = {}
        todo = list(schemas)
        while todo:
            schema = todo.pop()
            if id(schema := schema if isinstance(schema, dict) else _ANY) not in found:
                found[id(schema)] = schema
                # Beside a model's own properties, those are only rules for them.
                if "properties" not in schema:
                    todo += [member for key in ("anyOf", "oneOf", "allOf") for member in schema.get(key, ())]
                if "$ref" in schema:
                    todo.append(self._root.get("$defs", {}).get(schema["$ref"].removeprefix("#/$defs/")))
        if found and (key := frozenset(found)) not in self._made:
            self._made[key] = Place([*found.values()], self._root, self._made)
        return self._made.get(frozenset(found))


def _field(schema: Schema, name: str | None) -> Iterator[Any]:
    properties, names = schema.get("properties", {}), schema.get("x-names", {})
    if name in properties:
        yield properties[name]
    if name in names:
        yield _SECRET if names[name] is True else properties.get(names[name], True)
    if name not in properties and name not in names:
        yield from schema.get("patternProperties", {}).values()
        if (other := schema.get("additionalProperties", "properties" not in schema)) is not False:
            yield other


def _is_secret(schema: Schema) -> bool:
    keys = schema.get("propertyNames") or {}
    return schema.get("format") == "password" or schema.get("writeOnly") is True or keys.get("writeOnly") is True


_ANY: Schema = {}
_SECRET: Schema = {"writeOnly": True}
ANYTHING = Place([_ANY], _ANY, {})


def without_ignored(value: Any, place: Place) -> Any:
    """The value less the fields that its model would drop unread."""
    if place.is_whole or place.is_untyped:
        return value
    if isinstance(value, list):
        return [
            without_ignored(inner, place.item(n)) if isinstance(inner, dict | list) else inner
            for n, inner in enumerate(value)
        ]
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, inner in value.items():
        if field := place.field(name):
            kept[name] = without_ignored(inner, field) if isinstance(inner, dict | list) else inner
        elif not place.ignores_others:
            kept[name] = inner
    return kept
