"""Bodies as real clients send them."""

import socket

import pytest

from tests.acceptance.gateway.site import JSON, MULTIPART, URLENCODED, errors, multipart, received, refusal, send
from tests.support.stack import TOKEN

NAMES = "Zoë Müller\nJosé Álvarez\nFrançoise Lefèvre"
SAVED = [
    *((NAMES, encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252")),
    ("Иван Петров\nМария Сидорова", "cp1251"),  # noqa: RUF001
    ("山田太郎\n鈴木花子です", "cp932"),
    ("Tea,£0.50\nMuñoz,España", "cp1252"),
    ("Wiśniewski\nMałgorzata,Gdańsk", "cp1250"),
    ("plain\n" * 50_000 + "café", "utf-8"),
]


@pytest.mark.parametrize("kind", [URLENCODED, "text/plain;charset=UTF-8", ""])
def test_json_is_read_under_the_types_that_clients_send_by_default(site, kind):
    assert received(site, ' {"seats": 4, "name": "a=b&c"}', kind)["seats"] == 4
    refusal(site, 403, '{"seats": 4}', kind, headers={"Origin": "https://other.example"})


@pytest.mark.parametrize(
    "body",
    [
        "seats: 4",
        "<seats n='4'/>",
        """'{"seats":4}'""",
        "%7B%22seats%22%3A4%7D=",
        multipart(("seats", "4")),
        "{seats:4}",
    ],
)
def test_a_body_that_cannot_be_read_does_not_run_with_the_defaults(site, body):
    reply = send(site, body)
    assert reply.status_code in (400, 415)
    assert "JSON" in reply.json()["detail"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"näme": "//",\n // Why\n "seats": 4}', "a comment"),
        ('/* Why */ {"seats": 4}', "a comment"),
        ('```json\n{"seats": 4}\n```', "Markdown fence"),
        ('{"weight": NaN}', "NaN"),
        ('{"weight": -Infinity}', "Infinity"),
        ("{'seats': 4}", "quotes"),
        ('{"news": True}', "true, false or null"),
        ('{"seats": 4,}', "trailing comma"),
        ("", "empty"),
    ],
)
def test_the_cause_of_bad_json_is_named(site, body, cause):
    assert cause in refusal(site, 400, body, JSON)["detail"]


@pytest.mark.parametrize(
    "framing", ["Content-Length: 7\r\n\r\n|seats=4", "Transfer-Encoding: chunked\r\n\r\n7\r\nsea|ts=4\r\n0\r\n\r\n"]
)
def test_a_post_that_offers_an_upgrade_is_read(site, framing):
    head = f"POST /f/everything HTTP/1.1\r\nHost: x\r\nContent-Type: {URLENCODED}\r\nPrefer: wait=20\r\n"
    head += "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
    with socket.create_connection(("127.0.0.1", site.gateways[0].port), 30) as sender:
        for pieces in ([(head + framing).replace("|", "")], (head + framing).split("|")):
            for piece in pieces:
                sender.sendall(piece.encode())
            assert b'"seats":4' in sender.recv(65536)


def test_connect_is_refused_quietly(site):
    with socket.create_connection(("127.0.0.1", site.gateways[0].port), 30) as sender:
        sender.sendall(b"CONNECT x:1 HTTP/1.1\r\nHost: x\r\n\r\n")
        assert sender.recv(65536).startswith(b"HTTP/1.1 400")
    site.http.get("/healthz")
    assert "Traceback" not in site.gateways[0].output


def test_java_gets_json_with_its_default_accept(site):
    java = {"Accept": "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2"}
    assert received(site, '{"seats": 4}', JSON, headers=java)["seats"] == 4
    assert site.http.get("/checkup/none", headers=java).json()["status"] == 404


@pytest.mark.parametrize(
    "parameters",
    [
        "; filename=\"=?utf-8?B?TcO8bGxlci50eHQ=?=\"; filename*=utf-8''M%C3%BCller.txt",
        '; filename="=?utf-8?B?TcO8bGxlci50eHQ=?="',
        "; filename*=UTF-8''M%C3%BCller.txt",
        '; filename="Müller.txt"',
    ],
)
def test_a_file_has_its_real_name(site, parameters):
    assert received(site, multipart(("main", "x", parameters)), MULTIPART, "files")["files"][0][0] == "Müller.txt"


@pytest.mark.parametrize("part", [("main", "eA==", '; filename="a"'), ("lines", "eA==")])
def test_a_part_in_base64_is_refused(site, part):
    body = multipart((*part, "\r\nContent-Transfer-Encoding: base64"))
    assert "Content-Transfer-Encoding" in refusal(site, 415, body, MULTIPART, "files")["detail"]
    received(site, multipart((*part, "\r\nContent-Transfer-Encoding: binary")), MULTIPART, "files")


def test_a_form_may_name_its_charset(site):
    assert received(site, "_charset_=windows-1252&name=caf%E9")["name"] == "café"
    assert received(site, multipart(("name", b"caf\xe9"), ("_charset_", "windows-1252")), MULTIPART)["name"] == "café"


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("name=x&button=Envoy%E9&%E9=1", URLENCODED),
        (multipart(("name", "x"), ("button", b"\xe9")), MULTIPART),
        (b'{"name": "x", "button": "\xe9"}', JSON),
    ],
)
def test_stray_bytes_in_a_field_that_the_model_lacks_are_ignored(site, body, kind):
    assert received(site, body, kind)["name"] == "x"


@pytest.mark.parametrize(("text", "encoding"), SAVED, ids=[encoding for _, encoding in SAVED])
def test_a_file_is_the_same_text_however_it_was_saved(site, text, encoding):
    def as_field(name):
        content = text.replace("\n", "\r\n").encode(encoding)
        return received(site, multipart((name, content, '; filename="names.txt"')), MULTIPART, "sheet")

    assert as_field("file") == as_field("text")["text"] == text
    assert as_field("lines")["lines"] == text.split("\n")


def test_a_file_that_is_no_text_is_told_so(site):
    def body(name):
        return multipart((name, b"PK\x03\x04" + bytes(range(256)), '; filename="names.xlsx"'))

    assert "not a text file" in errors(site, body("lines"), MULTIPART, "sheet")["#/lines"]
    assert "not a text file" in send(site, body("file"), MULTIPART, "sheet").json()["error"]["message"]


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (b'{ "tel":"1",\r\n"ignored": "\xc3\xa9", "passwort": "hunter22" }', JSON),
        (b"tel=%31&passwort=hunter22", URLENCODED),
        (multipart(("passwort", "hunter22")), MULTIPART),
    ],
)
def test_a_raw_function_has_the_exact_request_and_redis_has_none_of_it(site, body, kind):
    headers = {"X-Signature": "v1=sig-4711", "Cookie": "a=b"}
    sent, signature, names = received(site, body, kind, "kept", headers)
    assert (bytes.fromhex(sent), signature) == (body, "v1=sig-4711")
    assert not {"cookie", "authorization"} & set(names)
    written = b"".join(path.read_bytes() for path in site.folder.glob("appendonlydir/*"))
    assert b"rq:job:" in written
    assert not [text for text in (b"hunter22", b"sig-4711", TOKEN.encode()) if text in written]


def test_only_a_raw_function_has_a_request(site):
    assert "raw=True" in site.cause(site.run("not_kept"))


def test_a_listed_site_may_send_any_header(site):
    asked = {"Origin": "https://a.example", "Access-Control-Request-Headers": "hx-request,x-requested-with"}
    assert (
        site.http.options("/f/order", headers=asked).headers["access-control-allow-headers"]
        == "hx-request,x-requested-with"
    )


def test_a_page_that_hides_its_origin_is_told_the_cure(site):
    detail = refusal(site, 403, "name=x", headers={"Origin": "null", "Sec-Fetch-Site": "cross-site"})["detail"]
    assert "Referrer-Policy: same-origin" in detail and '<meta name="referrer" content="strict-origin">' in detail
