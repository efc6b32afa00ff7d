"""A model, as the JSON that would make it again."""

from collections import deque
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, Literal, get_origin

from pydantic import BaseModel, RootModel
from pydantic_core import to_jsonable_python

from passoff.model.readings import put_along
from passoff.model.rules import alias_paths

JSON_PART = "_json"
"""The first part of a multipart post, when that is a model's exact values. The other parts are its files."""


def as_posted(form: Any) -> Any:
    """pydantic's own dump has stars for secrets, and names that the model may not read."""
    return to_jsonable_python(_as_read(form, form))


def _as_read(given: Any, dumped: Any) -> Any:
    if hasattr(given, "get_secret_value"):
        return given.get_secret_value()
    if is_dataclass(given):
        return _as_read(inner := {field.name: getattr(given, field.name) for field in fields(given)}, inner)
    if isinstance(given, set | frozenset | deque):
        return [_as_read(one, one) for one in given]
    if isinstance(given, BaseModel) and dumped is given:
        dumped = given.model_dump(by_alias=False, round_trip=True, warnings=False)
    if isinstance(given, RootModel):
        return _as_read(given.root, dumped)
    if isinstance(given, BaseModel) and isinstance(dumped, dict):
        made = dict(given.model_extra or {})
        for name, field in type(given).model_fields.items():
            alias = field.validation_alias if given.model_config.get("validate_by_alias", True) else None
            paths = alias_paths(alias if alias is None or isinstance(alias, str) else alias.convert_to_aliases())
            value = getattr(given, name)
            # A default need not be a value that the model would take, but a union needs its tag.
            is_tag = get_origin(field.annotation) is Literal
            if name in given.model_fields_set or is_tag or field.default_factory or value != field.default:
                put_along(made, paths[0] if paths else [name], _as_read(value, dumped.get(name, value)))
        return made
    if isinstance(given, Mapping) and isinstance(dumped, Mapping) and len(given) == len(dumped):
        return {key: _as_read(one, dumped[key]) for key, one in zip(dumped, given.values(), strict=True)}
    if isinstance(given, list | tuple) and isinstance(dumped, list | tuple) and len(given) == len(dumped):
        return [*map(_as_read, given, dumped)]
    return dumped
