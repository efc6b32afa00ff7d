"""Models with aliases and validators, and forms that are no model. Each function returns what it was given."""

import re
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, SecretStr, field_validator, model_validator
from pydantic.alias_generators import to_camel

from passoff import Upload, function


def split(value):
    return value.split(",") if isinstance(value, str) else value


class Booking(BaseModel, alias_generator=to_camel, populate_by_name=True):
    seat_count: int = 1
    wants_news: bool = False


class Call(BaseModel):
    phone: str = Field("", validation_alias=AliasChoices("phone", "tel"))
    old_password: str = Field("", alias="old")
    passwort: str = ""
    api_key: str = ""
    age: int = 0


class Own(BaseModel):
    tags: Annotated[list[str], BeforeValidator(split), Field(max_length=3)] = []
    lowered: Annotated[list[str], BeforeValidator(lambda words: [word.lower() for word in words])] = []
    day: Annotated[date, BeforeValidator(lambda text: datetime.strptime(text, "%d.%m.%Y").date())] | None = None
    zip: Annotated[int, Field(lt=100_000), BeforeValidator(lambda text: text.replace(" ", ""))] = 0
    size: Annotated[Literal["s", "m"], BeforeValidator(str.lower)] = "s"
    cents: Annotated[int, BeforeValidator(lambda given: int(Decimal(given) * 100))] = 0
    least: Annotated[int, BeforeValidator(lambda number: max(number, 1))] = 1
    late: Annotated[list[str], BeforeValidator(lambda words: sorted(map(str.lower, words)))] = []
    code: str = Field("", pattern=re.compile("^[a-z]*$", re.IGNORECASE))


class Whole(BaseModel):
    name: str
    price: float = 0
    count: int = 0
    gift: bool = False

    @model_validator(mode="before")
    @classmethod
    def join(cls, data):
        return {"name": f"{data['first']} {data['last']}", **data} if "first" in data else data


class Bestellung(BaseModel):
    menge: int = 0
    preis: Decimal | None = None
    gewicht: float = 2.5
    tag: date | None = None
    nummern: list[int] = []
    kunde: str = ""
    pin: SecretStr | None = None
    beleg: Upload | None = None

    @field_validator("kunde")
    @classmethod
    def is_known(cls, name):
        if name == "<Niemand>":
            raise ValueError("Diesen Kunden gibt es nicht.")
        return name


class Paid(BaseModel):
    type: Literal["paid"]
    paid: dict[str, int] = {}
    cents: int


class Refunded(BaseModel):
    type: Literal["refunded"]


class Sheet(BaseModel):
    file: Upload | None = None
    text: str = ""
    lines: list[str] = []


def echo(name, model, **options):
    def handler(form: model):
        return form

    handler.__name__ = handler.__qualname__ = name
    return function(public=True, **options)(handler)


booking = echo("booking", Booking)
call = echo("call", Call)
own = echo("own", Own)
whole = echo("whole", Whole)
ganz = echo("ganz", Whole, language="de")
bestellung = echo("bestellung", Bestellung, language="de")
batch = echo("batch", list[Booking])
event = echo("event", Annotated[Paid | Refunded, Field(discriminator="type")])
count = echo("count", int)


@function(public=True)
def sheet(form: Sheet):
    if not form.file:
        return {"text": form.text, "lines": form.lines}
    with form.file.text() as text:
        return text.read()


@function(public=True, raw=True)
def kept(form: Call, ctx):
    ctx.sleep("Replaying", 0.01)
    return [ctx.request.body.hex(), ctx.request.headers["X-Signature"], sorted(ctx.request.headers)]


@function(public=True)
def not_kept(form: dict, ctx):
    return ctx.request.body


@function(public=True)
def saving(form: dict, ctx):
    ctx.save("internal.txt", "Not for the visitor.")
    rows = [{"n": n, "half": n / 2} for n in range(form.get("rows", 0))]
    return {"files": [ctx.save(name, text) for name, text in form.get("files", {}).items()], "rows": rows} | form.get(
        "more", {}
    )
