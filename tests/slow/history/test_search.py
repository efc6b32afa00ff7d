"""Searching and deleting give the same with either database and with none, wherever the jobs are."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone

import pytest

from passoff import Client, ClientError
from tests.acceptance.operating.test_admin_pages import act, words
from tests.support.history import holds, in_history, in_redis, leave, on_disk
from tests.support.servers import serving
from tests.support.stack import TOKEN, wait_for


@pytest.fixture
def client(any_shop):
    with Client(any_shop.url, TOKEN) as client:
        yield client
        client.delete(since="2000-01-01")
        assert not [*client.jobs()]


def move_out(stack, *jobs):
    if stack.settings.history:
        leave(stack, *jobs)


def ids(client, **filters):
    return [job["id"] for job in client.jobs(**filters)]


def test_a_job_is_found_by_anything_but_a_secret(any_shop, client):
    form = {"email": "Ada.L@example.com", "api_key": "key-4711", "pin": "pin-4712"}
    form |= {"note": 'Straße  "Ünter" 100% a_b 田中 back\\slash nul\0l', "rows": [f"row{n}" for n in range(5000)]}
    ada = any_shop.end(any_shop.post("order", {"owner": "user 7"}, **form))["id"]
    between = datetime.now(UTC)
    bo = any_shop.run("order", email="bo@example.org", needs="never")["id"]
    move_out(any_shop, ada)
    waiting = any_shop.post("order", {"queue": "unserved", "delay": 600, "owner": "user 7"}, email="cy@example.org")
    stock = any_shop.rq_queue("plain").enqueue("plain", {"city": "Malmö", "password": "pw-4713"}, job_id="inv-7").id
    any_shop.end(stock)

    found_by = {
        (ada,): [
            *("ada.l@example.com", " ADA.L@EXAMPLE.COM ", "ada.l", "REF-moc.elpmaxe", "row4999", "STRASSE ünter"),
            *(
                '"straße ""ünter"',
                "100%",
                "a_b",
                "田中",
                "田",
                "l 中",
                "back\\slash",
                "U\u0308nter",
                "unter",
                "Ada <ada.l@example.com>,",
                "mailto:ada.l@example.com\u200b",
                f"https://shop.example/jobs/{ada}?x",
                ada,
                ada[:8],
            ),
        ],
        (bo,): ["ConnectionError", "carrier refused bo@", '"refused parcel"', "went wrong"],
        (waiting,): ["CY@example", waiting[:8]],
        (waiting, bo): ["example.org"],
        (stock,): ["MALMÖ", "inv-7"],
        (): [
            "key-4711",
            "pin-4712",
            "pw-4713",
            "****",
            "1_0",
            "a%b",
            '"parcel refused"',
            "ada.l bo@",
            "email",
            "' OR 1",
        ],
    }
    for jobs, texts in found_by.items():
        for text in texts:
            assert tuple(ids(client, q=text)) == jobs, text
    assert ids(client, owner="user 7") == [waiting, ada]
    assert ids(client, owner="user") == []
    assert ids(client, owner="user 7", status="finished", q="example") == [ada]
    assert "The filter since must be" in any_shop.http.get("/admin/jobs?since=yesterday&q=kept").text
    assert 'value="kept"' in any_shop.http.get("/admin/jobs?since=yesterday&q=kept").text
    assert ids(client, function="plain") == [stock]
    assert ids(client, function="order", status="failed", q="example") == [bo]
    assert ids(client, until=between) == ids(client, until=between.replace(tzinfo=None)) == [ada]
    assert ids(client, since=between.astimezone(timezone(timedelta(hours=2))), function="order") == [waiting, bo]
    [row] = client.jobs(status="failed")
    assert row["exception"].startswith("ConnectionError: The carrier refused")
    assert 0 <= row["duration_seconds"] < 30


def test_pages_hold_each_job_once(any_shop, client):
    def post_many(delay):
        return client.submit("plain", {"word": "many"}, delay=[delay] * 60)["ids"]

    ended = [any_shop.end(job)["id"] for job in post_many(0) + post_many(0)]
    move_out(any_shop, *ended[:5])
    everything = ended + post_many(600) + [any_shop.end(job)["id"] for job in post_many(0)]
    for filters in ({}, {"q": "many"}, {"since": "2020-01-01"}):
        found, page = [], {"next": ""}
        while page["next"] is not None:
            page = any_shop.http.get("/jobs", params=filters | {"limit": 7, "after": page["next"]}).json()
            found += page["jobs"]
            assert (page["total"], page["total_is_exact"]) == (240, True)
        assert sorted(job["id"] for job in found) == sorted(everything)
        times = [job["updated_at"][:21] for job in found if job["status"] == "finished"]
        assert times == sorted(times, reverse=True)


def test_failures_are_grouped_by_their_exception_and_retried_together(any_shop, client):
    parcels = [any_shop.run("order", email=f"{name}@example.com", needs="carrier")["id"] for name in "abc"]
    others = [any_shop.run("plain", **form)["id"] for form in ({"look": 1}, {"fail": "Declined."})]
    move_out(any_shop, parcels[0])
    group = "ConnectionError: The carrier refused parcel … for …"
    page = words(any_shop, "/admin/failures")
    assert f"3 {group} In order" in page
    assert "1 KeyError: " in page
    assert "1 Fail: Declined." in page
    assert ids(client, failure=group) == parcels[::-1]
    any_shop.open_gate("carrier")
    assert "Retried 3 jobs." in words(any_shop, act(any_shop, f"/admin/retry-failed?function=order&failure={group}"))
    assert [any_shop.end(job)["status"] for job in parcels + others] == ["finished"] * 3 + ["failed"] * 2
    assert "ConnectionError" not in words(any_shop, "/admin/failures")


def test_nothing_is_left_of_a_deleted_job(any_shop, client):
    def post(**options):
        form = {"email": "erase.me@example.com", "rows": ["y" * 99] * 200, "pin": "1", **options.pop("form", {})}
        return client.submit("order", form, idempotency_key=options.pop("key", None), owner="erased-owner", **options)[
            "id"
        ]

    kept = any_shop.run("order", email="keep.me@example.com")["id"]
    left = any_shop.end(post(key="k"))["id"]
    move_out(any_shop, left)
    with serving(lambda _: (500, b"")) as receiver:
        failed = any_shop.end(post(form={"needs": "never"}, callback=receiver.url))["id"]
        running = any_shop.until(post(form={"waits": "erased"}), lambda checkup: checkup["current_step"])["id"]
        jobs = [left, failed, running, post(delay=600), any_shop.end(post())["id"]]
        assert client.delete(left) == 1
        assert client.delete(q="erase.me@example.com") == 4
    any_shop.open_gate("erased")
    assert [any_shop.http.get(f"/checkup/{job}").status_code for job in jobs] == [404] * 5
    assert any_shop.http.delete(f"/jobs/{left}").status_code == 404
    assert {path.parent.name for path in any_shop.stored_files()} == {kept}
    wait_for(lambda: not holds(in_redis(any_shop), running), what="its attempt to stop")
    contents = in_redis(any_shop) + in_history(any_shop) + on_disk(any_shop, "history")
    assert holds(contents, "keep.me")
    assert [text for text in (*jobs, "erase.me", "erased-owner") if holds(contents, text)] == []
    assert ids(client) == [kept]
    assert post(key="k") != left


def test_a_job_that_is_being_undone_is_deleted_only_after_that(any_shop, client):
    job = any_shop.until(any_shop.post("booking"), lambda checkup: checkup["status"] == "scheduled")["id"]
    with pytest.raises(ClientError, match="undo or cleanup is still running"):
        client.delete(job)
    any_shop.open_gate("refund")
    assert client.delete(job) == 1
    assert any_shop.ledger(job) == ["charge", "refund"]
    assert not holds(in_redis(any_shop), job)


def test_a_mistaken_filter_deletes_nothing(any_shop, client):
    job = any_shop.run("plain")["id"]
    for query in (
        "",
        "q=",
        "q=+",
        "q=%00",
        "q=%E2%80%8B",
        "function=plain&owner=",
        "function=plain&stauts=failed",
        "until=31.01.2030",
        "q=a&q=b",
    ):
        assert any_shop.http.delete(f"/jobs?{query}").status_code == 422, query
    with pytest.raises(ClientError, match="owner"):
        client.delete(function="plain", owner=None)
    for method, path in (("GET", "/jobs"), ("DELETE", "/jobs?function=plain"), ("DELETE", f"/jobs/{job}")):
        assert any_shop.http.request(method, path, headers={"Authorization": ""}).status_code == 401
    assert ids(client) == [job]


@pytest.mark.parametrize("any_shop", ["sqlite"], indirect=True)
def test_the_commands_list_and_delete(any_shop, client):
    def passoff(*arguments):
        command, env = [sys.executable, "-m", "passoff_infra", *arguments], any_shop.env | {"PASSOFF_URL": any_shop.url}
        done = subprocess.run(command, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        return done.stdout + done.stderr

    failed, done = any_shop.run("plain", fail="No \x1b[2J")["id"], any_shop.run("plain", who="ada")["id"]
    listed = passoff("jobs", "--status", "failed")
    assert failed in listed
    assert "Fail: No \\u001b[2J" in listed
    assert done not in listed
    assert done in passoff("jobs", "ada")
    assert "Give either" in passoff("delete")
    assert passoff("delete", "--search", "ada") == passoff("delete", failed) == "Deleted 1 job.\n"
