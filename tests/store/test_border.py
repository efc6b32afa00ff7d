"""Python and Lua agree: on each operation's parameters, on the job's record, on names and on times."""

import importlib
import inspect
import random
import re
from datetime import UTC, datetime, timedelta

import pytest
from rq.utils import utcformat

from passoff.model.origins import Origin, parse_origin
from passoff.model.record import JobConfig, JobState
from passoff.store import script
from passoff.store.errors import StoreError
from passoff.store.operation import Action, Op, SetOp

SUBJECTS = [path for path in script.PATHS if path.parent.name == "store"]
ALL_LUA = "".join(path.read_text() for path in script.PATHS)


def run_lua(stack, module, body, arguments):
    source = script.SOURCE.replace("return modules.dispatch()", f"local M = require('{module}') {body}")
    return stack.redis.client.eval(source, 0, *arguments)


@pytest.mark.parametrize("path", SUBJECTS, ids=lambda path: path.stem)
def test_each_declaration_has_the_parameters_of_its_lua(path):
    in_lua = {
        name: [parameter.lstrip("_") for parameter in re.findall(r"\w+", parameters)]
        for name, parameters in re.findall(r"^function M\.(\w+)\((.*?)\)", path.read_text(), re.M)
    }
    module = importlib.import_module(f"passoff.store.{path.stem}")
    declarations = [each for each in vars(module).values() if inspect.isfunction(each) and hasattr(each, "kind")]
    assert declarations
    for each in declarations:
        own = list(inspect.signature(each).parameters)
        expected = {Op: own, Action: ["job", *own], SetOp: ["calls"]}[each.kind]
        assert in_lua.pop(each.__wrapped__.__name__.lstrip("_")) == expected
        assert len(own) <= 6, "the dispatcher passes no more"
    for name in in_lua:
        assert f"require('{path.stem}').{name}" in ALL_LUA, f"{name} is neither declared nor used"


@pytest.mark.parametrize(("name", "record"), [("state", JobState), ("config", JobConfig)])
def test_the_lua_uses_only_the_declared_fields_of_a_record(name, record):
    used = set(re.findall(rf"\b{name}\.(\w+)", ALL_LUA))
    assert len(used) > 5
    assert used - record.__annotations__.keys() == set()


@pytest.mark.parametrize(
    ("op", "file", "code"),
    [
        (Op("checkups", "outputs", (None, ["a"])), "checkups.lua", "keys.steps .. uid"),
        (Op("overview", "count", (None, 0)), "lua/queues.lua", "string.gsub(name"),
    ],
)
def test_an_error_names_its_file_and_line_and_harms_no_other_operation(stack, op, file, code):
    async def call(store):
        with pytest.raises(StoreError) as raised:
            await store.connection.call_all([op, Op("control", "set_paused", ("mail", True))])
        return str(raised.value)

    place = re.search(r"passoff/store/(\S+):(\d+)", stack.in_store(call))
    assert place[1] == file
    assert code in (script.PATHS[0].parent / file).read_text().splitlines()[int(place[2]) - 1]
    assert stack.redis.client.sismember("passoff:paused", "mail")


def test_a_command_that_redis_refuses_is_placed_too(stack):
    stack.redis.client.set("passoff:paused", "not a set")
    with pytest.raises(StoreError, match=r"WRONGTYPE.*passoff/store/control\.lua:\d+"):
        stack.in_store(lambda store: store.call(Op("control", "set_paused", ("mail", True))))
    stack.redis.client.delete("passoff:paused")


def test_both_read_any_queues_name_alike(stack):
    chance = random.Random(1)
    words = ["a", "forks", "p1", "ignorable", "x-y_Z9"]
    origins = [Origin(*chance.choices(words, k=2), chance.randint(0, 10), chance.random() < 0.5) for _ in range(200)]
    assert [parse_origin(origin.name) for origin in origins] == origins
    parts = [*words, ".", "@", ".p", ".forks", ".ignorable", "7", " ", "é", ":"]
    names = [origin.name for origin in origins] + [
        "".join(chance.choices(parts, k=chance.randint(1, 5))) for _ in range(2000)
    ]
    body = """local all = {} for i, name in ipairs(ARGV) do local o = M.origin(name)
        all[i] = {o.fn, o.queue, o.level, o.forks and 1 or 0} end return all"""
    read = [
        Origin(fn.decode(), queue.decode(), level, bool(forks))
        for fn, queue, level, forks in run_lua(stack, "queues", body, names)
    ]
    assert read == [*map(parse_origin, names)]


def test_the_lua_writes_and_reads_times_as_rq_does(stack):
    chance, epoch = random.Random(1), datetime(1970, 1, 1, tzinfo=UTC)
    edges = [datetime(year, month, 1, tzinfo=UTC) for year in (2000, 2027, 2028, 2100) for month in (1, 2, 3, 12)]
    micros = [(edge - epoch) // timedelta(microseconds=1) + off for edge in edges for off in (-1, 0)]
    micros += [chance.randrange(5 * 10**15) for _ in range(1000)]
    body = """local all = {} for i, at in ipairs(ARGV) do local stamp = M.format(tonumber(at))
        all[i] = {stamp, M.parse(stamp)} end return all"""
    expected = [[utcformat(epoch + timedelta(microseconds=at)).encode(), at] for at in micros]
    assert run_lua(stack, "clock", body, micros) == expected
