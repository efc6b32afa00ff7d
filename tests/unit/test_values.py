"""Values come back as they were, or the cause is named."""

import dataclasses
import enum
import ipaddress
import math
import subprocess
import sys
import threading
from collections import Counter, OrderedDict, defaultdict, deque
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, PrivateAttr, RootModel, SecretStr

from passoff import function
from passoff.errors import Misuse
from passoff.runtime import values
from passoff.testing import run

PARIS = ZoneInfo("Europe/Paris")
TWICE = datetime(2026, 10, 25, 2, 30, tzinfo=PARIS, fold=1)


class Colour(enum.Enum):
    RED = 1


class Size(enum.StrEnum):
    BIG = "big"


class Point(NamedTuple):
    x: Any
    y: Any


class Meeting(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow")
    at: datetime = Field(alias="startsAt")
    score: float = 0.0
    link: HttpUrl | None = None
    _note: str = PrivateAttr()


class Times(RootModel[list[datetime]]): ...


@dataclasses.dataclass(frozen=True, slots=True)
class Slot:
    at: datetime
    more: Any = None


class Text(str): ...


class Moment(datetime): ...


def shape(hint):
    return values.shape_of(hint, __name__)


def stored(value, hint=Any):
    return values.round_trip("It", shape(hint), value)[0]


def both_ways(value, hint=Any):
    raw, first = values.round_trip("It", shape(hint), value)
    assert not raw.startswith(b"@")
    return first, values.restore("It", shape(hint), raw.decode())


def exactly(value):
    if isinstance(value, dict):
        return type(value), [(exactly(key), exactly(part)) for key, part in value.items()]
    if isinstance(value, set | frozenset):
        return type(value), sorted(repr(exactly(part)) for part in value)
    if isinstance(value, list | tuple):
        return type(value), [exactly(part) for part in value]
    return type(value), repr(value)


@pytest.mark.parametrize(
    ("value", "hint"),
    [
        (TWICE, datetime),
        (TWICE.replace(tzinfo=None), datetime),
        (TWICE.replace(tzinfo=timezone(timedelta(hours=1), "CET")), datetime),
        (time(9, tzinfo=PARIS), time),
        ({"a": [(TWICE, 1)]}, dict[str, list[tuple[datetime, int]]]),
        ({TWICE: 1}, dict[datetime, int]),
        ({TWICE}, set[datetime]),
        ([Meeting(startsAt=TWICE, other=(1, 2))], list[Meeting]),
        (Meeting(startsAt=TWICE, score=math.nan, link="https://example.test"), Meeting),
        (Times([TWICE]), Times),
        (Slot(TWICE, {1: b"\x00"}), Slot),
        (Point(TWICE, Colour.RED), Point),
        ({1: "a", "1": "b", None: 1, (1, 2): 2}, dict),
        ({"$tuple": [1], "b": (1,)}, dict[str, Any]),
        ([math.nan, math.inf, -0.0], list[float]),
        (1, float),
        (None, str),
        ({"at": 1}, Meeting),
        ([bytearray(b"a")], list[bytes]),
        ("caf\udce9", str),
        (Path("caf\udce9"), Path),
        (Size.BIG, str),
        (Counter("aab"), dict[str, int]),
        (OrderedDict(b=1, a=2), dict),
        (defaultdict(list, a=[1]), dict),
        (deque([1], maxlen=3), deque[int]),
        (ipaddress.ip_address("192.0.2.1"), ipaddress.IPv4Address),
        (np.int64(3), int),
        ([np.float64(0.5), np.float32(0.1), np.True_, np.str_("a"), np.str_("")], list),
        (np.arange(6, dtype="int16").reshape(2, 3).T, np.ndarray),
        (np.zeros((0, 2)), np.ndarray),
        (pd.DataFrame({"at": [TWICE, None], "n": [1, None]}).to_dict("records"), list[dict]),
        (pd.Timestamp("2026-01-01 00:00:00.000000001"), datetime),
    ],
)
def test_a_value_comes_back_exactly_annotated_or_not(value, hint):
    assert [exactly(copy) for each in (hint, Any) for copy in both_ways(value, each)] == [exactly(value)] * 4


KEYS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(st.sampled_from('a$@~\n"é\udc80'), max_size=3),
    st.binary(max_size=3),
    st.datetimes(timezones=st.sampled_from([None, PARIS])),
    st.dates(),
    st.timedeltas(),
    st.uuids(),
    st.sampled_from([Colour.RED, Size.BIG, Decimal("1.10"), Path("/a"), np.int8(1)]),
)
VALUES = st.recursive(
    KEYS | st.sets(KEYS, max_size=3) | st.frozensets(KEYS, max_size=3),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.tuples(inner, inner),
        st.builds(Point, inner, inner),
        st.dictionaries(KEYS, inner, max_size=3),
    ),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(VALUES)
def test_nested_values_come_back_type_exactly(value):
    for whole, hint in ((value, Any), ([value], list[Any]), (value, str)):
        assert [exactly(copy) for copy in both_ways(whole, hint)] == [exactly(whole)] * 2


def test_a_private_attribute_comes_back():
    meeting = Meeting(startsAt=TWICE)
    meeting._note = "late"
    assert [copy._note for hint in (Meeting, Any) for copy in both_ways(meeting, hint)] == ["late"] * 4


@pytest.mark.parametrize(
    ("value", "hint", "raw"),
    [
        ({"$ref": [1, 2.5, None]}, Any, b'{"$ref":[1,2.5,null]}'),
        ([Text("a"), defaultdict(lambda: 0, a=1)], Any, b'["a",{"a":1}]'),
        ([Text("a")], list[str], b'["a"]'),
        ({1: (date(2026, 1, 1), b"\xff")}, dict[int, tuple[date, bytes]], b'{"1":["2026-01-01","_w=="]}'),
        (Slot(datetime(2026, 1, 1, tzinfo=UTC)), Slot, b'{"at":"2026-01-01T00:00:00Z","more":null}'),
        ({2, 10}, set[int], b"[2,10]"),
    ],
)
def test_what_json_carries_is_stored_as_plain_json(value, hint, raw):
    assert stored(value, hint) == raw
    assert values.restore("It", shape(hint), raw) == value


def test_a_subclass_or_a_local_class_keeps_its_zone_under_an_annotation():
    @dataclasses.dataclass
    class Local:
        at: datetime
        lock: Any = dataclasses.field(default=None, compare=False)

    for copy in both_ways(Local(Moment(2026, 7, 1, tzinfo=PARIS)), Local):
        assert copy.at.tzinfo is PARIS


def test_a_changed_annotation_converts_a_record():
    assert values.restore("It", shape(Slot), stored({"at": TWICE})) == Slot(TWICE)
    assert values.restore("It", shape(Slot), stored({"at": TWICE}, dict[str, datetime])).at.tzinfo is PARIS
    assert values.restore("It", shape(str), stored(TWICE, datetime)) == "2026-10-25T02:30:00+01:00"
    with pytest.raises(Misuse, match="no longer fits"):
        values.restore("It", shape(int), stored(TWICE, datetime))


@pytest.mark.parametrize("hint", [Any, dict[str, Any], dict[str, set[str]]])
def test_a_set_gives_the_same_bytes_in_any_order(hint):
    words = [f"word {n}" for n in range(20)]
    roomy = {*words, *range(1000)}
    roomy -= set(range(1000))
    assert stored({"a": set(words)}, hint) == stored({"a": roomy}, hint)


def test_a_record_never_imports_the_class_that_it_names():
    with pytest.raises(Misuse, match=r"this\.Colour, which is not loaded"):
        values.restore("It", shape(Any), stored(Colour.RED).replace(__name__.encode(), b"this"))
    assert values.restore("It", shape(Any), stored(Size.BIG).replace(__name__.encode(), b"this")) == "big"
    assert "this" not in sys.modules


def looped():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("value", "hint", "words"),
    [
        (
            {"rows": [1, pd.DataFrame()]},
            dict,
            "holds a pandas DataFrame at ['rows'][1]",
        ),
        (pd.DataFrame({"a": [1]}), pd.DataFrame, "It is a pandas DataFrame"),
        (Slot(TWICE, [threading.Lock()]), Slot, "a lock at .more[0]"),
        ({"ada@example.test": SecretStr("hush")}, dict[str, SecretStr], "a pydantic SecretStr at […]"),
        ((n for n in [1]), Any, "a generator, which cannot be stored. Make a list"),
        (enum.Enum("Local", "A").A, Any, "Define its class at the top level"),
        (np.array([{}]), Any, "a numpy ndarray"),
        (looped(), Any, "holds itself"),
        (np.zeros(200_000), Any, "the limit is 1,048,576"),
    ],
)
def test_a_refusal_names_the_cause_and_the_place(value, hint, words):
    with pytest.raises(Misuse) as caught:
        stored(value, hint)
    assert words in str(caught.value)


def test_numpy_is_shown_as_json():
    value = {"n": np.int64(1), np.int64(2): np.eye(1), "day": np.datetime64("2026-01-01")}
    assert values.as_json("It", value, 100) == b'{"n":1,"2":[[1.0]],"day":"2026-01-01"}'


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({"x": math.nan}, "NaN at ['x']"),
        ([np.array([1, np.inf])], "an infinite number at [0][1]"),
        (Slot(TWICE, pd.DataFrame()), "a pandas DataFrame at .more"),
        ([b"\xff"], "binary data at [0]"),
        (["\udc80"], "lone surrogate at [0]"),
        ([{object(): 1}], "a key of type object at [0]"),
        ([pd.NaT], "a pandas NaTType at [0]"),
        (looped(), "holds itself"),
    ],
)
def test_what_cannot_be_shown_is_named(value, words):
    with pytest.raises(Misuse, match="cannot be stored as JSON") as caught:
        values.as_json("It", value, 100)
    assert words in str(caught.value)


def next_day(at: datetime) -> dict:
    return {1: at + timedelta(days=1)}


def test_steps_and_maps_give_the_same_values_on_replay():
    seen = []

    @function
    def handler(form, ctx):
        seen.append(exactly(ctx.step("Load", lambda: {1: (TWICE, np.int64(2), math.nan)})))
        return ctx.map("Shift", next_day, [TWICE])[0][1].tzinfo.key

    assert run(handler, crash_after="Load").result == "Europe/Paris"
    assert seen == [exactly({1: (TWICE, np.int64(2), math.nan)})] * 2


def test_a_step_that_returns_a_data_frame_fails_with_the_cause(caplog):
    @function
    def handler(form, ctx):
        ctx.step("Load", lambda: {"rows": pd.DataFrame()})

    assert run(handler).status == "failed"
    assert "the step 'Load' holds a pandas DataFrame at ['rows'], which cannot be stored. Use df" in caplog.text


def test_no_library_is_imported_for_other_values():
    code = (
        "import sys; from passoff.runtime import failures, values;"
        "values.round_trip('It', values.shape_of(dict, ''), {1: (2,)});"
        "failures.rebuild(failures.describe(OSError(1, 'a', b'b')));"
        "assert not {'numpy', 'pandas', 'requests', 'httpx'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
