"""What 0.1.0 stored, with jobs in every state. `python -m tests.store.format1.fixture` makes it again."""

import json
import random
import socket
import sys
import zlib
from base64 import b64decode, b64encode
from pathlib import Path

from tests.support.released import FORMAT_1, use_release
from tests.support.stack import ROOT, Stack, wait_for

FUNCTIONS = Path(__file__).with_name("functions")
FIXTURE = Path(__file__).with_name("fixture.json")
SECRET = "whsec_" + "c2VjcmV0" * 4
LARGE = 17_000


def load(stack):
    """Puts the fixture in the stack's Redis and files, and returns it."""
    fixture, client = json.loads(FIXTURE.read_text()), stack.redis.client
    for key, (command, ttl, *writes) in fixture["keys"].items():
        for arguments in writes:
            client.execute_command(command, key, *(text.encode("latin-1") for text in arguments))
        if ttl > 0:
            client.pexpire(key, ttl)
    for name, content in fixture["files"].items():
        (path := stack.folder / "data/files" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    return fixture


def _make_jobs(stack):
    post, jobs = stack.post, {}

    def upload(**options):
        return stack.http.post("/f/shout", files={"page": b"quiet"}, params=options).json()["id"]

    jobs["finished"] = post("order")
    jobs["large result"] = post("order", {"callback": "http://127.0.0.1:1/"}, length=LARGE)
    jobs["with files"] = upload()
    jobs |= {name: post("order", then="fail") for name in ("failed", "requeued by RQ")}
    jobs["keyed"] = stack.http.post("/f/echo", json={"name": "keyed"}, headers={"Idempotency-Key": "k"}).json()["id"]
    jobs["skipped"] = post("echo", {"queue": "nobody", "expires": 0.1}, name="skipped")
    for job in jobs.values():
        stack.end(job)
    jobs["asleep"] = post("order", then="sleep")
    jobs["mid-step"] = post("order", then="hold")
    jobs["mid-map"] = post("spread")
    stack.until(jobs["asleep"], lambda checkup: checkup["status"] == "scheduled")
    wait_for(lambda: "held" in stack.ledger(jobs["mid-step"]) and stack.ledger(jobs["mid-map"]).count("h") == 2)
    stack.until(jobs["mid-step"], lambda checkup: checkup["message"] == "Last")
    stack.workers[0].kill()

    jobs["delayed"] = post("echo", {"delay": 9 * 365 * 86400, "expires": 60}, name="delayed")
    jobs["first"] = post("echo", name="first")
    jobs["second"] = post("order", padding=b64encode(random.Random(1).randbytes(LARGE)).decode())
    jobs["third"] = post("echo", name="third")
    jobs["urgent"] = post("echo", {"priority": 1}, name="urgent")
    jobs["behind the map"] = post("spread")
    jobs["queued with files"] = upload()
    jobs |= {name: post("echo", name=name) for name in ("canceled", "canceled by RQ", "deleted by RQ")}
    stack.http.post(f"/jobs/{jobs['canceled']}/cancel")
    return jobs


def _scrub(stack, value):
    """Tracebacks and worker records name the machine."""
    places = {f"{stack.folder}/{FORMAT_1}": "", sys.prefix: "/python", sys.base_prefix: "/python", str(ROOT): "/app"}
    for place, stand_in in (places | {socket.gethostname(): "host"}).items():
        value = value.replace(place.encode(), stand_in.encode())
    return value


def _dump(stack, key):
    client = stack.redis.client

    def flat(fields):
        for name, value in fields.items():
            if name == b"exc_string":
                value = b64encode(zlib.compress(_scrub(stack, zlib.decompress(b64decode(value)))))
            yield from (name, _scrub(stack, value) if name != b"data" else value)

    match client.type(key):
        case b"string":
            command, writes = "SET", [[client.get(key)]]
        case b"hash":
            command, writes = "HSET", [[*flat(client.hgetall(key))]]
        case b"list":
            command, writes = "RPUSH", [[_scrub(stack, line) for line in client.lrange(key, 0, -1)]]
        case b"set":
            command, writes = "SADD", [sorted(client.smembers(key))]
        case b"zset":
            pairs = client.zrange(key, 0, -1, withscores=True)
            command, writes = "ZADD", [[part for member, score in pairs for part in (b"%r" % score, member)]]
        case b"stream":
            command, writes = "XADD", [[at, *flat(fields)] for at, fields in client.xrange(key)]
    return [command, client.pttl(key), *([part.decode("latin-1") for part in write] for write in writes)]


def make():
    with Stack(quiet=True, PASSOFF_WEBHOOK_SECRET=SECRET, PASSOFF_LEASE="60") as stack:
        use_release(stack, FORMAT_1)
        stack.up(FUNCTIONS, "--ignore", "nobody")
        jobs = _make_jobs(stack)
        checkups = {name: stack.checkup(job) for name, job in jobs.items()}
        stack.gateways[0].kill()
        stack.rq_job(jobs["canceled by RQ"]).cancel()
        stack.rq_job(jobs["deleted by RQ"]).delete()
        stack.rq_job(jobs["requeued by RQ"]).requeue()
        jobs["enqueued by RQ"] = stack.rq_queue("shared").enqueue("echo", {"name": "stock"}).id
        fixture = {
            "jobs": jobs,
            "checkups": checkups,
            "ran": {name: stack.ledger(job) for name, job in jobs.items()},
            "files": {str(path.relative_to(path.parents[1])): path.read_text() for path in stack.stored_files()},
            "keys": {key: _dump(stack, key) for key in sorted(stack.redis.all_keys())},
        }
        stack.redis.kill()
    FIXTURE.write_text(json.dumps(fixture, indent=1) + "\n")


if __name__ == "__main__":
    make()
