"""A step's exception keeps what an `except` block reads."""

import gzip
import json
import re
import smtplib
import socket
import sqlite3
import subprocess
import threading
import urllib.error
import urllib.request
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
import requests
from pydantic_core import from_json, to_json

from passoff import function
from passoff.runtime import failures
from passoff.runtime.values import exchanges
from passoff.testing import run


class Partner(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b"x" * 2_000_000 if self.path == "/long" else '{"why": "café"}'.encode()
        self.send_response(429, "Slow Down")
        if "gzip" in self.headers.get("Accept-Encoding", ""):
            body = gzip.compress(body, 1)
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body) + (self.path == "/stall")))
        self.send_header("Retry-After", "7")
        self.send_header("Set-Cookie", "session=hush")
        self.end_headers()
        self.wfile.write(body)
        if self.path == "/stall":
            self.rfile.read(1)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Partner) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def closed_url(url):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}/"


@pytest.fixture(scope="module", params=[httpx.Client, requests.Session])
def client(request, url):
    with request.param() as client:
        yield client


def raise_(error):
    raise error


def caught(fn, *args):
    try:
        fn(*args)
    except Exception as error:
        return error
    raise AssertionError("Nothing was raised.")


def copies(error):
    """As the first attempt and a replay get it."""
    record = failures.describe(error)
    raw = to_json(record)
    assert len(raw) <= 512 * 1024
    assert b"hush" not in raw
    both = failures.rebuild(record, error), failures.rebuild(from_json(raw))
    assert all(isinstance(copy, type(error)) for copy in both)
    return both


@pytest.mark.parametrize(
    ("fn", "names"),
    [
        (lambda: raise_(OSError(2, "Gone", Path("a"), None, Path("b"))), "errno strerror filename filename2"),
        (lambda: raise_(BlockingIOError(11, "Full", 5)), "characters_written"),
        (
            lambda: raise_(subprocess.CalledProcessError(3, ("ls", Path("a")), b"\xff", b"no")),
            "returncode cmd stdout stderr",
        ),
        (lambda: raise_(subprocess.TimeoutExpired([Path("a")], 1.5, b"so far")), "cmd timeout output stderr"),
        (lambda: b"a\xff".decode(), "encoding object start end reason"),
        (lambda: "a\udc80".encode(), "encoding object start end reason"),
        (lambda: json.loads("[1,\n"), "msg doc pos lineno colno"),
        (lambda: compile("1 +", "a.py", "exec"), "msg filename lineno offset text end_offset"),
        (lambda: {}[1, date(2026, 1, 1), b"a"], ""),
        (lambda: sqlite3.connect(":memory:").execute("?"), "sqlite_errorcode sqlite_errorname"),
        (lambda: raise_(smtplib.SMTPRecipientsRefused({"a@b.test": (550, b"No")})), "recipients"),
        (lambda: raise_(smtplib.SMTPSenderRefused(550, b"No", "a@b.test")), "smtp_code smtp_error sender"),
        (lambda: re.compile("("), "msg pattern pos"),
        (lambda: raise_(ImportError("No", name="a", path="a.py")), "msg name path"),
    ],
)
def test_the_standard_librarys_exceptions_keep_their_attributes(fn, names):
    def facts(error):
        return str(error), error.args, [getattr(error, name) for name in names.split()]

    error = caught(fn)
    assert [facts(copy) for copy in copies(error)] == [facts(error)] * 2


def test_long_output_keeps_its_start_and_its_end():
    for copy in copies(subprocess.CalledProcessError(1, "ls", "\x00" * 10**6, b"first" + bytes(10**6) + b"last")):
        assert (copy.stderr[:5], copy.stderr[-4:], copy.stdout[0]) == (b"first", b"last", "\x00")


def test_every_member_of_a_large_group_keeps_its_attributes():
    group = ExceptionGroup("All", [subprocess.CalledProcessError(n, "ls", bytes(70_000)) for n in range(20)])
    for copy in copies(group):
        assert [(member.returncode, member.output[0]) for member in copy.exceptions] == [(n, 0) for n in range(20)]


def test_what_cannot_be_stored_is_left_out_and_says_so():
    error = ValueError(7, threading.Lock())
    error.lock, error.itself, error.request = error.args[1], error, {"headers": {"Authorization": "hush"}}
    for copy in copies(error):
        assert copy.args == (7, str(error))
        assert not hasattr(copy, "lock")


def test_a_record_of_the_first_release_loads():
    record = {"types": ["builtins:KeyError"], "text": "'a'", "args": ["a"], "fields": {"extra": {"$ref": 1}}}
    error = failures.rebuild(record)
    assert (type(error), error.args, error.extra) == (KeyError, ("a",), {"$ref": 1})


def test_a_response_is_read_alike_on_every_attempt(client, url):
    seen = []

    @function
    def handler(form, ctx):
        try:
            ctx.step("Calling", lambda: client.post(f"{url}/a?b=1").raise_for_status())
        except (httpx.HTTPStatusError, requests.HTTPError) as error:
            response, request = error.response, error.request
            seen.append((response.status_code, response.headers["retry-after"], response.json(), response.text))
            seen.append((request.method, str(request.url), str(response.url), response.request.method))
        ctx.step("After", int)

    assert run(handler, crash_after="After", replay=False).status == "finished"
    assert seen == [(429, "7", {"why": "café"}, '{"why": "café"}'), ("POST", *[f"{url}/a?b=1"] * 2, "POST")] * 2


def test_credentials_are_not_stored(client, url):
    response = client.post(url.replace("://", "://ada:hush@") + "/", headers={"X-Key": "hush"}, json="hush")
    error = caught(response.raise_for_status)
    assert "hush" not in failures.trace_of(error)
    for copy in copies(error):
        assert (str(copy.request.url), copy.request.headers.get("Authorization")) == (f"{url}/", None)


def test_a_long_body_is_cut(client, url):
    for copy in copies(caught(client.get(f"{url}/long").raise_for_status)):
        assert 60_000 < len(copy.response.text) < 70_000


def test_a_refused_connection_keeps_its_request(client, closed_url):
    for copy in copies(caught(client.get, closed_url)):
        assert (copy.request.method, str(copy.request.url)) == ("GET", closed_url)
        assert getattr(copy, "response", None) is None


def test_a_streamed_response_keeps_its_status(client, url):
    if isinstance(client, httpx.Client):
        with client.stream("GET", url) as response:
            error, text = caught(response.raise_for_status), ""
    else:
        error, text = caught(client.get(url, stream=True).raise_for_status), '{"why": "café"}'
    assert [(copy.response.status_code, copy.response.text) for copy in copies(error)] == [(429, text)] * 2


def test_another_librarys_exception_keeps_its_response():
    error = RuntimeError("Refused")
    error.http = httpx.Response(402, json=[1])
    assert [(copy.http.status_code, copy.http.json()) for copy in copies(error)] == [(402, [1])] * 2


@pytest.mark.parametrize("path", ["/", "/stall"])
def test_urllibs_error_can_be_read(url, path, monkeypatch):
    monkeypatch.setattr(exchanges, "_PATIENCE", 0.2)
    for copy in copies(caught(urllib.request.urlopen, url + path)):
        assert (copy.code, copy.status, copy.reason, copy.url) == (429, 429, "Slow Down", url + path)
        assert (copy.headers["retry-after"], json.loads(copy.read())) == ("7", {"why": "café"})


def test_urllibs_error_keeps_its_reason(closed_url):
    error = caught(urllib.request.urlopen, closed_url)
    for copy in copies(error):
        assert (type(copy.reason), copy.reason.errno) == (ConnectionRefusedError, error.reason.errno)
