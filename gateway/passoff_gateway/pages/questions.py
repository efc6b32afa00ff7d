"""A question, or a signal's form, ready to be drawn."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from passoff.model.checkup import read_error
from passoff.model.waits import Posted
from passoff.store import Store, checkups
from passoff_gateway.forms.names import Pairs, arrange
from passoff_gateway.forms.prompts import Prompted
from passoff_gateway.pages.controls import Drawing
from passoff_gateway.pages.results import Shown, lay_out
from passoff_gateway.pages.sending import as_sent
from passoff_gateway.problems import Problem


@dataclass(frozen=True)
class Asking:
    name: str
    description: str
    action: str
    drawing: Drawing
    multipart: bool
    refusal: str | None
    shown: Shown | None


async def asking(
    store: Store, asked: Prompted, action: str, shown: Shown | None, refused: tuple[Pairs, Problem] | None = None
) -> Asking:
    """`refused` is a post that the gateway has just refused. One that the model has refused is in the prompt."""
    prompt = asked.prompt
    assert prompt
    shape, language, refusal, sent, errors = asked.form.shape, asked.language, None, None, []
    if refused:
        sent, errors, refusal = arrange(refused[0], shape.names), [*refused[1].errors], refused[1].for_visitors
    elif "refused" in prompt:
        error = read_error(prompt["error"])
        form = await _form_in(store, asked.wait["uid"], prompt["refused"])
        sent, errors, refusal = as_sent(shape, form, language.locale), error["errors"], error["message"]
    drawing = await asyncio.to_thread(Drawing, shape, language, sent, errors, prompt["defaults"])
    description = shape.schema.get("description", "")
    return Asking(prompt["name"], description, action, drawing, shape.holds_file, refusal, shown)


async def lay_out_shown(
    store: Store, asked: Prompted, job_id: str, query: Mapping[str, str], files_at: str = ""
) -> Shown | None:
    if not (asked.prompt and asked.prompt["show"] is not None):
        return None
    if not (facts := await checkups.find_facts(store, asked.wait["id"], brief=True)):
        return None
    as_result: Any = {"id": job_id, "result": checkups.shown_for(job_id, asked.wait, asked.prompt), "data": {}}
    return (await lay_out(store, facts, as_result, asked.language, query, files_at)).result


async def _form_in(store: Store, uid: str, posted: Posted) -> Any:
    file = posted["config"].get("form")
    return from_json(await store.files.read(uid, file)) if file else posted["form"]
