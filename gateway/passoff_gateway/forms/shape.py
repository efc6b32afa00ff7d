"""A field's JSON Schema, reduced to what reading and drawing a form need to know."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

from pydantic_core import to_json

from passoff.model.schema import has_secret_name
from passoff_gateway.forms.check import Checker

Schema = dict[str, Any]
Kind = Literal[
    "string", "integer", "number", "decimal", "boolean", "choice", "list", "tuple", "object", "union", "any", "file"
]

_KINDS: dict[str, Kind] = {
    "string": "string",
    "integer": "integer",
    "number": "number",
    "boolean": "boolean",
    "array": "list",
    "object": "object",
}
_INNER = {"items", "prefixItems", "additionalProperties", "patternProperties", "propertyNames"}


class Shapes:
    """The shapes of one form, each made once. A model that holds itself is then a loop, which posts cannot grow."""

    def __init__(self, root: Schema) -> None:
        self.defs: Schema = root.get("$defs", {})
        self._root = root  # Keeps alive the objects whose ids are the keys below.
        self._made: dict[tuple[int, str, bool], Shape] = {}

    def of(self, schema: Schema | bool, name: str = "", required: bool = True) -> "Shape":
        key = (id(schema), name, required)
        return self._made.get(key) or self._made.setdefault(key, Shape(schema, self, name, required))


class Shape:
    """The shapes inside this one are made on first use, because a model may hold itself."""

    def __init__(self, schema: Schema | bool, shapes: Shapes, name: str, required: bool) -> None:
        own = schema if isinstance(schema, dict) else {}
        self.name = name
        self.required = required
        self.title: str | None = own.get("title")  # A referenced model's title is its class name, which is no label.
        self.nullable = False
        self.ref: str | None = None
        self._shapes = shapes
        self.schema = self._unwrap(own)
        self.kind = self._kind()
        self.secret = (
            self.schema.get("format") == "password"
            or self.schema.get("writeOnly") is True
            or (self.kind == "string" and has_secret_name(name))
        )

    def _unwrap(self, schema: Schema) -> Schema:
        """Follow references, and take `None` out of unions."""
        schema = dict(schema)
        while True:
            if "$ref" in schema:
                self.ref = schema.pop("$ref")
                schema = {**self._shapes.defs.get(self.ref.removeprefix("#/$defs/"), {}), **schema}
                continue
            members = schema.pop("anyOf", None) or schema.pop("oneOf", [])
            others = [member for member in members if member.get("type") != "null"]
            self.nullable |= len(others) < len(members) or None in schema.get("enum", ())
            if len(others) != 1:
                return {**schema, "anyOf": others} if others else schema
            schema = {**others[0], **schema}

    def _kind(self) -> Kind:
        if members := self.schema.get("anyOf"):
            is_decimal = [member.get("type") for member in members] == ["number", "string"]
            return "decimal" if is_decimal else "union"
        if ("enum" in self.schema or "const" in self.schema) and self.schema.get("type") != "boolean":
            return "choice"
        if self.schema.get("x-upload"):
            return "file"
        if "prefixItems" in self.schema:
            return "tuple"
        return _KINDS.get(str(self.schema.get("type")), "any")

    @cached_property
    def fields(self) -> dict[str, "Shape"]:
        """An object's declared fields, or a tuple's places."""
        if self.kind == "tuple":
            places = enumerate(self.schema["prefixItems"])
            needed = self.schema.get("minItems", 0)
            return {str(n): self._shapes.of(place, str(n), n < needed) for n, place in places}
        required = self.schema.get("required", ())
        declared = self.schema.get("properties", {})
        return {name: self._shapes.of(schema, name, name in required) for name, schema in declared.items()}

    @cached_property
    def extra(self) -> "Shape | None":
        """The shape of an object's undeclared fields, or None when they are ignored.

        Forbidden ones are read too, so that the check can name them.
        """
        schema = self.schema.get("additionalProperties")
        if schema is None and "properties" not in self.schema:
            schema = next(iter(self.schema.get("patternProperties", {}).values()), True)
        return None if schema is None else self._shapes.of(schema, required=False)

    @cached_property
    def item(self) -> "Shape":
        return self._shapes.of(self.schema.get("items", True))

    @cached_property
    def members(self) -> list["Shape"]:
        return [self._shapes.of(member, self.name) for member in self.schema.get("anyOf", ())]

    @cached_property
    def options(self) -> dict[str, Any]:
        """A choice's values, by the text that stands for each in a form."""
        values = self.schema["enum"] if "enum" in self.schema else [self.schema["const"]]
        return {as_text(value): value for value in values if value is not None}

    @cached_property
    def checker(self) -> Checker:
        return Checker({**self.schema, "$defs": self._shapes.defs})

    @cached_property
    def shallow_checker(self) -> Checker:
        """Checks this value's own rules, and not those of the values inside it."""
        schema = {key: rule for key, rule in self.schema.items() if key not in _INNER or rule is False}
        if self.kind == "object":
            schema["properties"] = dict.fromkeys(self.fields, True)
        return Checker({**schema, "$defs": self._shapes.defs})

    @cached_property
    def type_checker(self) -> Checker:
        return Checker({"type": self.schema["type"]} if "type" in self.schema else {})

    @cached_property
    def skippable(self) -> bool:
        """Whether a group left blank means "none", rather than a group of unticked boxes and defaults."""
        if self.nullable:
            return True
        return not self.required and (not self.fields or any(field.required for field in self.fields.values()))

    @cached_property
    def holds_secret(self) -> bool:
        return any(shape.secret for shape in self._all_within())

    @cached_property
    def holds_file(self) -> bool:
        return any(shape.kind == "file" for shape in self._all_within())

    def at(self, segments: Sequence[str]) -> set["Shape"]:
        """What a value sent under this name could be read as."""
        shapes = self._or_members()
        for segment in segments:
            inner = (shape._inner(segment) for shape in shapes)
            shapes = {each for shape in inner if shape for each in shape._or_members()}
        return shapes | {each for shape in shapes if shape.kind == "list" for each in shape.item._or_members()}

    def _or_members(self) -> set["Shape"]:
        return set(self.members) or {self}

    def _inner(self, segment: str) -> "Shape | None":
        if self.kind in ("list", "any"):
            return self.item
        return self.fields.get(segment) or (self.extra if self.kind == "object" else None)

    def _all_within(self) -> set["Shape"]:
        seen: set[Shape] = set()
        todo = [self]
        while todo:
            shape = todo.pop()
            if shape in seen:
                continue
            seen.add(shape)
            todo += [*shape.fields.values(), *shape.members]
            if shape.kind == "list":
                todo.append(shape.item)
            if shape.kind == "object" and shape.extra:
                todo.append(shape.extra)
        return seen


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value).decode()
