"""Functions whose forms use every kind of field. Most return what they were given."""

from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Literal

from pydantic import BaseModel, ConfigDict, EmailStr, Field, SecretStr, field_validator

from passoff import Context, Fail, function
from tests.support.ledger import gate


class Size(Enum):
    SMALL = 1
    LARGE = 2


class Address(BaseModel):
    city: str
    floor: int = 1


class Item(BaseModel):
    sku: str
    count: int = Field(1, ge=1)


class Preferences(BaseModel):
    digest: bool = True


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"]
    good: bool


class Everything(BaseModel):
    name: str = "nobody"
    news: bool = True
    maybe: bool | None = None
    age: int | None = None
    seats: int = 2
    weight: float | None = None
    price: Decimal | None = Field(None, ge=0)
    email: EmailStr | None = None
    day: date | None = None
    at: datetime | None = None
    size: Size | None = None
    colors: list[Literal["red", "green", "blue"]] = ["red"]
    tags: list[str] = []
    numbers: set[int] = set()
    address: Address | None = None
    items: list[Item] = []
    preferences: Preferences = Preferences()
    point: tuple[int, str] | None = None
    stock: dict[str, int] = {}
    either: int | Literal["all"] | None = None
    pet: Cat | Dog | None = Field(None, discriminator="kind")
    dotted: str | None = Field(None, alias="a.b")
    child: "Everything | None" = None


class Order(BaseModel):
    name: str = Field(max_length=60, description="As it should appear on the label.")
    email: EmailStr
    pin: SecretStr = Field(title="Door code", min_length=4)
    seats: int = Field(2, ge=1, le=9)
    price: Decimal | None = None
    day: date | None = None
    plan: Literal["basic", "pro"] = "pro"
    colors: list[Literal["red", "green", "blue"]] = ["red"]
    tags: list[str] = []
    notes: str = Field("", max_length=2000)
    address: Address | None = None
    items: list[Item] = []
    news: bool = Field(True, title="Send me news")
    terms: Literal[True] = Field(title="I accept the terms")

    @field_validator("name")
    @classmethod
    def is_free(cls, name: str) -> str:
        if name == "taken":
            raise ValueError("This name is taken.")
        return name


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")

    age: int
    note: str | None


class Login(BaseModel):
    key: SecretStr
    password: str = Field(min_length=8)


class Both(BaseModel):
    of: "Both | Either | None" = None
    op: Literal["and"]


class Either(BaseModel):
    of: "Both | Either | None" = None
    op: Literal["or"]


class Staged(BaseModel):
    gate: str
    text: str = "Packing"
    fail: bool = False


@function(public=True)
def everything(form: Everything, ctx: Context) -> dict:
    return form.model_dump(mode="json")


@function(public=True)
def order(form: Order, ctx: Context) -> dict:
    """Tell us what to send, and where."""
    return form.model_dump(mode="json", exclude={"pin"})


@function(public=True)
def strict(form: Strict, ctx: Context) -> dict:
    return form.model_dump()


@function(public=True)
def login(form: Login, ctx: Context) -> list:
    return [form.key.get_secret_value(), form.password]


@function(public=True)
def anything(form: dict, ctx: Context) -> dict:
    return form


@function(public=True)
def search(form: Either, ctx: Context) -> dict:
    return form.model_dump(exclude_none=True)


@function(max_body=100)
def private(form: dict, ctx: Context) -> dict:
    return form


@function(public=True, steps=2)
def staged(form: Staged, ctx: Context) -> dict:
    ctx.step("Starting", int)
    ctx.publish(early=form.text)
    ctx.step(form.text, gate, form.gate)
    if form.fail:
        raise Fail(form.text)
    return {form.text: [form.text], "big": 2**70}
