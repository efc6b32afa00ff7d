"""Seeded models: the generated form, filled in as a person would in the page's language, gives back their values."""

import asyncio
import random
import re
from datetime import date, datetime, time
from decimal import Decimal
from types import SimpleNamespace
from typing import Annotated, Literal

import pytest
from babel.dates import format_date
from babel.numbers import format_decimal
from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    BeforeValidator,
    EmailStr,
    Field,
    TypeAdapter,
    WrapValidator,
    create_model,
    model_validator,
)
from starlette.requests import Request

from passoff_gateway.forms.body import read_body
from passoff_gateway.forms.form import Form
from passoff_gateway.language import SHIPPED, Languages
from passoff_gateway.pages.theme import Theme
from passoff_gateway.pages.views import Pages
from tests.support.html_form import HtmlForm
from tests.support.models import Color, Size
from tests.unit.test_model_is_judge import as_handled, published

LANGUAGES = ["en", "en_GB", "de_CH", *sorted(path.stem for path in SHIPPED.glob("*.po"))]
TEXTS = ["a", "Zoë 山田 🙂", "a,b", "1.000", "<b>&amp;\"'", "false", "x=y&z"]
WHOLE = [0, 7, -3, 1000, 1234567, 10**20]
FRACTIONS = ["1.5", "0.25", "-2.5", "1.234", "1500", "1500.125", "1234567.89"]
SCALARS = [
    (str, TEXTS),
    (Annotated[str, Field(max_length=500)], [*TEXTS, "two\nlines"]),
    (Annotated[str, Field(pattern=re.compile("^[a-z]+$", re.IGNORECASE))], ["abc", "ABC"]),
    (EmailStr, ["ada@example.com"]),
    (int, WHOLE),
    (Annotated[int, Field(gt=0, le=1000)], [1, 1000]),
    (float, [*map(float, FRACTIONS)]),
    (Decimal, [*map(Decimal, FRACTIONS)]),
    (bool, [True, False]),
    (date, [date(2027, 1, 31), date(2027, 3, 4)]),
    (datetime, [datetime(2027, 3, 4, 9, 30)]),
    (time, [time(9, 30)]),
    (Literal["s", "m"], ["s", "m"]),
    (Literal[1, 2], [1, 2]),
    (Size, [*Size]),
    (Color, [*Color]),
]
IN_LISTS = [SCALARS[0], SCALARS[4], SCALARS[6], SCALARS[7], SCALARS[9], SCALARS[12], SCALARS[14]]
VALIDATORS = [AfterValidator(lambda v: v), BeforeValidator(lambda v: v), WrapValidator(lambda v, inner: inner(v))]


def make_model(chance, depth, name="Form"):
    """Returns the model, an instance, and what to enter under each control's name."""
    fields, values, entries = {}, {}, {}
    for field in ("first_one", "b", "c")[: chance.randint(1, 3)]:
        kind, value, inner = make_field(chance, depth, name + field)
        kind = Annotated[kind, chance.choice(VALIDATORS)] if chance.random() < 0.25 else kind
        other, default = f"other.{field}" if name == "Form" else f"other_{field}", ...
        alias = chance.choice([None, None, None, other, AliasChoices(other, "x" + field), AliasPath("in", field)])
        if chance.random() < 0.2 and not isinstance(value, list):
            kind, default = kind | None, None
            if chance.random() < 0.5:
                value, inner = None, {}
        elif chance.random() < 0.2 and set(inner) == {()}:
            default = value
            inner = {} if chance.random() < 0.5 and name == "Form" else inner
        fields[field], values[field] = (kind, Field(default, validation_alias=alias)), value
        shown = field if alias is None or isinstance(alias, AliasPath) else other
        entries |= {(shown, *path): each for path, each in inner.items()}
    look = {"look": model_validator(mode="before")(classmethod(lambda _, data: data))} if chance.random() < 0.2 else {}
    # An optional group or a row in which nothing is entered counts as none.
    model = create_model(name, __validators__=look, note=(str, ...), **fields)
    return model, model.model_construct(note="n", **values), entries | {("note",): "n"}


def make_field(chance, depth, name):
    luck = chance.random()
    if depth and luck < 0.15:
        return make_model(chance, depth - 1, name)
    if depth and luck < 0.3:
        model, row, entries = make_model(chance, 0, name)
        count = chance.randint(0, 2 if depth == 2 else 1)  # An optional group offers one row.
        return list[model], [row] * count, {(n, *path): each for n in range(count) for path, each in entries.items()}
    if luck < 0.45:
        kind, values = chance.choice(IN_LISTS)
        chosen = [value for value in values if chance.random() < 0.4]
        return list[kind], chosen, {(): chosen}
    kind, values = chance.choice(SCALARS)
    return kind, (value := chance.choice(values)), {(): value}


def typed(value, kind, locale, chance):
    if isinstance(value, Size | Color):
        return str(value.value)
    if isinstance(value, int | float | Decimal) and kind in ("text", "textarea"):
        # A price of `1.500` is ambiguous, and so is `1,500` in a list.
        grouped = chance.random() < 0.5 and (isinstance(value, int) or value != 1500) and kind == "text"
        return format_decimal(Decimal(str(value)), locale=locale, group_separator=grouped)
    if type(value) is date and kind == "textarea":
        return format_date(value, "long", locale)
    return value.isoformat()[:16] if isinstance(value, date | time) else str(value)


def fill(form, entries, locale, chance):
    for (first, *rest), value in entries.items():
        controls = form.named(first + "".join(f"[{part}]" for part in rest))
        assert controls, (first, rest)
        values = value if isinstance(value, list) else [value]
        for control in controls:
            texts = [
                str(v).lower() if isinstance(v, bool) else typed(v, control["type"], locale, chance) for v in values
            ]
            if control["type"] != "checkbox":
                control["value"] = "\n".join(texts)
            elif control["value"] in texts:
                control["checked"] = ""
            else:
                control.pop("checked", None)


async def post(form, spec, page):
    async def receive():
        return {"type": "http.request", "body": page.body().encode()}

    request = Request({"type": "http", "headers": [(b"content-type", b"application/x-www-form-urlencoded")]}, receive)
    return await form.read(await read_body(request, form.shape, spec, SimpleNamespace()))


async def round_trip(seed, pages, languages):
    chance = random.Random(seed)
    model, expected, entries = make_model(chance, 2)
    adapter = TypeAdapter(model)
    spec = published(adapter).model_copy(update={"language": chance.choice(LANGUAGES)})
    form = Form(spec, locale := languages.of(spec).locale)
    page = HtmlForm(pages.form(spec, form.shape, "/").body.decode())
    fill(page, entries, locale, chance)
    filled = await post(form, spec, page)
    assert as_handled(adapter, spec, filled).model_dump() == expected.model_dump(), (seed, page.body())

    # As it comes back from a refusal in the worker, and is sent again untouched.
    page = HtmlForm(pages.failed_form(spec, form.shape, "/", filled.value, []).body.decode())
    again = as_handled(adapter, spec, await post(form, spec, page))
    assert again.model_dump() == expected.model_dump(), (seed, page.body())


@pytest.mark.filterwarnings("ignore")
def test_a_generated_form_gives_back_what_was_entered():
    languages = Languages("en")
    pages = Pages(Theme(), languages)

    async def run():
        for seed in range(600):
            await round_trip(seed, pages, languages)

    asyncio.run(run())
