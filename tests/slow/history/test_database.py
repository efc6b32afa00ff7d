"""The database is away, another, older or newer."""

import asyncio
from contextlib import contextmanager

import httpx
import pytest

from passoff.history import migrations
from passoff.history.database import Database
from passoff.history.writing import write
from passoff.model.search import Turn
from passoff.store import control, copier, history
from passoff.store.posting import Post, submit
from tests.acceptance.operating.test_admin_pages import words
from tests.slow.history.conftest import SHOP
from tests.store.world import spec_of
from tests.support.history import fill_redis, leave, sql
from tests.support.stack import wait_for


@contextmanager
def away(stack):
    folder = stack.folder / "history"
    stack.server.kill() if stack.server else folder.rename(folder.with_name("away"))
    try:
        yield wait_for(lambda: "history" in concerns(stack))
    finally:
        stack.server.start() if stack.server else folder.with_name("away").rename(folder)
    wait_for(lambda: "history" not in concerns(stack))


def concerns(stack):
    return [concern["kind"] for concern in stack.http.get("/status").json()["attention"]]


def readiness(gateway):
    return httpx.get(f"{gateway.url}/readyz", trust_env=False)


def copied(stack):
    return sorted(job for (job,) in sql(stack, "SELECT id FROM passoff_jobs"))


def test_while_it_is_away_jobs_stay_in_redis_and_none_is_missing(fresh):
    def post(key):
        return fresh.http.post("/f/plain", headers={"Idempotency-Key": key})

    fresh.up(SHOP)
    left = fresh.end(post("old").json()["id"])["id"]
    leave(fresh, left)
    with away(fresh):
        fill_redis(fresh, 0.53)
        new = fresh.end(post("new").json()["id"])["id"]
        replies = [fresh.http.get(path) for path in (f"/checkup/{left}", f"/jobs/{left}/log", "/jobs")]
        replies += [post("old"), fresh.http.post(f"/jobs/{left}/retry"), fresh.http.delete(f"/jobs/{new}")]
        assert [reply.status_code for reply in replies] == [503] * 6
        assert fresh.http.get("/readyz").status_code == 200
        assert "Only the jobs that are in Redis are shown. 1 job" in words(fresh, "/admin/jobs")
        assert fresh.checkup(new)["status"] == "finished"
        assert 'passoff_jobs{function="plain",status="finished"}' not in fresh.http.get("/metrics").text
    leave(fresh, new)
    assert copied(fresh) == sorted([left, new])
    assert post("old").json()["id"] == left


def test_a_gateway_with_another_history_is_not_ready(fresh):
    first = fresh.gateway()
    fresh.worker(SHOP)
    leave(fresh, job := fresh.run("plain")["id"])
    first.stop()
    fresh.redis.client.hset("passoff:history", "seen", 0)
    for url, words_in_reply in (("", "not set"), (f"sqlite:///{fresh.folder}/other.db", "another database")):
        other = fresh.gateway(PASSOFF_HISTORY=url)
        reply = readiness(other)
        assert reply.status_code == 503
        assert f"PASSOFF_HISTORY is {words_in_reply}" in reply.json()["detail"]
        assert "PASSOFF_HISTORY" in other.output
        assert httpx.get(f"{other.url}/checkup/{job}", trust_env=False).status_code == 503
    assert readiness(fresh.gateway()).status_code == 200


def test_it_can_be_turned_on_later_and_off_again_while_nothing_has_left(fresh):
    def restart(**env):
        gateway.stop()
        if client.exists("passoff:history"):
            client.hset("passoff:history", "seen", 0)
        gateway.env = fresh.env | env
        gateway.start()
        assert readiness(gateway.wait_ready()).status_code == 200

    gateway, client = fresh.gateway(PASSOFF_HISTORY=""), fresh.redis.client
    fresh.worker(SHOP)
    jobs = [fresh.run("plain", **form)["id"] for form in ({}, {"look": 1}, {})]
    assert not client.keys("passoff:*copied")
    restart()
    wait_for(lambda: copied(fresh) == sorted(jobs))
    restart(PASSOFF_HISTORY="")
    fresh.http.delete(f"/jobs/{(deleted := jobs.pop())}").raise_for_status()
    restart()
    wait_for(lambda: copied(fresh) == sorted(jobs))
    assert fresh.http.get(f"/checkup/{deleted}").status_code == 404


def with_canceled_jobs(stack, check):
    async def run(store):
        await store.catalog.publish([spec := spec_of("f")])
        await store.history.check()
        jobs = [(await submit(store, Post(spec, {})))["id"] for _ in range(3)]
        await asyncio.gather(*(control.cancel(store, job) for job in jobs))
        await check(store, sorted(jobs))

    stack.in_store(run)


def test_a_copy_that_is_cut_short_or_overtaken_counts_once(fresh):
    async def check(store, jobs):
        link = store.history

        async def begin(holder):
            fresh.redis.client.hset("passoff:history", "held", 0)
            taken = await store.call(history.take(link.id, holder, 0, 10))
            return Turn(link.id, taken["fence"], taken["confirmed"]), *(await copier._read(store, taken["ids"]))[:2]

        frozen = await begin("frozen")
        assert await store.call(history.take(link.id, "other", 0, 10)) is False
        assert await link.run(write, *await begin("dies before it confirms"))
        await control.retry(store, jobs[0])
        fresh.redis.client.hset("passoff:history", "held", 0)
        await copier.catch_up_fully(store)
        assert not await link.run(write, *frozen)
        assert copied(fresh) == jobs[1:]
        assert sql(fresh, "SELECT * FROM passoff_counts") == [("f", "canceled", "", 2)]

    with_canceled_jobs(fresh, check)


def test_a_job_that_has_changed_since_its_copy_stays_until_it_is_copied_again(fresh):
    async def check(store, jobs):
        await copier.catch_up_fully(store)
        await control.retry(store, jobs[0])
        await control.cancel(store, jobs[0])
        fresh.redis.client.zadd("passoff:copied", dict.fromkeys(jobs, 1))
        fill_redis(fresh, 0.53)
        await store.call(history.evict(store.history.id))
        assert [fresh.redis.client.exists(f"rq:job:{job}") for job in jobs] == [1, 0, 0]

    with_canceled_jobs(fresh, check)


def test_a_database_that_was_restored_from_a_backup_gets_what_it_lacks(fresh):
    async def check(store, jobs):
        await copier.catch_up_fully(store)
        for table in ("jobs", "texts", "counts"):
            sql(fresh, f"DELETE FROM passoff_{table}")
        sql(fresh, "UPDATE passoff_history SET fence = 0")
        await copier.catch_up_fully(store)
        assert copied(fresh) == jobs

    with_canceled_jobs(fresh, check)


def test_a_full_redis_is_emptied_into_a_new_history(fresh):
    gateway, client = fresh.gateway(PASSOFF_HISTORY=""), fresh.redis.client
    fresh.worker(SHOP)
    job = fresh.run("plain")["id"]
    gateway.stop()
    client.config_set("maxmemory", 1)
    fresh.gateway()
    wait_for(lambda: not client.exists(f"rq:job:{job}"))
    assert copied(fresh) == [job]


def test_a_file_that_cannot_be_read_holds_up_no_other_job(fresh):
    fresh.up(SHOP)
    large = fresh.post("plain", {"delay": 600}, words="findable " * 5000)
    [file] = fresh.stored_files()
    file.rename(moved := fresh.folder / "moved")
    file.mkdir()
    fresh.http.post(f"/jobs/{large}/cancel")
    leave(fresh, small := fresh.run("plain")["id"])
    assert copied(fresh) == [small]
    file.rmdir()
    moved.rename(file)
    wait_for(lambda: fresh.http.get("/jobs?q=findable").json()["total"])


def test_its_jobs_and_their_keys_outlast_redis(fresh):
    def post():
        return fresh.http.post("/f/plain", headers={"Idempotency-Key": "k"}).json().get("id")

    fresh.up(SHOP)
    job = fresh.end(post())["id"]
    wait_for(lambda: fresh.redis.client.exists("passoff:copied"))
    for process in (*fresh.gateways, *fresh.workers):
        process.kill()
    fresh.redis.client.flushall()
    fresh.gateways.clear()
    fresh.up(SHOP)
    assert fresh.http.get("/readyz").status_code == 200
    assert (fresh.checkup(job)["status"], post()) == ("finished", job)


def test_the_schema_is_migrated_once_and_whole_and_a_newer_one_is_refused(fresh, monkeypatch):
    def identify():
        database = Database(fresh.settings.history, fresh.settings.history_file)
        try:
            return database.identify().id
        finally:
            database.close()

    own_id, released, added = identify(), [*migrations.MIGRATIONS], "ALTER TABLE passoff_jobs ADD COLUMN more TEXT"
    monkeypatch.setattr(migrations, "MIGRATIONS", [*released, lambda _: [added, "Not SQL"]])
    with pytest.raises(OSError, match="syntax"):
        identify()
    monkeypatch.setattr(migrations, "MIGRATIONS", [*released, lambda _: [added]])
    assert identify() == identify() == own_id
    monkeypatch.undo()
    with pytest.raises(OSError, match="newer Passoff"):
        identify()
