"""One function's path and schemas."""

import re
from typing import Any

from passoff.model.options import JobOptions
from passoff.model.schema import KEYWORDS
from passoff.model.spec import FunctionSpec
from passoff_gateway.forms.shape import Shape
from passoff_gateway.openapi.parts import COMPONENTS, TOKEN, TOKEN_OPTIONAL, Json, parameter, problems, ref, reply

_OWN = "#/$defs/"
_DATA = {"const", "default", "enum", "examples"}
_DIGITS = {"pattern": r"^-?[0-9]+(\.[0-9]+)?$", "description": "The same number as text, within the same bounds."}
_BY_NAME = {"properties", "patternProperties", "$defs", "dependentSchemas"}

_HEADERS = [
    parameter("Idempotency-Key", "header", "A repeat with the same key gets the same job.", {"type": "string"}),
    parameter("Prefer", "header", "`wait=N` waits up to N seconds for the job to end.", {"type": "string"}),
]
_LINKS = {name: {"operationId": name, "parameters": {"id": "$response.body#/id"}} for name in ("checkup", "cancel")}
_LOCATION = {"Location": {"required": True, "schema": {"type": "string"}}}
_RESPONSES = {
    "200": reply("With `Prefer: wait`: the job has ended, and `status` says how.", ref("Checkup")),
    "202": reply("The job is on disk.", ref("Checkup")) | {"headers": _LOCATION, "links": _LINKS},
    "303": {"description": "For a caller that accepts text/html: to the progress page.", "headers": _LOCATION},
    **problems(400, 401, 403, 404, 413, 415, 422, 429, 503),
}


def _option(name: str, schema: Json) -> Json:
    described = parameter(name, "query", f"Needs the token. It must be {schema['description']}.", schema["anyOf"][0])
    return described | ({"explode": False} if name == "delay" else {})


_OPTIONS = {name: _option(name, schema) for name, schema in JobOptions.model_json_schema()["properties"].items()}


def path_item(spec: FunctionSpec, shape: Shape, *, can_sign: bool) -> Json:
    options = {name: option for name, option in _OPTIONS.items() if can_sign or name != "callback"}
    content = {"application/json": {"schema": ref(_component(spec))}}
    if shape.holds_file:
        content = {"multipart/form-data": {"schema": _multipart(spec, shape)}}
        # An upload belongs to one job.
        options["delay"] = options["delay"] | {"schema": options["delay"]["schema"] | {"maxItems": 1}}
    post = {
        "operationId": f"post_{spec.name}",
        "tags": ["functions"],
        "summary": spec.description.partition("\n")[0] or f"Queue a {spec.name} job",
        "description": spec.description,
        "security": TOKEN_OPTIONAL if spec.public else TOKEN,
        "parameters": [*options.values(), *_HEADERS],
        "requestBody": {
            "required": shape.is_one_value or any(field.required for field in shape.fields.values()),
            "content": content,
        },
        "responses": _RESPONSES | ({"200": _ended(spec)} if spec.result_schema else {}),
    }
    get = {
        "operationId": f"form_{spec.name}",
        "tags": ["forms"],
        "summary": f"The form of {spec.name}, for a browser",
        "security": post["security"],
        "responses": {"200": reply("The page.", {"type": "string"}, "text/html"), **problems(401, 404, 503)},
    }
    return {"get": get, "post": post}


def _ended(spec: FunctionSpec) -> Json:
    result = {"anyOf": [ref(_component(spec, part="result")), {"type": "null"}]}
    return reply(_RESPONSES["200"]["description"], {"allOf": [ref("Checkup"), {"properties": {"result": result}}]})


def _multipart(spec: FunctionSpec, shape: Shape) -> Json:
    """The form as far as parts can carry it. OpenAPI sends a group as one JSON part, which cannot hold a file."""
    groups = [name for name, field in shape.fields.items() if field.holds_file and not _is_plain_files(field)]
    fields = {name: field for name, field in shape.fields.items() if name not in groups}
    schema: Json = {
        "type": "object",
        "properties": {name: _relinked(_never_null(field), spec) for name, field in fields.items()},
        "required": [name for name, field in fields.items() if field.required and not field.nullable],
    }
    if groups:
        schema["description"] = (
            f"Also takes {', '.join(groups)}, as in the schema {_component(spec)}. Send each value in them as a part "
            "of its own, named like `group[field]` or `list[0][field]`."
        )
    elif "additionalProperties" in shape.schema:
        schema["additionalProperties"] = _relinked(shape.schema["additionalProperties"], spec)
    return schema


def _never_null(field: Shape) -> Json:
    """A part cannot be null: it is left out. A shape's schema has `None` taken out of its union already."""
    return {keyword: value for keyword, value in field.schema.items() if (keyword, value) != ("default", None)}


def _is_plain_files(field: Shape) -> bool:
    return (field.item if field.kind == "list" else field).kind == "file"


def schemas(spec: FunctionSpec) -> Json:
    """The form, the result and their models, under the function's name, since two functions may have an `Item`."""
    found: Json = {}
    for part, schema in (("form", spec.form_schema), ("result", spec.result_schema)):
        if schema is not None:
            found[_component(spec, part=part)] = own = _relinked(schema, spec, part)
            found |= {_component(spec, name, part): model for name, model in own.pop("$defs", {}).items()}
    return found


def _component(spec: FunctionSpec, model: str | None = None, part: str = "form") -> str:
    """A function's name has no dot, so no two of these are the same. OpenAPI allows only ASCII in them."""
    if model is None:
        return f"{spec.name}.{part}"
    escaped = re.sub("[^A-Za-z0-9_-]", lambda found: f".{ord(found[0]):x}.", model)
    return f"{spec.name}.{part}.{escaped}"


def _relinked(schema: Any, spec: FunctionSpec, part: str = "form") -> Any:
    if isinstance(schema, list):
        return [_relinked(inner, spec, part) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    moved: Json = {}
    for keyword, value in schema.items():
        if keyword == "$ref":
            moved[keyword] = _target(value, spec, part)
        elif keyword == "discriminator":
            moved[keyword] = value | {"mapping": {tag: _target(to, spec, part) for tag, to in value["mapping"].items()}}
        elif keyword in _BY_NAME:
            moved[keyword] = {name: _relinked(inner, spec, part) for name, inner in value.items()}
        elif keyword not in KEYWORDS:
            moved[keyword] = value if keyword in _DATA else _relinked(value, spec, part)
    if "x-decimal" in schema and "anyOf" in moved:
        # pydantic says that any text will do.
        moved["anyOf"] = [each | _DIGITS if each == {"type": "string"} else each for each in moved["anyOf"]]
    return moved


def _target(reference: Any, spec: FunctionSpec, part: str = "form") -> Any:
    if isinstance(reference, str) and reference.startswith(_OWN):
        return COMPONENTS + _component(spec, reference.removeprefix(_OWN), part)
    return _relinked(
        reference, spec, part
    )  # pydantic maps a tag to a whole schema when one tagged union holds another.
