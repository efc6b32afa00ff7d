import copy
import enum
import functools
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from collections import Counter, OrderedDict, deque, namedtuple
from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, HttpUrl, PrivateAttr, SecretStr, create_model

from passoff import Upload
from passoff.runtime import inputs
from passoff.runtime.inputs import Inputs, digests, masking

Point = namedtuple("Point", "x y")
Color = enum.Enum("Color", "RED BLUE")


class Order(BaseModel):
    item: str
    tags: list[str] = Field(default_factory=list)
    _calls: int = PrivateAttr(0)

    @functools.cached_property
    def loud(self):
        return self.item.upper()


@dataclass(frozen=True)
class Box:
    size: int
    items: list = field(default_factory=list)
    note: str = field(default="", compare=False)

    def ship(self, to=None):
        pass


def use(value, other=None, *more, **named):
    pass


def call(fn, *args, **kwargs):
    return fn, args, kwargs


def replay(first, second):
    return Inputs().differing(json.loads(json.dumps(Inputs().snapshot(*first).digests)), *second)


def differs(one, two):
    return replay(call(use, one), call(use, two)) is not None


def run(fn, *args, **kwargs):
    snapshot = Inputs().snapshot(fn, args, kwargs)
    fn(*args, **kwargs)
    return snapshot.changed()


def closing_over(user):
    return call(lambda: user)


def rows(count):
    return [{"id": n, "name": f"user {n}"} for n in range(count)]


def upload(number):
    return Upload("a.csv", "text/csv", 3, f'[{number},"a.csv"]', lambda: None)


@pytest.fixture
def visits(monkeypatch):
    seen, read = [0], digests._Walk.read

    def counted(walk, value):
        seen[0] += 1
        return read(walk, value)

    monkeypatch.setattr(digests._Walk, "read", counted)
    return seen


@pytest.fixture
def environment(monkeypatch):
    def start_with(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        masking._environment.cache_clear()

    yield start_with
    masking._environment.cache_clear()


@pytest.mark.parametrize(
    ("one", "two"),
    [
        (1, 2),
        (1, "1"),
        (1, True),
        (None, ""),
        (0.1, 0.2),
        (b"a", "a"),
        ("\ud800", "\ud801"),
        (["a,b"], ["a", "b"]),
        ([1, 2], [2, 1]),
        ({1}, {2}),
        (deque([1]), deque([2])),
        (Counter("aab"), Counter("abb")),
        (Decimal("1.5"), Decimal("1.6")),
        (date(2020, 1, 1), date(2020, 1, 2)),
        (datetime(2020, 1, 1), datetime(2020, 1, 1, tzinfo=UTC)),
        (UUID(int=1), UUID(int=2)),
        (Color.RED, Color.BLUE),
        (HttpUrl("https://a.example"), HttpUrl("https://b.example")),
        (Point(1, 2), Point(2, 1)),
        (Order(item="a"), Order(item="a", tags=["x"])),
        (Box(1), Box(2)),
        (upload(0), upload(1)),
        ({"token": "page-1"}, {"token": "page-2"}),
        ({"reset_password": True}, {"reset_password": False}),
        ("/tmp/d/a.txt", "/tmp/d/b.txt"),
        ("https://a.example/tmp/1", "https://a.example/tmp/2"),
        ("postgres://me:pw@one/db", "postgres://me:pw@two/db"),
    ],
)
def test_a_different_argument_is_caught(one, two):
    assert differs(one, two)
    assert not differs(one, copy.deepcopy(one))


@pytest.mark.parametrize(
    ("one", "two"),
    [
        (1, 1.0),
        (float("nan"), float("nan")),
        (Decimal("1.50"), Decimal("1.5")),
        ([1, 2], (1, 2)),
        ({"a": 1, "b": 2}, OrderedDict(b=2, a=1)),
        (datetime(2020, 1, 1, 0, tzinfo=UTC), datetime(2020, 1, 1, 1, tzinfo=timezone(timedelta(hours=1)))),
        (Color.RED, enum.Enum("Color", "GREEN RED").RED),
        (SecretStr("old"), SecretStr("new")),
        ([1, Path("a"), print], [1, Path("b"), len]),
        ({"Authorization": "a", "X-Api-Key": "a"}, {"Authorization": "b", "X-Api-Key": "b"}),
        ("postgres://me:old@host/db", "postgres://me:newer@host/db"),
        ("/tmp/job-1/a", "/var/folders/ab/cd/T/job-2/a"),
        ("/data/tmpab_12xyz.csv", "/data/tmp00000000.csv"),
        (Box(1, note="a"), Box(1, note="b")),
    ],
)
def test_a_harmless_twin_passes(one, two):
    assert not differs(one, two)


def test_clients_and_temporary_folders_do_not_count():
    def attempt():
        with httpx.Client(verify=False) as client, tempfile.TemporaryDirectory(prefix="job-") as d:
            files = [f"{d}/{n}.txt" for n in range(600)]
            return call(use, client, d, f"sqlite:///{d}/x.db", {"via": client}, files, "\n".join(files * 5))

    assert replay(attempt(), attempt()) is None


def test_a_secret_from_the_environment_may_be_rotated(environment):
    environment(MAIL_API_KEY="old-secret", REGION="europe-west", TMPDIR="/scratch")
    recorded = Inputs().snapshot(*call(use, "Bearer old-secret", "/scratch/a/x", "europe-west")).digests
    environment(MAIL_API_KEY="a-longer-secret", REGION="europe-east")
    assert Inputs().differing(recorded, *call(use, "Bearer a-longer-secret", "/scratch/b/x", "europe-west")) is None
    assert Inputs().differing(recorded, *call(use, "Bearer a-longer-secret", "/scratch/b/x", "europe-east"))


def test_an_argument_with_a_secrets_name_does_not_count():
    assert replay(call(lambda password: 0, "a"), call(lambda password: 0, "b")) is None
    assert replay(call(lambda password: 0, "a"), call(lambda pw: 0, "a")) is None
    assert replay(call(use, 1, api_key="a"), call(use, 1, api_key="b")) is None
    assert replay(call(use, 1, token="a"), call(use, 1, token="b")) == "the argument `token`"


def test_the_phrase_names_the_input():
    assert replay(call(use, 1, 2), call(use, 1, 3)) == "the argument `other`"
    assert replay(call(print, 1, 2), call(print, 1, 3)) == "argument 2"
    assert replay(call(Box(1).ship, "a"), call(Box(1).ship, "b")) == "the argument `to`"
    assert replay(call(Box(1).ship), call(Box(2).ship)) == "the object that the method belongs to"
    assert replay(call(use, *range(40)), call(use, *range(39), 0)) == "an argument after the 16th"
    assert len(Inputs().snapshot(*call(use, *range(40), **{f"k{n}": n for n in range(40)})).digests) == 18


def test_only_the_number_of_plain_arguments_counts():
    assert replay(call(use, 1), call(use, 1, 2)) == replay(call(use, 1, 2), call(use, 1)) == "the argument `other`"
    assert replay(call(use, 1), call(lambda renamed, client: 0, 1, client=object())) is None


def test_partials_and_decorators_are_unwrapped():
    def decorated(fn, tries):
        return functools.wraps(fn)(lambda *args: tries and fn(*args))

    assert replay(call(functools.partial(use, 1), 2), call(use, 1, 2)) is None
    assert replay(call(functools.partial(use, to=1)), call(functools.partial(use, to=2))) == "the argument `to`"
    one, two = closing_over("ann")[0], closing_over("bob")[0]
    assert replay(call(decorated(one, 1)), call(decorated(one, 2))) is None
    assert replay(call(decorated(one, 1)), call(functools.cache(two))) == "the variable `user`"


def test_a_closure_counts_by_its_immutable_values():
    assert replay(closing_over(("ann", Box(1))), closing_over(("ann", Box(2)))) == "the variable `user`"
    assert replay(call(lambda n=1: n), call(lambda n=2: n)) == "the variable `n`"
    assert replay(call(lambda n=1: n, 5), call(lambda n=2: n, 5)) is None
    assert replay(closing_over([1]), closing_over([2])) is None
    assert replay(closing_over(Box(1)), closing_over(Box(1, [2]))) is None
    assert replay(closing_over("ann"), call(lambda n=1: n)) is None
    assert Inputs().snapshot(*call(use)).digests == {}


def test_a_deploy_may_rename_a_model_and_add_fields_with_defaults():
    options = create_model("Options", fast=(bool, False))
    newer = create_model(
        "Purchase",
        item=str,
        price=(float, 0),
        sizes=(dict, {"s": [1]}),
        notes=(dict, Field(default_factory=dict)),
        options=(options, Field(default_factory=options)),
    )
    assert not differs(Order(item="a"), newer(item="a", price=0.0))
    assert differs(Order(item="a"), newer(item="a", sizes={"s": [2]}))
    assert differs(Order(item="a"), newer(item="a", options=options(fast=True)))
    assert not differs(Box(1), make_dataclass("Crate", ["size", ("lid", bool, True)], slots=True)(1))


def test_a_change_in_place_is_caught():
    assert run(lambda found: found.append(1), []) == "the argument `found`"
    assert run(lambda box: box.items.append(1), box=Box(1)) == "the argument `box`"
    assert run(lambda pair: setattr(pair[0], "item", "b"), (Order(item="a"),)) == "the argument `pair`"
    assert run(lambda order: (order.loud, setattr(order, "_calls", 1)), Order(item="a")) is None
    calls = []
    assert run(calls.append, 1) is None
    assert run(lambda: calls.append(2)) is None


def test_only_the_steps_own_rebinding_is_a_change():
    total = 0

    def add():
        nonlocal total
        total += 1

    assert run(add) == "the variable `total`"
    snapshot = Inputs().snapshot(*call(lambda: total))
    total = 5
    assert snapshot.changed() is None


def test_unknown_objects_are_never_touched():
    def refuse(*_):
        raise AssertionError

    hooks = dict.fromkeys(["__iter__", "__len__", "__getitem__", "__eq__", "__repr__", "items"], refuse)
    lazy = type("Lazy", (), {**hooks, "__getattr__": refuse, "__class__": property(refuse)})()
    numbers = (n for n in range(3))
    values = [lazy, numbers, Box(lazy), type("Rows", (list,), hooks)([1]), type("Row", (dict,), hooks)(a=1)]
    assert Inputs().snapshot(lazy, (lazy, values), {}).changed() is None
    assert next(numbers) == 0


def test_cycles_and_deep_values_are_safe():
    def ring(n):
        value = [n]
        value += [value, {"up": value}]
        return value

    assert differs(ring(1), ring(2))
    assert not differs(ring(1), ring(1))
    deep = functools.reduce(lambda inner, _: [inner], range(5000), [])
    assert not differs(deep, deep)


def test_a_django_row_counts_by_its_key():
    # In a process of its own, because Django is set up once for good.
    script = """
import django
from django.conf import settings
from django.db import connection, models
from passoff.runtime.inputs import Inputs

settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}})
django.setup()

class User(models.Model):
    name = models.TextField()
    class Meta:
        app_label = "shop"

with connection.schema_editor() as editor:
    editor.create_model(User)
user = User()
saving = Inputs().snapshot(user.save, (), {})
user.save()
assert saving.changed()
deleting = Inputs().snapshot(print, ([user], User.objects.all()), {})
user.delete()
assert not deleting.changed()
assert not Inputs().differing(deleting.digests, print, ([User(pk=1, name="new")],), {})
assert Inputs().differing(deleting.digests, print, ([User(pk=2)],), {})
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_sql_rows_count_and_cost_no_query():
    import sqlalchemy as sa
    from sqlalchemy import orm

    class User(orm.declarative_base()):
        __tablename__ = "users"
        id = sa.Column(sa.Integer, primary_key=True)
        name = sa.Column(sa.Text)

    engine = sa.create_engine("sqlite://")
    User.metadata.create_all(engine)
    with orm.Session(engine) as session:
        ann = User(id=1, name="ann")
        assert run(lambda user: (session.add(user), session.commit()), ann) is None
        assert not differs(ann, User(id=1, name="other"))
        assert replay(closing_over(ann), closing_over(User(id=2)))
        assert not session.in_transaction()
        assert replay(*map(closing_over, session.execute(sa.text("select 1 union select 2"))))
    engine.dispose()
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    assert replay(*map(closing_over, db.execute("select 1 union select 2")))
    db.close()


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_arrays_and_frames_are_data(visits):
    import numpy as np
    import pandas as pd

    def frame():
        return pd.DataFrame({"a": [1.0, None], "b": ["x", None], "at": pd.to_datetime(["2020-01-01", None], utc=True)})

    assert not differs(np.int64(1), 1)
    assert differs(np.float32(1), np.float32(2))
    assert differs(np.zeros((2, 3)), np.zeros((3, 2)))
    assert not differs(np.eye(3), np.asfortranarray(np.eye(3)))
    assert not differs(frame(), frame())
    assert differs(frame(), frame().rename(columns={"a": "c"}))
    assert differs(frame()["a"], frame()["a"] + 1)
    assert run(lambda df: df.dropna(inplace=True), frame())
    assert run(lambda df: df.dropna().describe(), frame()) is None
    visits[0] = 0
    digests.look([np.broadcast_to(1, (10**5, 10**5)), pd.DataFrame(np.zeros((5000, 50)))], digests.SAMPLE, False, {})
    assert visits[0] < 1500


def test_one_changed_row_among_many_is_caught_and_later_steps_are_cheap(visits):
    table, attempt = rows(20_000), Inputs()
    first = attempt.snapshot(*call(use, table))
    visits[0] = 0
    later = [attempt.snapshot(*call(use, table)) for _ in range(199)]
    assert visits[0] < 199 * 1000
    table[12_345]["name"] = "other"
    assert first.changed()
    assert Inputs().differing(first.digests, *call(use, table))
    assert later[0].changed() is None
    table[-1]["name"] = "other"
    assert later[0].changed()


def test_a_replay_spends_the_first_use():
    table, attempt = rows(600), Inputs()
    recorded = Inputs().snapshot(*call(use, table)).digests
    assert attempt.differing(recorded, *call(use, table)) is None
    assert attempt.snapshot(*call(use, table)).digests["0"] == recorded["0"][: digests.LENGTH]


def test_an_attempt_has_an_allowance(visits, monkeypatch):
    monkeypatch.setattr(inputs, "_ALLOWANCE", 20_000)
    attempt = Inputs()
    for _ in range(20):
        attempt.snapshot(*call(use, list(range(5000)))).changed()
    assert visits[0] < 20_000 + 20 * 2 * 600


def test_a_growing_list_is_read_in_full_once(visits):
    attempt, found = Inputs(), []
    for _ in range(30):
        found += range(1000)
        attempt.snapshot(*call(use, found))
    assert visits[0] < 1000 + 30 * 600


@pytest.mark.parametrize(
    "value",
    [[[[0] * 1000] * 1000] * 1000, functools.reduce(lambda a, _: {"l": a, "r": a}, range(35), 0), ["x" * 10**6] * 999],
    ids=["cube", "shared", "texts"],
)
def test_a_sample_is_bounded_whatever_the_shape(value, visits):
    digests.look(value, digests.SAMPLE, False, {})
    assert visits[0] < 3000


def test_long_text_is_read_in_full_and_longer_text_by_its_ends():
    assert differs("a" * 100_000 + "b" + "a" * 77_777, "a" * 177_778)
    huge = bytes(17_000_000)
    assert differs(huge + b"a", huge + b"b")


def test_the_order_of_a_large_dict_does_not_count():
    for size in (300, 3000):
        table = {f"k{n}": [n, n] for n in range(size)}
        assert not differs(table, dict(reversed(table.items())))
        assert differs(table, {**table, "k77": [0, 0]})


def test_digests_are_the_same_in_every_process():
    script = """
from passoff.runtime.inputs import Inputs
words = {f"w{n}" for n in range(400)}
print(Inputs().snapshot(print, ("a", {"x", 1.5, None}, {w: (w, {w, 1}) for w in words}), {}).digests)
"""
    children = [
        subprocess.Popen(
            [sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed}, stdout=subprocess.PIPE
        )
        for seed in "12"
    ]
    # Records outlive a release, so these may never change.
    pinned = "{'0': 'dfb6b1c52d', '1': '63445b5198', '2': '55c8d3515a79c4ddf474'}"
    assert {child.communicate()[0].decode().strip() for child in children} == {pinned}


_WORDS = st.text("ab,:'[]{}1", max_size=3)
_SETS = st.frozensets(_WORDS, min_size=1)  # An empty one is spelled as an empty dict is.
_VALUES = st.recursive(
    st.none() | st.integers(-2, 2) | _WORDS | st.binary(max_size=1),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner, max_size=3) | _SETS,
    max_leaves=5,
)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(_VALUES, _VALUES)
def test_small_values_differ_exactly_when_they_are_unequal(one, two):
    assert differs(one, two) == (one != two)
    assert not differs(one, copy.deepcopy(one))
