"""Seeded pydantic models, and JSON values that come near to fitting them."""

import dataclasses
import re
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from ipaddress import IPv4Address
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, Union
from uuid import UUID

from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    AwareDatetime,
    BeforeValidator,
    ConfigDict,
    EmailStr,
    Field,
    HttpUrl,
    Json,
    OnErrorOmit,
    PlainValidator,
    RootModel,
    SecretStr,
    StringConstraints,
    WrapValidator,
    create_model,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import TypeAliasType, TypedDict


class Size(IntEnum):
    SMALL = 1
    LARGE = 2


class Color(Enum):
    RED = "red"
    BLUE = "blue"


class Loose(Enum):
    A = "a"

    @classmethod
    def _missing_(cls, value):
        return cls.A if value == "A" else None


class Pair(NamedTuple):
    x: int
    y: int = 0


def or_fallback(value, inner):
    try:
        return inner(value)
    except ValueError:
        return "fallback"


def not_seven(value):
    if value == 7:
        raise ValueError("Not seven.")
    return value


def split(value):
    return value.split(",") if isinstance(value, str) else value


def lower(value):
    return value.lower() if isinstance(value, str) else value


TEXTS = ["", "a", "A", " a ", "abc", "ABC", "a,b", "abcdefgh", "ü", 1]
NUMBERS = [0, 1, 2, 7, -1, 10, 1.0, 1.5, 1.25, 10**30, "2", " 2 ", "1.0", "1.5", "1.10", "1_0", "1e1", "inf", True]
DAYS = ["2027-01-31", "2027-01-31T00:00:00", "2027-01-31T09:30", "2027-01-31T09:30Z", "1999-01-01", 86400, "86400"]
STRAYS = [None, True, "x", 3, [], {}, [1], {"a": 1}]

SCALARS = [
    *((kind, NUMBERS) for kind in (int, float, Decimal, Size, Literal[1, 2], TypeAliasType("Count", int))),
    (Annotated[int, Field(ge=1, lt=10)], NUMBERS),
    (Annotated[int, Field(strict=True, multiple_of=2)], NUMBERS),
    (Annotated[float, Field(gt=0, le=float("inf"), multiple_of=0.5)], NUMBERS),
    (Annotated[Decimal, Field(ge=Decimal("1.1"), decimal_places=1)], NUMBERS),
    (Annotated[int, AfterValidator(abs), Field(gt=0)], NUMBERS),
    (bool, [True, False, "on", "no", "t", 0, 1, 1.0, 2]),
    *((kind, TEXTS) for kind in (str, bytes, Any, Loose, Literal["a", "abc"], TypeAliasType("Text", str))),
    (Annotated[str, Field(min_length=1, max_length=3)], TEXTS),
    (Annotated[str, Field(pattern="^[a-c]+$")], TEXTS),
    (Annotated[str, Field(pattern=re.compile("^[a-c]+$", re.IGNORECASE))], TEXTS),
    (Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=1)], TEXTS),
    (Annotated[str, AfterValidator(str.strip), Field(max_length=1)], TEXTS),
    (Annotated[SecretStr, Field(min_length=2)], TEXTS),
    (Annotated[Literal["a", "abc"], BeforeValidator(lower)], TEXTS),
    (Annotated[list[str], BeforeValidator(split)], [*TEXTS, ["a"]]),
    (Color, ["red", "blue", "RED"]),
    *((kind, DAYS) for kind in (date, datetime, AwareDatetime, Annotated[date, Field(gt=date(2000, 1, 1))])),
    (time, ["09:30", "9:30", 60]),
    (Annotated[timedelta, Field(le=timedelta(hours=2))], ["01:30:00", "PT3H", 60]),
    (EmailStr, ["ada@example.com", " Ada <ada@Example.com>", "ada"]),
    (HttpUrl, ["https://example.com", "ftp://example.com", "example.com"]),
    (IPv4Address, ["192.0.2.1", 1, "1.2"]),
    (UUID, ["123e4567-e89b-42d3-a456-426614174000", "123e4567e89b42d3a456426614174000", "1"]),
    (Json[list[int]], ["[1]", '["x"]', [1]]),
    (Pair, [[1], [1, 2], {"x": 1}, ["x"]]),
]
CONFIGS = [
    *([{}] * 4),
    {"extra": "forbid"},
    {"extra": "allow"},
    {"strict": True},
    {"validate_by_name": True, "alias_generator": to_camel},
    {"populate_by_name": True, "extra": "forbid"},
    {"validate_by_name": True, "validate_by_alias": False},
    {"str_strip_whitespace": True, "str_max_length": 3},
    {"str_to_lower": True, "coerce_numbers_to_str": True},
    {"allow_inf_nan": False, "use_enum_values": True, "loc_by_alias": False},
]


class Maker:
    """Each method gives a type, and a function that makes a value for it."""

    def __init__(self, chance):
        self.chance, self.count = chance, 0

    def form(self):
        return self.model(2) if self.chance.random() < 0.85 else self.kind(2)

    def kind(self, depth):
        chance = self.chance
        if not depth or chance.random() < 0.45:
            kind, values = chance.choice(SCALARS)
            return kind, lambda: chance.choice(STRAYS if chance.random() < 0.05 else values)
        make = chance.choice([self.model, self.model, self.many, self.many, self.union, self.tagged, self.validated])
        return make(depth - 1)

    def validated(self, depth):
        kind, value = self.kind(depth)
        validators = [
            AfterValidator(not_seven),
            BeforeValidator(lower),
            WrapValidator(or_fallback),
            PlainValidator(repr),
        ]
        return Annotated[kind, self.chance.choice(validators)], value

    def many(self, depth):
        chance, (kind, value) = self.chance, self.kind(depth)
        lengths = Field(**chance.choice([{}, {}, {"min_length": 1}, {"max_length": 1}]))
        if chance.random() < 0.25:
            key = chance.choice([str, int, Annotated[str, AfterValidator(str.lower)]])
            keys = ["a", "A", "1", "01"]
            return Annotated[dict[key, kind], lengths], lambda: {key: value() for key in chance.sample(keys, 2)}
        if chance.random() < 0.25:
            kind, values = chance.choice([each for each in SCALARS[:22] if each[0] is not Any])
            holder, value = chance.choice([set[kind], frozenset[kind]]), lambda: chance.choice(values)
        else:
            holder = chance.choice([list[kind], list[OnErrorOmit[kind]], Sequence[kind], tuple[kind, ...]])
        return Annotated[holder, lengths], lambda: [value() for _ in range(chance.randint(0, 2))]

    def union(self, depth):
        members = [self.kind(depth), self.chance.choice([self.kind(depth), (None, lambda: None)])]
        return Union[members[0][0], members[1][0]], lambda: self.chance.choice(members)[1]()  # noqa: UP007

    def tagged(self, depth):
        members = [self.model(depth, tag) for tag in ("cat", "dog")]
        union = members[0][0] | members[1][0]
        return Annotated[union, Field(discriminator="kind")], lambda: self.chance.choice(members)[1]()

    def model(self, depth, tag=None):
        chance, config = self.chance, ConfigDict(**self.chance.choice(CONFIGS))
        self.count += 1
        name, fields, values = f"Model{self.count}", {}, {}
        for field in chance.sample(["seat_count", "b", "c"], chance.randint(1, 2)):
            kind, values[field] = self.kind(depth)
            other = f"other_{field}"
            alias = chance.choice(
                [*[None] * 5, other, AliasChoices(other, AliasPath("in", field)), AliasPath(other, 0)]
            )
            is_optional = chance.random() < 0.4
            kind = SkipJsonSchema[kind] if is_optional and chance.random() < 0.1 else kind
            fields[field] = (
                Annotated[kind, Field(validation_alias=alias)] if alias else kind,
                None if is_optional else ...,
            )

        def value():
            made = {"kind": tag} if tag else {}
            for field in (field for field in values if chance.random() < 0.9):
                inner, has_alias = values[field](), "validation_alias" in repr(fields[field][0])
                others = [{f"other_{field}": inner}, {"in": {field: inner}}, {f"other_{field}": [inner]}]
                made |= chance.choice([{field: inner}] * 3 + [{to_camel(field): inner}] + others * 2 * has_alias)
            return made | ({"z": 1} if chance.random() < 0.15 else {})

        if tag:
            return create_model(name, __config__=config, kind=(Literal[tag], ...), **fields), value
        match chance.randrange(10):
            case 0:
                kinds = {key: kind if default is ... else NotRequired[kind] for key, (kind, default) in fields.items()}
                return TypedDict(name, kinds), value
            case 1:
                kinds = [(key, kind, *([] if default is ... else [None])) for key, (kind, default) in fields.items()]
                return dataclasses.make_dataclass(name, kinds, kw_only=True), value
            case 2:
                kind, value = self.kind(depth)
                return RootModel[kind], value
            case 3:
                rename = model_validator(mode="before")(classmethod(lambda _, data: renamed(data)))
                return create_model(name, __config__=config, __validators__={"rename": rename}, **fields), value
        return create_model(name, __config__=config, **fields), value


def renamed(data):
    return {"b" if key == "z" else key: value for key, value in data.items()} if isinstance(data, dict) else data
