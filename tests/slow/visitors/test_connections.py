import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from tests.slow.visitors.conftest import MIB, SITE

FROM = b"Host: x\r\nX-Forwarded-For: 192.0.2.1\r\n"
POST = b"POST /f/note HTTP/1.1\r\n" + FROM + b"Content-Type: application/json\r\n"


def until_closed(connection):
    """The statuses that it is sent. Its timeout fails the test."""
    received = b""
    with suppress(ConnectionError):
        while data := connection.recv(MIB):
            received += data
    return [int(part[:3]) for part in received.split(b"HTTP/1.1 ")[1:]]


def slow_upload(site):
    """About 1 kB a second for 45 s, with a long gap."""
    body = b'--X\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n%b\r\n--X--' % bytes(45_000)
    head = b"POST /f/picture HTTP/1.1\r\nHost: x\r\nConnection: close\r\nContent-Length: %d\r\n" % len(body)
    with ExitStack() as sockets:
        phone = site.connect(sockets, head + b"Content-Type: multipart/form-data; boundary=X\r\n\r\n")
        for second in range(31):
            time.sleep(15 if second == 10 else 1)
            phone.sendall(body[1500 * second : 1500 * second + 1500])
        return until_closed(phone)


def drip(site, start):
    with ExitStack() as sockets, suppress(ConnectionError):
        connection = site.connect(sockets, start)
        for _ in range(60):
            time.sleep(1)
            connection.sendall(b"a")
        return "It was never closed."


def test_stalled_requests_take_little_and_are_closed_while_a_slow_upload_passes(site):
    starts = {
        "body": POST + b"Content-Length: 1000000\r\n\r\n" + b" " * 200_000,
        "head": POST + b"Cookie: " + b"a" * 60_000,
        "nothing": b"",
        "blank lines after a request": b"GET /healthz HTTP/1.1\r\n" + FROM + b"\r\n",
    }
    site.up(SITE)
    with site.unharmed(), ExitStack() as sockets, ThreadPoolExecutor(3) as threads:
        phone = threads.submit(slow_upload, site)
        kinds = ["body"] * 2800 + ["head"] * 1000 + ["nothing"] * 49 + ["blank lines after a request"]
        stalled = [(kind, site.connect(sockets, starts[kind])) for kind in kinds]
        drips = threads.map(drip, [site] * 2, [POST + b"Cookie: ", POST + b"Content-Length: 999\r\n\r\n"])
        stalled[-1][1].recv(MIB)
        stalled[-1][1].sendall(b"\r\n")
        ends = Counter((kind, *until_closed(connection)) for kind, connection in stalled)
        assert {end for end in ends if end[0] != "body"} == {("head", 408), ("nothing",), (kinds[-1], 408)}
        assert {end for end in ends if end[0] == "body"} == {("body", 408), ("body", 429)}
        assert [*drips] == [None, None]
        assert phone.result() == [202]


def test_what_is_too_large_is_refused_at_once(site):
    chunked = POST + b"Transfer-Encoding: chunked\r\n\r\n"
    requests = [
        (POST + b"Cookie: " + b"a" * 20 * MIB + b"\r\n\r\n", 431),
        (POST + b"Cookie: " + b"a" * 70_000 + b"\r\n\r\n", 431),
        (POST + b"A: b\r\n" * MIB + b"\r\n", 431),
        (b"GET http://x HTTP/1.1\r\n\r\n", 400),
        (b"GET /" + b"a" * 20 * MIB, 431),
        (chunked + b"2\r\n{}\r\n0\r\n" + b"Trailer: b\r\n" * MIB, 431),
        (POST + b"Cookie: " + b"a" * 30_000 + b"\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{}", 202),
    ]
    site.up(SITE)
    with site.unharmed(20 * MIB), ExitStack() as sockets:
        for request, status in requests:
            connection = site.connect(sockets)
            with suppress(ConnectionError):
                connection.sendall(request)
            assert until_closed(connection) == [status]
        for _ in range(100):
            assert len(until_closed(site.connect(sockets, b"GET /healthz HTTP/1.1\r\n\r\n" * 2000))) < 40


def test_replies_that_are_not_read_and_streams_are_bounded(site):
    site.up(SITE)
    large, waiting = site.run("large")["id"], site.post("waits")
    with site.unharmed(250 * MIB), ExitStack() as sockets:
        for _ in range(60):
            site.connect(sockets, f"GET /checkup/{large} HTTP/1.1\r\n".encode() + FROM + b"\r\n").recv(1)
    with site.unharmed(), ExitStack() as sockets:
        request = f"GET /checkup/{waiting}/events HTTP/1.1\r\n".encode() + FROM + b"\r\n"
        streams = [site.connect(sockets, request) for _ in range(2200)]
        assert Counter(int(stream.recv(12)[9:]) for stream in streams) == {200: 2048, 429: 152}


def test_an_address_that_is_no_proxy_has_a_limit_on_connections(site):
    site.up(SITE)
    with site.unharmed(), ExitStack() as sockets:
        address = ("127.0.0.1", site.gateways[0].port)
        opened = [sockets.enter_context(socket.create_connection(address, 10, ("127.0.0.2", 0))) for _ in range(2600)]
        assert until_closed(opened[-1]) == [429]
