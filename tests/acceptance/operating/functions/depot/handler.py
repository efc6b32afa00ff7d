"""Models with the same names as those of other functions."""

from pydantic import BaseModel

from passoff import Fail, function


class Item(BaseModel):
    weight: float


class Größe(BaseModel):
    default: Item


class Parcel(BaseModel):
    items: list[Item] = []
    size: Größe | None = None


@function
def ship(form: Parcel, ctx):
    ctx.log.info("Printing the label")
    ctx.save("label.txt", "Fragile")
    raise Fail("The van has left.")
