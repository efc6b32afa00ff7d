"""For seeded models and JSON bodies, the way from a post to its handler gives what pydantic itself gives."""

import asyncio
import json
import random
from collections import Counter
from types import SimpleNamespace

import pytest
from babel import Locale
from pydantic import TypeAdapter, ValidationError

from passoff.model.field_errors import first_of_each_field, violations
from passoff.model.record import write_call
from passoff.model.schema import form_schema
from passoff.model.spec import FunctionSpec
from passoff.runtime.validation import validate
from passoff.store.forms import read_whole_form
from passoff.store.posting import Post
from passoff_gateway.forms.body import Body
from passoff_gateway.forms.form import Form
from passoff_gateway.problems import Problem
from tests.support.models import Maker

pytestmark = pytest.mark.filterwarnings("ignore")


def published(adapter):
    spec = FunctionSpec(name="f", queue="f", form_schema=form_schema(adapter))
    return FunctionSpec.model_validate_json(spec.model_dump_json())


def as_handled(adapter, spec, filled):
    """Through storage, to the worker's model."""
    stored = Post(spec, filled.value, readings=filled.readings).stored_form()
    files = SimpleNamespace(read=lambda _job, name, *_: stored.files[name])
    call = write_call("f", stored.inline, stored.readings).decode(errors="surrogateescape")
    return validate(adapter, *read_whole_form(files, "", stored.config, call)[:2])


async def compare(seed, counts):
    kind, make_value = Maker(random.Random(seed)).form()
    adapter = TypeAdapter(kind)
    spec = published(adapter)
    form = Form(spec, Locale("en"))
    for _ in range(25):
        body = json.dumps(make_value()).encode()
        try:
            expected = adapter.validate_json(body)
        except ValidationError as invalid:
            expected = invalid
        try:
            got = as_handled(adapter, spec, await form.read(Body(body, len(body), "UTF-8")))
        except Problem as problem:
            assert isinstance(expected, ValidationError), (seed, body, problem.errors)
            assert problem.status == 422 and problem.errors
            counts["refused by the gateway"] += 1
        except ValidationError as invalid:
            assert isinstance(expected, ValidationError), (seed, body)
            assert first_of_each_field(violations(invalid, adapter.core_schema))
            counts["refused by the worker"] += 1
        else:
            assert (got, repr(got)) == (expected, repr(expected)), (seed, body)
            counts["taken"] += 1


def test_passoff_and_pydantic_never_disagree(caplog):
    counts = Counter()

    async def run():
        for seed in (*range(1500), 2408, 2728):
            await compare(seed, counts)

    asyncio.run(run())
    assert caplog.text == ""
    assert counts["taken"] > counts.total() / 5
    assert counts["refused by the gateway"] > 3 * counts["refused by the worker"] > 0
