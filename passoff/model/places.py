"""What a form's schema says of the values at each place in it, for storing and showing them."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from passoff.model.schema import Schema, is_secret

_OF_OTHERS = {"$ref", "anyOf", "oneOf", "allOf"}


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
        self.is_secret = packs_secret or any(map(is_secret, schemas))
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
    # A name that the model does not take for its field is kept as any other.
    if names and (name in names or name in properties) and (other := schema.get("additionalProperties")):
        yield other
    if name not in properties and name not in names:
        yield from schema.get("patternProperties", {}).values()
        if (other := schema.get("additionalProperties", "properties" not in schema)) is not False:
            yield other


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
