"""A field's JSON Schema, reduced to what reading and drawing a form need to know."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

from pydantic_core import to_json

from passoff.model.secret_names import has_secret_name, names_passwords
from passoff_gateway.forms.validators import Validator

Schema = dict[str, Any]
Kind = Literal[
    "string", "integer", "number", "decimal", "boolean", "choice", "list", "tuple", "object", "union", "any", "file"
]

VALUE_FIELD = "_value"

_KINDS: dict[str, Kind] = {
    "string": "string",
    "integer": "integer",
    "number": "number",
    "boolean": "boolean",
    "array": "list",
    "object": "object",
}


class Shapes:
    """The shapes of one form, each made once. A model that holds itself is then a loop, which posts cannot grow."""

    def __init__(self, root: Schema) -> None:
        self.defs: Schema = root.get("$defs", {})
        self.definitions: str | None = root.get("x-definitions")
        self._root = root  # Keeps alive the objects whose ids are the keys below.
        self._made: dict[tuple[int, str, bool], Shape] = {}

    def of(self, schema: Schema | bool, name: str = "", required: bool = True, secret: bool = False) -> "Shape":
        key = (id(schema), name, required)
        return self._made.get(key) or self._made.setdefault(key, Shape(schema, self, name, required, secret))


class Shape:
    """The shapes inside this one are made on first use, because a model may hold itself."""

    def __init__(self, schema: Schema | bool, shapes: Shapes, name: str, required: bool, secret: bool) -> None:
        own = schema if isinstance(schema, dict) else {}
        self.name = name
        self.required = required
        self.title: str | None = own.get("title")  # A referenced model's title is its class name, which is no label.
        self.nullable = False
        self.ref: str | None = None
        self._shapes, self._rules = shapes, own.get("x-rules")
        self.schema = self._unwrap(own)
        self.kind = self._kind()
        self.secret = (
            secret
            or self.schema.get("format") == "password"
            or self.schema.get("writeOnly") is True
            or (self.kind == "string" and has_secret_name(name))
            or (self.kind == "list" and names_passwords(name))
        )
        self.has_code = "x-code" in self.schema
        """The model's own code sees it first, and may take anything."""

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
        if "x-decimal" in self.schema:
            return "decimal"
        if "anyOf" in self.schema:
            return "union"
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
        declared, names = self.schema.get("properties", {}), self.schema.get("x-names", {})
        return {
            name: self._shapes.of(schema, name, name in required, secret=names.get(name) is True)
            for name, schema in declared.items()
        }

    @cached_property
    def extra(self) -> "Shape | None":
        """The shape of an object's undeclared fields, or None when they are ignored.

        Forbidden ones are read too, so that the validator can name them.
        """
        schema = self.schema.get("additionalProperties", "x-whole" in self.schema or None)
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
    def validator(self) -> Validator:
        """Of the form, or of a member of a union."""
        return Validator(self._rules, self._shapes.definitions)

    def paths(self, name: str) -> list[list[Any]]:
        """Where an object's model looks for one of its fields, in order."""
        return self.schema.get("x-paths", {}).get(name) or [[name]]

    @cached_property
    def names(self) -> set[str]:
        """All that an object's model may read."""
        return {*self.fields, *self.schema.get("x-names", ())}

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

    @property
    def is_one_value(self) -> bool:
        """Of a form: it is a list, a union or the like, so a page sends it under `VALUE_FIELD`."""
        return self.kind not in ("object", "any")

    def at(self, segments: Sequence[str]) -> set["Shape"]:
        """What a value sent under this name could be read as."""
        shapes = self._or_members()
        for segment in segments[1:] if self.is_one_value and segments[0] == VALUE_FIELD else segments:
            inner = (shape._inner(segment) for shape in shapes)
            shapes = {each for shape in inner if shape for each in shape._or_members()}
        return shapes | {each for shape in shapes if shape.kind == "list" for each in shape.item._or_members()}

    def _or_members(self) -> set["Shape"]:
        return {each for member in self.members for each in member._or_members()} or {self}

    def _inner(self, segment: str) -> "Shape | None":
        if self.kind in ("list", "any"):
            return self.item
        if segment in self.fields or self.kind != "object":
            return self.fields.get(segment)
        if segment in self.names:
            names = (name for name in self.fields if [segment] in self.paths(name))
            return next((self.fields[name] for name in names), self._shapes.of(True))
        return self.extra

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
