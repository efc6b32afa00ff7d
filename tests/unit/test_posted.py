from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from typing import Literal

import pytest
from pydantic import AliasPath, BaseModel, Field, Json, RootModel, SecretBytes, SecretStr, computed_field

from passoff.model.posted import as_posted


@dataclass
class Login:
    password: SecretStr


class Color(Enum):
    RED = "red"


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Everything(BaseModel, extra="forbid"):
    key: SecretBytes
    logins: list[Login]
    pins: set[SecretStr]
    by_color: dict[Color, SecretStr]
    city: str = Field(validation_alias=AliasPath("address", "lines", 1))
    pet: Cat | Dog = Field(discriminator="kind")
    wait: timedelta = Field(serialization_alias="shown")
    text: Json[list[int]]

    @computed_field
    def derived(self) -> int:
        return 1


EVERYTHING = {
    "key": "k",
    "logins": [{"password": "p"}],
    "pins": ["1", "2"],
    "by_color": {"red": "r"},
    "address": {"lines": ["", "Oslo"]},
    "pet": Dog(),
    "wait": 90,
    "text": "[1]",
}


@pytest.mark.parametrize("form", [Everything.model_validate(EVERYTHING), RootModel[list[SecretStr]](["a"])])
def test_a_model_is_posted_as_what_makes_it_again(form):
    assert type(form).model_validate(as_posted(form)) == form


def test_a_secret_in_a_dict_is_posted_as_its_value():
    assert as_posted({"rows": [{"password": SecretStr("p")}]}) == {"rows": [{"password": "p"}]}
