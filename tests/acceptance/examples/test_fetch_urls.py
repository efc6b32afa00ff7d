import csv
import io
import threading

import pytest

from passoff import Client
from tests.support.servers import serving
from tests.support.stack import EXAMPLES, TOKEN, Stack, free_port


@pytest.fixture(scope="module")
def client():
    with Stack() as stack:
        stack.up(EXAMPLES)
        with Client(stack.url, TOKEN) as client:
            yield client


def report(client, text, **form):
    result = client.wait(client.submit("fetch_urls", form, files={"urls": ("urls.txt", text.encode())})["id"])["result"]
    client.download(result["report"], saved := io.BytesIO())
    return result, list(csv.DictReader(io.StringIO(saved.getvalue().decode("utf-8-sig"), newline="")))


@pytest.mark.parametrize(
    "saved",
    ["{0}/a\n{0}/é", "\ufeff{0}/a\r\n\r\n{0}/é\r\n", "{0}/a\r{0}/é\r", ' {0}/a\t\n# Note\n"{0}/é"\u00a0\n<{0}/a>\n'],
)
def test_a_list_reads_the_same_however_it_was_saved(client, saved):
    with serving(lambda _: (200, b"page")) as server:
        result, rows = report(client, saved.format(server.url))
    assert [(row["url"], row["status"], row["bytes"]) for row in rows] == [
        (f"{server.url}/{path}", "200", "4") for path in "aé"
    ]
    assert (result["urls"], result["ok"], len(server.requests)) == (2, 2, 2)


def test_a_bad_url_is_a_row_whose_cells_stay_text(client):
    released = threading.Event()

    def site(request):
        if request.path == "/slow":
            released.wait()
        return {
            "/big": (200, b"x" * 101),
            "/moved": (302, b"", {"Location": "/evil", "Set-Cookie": "a=1"}),
            "/loop": (302, b"", {"Location": "/loop"}),
            "/evil": (200, b"", {"Content-Type": "=1+1;@SUM(1)"}),
        }.get(request.path, (404, b""))

    with serving(site) as server:
        lines = [f"{server.url}/{path}" for path in ("missing", "big", "slow", "moved", "loop")]
        lines += [f"http://127.0.0.1:{free_port()}", "=cmd|x!A1", "007", "file:///etc/passwd"]
        result, rows = report(client, "\n".join(lines), max_bytes=100, seconds=3)
        released.set()
    assert (result["ok"], result["failed"]) == (1, 8)
    assert [row["status"] or row["error"][:12] for row in rows] == [
        *("404", "Larger than ", "No answer wi", "200", "More than 5 ", "ConnectError"),
        *["Not one http"] * 3,
    ]
    assert (rows[3]["content_type"], rows[6]["url"], rows[7]["url"]) == ("'=1+1;'@SUM(1)", "'=cmd|x!A1", "'007")
    assert not any("Cookie" in request.headers for request in server.requests)


def test_recheck_makes_three_delayed_ignorable_checks(client):
    with serving(lambda _: (204, b"")) as server:
        first, *later = client.wait(client.submit("recheck", {"url": server.url})["id"])["result"]["checks"]
        assert client.wait(first)["result"] == {"status": 204}
        assert [client.cancel(job)["function"] for job in later] == ["check_url"] * 2
    assert len(server.requests) == 1
