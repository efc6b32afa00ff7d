"""The form of a question or a signal, from the prompt that its job has stored."""

from dataclasses import dataclass
from functools import lru_cache

from babel import Locale
from pydantic_core import from_json, to_json

from passoff.model.origins import parse_origin
from passoff.model.spec import MAX_BODY, FunctionSpec
from passoff.model.waits import Prompt
from passoff.store import Store, checkups
from passoff.store.checkups import Described
from passoff_gateway.forms.form import Form
from passoff_gateway.language import Language, Languages

_ANY_FIELDS = b'{"type":"object","additionalProperties":true}'


@dataclass(frozen=True)
class Prompted:
    wait: Described
    prompt: Prompt | None
    """None unless the job is waiting."""
    function: FunctionSpec | None
    language: Language
    spec: FunctionSpec
    """Stands for the wait wherever a post is read."""
    form: Form


async def prompted(store: Store, languages: Languages, wait: Described) -> Prompted:
    function = await store.catalog.known(parse_origin(wait["origin"]).function)
    # One that holds a secret is erased after the job's end.
    is_needed = "prompt" in wait and wait["stands"] in ("open", "pending")
    prompt, language = await checkups.read_prompt(store, wait) if is_needed else None, languages.of(function)
    schema, max_body = (to_json(prompt["schema"]), prompt["max_body"]) if prompt else (_ANY_FIELDS, MAX_BODY)
    return Prompted(wait, prompt, function, language, *_compiled(schema, max_body, language.locale))


@lru_cache(256)
def _compiled(schema: bytes, max_body: int, locale: Locale) -> tuple[FunctionSpec, Form]:
    spec = FunctionSpec(name="wait", queue="wait", form_schema=from_json(schema), max_body=max_body)
    return spec, Form(spec, locale, has_no_model=schema == _ANY_FIELDS)
