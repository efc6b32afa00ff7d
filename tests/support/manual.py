"""Runs a manual's examples as they are written."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.stack import ROOT, TOKEN, Stack

ADDRESS = "http://127.0.0.1:8000"

STRIPE_SECRET = "whsec_test"
EVENT = '{\n  "id": "evt_1",\n  "type": "charge.succeeded",\n  "name": "Zoë"\n}'


def signed(body, secret=STRIPE_SECRET, age=0):
    """As Stripe's own library signs. Made when it is sent, since a signature gets old."""

    def sign(request):
        from stripe import WebhookSignature

        at = int(time.time()) - age
        request.headers["Stripe-Signature"] = WebhookSignature.generate_signature_header(body, secret, at)
        return request

    return {"content": body, "headers": {"Content-Type": "application/json; charset=utf-8"}, "auth": sign}


POSTS = {
    "answer": ({}, None),
    "book": ({"json": {"seat": "4A"}}, "Ticket for 4A"),
    "greet": ({"json": {"names": ["Ada"]}}, ["Invited Ada"]),
    "lengths": ({"json": {"words": ["one", "three"]}}, 8),
    "morning_report": ({}, None),
    "resize": ({"json": {"names": ["a", "b"]}}, 2),
    "shout": ({"files": {"page": b"quiet"}}, "/jobs/ID/files/loud.txt"),
    "stripe_event": (signed(EVENT), "Handled charge.succeeded"),
    "welcome": ({"data": {"email": "ada@example.com"}}, "Ready for ada@example.com"),
}
RUN_ELSEWHERE = {"order", "leave"}
"""By the tutorial, and by its own unit test."""


def page_of(name):
    return Manual([(ROOT / "docs" / name).read_text()])


def shell(app, command):
    options = {"cwd": app.folder, "env": app.env, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(command.replace(ADDRESS, app.url), shell=True, **options).stdout


class Manual:
    def __init__(self, pages):
        self._pages = pages
        self.files = {
            found[1]: block for block in self.blocks("python") if (found := re.match(r"# (\S+\.py)\n", block))
        }

    def blocks(self, language):
        return [block for page in self._pages for block in re.findall(rf"^```{language}\n(.*?)^```", page, re.M | re.S)]

    def write(self, folder):
        for name, source in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(source)

    @contextmanager
    def app(self, examples=ROOT / "functions"):
        with Stack(STAND_IN_SECONDS="0", STRIPE_SECRET=STRIPE_SECRET) as stack:
            self.write(stack.folder)
            (stack.folder / "functions/signup").symlink_to(examples / "signup")
            stack.up(stack.folder / "functions")
            stack.env |= {"PASSOFF_URL": stack.url, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
            yield stack

    def run_handlers(self, app):
        names = {name.split("/")[1] for name in self.files if "/" in name} - RUN_ELSEWHERE
        jobs = {name: app.http.post(f"/f/{name}", **POSTS[name][0]).json()["id"] for name in names}
        assert len(jobs) >= 6
        for name, job in jobs.items():
            done, expected = app.end(job), POSTS[name][1]
            expected = expected.replace("ID", job) if isinstance(expected, str) else expected
            assert (done["status"], done["result"]) == ("finished", expected), name

    def run_unit_tests(self, app):
        files = [name for name in self.files if name.startswith("test_")]
        assert f"\n{len(files)} passed" in shell(app, f"python -m pytest -q {' '.join(files)}")

    def run_programs(self, app):
        for example in [block for block in self.blocks("python") if block not in self.files.values()]:
            exec(example.replace(ADDRESS, app.url), {"token": TOKEN, "redis_url": app.redis.url})

    def run_tutorial(self, app):
        exchanges = [each for block in self.blocks("console") for each in re.findall(r"\$ (.*)\n(.*)\n", block)]
        assert exchanges
        for command, shown in exchanges:
            assert re.search(".*".join(re.escape(part.strip()) for part in shown.split("…")), shell(app, command), re.S)

    def run_curl(self, app):
        lines = [line for block in self.blocks("sh") for line in block.splitlines()]
        commands = [line for line in lines if re.match(r"curl .*/f/(?!hello)", line)]
        assert commands
        for command in commands:
            assert '"status":"queued"' in shell(app, command)
