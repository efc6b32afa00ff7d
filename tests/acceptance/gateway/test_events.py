"""Server-sent events, and the redirect at the end."""

import json
import resource
import socket
from contextlib import ExitStack

from tests.acceptance.gateway.site import FUNCTIONS


def checkups(reply):
    return (json.loads(line[5:]) for line in reply.iter_lines() if line.startswith("data:"))


def test_a_stream_sends_each_checkup_and_closes_at_the_end(site):
    job = site.post("gated", gate="one", second_gate="two")
    with site.http.stream("GET", f"/checkup/{job}/events") as reply:
        assert reply.headers["content-type"].startswith("text/event-stream")
        stream = checkups(reply)
        assert next(stream).keys() == site.checkup(job).keys()
        site.open_gate("one")
        assert next(each for each in stream if each["current_step"])["percent"] == 50
        site.open_gate("two")
        assert list(stream)[-1] == site.checkup(job)
    assert site.checkup(job)["status"] == "finished"
    assert site.http.get(f"/checkup/{'0' * 32}/events").status_code == 404


def test_2000_streams_share_a_few_redis_connections_and_let_the_gateway_stop(stack):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(4096, hard), hard))
    stack.up(FUNCTIONS)
    jobs = [stack.post("gated", gate=f"go{n % 2}") for n in range(20)]
    with ExitStack() as sockets:
        streams = []
        for n in range(2000):
            watcher = sockets.enter_context(socket.create_connection(("127.0.0.1", stack.gateways[0].port), 30))
            watcher.sendall(f"GET /checkup/{jobs[n % 20]}/events HTTP/1.1\r\nHost: x\r\n\r\n".encode())
            streams.append(sockets.enter_context(watcher.makefile("rb")))
        assert all(any(line.startswith(b"data:") for line in stream) for stream in streams)

        assert stack.run("gated")["status"] == "finished"
        assert stack.redis.client.info("clients")["connected_clients"] <= 11
        stack.open_gate("go0")
        assert all(any(b'"finished"' in line for line in stream) for stream in streams[::2])
        assert stack.gateways[0].stop(timeout=20) == 0


def test_a_finished_job_leads_to_its_redirect(site):
    job = site.post("redirecting", gate="redirect")
    assert (site.http.get(f"/jobs/{job}").status_code, "redirect" in site.checkup(job)) == (200, False)
    site.open_gate("redirect")
    assert site.end(job)["redirect"] == f"https://shop.example/thanks?job={job}"
    reply = site.http.get(f"/jobs/{job}")
    assert (reply.status_code, reply.headers["location"]) == (303, site.checkup(job)["redirect"])
