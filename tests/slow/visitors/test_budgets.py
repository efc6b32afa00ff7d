import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import takewhile

import httpx
import pytest

from tests.acceptance.operating.test_admin_pages import words
from tests.slow.visitors.conftest import MIB, SITE
from tests.support.history import fill_redis, sqlite_in
from tests.support.stack import wait_for


def flood(visitor, function, **request):
    """Returns how many posts got through, and the refusal."""
    for count in range(5000):
        if (reply := visitor.post(f"/f/{function}", **request)).is_error:
            return count, reply
    raise AssertionError("It was never refused.")


def used(site):
    return site.redis.client.info()["used_memory"]


@pytest.fixture
def small_disk(site):
    (folder := site.folder / "small").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "tmpfs", folder]).returncode:
        pytest.skip("Making a small disk needs root.")
    site.env["PASSOFF_FILES"] = str(folder)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)
    site.redis.client.delete("passoff:files-store")


def test_a_field_that_the_model_lacks_is_not_stored(site):
    site.up(SITE)
    before = used(site)
    with site.unharmed(uploads=False), site.visitor("192.0.2.1") as visitor:
        for _ in range(100):
            assert visitor.post("/f/note", json={"text": "a", "junk": os.urandom(500_000).hex()}).status_code == 202
    assert used(site) - before < 2 * MIB
    assert not site.stored_files()


@pytest.mark.parametrize("function", ["note", "wordy"])
def test_with_no_history_an_address_gets_a_small_share_of_redis(site, function):
    site.redis.client.config_set("maxmemory", 64 * MIB)
    site.up(SITE)
    with site.unharmed(), site.visitor("192.0.2.1") as visitor:
        _, refusal = flood(visitor, function, json={"text": os.urandom(7000).hex()}, headers={"Prefer": "wait=9"})
        assert "Too much data" in refusal.text
        assert (refusal.status_code, int(refusal.headers["retry-after"]) > 0) == (429, True)
    assert used(site) < 12 * MIB
    assert site.http.post(f"/f/{function}", headers={"X-Forwarded-For": "192.0.2.1"}).status_code == 202


def test_and_while_ended_jobs_cannot_leave_for_the_history(site):
    site.env["PASSOFF_HISTORY"] = sqlite_in(site)
    site.up(SITE)
    wait_for(lambda: site.redis.client.exists("passoff:history"))
    (site.folder / "history").rename(site.folder / "away")
    fill_redis(site, 0.5)
    with site.unharmed(), site.visitor("192.0.2.1") as visitor:
        _, refusal = flood(visitor, "note", json={"text": os.urandom(7000).hex()}, headers={"Prefer": "wait=9"})
        assert "Too much data" in refusal.text
    (site.folder / "away").rename(site.folder / "history")


def test_an_address_gets_a_tenth_of_the_queue_and_its_places_back(site):
    site.env |= {"PASSOFF_BACKLOG": "200", "PASSOFF_HISTORY": sqlite_in(site)}
    site.up(SITE)
    with site.unharmed(), site.visitor("192.0.2.1") as visitor, site.visitor("192.0.2.2") as other:
        count, refusal = flood(visitor, "waits")
        assert (count, refusal.status_code, "yet to finish" in refusal.text) == (20, 429, True)
        canceled, deleted = (job["id"] for job in site.http.get("/jobs?function=waits&limit=2").json()["jobs"])
        visitor.post(f"/jobs/{canceled}/cancel").raise_for_status()
        site.rq_job(deleted).delete()
        assert flood(visitor, "waits")[0] == 2
        assert other.post("/f/waits").status_code == 202


def test_anonymous_posts_are_refused_first_and_everything_says_so(site):
    site.env |= {"PASSOFF_BACKLOG": "20", "PASSOFF_ADDRESS_JOBS": "0"}
    site.up(SITE).stop()
    assert "Nothing needs attention" in words(site, "/admin", "attention")
    with site.visitor("192.0.2.1") as visitor:
        assert [
            (count, reply.status_code) for count, reply in (flood(each, "waits") for each in (visitor, site.http))
        ] == [
            (18, 503),
            (2, 503),
        ]
        for share, statuses in ((0.6, [202, 202]), (0.72, [503, 202]), (0.82, [503, 503])):
            fill_redis(site, share)
            assert [each.post("/f/note").status_code for each in (visitor, site.http)] == statuses
    wait_for(lambda: 'passoff_posts_refused_total{reason="memory"} 3.0' in site.http.get("/metrics").text)
    metrics, page = site.http.get("/metrics").text, words(site, "/admin")
    assert 'passoff_posts_refused_total{reason="backlog"} 2.0' in metrics
    assert 'passoff_refusing{reason="memory"} 1.0' in metrics
    assert "Posts are being refused, since Redis is short of memory and a queue is full" in page
    assert "Redis is 8" in page
    assert "No worker can run 20 jobs in the queue waits" in page
    assert site.gateways[0].output.count("Refusing posts, since") == 2


def test_uploads_side_by_side_cannot_fill_the_disk(site, small_disk):
    def upload(is_chunked):
        body = b'--X\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n%b\r\n--X--' % bytes(4 * MIB)
        headers = {"Content-Type": "multipart/form-data; boundary=X"}
        with site.visitor("192.0.2.1") as visitor, suppress(httpx.TransportError):
            return visitor.post("/f/picture", content=iter([body]) if is_chunked else body, headers=headers).status_code

    site.up(SITE)
    with site.unharmed(), ThreadPoolExecutor(20) as threads:
        assert set(threads.map(upload, [False, True] * 40)) - {None} == {202, 429}
    assert sum(path.stat().st_size for path in small_disk.glob("*/*")) < 25 * MIB


def test_uploads_get_503_below_a_floor_of_free_disk(site, small_disk):
    def upload(sender, size, is_chunked=False):
        request = sender.build_request("POST", "/f/picture", files={"file": ("a", bytes(size))})
        body, kind = request.read(), {"Content-Type": request.headers["content-type"]}
        return sender.post("/f/picture", content=iter([body]) if is_chunked else body, headers=kind).status_code

    site.up(SITE)
    (small_disk / "other").write_bytes(bytes(87 * MIB))
    with site.unharmed(uploads=False), site.visitor("192.0.2.1") as visitor:
        assert [upload(visitor, 100), upload(visitor, MIB), upload(site.http, MIB)] == [503, 503, 202]
        assert [upload(site.http, 12 * MIB), upload(site.http, 12 * MIB, is_chunked=True)] == [503, 503]
    assert len([*small_disk.glob("*/upload-*")]) == 1
    wait_for(lambda: "since the disk is nearly full" in words(site, "/admin"))
    assert "The disk has 12 MiB free" in words(site, "/admin")


def test_guessing_tokens_is_throttled_and_an_outdated_one_is_not(site):
    def ask(visitor, token):
        return visitor.get("/status", headers={"Authorization": f"Bearer {token}"}).status_code

    site.up(SITE)
    right = site.env["PASSOFF_TOKEN"]
    with site.unharmed(), site.visitor("192.0.2.1") as guesser, site.visitor("192.0.2.2") as other:
        assert len([*takewhile(lambda n: ask(guesser, n) == 401, range(100))]) == 10
        assert ask(guesser, right) == guesser.post("/admin/sign-in", data={"token": right}).status_code == 429
        assert guesser.post("/f/note").status_code == 202
        assert {ask(other, "outdated") for _ in range(30)} == {401}
        assert ask(other, right) == 200
        assert [other.post("/admin/sign-in", data={"token": n}).status_code for n in range(10)] == [401] * 9 + [429]
