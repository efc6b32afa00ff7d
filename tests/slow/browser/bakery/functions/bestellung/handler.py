"""One order form, in German and in Arabic."""

from datetime import date
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, EmailStr, Field, field_validator

from passoff import function
from tests.slow.containers.pictures import png
from tests.support.ledger import gate


class Posten(BaseModel):
    sorte: Literal["Brezel", "Stollen"]


class Bestellung(BaseModel):
    kunde: str
    adresse: EmailStr = Field(title="E-Mail-Adresse")
    menge: int = Field(ge=1)
    preis: Decimal = Field(Decimal("2.5"), description="In Euro.")
    tag: date | None = None
    wünsche: list[str] = Field([], title="Wünsche")
    posten: list[Posten] = Field([], max_length=4)

    @field_validator("kunde")
    @classmethod
    def is_known(cls, name):
        if name == "Mülller":
            raise ValueError("Diesen Kunden kennen wir nicht.")
        return name


class Talab(BaseModel):
    kunde: str = Field(title="الاسم")
    adresse: EmailStr = Field(title="البريد الإلكتروني")
    menge: int = Field(ge=1, title="الكمية")
    preis: Decimal = Field(Decimal("2.5"), title="السعر")
    tage: list[date] = Field([], title="أيام التسليم")
    eilig: bool = Field(False, title="طلب عاجل")


def bake(form, ctx, steps, names):
    ctx.step(steps[0], int)
    ctx.step(steps[1], gate, form.kunde)
    values = [
        float(form.menge * form.preis),
        ctx.save("torte.png", png(240, 120)),
        ctx.save("rechnung.csv", "x" * 1500),
        "https://example.com/4711",
        [{names[5]: n, names[6]: n % 2 == 0} for n in range(1, 1202)],
    ]
    return dict(zip(names, values, strict=False))


@function(public=True, language="de", steps=2)
def bestellung(form: Bestellung, ctx):
    """Wir backen für Sie."""
    return bake(
        form, ctx, ["Kneten", "Backen"], ["summe", "bild", "rechnung", "lieferung", "bleche", "nummer", "fertig"]
    )


@function(public=True, language="ar", title="طلب جديد", steps=2)
def talab(form: Talab, ctx):
    """نخبز من أجلك."""
    return bake(form, ctx, ["العجن", "الخبز"], ["المجموع", "صورة", "فاتورة", "التوصيل", "الصواني", "رقم", "جاهز"])
