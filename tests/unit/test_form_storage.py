"""What is left out of a stored form, and what is kept apart, changes nothing that the model sees."""

import copy
import dataclasses
import json
import random
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

import pytest
from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    Discriminator,
    Field,
    Json,
    RootModel,
    SecretStr,
    SkipValidation,
    Tag,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import TypedDict

from passoff.model.masking import MASK, masked
from passoff.model.places import Place, without_ignored
from passoff.model.schema import form_schema
from passoff.model.secrets import STARS, Secrets, split_secrets
from passoff.store.summaries import failure_of


class Plain(BaseModel):
    a: Any = None


class Aliased(BaseModel, validate_by_name=True):
    a: Any = Field(None, alias="b")
    c: Any = Field(None, validation_alias=AliasChoices("d", AliasPath("e", "a")))


class Hidden(BaseModel):
    a: SkipJsonSchema[Any] = None
    b: Annotated[Any, WithJsonSchema({"type": "object", "properties": {"a": {}}})] = None


class Before(BaseModel):
    a: Plain | None = None
    seen: str = ""

    @model_validator(mode="before")
    @classmethod
    def look(cls, data):
        return {"seen": repr(data)}


class Wrapped(BaseModel):
    seen: str = ""

    @model_validator(mode="wrap")
    @classmethod
    def look(cls, data, inner):
        return inner({"seen": repr(data)})


class OwnInit(BaseModel):
    seen: str = ""

    def __init__(self, **data):
        super().__init__(seen=repr(data))


class Open(BaseModel, extra="allow"):
    a: Plain | None = None


class Closed(BaseModel, extra="forbid"):
    b: Any = None


class Typed(TypedDict, total=False):
    c: Any


@dataclasses.dataclass
class Data:
    d: Any = None


class Tree(BaseModel):
    a: "Tree | None" = None
    b: list["Tree"] | int = 0
    password: str = ""
    c: SecretStr | Plain | None = None


class Nested(BaseModel):
    a: Annotated[Plain, BeforeValidator(lambda data: {"a": repr(data)})] = Plain()
    b: Closed | Aliased | int = 0
    c: dict[str, Data | int] | tuple[Typed, Plain] | None = None
    d: Annotated[
        Annotated[Plain, Tag("x")] | Annotated[Data, Tag("y")], Discriminator(lambda data: "xy"["e" in repr(data)])
    ] = Plain()


class Twice(BaseModel):
    a: Wrapped | None = None
    b: Wrapped | None = None
    c: OwnInit | None = None
    d: OwnInit | None = None


class Skipping(BaseModel):
    a: Closed | SkipJsonSchema[Data] | None = None
    b: SkipValidation[Plain] = None
    c: Plain | SkipJsonSchema[Data] | None = None


MODELS = [
    Twice,
    Skipping,
    Plain,
    Aliased,
    Hidden,
    Before,
    Wrapped,
    OwnInit,
    Open,
    Closed,
    Typed,
    Data,
    Tree,
    Nested,
    dict,
]


def place_of(model):
    return Place.of(form_schema(TypeAdapter(model)))


def some_value(chance, depth):
    if depth and (kind := chance.random()) < 0.7:
        if kind < 0.15:
            return [some_value(chance, depth - 1) for _ in range(2)]
        return some_form(chance, depth)
    return chance.choice([1, "text", None])


def some_form(chance, depth=3):
    names = chance.sample(["a", "b", "c", "d", "e", "password"], chance.randint(0, 3))
    return {name: some_value(chance, depth - 1) for name in names}


def read(adapter, form):
    try:
        return adapter.validate_json(json.dumps(form))
    except ValidationError:
        return "refused"


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.__name__)
def test_the_model_makes_the_same_of_the_stored_form(model):
    chance, place, adapter, accepted = random.Random(1), place_of(model), TypeAdapter(model), 0
    for form in (some_form(chance) for _ in range(1000)):
        before = copy.deepcopy(form)
        public, secrets = split_secrets(without_ignored(form, place), place)
        restored = Secrets.from_file(secrets.to_file()).put_back(copy.deepcopy(public))
        assert read(adapter, restored) == read(adapter, form), form
        assert form == before
        accepted += read(adapter, form) != "refused"
    assert accepted > 100


def test_ignored_fields_go_at_any_depth():
    form = {"z": 1, "a": {"z": 1, "b": [{"z": 1, "password": "x"}]}}
    assert without_ignored(form, place_of(Tree)) == {"a": {"b": [{"password": "x"}]}}
    assert without_ignored({"c": [{"c": 1, "z": 1}, {"c": 1}]}, place_of(Nested)) == {"c": [{"c": 1}, {}]}
    assert without_ignored({"z": 1}, place_of(Data)) == without_ignored({"z": 1}, place_of(Aliased)) == {}


def test_what_is_secret():
    class Login(BaseModel):
        key: SecretStr

    class Form(BaseModel, validate_by_name=True, json_schema_extra={"anyOf": [{"required": ["w"]}]}):
        user: str = Field(validation_alias=AliasPath("auth", "user"))
        key: SecretStr | None = Field(validation_alias=AliasPath("auth", "key"))
        old_password: str = Field(alias="old")
        packed: Json[Login]
        word: SecretStr = Field(alias="w")
        deep: SecretStr = Field(validation_alias=AliasPath("outer", "inner"))
        new_password: str
        secret_count: int
        secret_kind: Literal["a", "b"]
        secretary: str
        answers: dict[str, SecretStr]
        more: dict

    def form(secret):
        typed = {"w": secret, "word": secret, "outer": secret, "new_password": secret, "answers": {"pet": secret}}
        typed |= {"auth": secret, "old": secret, "packed": secret}
        more = {"PASSWORD": secret, "userPassword": secret, "client-secret": secret, "reset_password": True}
        more |= dict.fromkeys(
            ["clientSecret", "newpassword", "passwords", "pwd", "pass", "user_pass", "Passwort"], secret
        )
        more |= dict.fromkeys(["boarding_pass", "passport", "passwordless", "secretion"], "shown")
        return typed | {"secret_count": 1, "secret_kind": "a", "secretary": "Bo", "more": more}

    assert split_secrets(form("x"), place_of(Form))[0] == form(STARS)
    assert split_secrets({"a": "x"}, place_of(RootModel[dict[SecretStr, str]]))[0] == {}
    assert masked({"a": 1, "since_renamed": "x"}, place_of(Plain)) == {"a": 1, "since_renamed": MASK}


@pytest.mark.parametrize("secret", ["pässwörd", 'a "b" c\\d', "correct-horse-battery-staple-" * 3 + "the-end"])
def test_a_secret_is_hidden_however_it_is_quoted(secret):
    secrets = Secrets([([], secret)])
    with pytest.raises(ValidationError) as refused:
        TypeAdapter(int).validate_python(secret)
    for text in (json.dumps([secret]), repr(secret.encode()), urlencode({"a": secret}), str(refused.value)):
        assert STARS in secrets.hide(text)
        assert secrets.occur_in(json.dumps(text, ensure_ascii=False).encode())


@pytest.mark.parametrize(
    ("exception", "failure"),
    [
        (
            "ValueError: invalid literal for int() with base 10: 'abc'",
            "ValueError: invalid literal for int() with base …: …",
        ),
        ("django.http.Http404: No order 7781.", "django.http.Http404: No order …."),
        ("OSError: Cannot reach https://a.example/x?y (ada@example.com)", "OSError: Cannot reach … (…)"),
        ("AttributeError: 'NoneType' object has no attribute 'id'",) * 2,
        ("Fail: We can't ship there, and won't.",) * 2,
    ],
)
def test_failures_that_differ_only_in_their_data_are_one(exception, failure):
    assert failure_of(exception) == failure
