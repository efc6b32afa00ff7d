"""Uploads and downloads."""

import hashlib
import re
import socket

import psutil
import pytest

from tests.acceptance.gateway.site import FUNCTIONS, JSON, MULTIPART, errors, multipart, received, refusal, send
from tests.support.stack import wait_for

OCTETS = "application/octet-stream"


def file(name, content, filename="a.bin"):
    return name, content, f'; filename="{filename}"'


def uploaded(site, *parts):
    return received(site, multipart(*parts), MULTIPART, "files")


def md5(content):
    return hashlib.md5(content).hexdigest()


def test_no_file_chosen_is_none_and_an_empty_file_is_kept(site):
    assert uploaded(site, file("main", b"", ""), file("more", b"", ""))["files"] == []
    assert uploaded(site, file("main", b""))["files"] == [["a.bin", OCTETS, 0, md5(b"")]]


@pytest.mark.parametrize("filename", ["履歴書.pdf", "../../x", "/etc/passwd", "<b>&.txt", ".."])
def test_a_files_name_is_only_data(site, filename):
    before = set(site.stored_files())
    assert uploaded(site, file("main", b"\xff\r\n", filename))["files"] == [[filename, OCTETS, 3, md5(b"\xff\r\n")]]
    assert [path.name for path in set(site.stored_files()) - before] == ["upload-1"]


def test_files_go_to_lists_and_nested_models_and_unknown_ones_are_dropped(site):
    parts = [file("more[]", b"1"), file("more[]", b"22"), file("rows[0][scan]", b"333"), file("other", b"\xff")]
    assert [facts[2] for facts in uploaded(site, *parts)["files"]] == [1, 2, 3]


@pytest.mark.parametrize("content", [b"a\nb", b"\xef\xbb\xbfa\r\n\r\n b \r\n", b"a\rb\r"])
def test_a_list_can_be_uploaded(site, content):
    assert uploaded(site, file("lines", content, "list.txt"))["lines"] == ["a", "b"]


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (multipart(file("main", b"x" * 5000), ("count", "1"))[:-8], 400, "cut short"),
        (multipart(file("main", b"x"), ("count", "many")), 422, "another look"),
        (multipart(file("main", b"x"), file("lines", b"\x89PNG\r\n\x1a\n" + bytes(99))), 422, "another look"),
        (multipart(file("main", b"x"), ("lines", "x" * 2**20 + "x")), 413, "besides its files"),
    ],
    ids=["cut short", "wrong field", "not text", "too much text"],
)
def test_a_refused_post_leaves_no_file(site, body, status, words):
    before = site.stored_files()
    assert words in refusal(site, status, body, MULTIPART, "files")["detail"]
    assert site.stored_files() == before


def test_a_sender_who_hangs_up_leaves_no_file(site):
    before = site.stored_files()
    head = f"POST /f/files HTTP/1.1\r\nHost: x\r\nContent-Type: {MULTIPART}\r\nContent-Length: 9999999\r\n\r\n"
    with socket.create_connection(("127.0.0.1", site.gateways[0].port)) as sender:
        sender.sendall(head.encode() + multipart(file("main", b"x" * 100_000))[:-20])
        wait_for(lambda: site.stored_files() != before)
    assert wait_for(lambda: site.stored_files() == before)


def test_text_cannot_pass_for_a_file(site):
    reference = f'[1,"a.bin","{OCTETS}",1,"{hashlib.sha256(b"x").hexdigest()}"]'
    uploaded(site, file("main", b"x"))
    for body, kind in [(f"main={reference}", "application/x-www-form-urlencoded"), ('{"main": "a.bin"}', JSON)]:
        assert "multipart/form-data" in errors(site, body, kind, "copy")["#/main"]


def test_a_repeated_upload_is_one_job_and_one_file(site):
    before = len(site.stored_files())
    bodies = [multipart(("_key", "k"), file("main", content)) for content in (b"same", b"same", b"othr")]
    ids = [send(site, body, MULTIPART, "files").json()["id"] for body in bodies]
    assert ids[0] == ids[1] != ids[2]
    assert len(site.stored_files()) == before + 2


@pytest.mark.parametrize(
    ("filename", "header"), [("履歴 %.html", "%E5%B1%A5%E6%AD%B4%20%25.html"), ("../../x", ".._.._x"), ("..", "__")]
)
def test_an_output_is_an_attachment_and_goes_with_its_job(site, filename, header):
    path = received(site, multipart(file("main", b"<script>", filename)), MULTIPART, "copy")
    job = path.split("/")[2]
    reply = site.http.get(path, headers={"Authorization": ""})
    assert (reply.content, reply.headers["content-type"]) == (b"<script>", OCTETS)
    assert re.fullmatch(
        f'attachment; filename="[^"/]+"; filename[*]=UTF-8\'\'{header}', reply.headers["content-disposition"]
    )
    assert site.http.get(f"/jobs/{job}/files/upload-1").status_code == 404
    assert len([path for path in site.stored_files() if path.parent.name == job]) == 2

    wait_for(lambda: not (site.folder / "data/files" / job).exists())
    assert site.http.get(path).status_code == 404


def test_an_upload_over_max_body_is_refused(site):
    assert "2,000 bytes" in refusal(site, 413, multipart(file("main", b"x" * 2000)), MULTIPART, "copy")["detail"]


def test_a_100_mb_upload_adds_under_20_mb_to_the_gateway_and_none_to_redis(stack):
    stack.up(FUNCTIONS)
    uploaded(stack, file("main", b"warm"))
    gateway, sizes = psutil.Process(stack.gateways[0].pid), []

    def body():
        head, tail = multipart(file("main", b"@")).split(b"@")
        yield head
        for _ in range(100):
            sizes.append(gateway.memory_info().rss)
            yield b"x" * 10**6
        yield tail

    assert received(stack, body(), MULTIPART, "files")["files"][0][2] == 10**8
    assert max(*sizes, gateway.memory_info().rss) - sizes[0] < 20 * 10**6
    assert stack.redis.client.info("memory")["used_memory_peak"] < 10**7
