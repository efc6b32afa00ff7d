"""Data that 0.1.0 wrote opens whole, and runs on."""

import json
import re
import zlib
from base64 import b64decode
from itertools import count

import pytest

from passoff.files import open_files
from passoff.store.migrations import session
from passoff.store.migrations.format1 import migrate
from tests.store.format1.fixture import FIXTURE, FUNCTIONS, LARGE, SECRET, load
from tests.support.history import leave, sqlite_in
from tests.support.servers import serving
from tests.support.stack import wait_for

ORDER = {"small": "sss", "large": "l", "padding": 0}
SPREAD = ["A 1", f"BBBB {LARGE}", "No x 4", "H 1", "H 1", f"CCCC {LARGE}", "D 1"]
ALL_STEPS = ["small", "large", "raised"]
CHANGED_BY_THE_MOVE = {"mid-step", "canceled by RQ", "deleted by RQ", "requeued by RQ"}


def wake_the_sleeper(stack, fixture):
    """As if its 30 s had passed, whatever this machine's date is."""
    client, job = stack.redis.client, fixture["jobs"]["asleep"]
    record = client.hget(f"passoff:steps:{job}", "step:Sleeping")
    client.hset(f"passoff:steps:{job}", "step:Sleeping", re.sub(rb'"until":[0-9.]+', b'"until":1', record))
    client.zadd("rq:scheduled:order@shared", {job: 1})


def check_that_it_opens_whole(stack, fixture):
    jobs = fixture["jobs"]
    for name, before in fixture["checkups"].items():
        if name not in CHANGED_BY_THE_MOVE:
            # These tell of the moment at which they are read. The sleeper may have fallen due.
            of_the_moment = {
                "waiting",
                "position",
                "eta_seconds",
                *(("status", "updated_at") if name == "asleep" else ()),
            }
            now = stack.checkup(jobs[name])
            assert {key: now[key] for key in before.keys() - of_the_moment} == {
                key: before[key] for key in before.keys() - of_the_moment
            }, name
    assert stack.checkup(jobs["canceled by RQ"])["status"] == "canceled"
    assert stack.http.get(f"/checkup/{jobs['deleted by RQ']}").status_code == 404
    assert stack.http.get(fixture["checkups"]["with files"]["result"]).text == "QUIET"
    again = stack.http.post("/f/echo", json={"name": "keyed"}, headers={"Idempotency-Key": "k"})
    assert again.json()["id"] == jobs["keyed"]
    history = stack.http.get(f"/jobs/{jobs['failed']}/log").json()
    assert "The partner is down" in history["traceback"]
    assert "Half way" in [line["text"] for line in history["log"]]
    assert "LookupError: out of stock" in stack.http.get(f"/admin/jobs/{jobs['finished']}").text
    listed = stack.http.get("/admin/jobs").text
    assert [name for name, job in jobs.items() if job not in listed] == ["deleted by RQ"]


def check_that_it_runs_on(stack, fixture):
    jobs = fixture["jobs"]
    stack.open_gate("go")
    wake_the_sleeper(stack, fixture)
    stack.http.post(f"/jobs/{jobs['failed']}/retry").raise_for_status()
    stack.worker(FUNCTIONS, "--concurrency", 1)
    expected = {
        "mid-step": (ORDER, ["held"]),
        "asleep": (ORDER, []),
        "failed": (ORDER, ["partner"]),
        "requeued by RQ": (ORDER, ["partner"]),
        "second": (ORDER | {"padding": 22668}, ALL_STEPS),
        "mid-map": (SPREAD, ["c", "d", "h", "h"]),
        "behind the map": (SPREAD, sorted("abxhhcd")),
        "enqueued by RQ": ("stock", ["stock"]),
    }
    for name, (result, ran) in expected.items():
        done, marks = stack.end(jobs[name]), stack.ledger(jobs[name][:32])
        assert (done["result"], sorted(marks) if "map" in name else marks) == (result, ran), name
    assert stack.http.get(stack.end(jobs["queued with files"])["result"]).text == "QUIET"
    names = {job: name for name, job in jobs.items()}
    order = list(dict.fromkeys(names.get(entry["job"]) for entry in stack.ledger()))
    waited = ["urgent", "mid-step", "first", "second", "third"]
    assert [name for name in order if name in waited] == waited
    assert stack.checkup(jobs["delayed"])["status"] == "scheduled"


def test_a_gateway_migrates_by_itself_and_no_recorded_step_runs_again(stack):
    fixture, client = load(stack), stack.redis.client
    with serving(lambda _: (200, b"")) as receiver:
        (callback,) = client.zrange("passoff:callbacks", 0, -1)
        client.hset(b"passoff:callback:" + callback, "url", receiver.url)
        client.zadd("passoff:callbacks", {callback: client.time()[0] * 1000})
        stack.gateway(PASSOFF_WEBHOOK_SECRET=SECRET)
        wait_for(lambda: stack.http.get("/readyz").status_code == 200)
        (delivered,) = wait_for(lambda: receiver.requests)
    assert json.loads(delivered.body) == fixture["checkups"]["large result"]
    check_that_it_opens_whole(stack, fixture)
    assert max(client.memory_usage(key, samples=0) for key in stack.redis.all_keys()) < LARGE
    check_that_it_runs_on(stack, fixture)


def test_its_ended_jobs_open_whole_from_the_history(stack):
    fixture = load(stack)
    stack.env["PASSOFF_HISTORY"] = sqlite_in(stack)
    stack.gateway()
    wait_for(lambda: stack.http.get("/readyz").status_code == 200)
    leave(stack, *(fixture["jobs"][name] for name in ("finished", "failed", "keyed", "with files", "canceled")))
    check_that_it_opens_whole(stack, fixture)
    check_that_it_runs_on(stack, fixture)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("writes_between_kills", [1, 2])
def test_it_can_be_killed_after_any_write_and_started_again(stack, monkeypatch, writes_between_kills):
    fixture, client = load(stack), stack.redis.client
    client.config_set("maxmemory", 1)
    flush, writes = session.Session.flush, count(1)

    def flush_then_die(self, **options):
        is_a_change = any(commands for _, commands in self._groups)
        state = client.info("persistence")["rdb_changes_since_last_save"]
        flush(self, **options)
        changed = client.info("persistence")["rdb_changes_since_last_save"] - state > 2
        if is_a_change and changed and next(writes) % (writes_between_kills + kills) == 0:
            raise Killed

    monkeypatch.setattr(session, "_MOST_COMMANDS", 0)
    monkeypatch.setattr(session.Session, "flush", flush_then_die)
    kills = 0
    while client.get("passoff:format") != b"2":
        try:
            migrate(client, open_files(stack.settings))
        except Killed:
            kills, writes = kills + 1, count(1)
            assert not migrate(client, open_files(stack.settings)), "another process waits for the heartbeat to lapse"
            client.delete("passoff:migration:heartbeat")
    assert kills > 10
    client.config_set("maxmemory", 0)
    stack.gateway()
    check_that_it_opens_whole(stack, fixture)
    check_that_it_runs_on(stack, fixture)


def test_a_process_that_cannot_see_the_jobs_files_leaves_the_migration_to_one_that_can(stack):
    load(stack)
    options = (FUNCTIONS, "--queue", "none")
    stranger = stack.worker(*options, wait=False, PASSOFF_FILES=str(stack.folder / "elsewhere"))
    wait_for(lambda: f"files store: {stack.folder}/elsewhere has no" in stranger.output)
    assert stack.redis.client.get("passoff:format") == b"1"
    stack.worker(*options)
    assert stack.redis.client.get("passoff:format") == b"2"
    assert not stranger.ready_file.exists()


def test_the_fixture_holds_no_path_of_the_machine_that_made_it():
    text = FIXTURE.read_text()
    packed = re.findall(r'"exc_string",\s*"([^"]+)"', text)
    text += "".join(zlib.decompress(b64decode(each)).decode() for each in packed)
    assert packed
    assert set(re.findall(r'File \\*"(/\w+)', text)) <= {"/app", "/passoff", "/python"}
    assert not re.search("/(tmp|home|root|work|Users)/", text)
