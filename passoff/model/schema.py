"""A form's JSON Schema, with keywords for what the model reads and JSON Schema cannot say.

x-rules         On the form and on each member of a union: its rules (`rules.py`), as JSON text.
x-definitions   On the form: the rules that those refer to.
x-ignores       On an object whose model drops the names that it does not know.
x-names         Other names that the model may read, each with the property that it stands for. If there is none, true
                says that it may hold a secret.
x-paths         For each property that is not read from its own name alone: where the model looks for it, in order.
x-whole         Any part of this value may matter, even one that the schema lacks.
x-code          The model's own code sees this value as it was sent.
x-decimal       A `Decimal`, whose schema is otherwise that of `float | str`.
x-zoned         A `datetime` that needs its time zone.
"""

import re
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticOmit, to_json

from passoff.model.rules import Rules, alias_paths, choices_of, paths_read, runs_code_first
from passoff.model.secret_names import has_secret_name

Schema = dict[str, Any]

KEYWORDS = ("x-rules", "x-definitions", "x-ignores", "x-names", "x-paths", "x-whole", "x-code", "x-decimal", "x-zoned")

_NO_TEXT = {"enum", "const", "x-upload"}


def form_schema(form: TypeAdapter[Any]) -> Schema:
    return form.json_schema(schema_generator=_FormSchema)


def without_keywords(schema: Any) -> Any:
    """For other programs."""
    if isinstance(schema, dict):
        return {name: without_keywords(inner) for name, inner in schema.items() if name not in KEYWORDS}
    return [*map(without_keywords, schema)] if isinstance(schema, list) else schema


def is_secret(schema: Schema) -> bool:
    keys = schema.get("propertyNames") or {}
    return schema.get("format") == "password" or schema.get("writeOnly") is True or keys.get("writeOnly") is True


class _FormSchema(GenerateJsonSchema):
    _omitted = 0
    """How many parts have been left out with `SkipJsonSchema`."""

    def generate(self, schema: Any, mode: Any = "validation") -> Schema:
        self._rules, self._members = Rules(schema), set[int]()
        rules = to_json(self._rules.of(schema, {})).decode()
        made = super().generate(schema, mode)
        # As text, since pydantic sorts the keys of a schema and follows whatever looks like a reference.
        return made | {"x-rules": rules, "x-definitions": to_json(self._rules.definitions).decode()}

    def generate_inner(self, schema: Any) -> Schema:
        omitted = self._omitted
        if schema["type"] in ("union", "tagged-union"):
            self._members.update(map(id, choices_of(schema)))
        try:
            made = super().generate_inner(schema)
        except PydanticOmit:
            self._omitted += 1
            raise
        marks: Schema = {"x-whole": True, "x-code": True} if runs_code_first(schema) else {}
        if (
            schema["type"] in ("chain", "named-tuple", "call")
            or callable(schema.get("discriminator"))
            or (schema["type"] == "any" and made.keys() & {"$ref", "properties", "items", "anyOf"})
            or (schema["type"] in ("union", "tagged-union") and self._omitted > omitted)
        ):
            marks["x-whole"] = True
        # Of a model that is used twice, only the definition is kept.
        if "ref" in schema and (name := self.json_to_defs_refs.get(made.get("$ref", ""))) in self.definitions:
            self.definitions[name].update(marks)
        if id(schema) in self._members:
            marks["x-rules"] = to_json(self._rules.of(schema, self._config.core_config(None))).decode()
        return made | marks if marks else made

    def decimal_schema(self, schema: Any) -> Schema:
        return super().decimal_schema(schema) | {"x-decimal": True}

    def datetime_schema(self, schema: Any) -> Schema:
        return super().datetime_schema(schema) | (
            {"x-zoned": True} if schema.get("tz_constraint") not in (None, "naive") else {}
        )

    def get_default_value(self, schema: Any) -> Any:
        """A page cannot leave out a checkbox or a list, so it has to show even a default that a factory makes."""
        if "default_factory" in schema and schema["schema"]["type"] in ("bool", "list", "set", "frozenset"):
            with suppress(Exception):
                return schema["default_factory"]() or super().get_default_value(schema)
        return super().get_default_value(schema)

    def str_schema(self, schema: Any) -> Schema:
        """JSON Schema has no flags, and without them a pattern refuses what the model takes."""
        made = super().str_schema(schema)
        if getattr(schema.get("pattern"), "flags", re.UNICODE) != re.UNICODE:
            del made["pattern"]
        return made

    def model_fields_schema(self, schema: Any) -> Schema:
        return self._with_names(super().model_fields_schema(schema), schema["fields"])

    def typed_dict_schema(self, schema: Any) -> Schema:
        return self._with_names(super().typed_dict_schema(schema), schema["fields"], schema.get("config"))

    def dataclass_args_schema(self, schema: Any) -> Schema:
        fields = {field["name"]: field for field in schema["fields"]}
        return self._with_names(super().dataclass_args_schema(schema), fields)

    def _with_names(self, made: Schema, fields: dict[str, Any], config: Any = None) -> Schema:
        properties, names, read = made["properties"], dict[str, str | bool](), {}
        config = config or self._config.core_config(None)
        for name, field in fields.items():
            paths = [*alias_paths(field.get("validation_alias")), [name]]
            shown = next((path[0] for path in paths if len(path) == 1 and path[0] in properties), None)
            if shown is not None and (in_order := paths_read(name, field, config)) != [[shown]]:
                read[shown] = in_order
            members = [own := properties.get(shown, {}), *own.get("anyOf", ())]
            is_text = any(member.get("type") == "string" and not member.keys() & _NO_TEXT for member in members)
            is_named_so = is_text and any(has_secret_name(str(path[-1])) for path in paths)
            for head, *rest in paths:
                if (is_named_so or any(map(is_secret, members))) and (len(paths) > 1 or rest):
                    names[head] = True
                elif (head != shown or rest) and names.get(head) is not True:
                    names[head] = shown if shown and not rest and head not in names else False
        keywords = {"x-ignores": True, "x-names": names, "x-paths": read}
        return made | {keyword: value for keyword, value in keywords.items() if value}
