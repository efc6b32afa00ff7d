"""Text from a form, on its way past a model's own code."""

from datetime import UTC, datetime
from typing import Annotated, Literal
from urllib.parse import parse_qsl

import pytest
from babel import Locale
from pydantic import (
    AfterValidator,
    AliasPath,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    Field,
    SecretStr,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError

from passoff.model.field_errors import first_of_each_field, violations
from passoff.model.request import Request
from passoff.store.posting import Post
from passoff_gateway.forms.body import Body
from passoff_gateway.forms.form import Form
from passoff_gateway.language import Languages
from passoff_gateway.pages.theme import Theme
from passoff_gateway.pages.views import Pages
from passoff_gateway.problems import Problem
from tests.support.html_form import HtmlForm
from tests.support.models import split
from tests.unit.test_model_is_judge import as_handled, published


def too_short(_):
    raise PydanticCustomError("too_short", "Pick a longer one.")


class Login(BaseModel):
    key: SecretStr


class Seen(BaseModel):
    settings: dict[str, str] = {}
    passwords: list[str] = []
    login: Login | None = None
    tags: Annotated[list[str], BeforeValidator(split)] = []
    ids: Annotated[list[int], BeforeValidator(lambda text: text.split(",") if text else [])] = []
    price: float = 0
    cost: float = 0
    amount: float | str = 0
    limit: float | Literal["auto"] = "auto"
    at: datetime | None = None
    nick: Annotated[str, AfterValidator(too_short)] = ""
    prices: list[Annotated[float, BeforeValidator(lambda value: value)]] = []

    @model_validator(mode="before")
    @classmethod
    def rename(cls, data):
        return {"price" if name == "cost" else name: value for name, value in data.items()}


class Name(BaseModel):
    last: str = Field(validation_alias=AliasPath("n", -1))
    first: str = Field(validation_alias=AliasPath("n", 0))


def read(body, model=Seen):
    spec = published(adapter := TypeAdapter(model))
    return adapter, spec, Form(spec, Locale("de"))._read(Body(parse_qsl(body), len(body), "UTF-8"))


def refused(body):
    """The fields that the gateway or the worker names."""
    try:
        as_handled(*read(body))
    except Problem as problem:
        return {error["pointer"]: error["detail"] for error in problem.errors}
    except ValidationError as invalid:
        errors = first_of_each_field(violations(invalid, TypeAdapter(Seen).core_schema))
        return {error["pointer"]: error["detail"] for error in errors}


@pytest.mark.parametrize(
    "body", ['settings={"api_key":"hunter22"}', "passwords=hunter22", 'settings={"pwd":"hunter22",}']
)
def test_no_reading_of_a_secret_is_stored_in_the_open_or_written_back(body):
    _, spec, filled = read(body)
    stored = Post(spec, filled.value, readings=filled.readings).stored_form()
    in_open = [stored.inline, stored.readings, *(text for name, text in stored.files.items() if "secret" not in name)]
    assert b"hunter22" not in b"".join(in_open)
    shape, pages = Form(spec, Locale("de")).shape, Pages(Theme(), Languages("de"))
    assert b"hunter22" not in pages.refused_form(spec, shape, "/", parse_qsl(body), Problem(422, "No")).body


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ('login={"key":"hunter22",}', "#/login"),
        ("ids=1,x&tags=a,b", "#/ids/1"),
        ("ids=1,2&price=abc", "#/price"),
        ("at=20270131", "#/at"),
        ("at=31.01", "#/at"),
        ("price=nan", "#/price"),
        ("limit=1.500", "#/limit"),
        ("amount=1.500", "#/amount"),
    ],
)
def test_a_wrong_value_is_named_and_not_misread(body, field):
    assert [*refused(body)] == [field]


def test_a_models_own_error_keeps_its_words_whatever_its_type():
    assert refused("nick=a") == {"#/nick": "Pick a longer one."}


def test_a_value_that_the_model_moves_gets_its_second_reading_alone():
    form = as_handled(*read("tags=a,b&cost=1,5"))
    assert (form.tags, form.price) == (["a", "b"], 1.5)


def test_a_models_validator_gets_numbers_as_numbers():
    class Span(BaseModel):
        low: int
        high: int
        total: int = 0

        @model_validator(mode="before")
        @classmethod
        def add(cls, data):
            return data | {"total": data["low"] + data["high"]}

    assert as_handled(*read("low=2&high=3", Span)).total == 5


def test_a_page_sent_untouched_gives_the_defaults():
    class Defaults(BaseModel, alias_generator=to_camel):
        chosen_ones: list[Literal["a", "b"]] = Field(default_factory=lambda: ["a"])
        ticked: bool = Field(default_factory=lambda: True)
        cents: Annotated[int, BeforeValidator(lambda given: round(float(given) * 100))] = 500
        lines: str = "a\nb"
        joint: str = ", "
        code: int | str = "42"
        at: AwareDatetime = datetime(2027, 1, 31, tzinfo=UTC)

    spec = published(TypeAdapter(Defaults))
    page = Pages(Theme(), Languages("de")).form(spec, Form(spec, Locale("de")).shape, "/").body.decode()
    assert as_handled(*read(HtmlForm(page).body(), Defaults)).model_dump() == Defaults().model_dump()
    assert "Chosen ones" in page and "datetime-local" not in page


def test_a_long_list_is_read():
    assert as_handled(*read("prices=" + "1,5%0A" * 1500)).prices == [1.5] * 1500


def test_paths_from_both_ends_of_a_list():
    form = as_handled(*read("first=Ada&last=King", Name))
    assert (form.first, form.last) == ("Ada", "King")


def test_a_copy_with_another_signature_is_no_repeat():
    spec = published(TypeAdapter(dict)).model_copy(update={"dedupe": 60})
    keys = [Post(spec, {}, request=Request({"Signature": each}, b"{}")).repeats()["keys"] for each in "aab"]
    assert keys[0] == keys[1] != keys[2]
