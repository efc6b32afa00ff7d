"""What a job stores of a question or a signal, for gateways."""

from functools import lru_cache
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic_core import from_json

from passoff.errors import Misuse
from passoff.model.posted import as_posted
from passoff.model.schema import form_schema
from passoff.model.secrets import Secrets, split_secrets
from passoff.model.spec import MAX_BODY, MAX_BODY_WITH_UPLOAD, FunctionSpec
from passoff.model.storage import MIB
from passoff.model.waits import Prompt
from passoff.runtime import values

MAX_SHOWN = MIB


@lru_cache(256)
def form_of(model: Any) -> tuple[TypeAdapter[Any], FunctionSpec]:
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(model)
        return adapter, FunctionSpec(name="wait", queue="wait", form_schema=form_schema(adapter))
    except Exception as error:
        raise Misuse("A wait needs a pydantic model, or another type that a form can have.") from error


def prompt_of(name: str, model: Any, show: Any, defaults: Any, function: FunctionSpec, known: Secrets) -> Prompt:
    spec = form_of(model)[1]
    usual = MAX_BODY_WITH_UPLOAD if spec.takes_files() else MAX_BODY
    return {
        "name": known.hide(name),
        "schema": spec.form_schema,
        "max_body": usual if function.max_body in (MAX_BODY, MAX_BODY_WITH_UPLOAD) else function.max_body,
        "defaults": _without_secrets(_as_json(name, _as_sent(name, model, defaults)), spec, known),
        "show": _hidden(_as_json(name, show), known),
    }


def _as_json(name: str, value: Any) -> Any:
    return from_json(values.as_json(f"What the question {name!r} shows", value, MAX_SHOWN))


def _as_sent(name: str, model: Any, defaults: Any) -> Any:
    """A dict may have a field under its name, where a post has its alias."""
    if not (isinstance(defaults, dict) and isinstance(model, type) and issubclass(model, BaseModel)):
        return as_posted(defaults)
    aliases = {own: field.validation_alias for own, field in model.model_fields.items()}
    names = {own: alias if isinstance(alias, str) else own for own, alias in aliases.items()}
    if unknown := defaults.keys() - {*names, *names.values()}:
        raise Misuse(f"The model of {name!r} has no field {min(map(str, unknown))}, which its defaults name.")
    return as_posted({names.get(key, key): value for key, value in defaults.items()})


def _without_secrets(defaults: Any, spec: FunctionSpec, known: Secrets) -> Any:
    """Stars would be sent back as an answer."""
    public = split_secrets(defaults, spec.form, known)[0]
    return {key: value for key, value in public.items() if value == defaults[key]} if type(public) is dict else public


def _hidden(value: Any, known: Secrets) -> Any:
    if known and isinstance(value, dict):
        return {key: _hidden(inner, known) for key, inner in value.items()}
    if known and isinstance(value, list):
        return [_hidden(inner, known) for inner in value]
    return known.hide(value) if isinstance(value, str) else value
