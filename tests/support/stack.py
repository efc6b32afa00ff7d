"""Real processes for tests: Redis, gateways and workers."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import httpx
import psutil
import redis
from rq import Queue
from rq.job import Job
from rq.serializers import JSONSerializer

from passoff.model.checkup import ENDS, UNEXPECTED
from passoff.model.settings import Settings
from passoff.store import Store
from passoff.store.files import MARKERS
from tests.support.leaks import leaked_keys

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "functions"
HANDLERS = Path(__file__).with_name("functions")
TOKEN = "test-token-0123456789"
PUBLIC_URL = "http://passoff.test"
AUTH = {"Authorization": f"Bearer {TOKEN}"}


def wait_for(condition, timeout=30, what=None):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Gave up waiting for {what or condition}")
        time.sleep(0.02)
    return value


def _own_ports():
    """A port is bound a while after it is chosen, so each of pytest's processes goes round a range of its own."""
    first = 10000 + 2000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw9")[2:]) % 10)
    start = first + int.from_bytes(os.urandom(2)) % 2000
    return cycle([*range(start, first + 2000), *range(first, start)])


_PORTS = _own_ports()


def free_port():
    """Below the range of ports for outgoing connections, one of which could take it during a restart."""
    for port in _PORTS:
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port


class Process:
    def __init__(self, command, log, env=None, cwd=None):
        self.command, self.log, self.env, self.cwd = [str(part) for part in command], log, env, cwd
        self.start()

    def start(self):
        with self.log.open("ab") as output:
            self.popen = subprocess.Popen(self.command, stdout=output, stderr=output, env=self.env, cwd=self.cwd)

    @property
    def pid(self):
        return self.popen.pid

    @property
    def alive(self):
        return self.popen.poll() is None

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def children(self):
        with suppress(psutil.Error):
            return psutil.Process(self.pid).children(recursive=True) if self.alive else []
        return []

    def signal(self, signum, parent=True, children=False):
        for child in self.children() if children else []:
            with suppress(psutil.Error):
                child.send_signal(signum)
        if parent:
            self.popen.send_signal(signum)

    def kill(self):
        children = self.children()
        self.popen.kill()
        for child in children:
            with suppress(psutil.Error):
                child.kill()
        self.popen.wait()

    def stop(self, timeout=40):
        self.popen.terminate()
        return self.popen.wait(timeout)


class RedisServer(Process):
    def __init__(self, folder, *options):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url)
        server = shutil.which("redis-server") or shutil.which("valkey-server")
        place = ["--port", self.port, "--bind", "127.0.0.1", "--dir", folder]
        super().__init__([server, ROOT / "infra/docker/redis.conf", *place, *options], folder / "redis.log")

    def start(self):
        super().start()
        wait_for(self._answers, what="Redis")

    def _answers(self):
        with suppress(redis.RedisError):
            return self.client.ping()

    def all_keys(self):
        return {key.decode() for key in self.client.scan_iter(count=1000)}


class Gateway(Process):
    def __init__(self, folder, env, number):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        command = [sys.executable, "-m", "passoff_infra", "gateway", "--port", self.port]
        super().__init__(command, folder / f"gateway{number}.log", env, folder)

    def wait_ready(self):
        wait_for(self._answers, what="the gateway")
        return self

    def _answers(self):
        assert self.alive, self.output
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True


class Worker(Process):
    def __init__(self, folder, env, number, functions, options):
        self.ready_file = folder / f"worker{number}.ready"
        command = [sys.executable, "-m", "passoff_infra", "worker", functions, "--ready-file", self.ready_file]
        super().__init__([*command, *options], folder / f"worker{number}.log", env, folder)

    def start(self):
        self.ready_file.unlink(missing_ok=True)
        super().start()

    def job_processes(self):
        """Each leads a process group. The template, which only forks them, is in the worker's."""
        leaders = []
        for child in self.children():
            with suppress(ProcessLookupError):
                leaders += [child] if os.getpgid(child.pid) == child.pid else []
        return leaders

    def wait_ready(self):
        wait_for(lambda: self.ready_file.exists() or not self.alive, what="the worker")
        assert self.alive, self.output
        return self


class Stack:
    """A Redis, with gateways and workers on request. Keyword arguments in capitals are environment variables."""

    def __init__(self, quiet=False, **env):
        self.quiet = quiet
        self.folder = Path(tempfile.mkdtemp(prefix="passoff-test-"))
        self.redis = RedisServer(self.folder)
        self.ledger_file = self.folder / "ledger"
        self.ledger_file.touch()
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("PASSOFF_")}
        self.env |= {"PASSOFF_REDIS_URL": self.redis.url, "PASSOFF_TOKEN": TOKEN, "LEDGER": str(self.ledger_file)}
        self.env |= {"PASSOFF_DATA": str(self.folder / "data"), "PYTHONPATH": str(ROOT)} | env
        self.env.setdefault("PASSOFF_PUBLIC_URL", PUBLIC_URL)
        self.gateways, self.workers = [], []
        self.http = httpx.Client(headers=AUTH, timeout=30, verify=False, trust_env=False)
        """Holds the token, and points at the first gateway."""

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.http.close()
        try:
            for process in [*self.workers, *self.gateways]:
                process.kill()
                if not self.quiet:
                    print(f"--- {process.log.name}\n{process.output[-6000:]}")
            if not failure and self.redis.alive:
                assert not (leaked := leaked_keys(self)), leaked
        finally:
            self.redis.kill()
            shutil.rmtree(self.folder)

    @property
    def url(self):
        return self.gateways[0].url

    @property
    def settings(self):
        given = {name[8:].lower(): value for name, value in self.env.items() if name.startswith("PASSOFF_")}
        return Settings(**given | {"redis_url": self.redis.url})

    def gateway(self, wait=True, **env):
        own = self.env | {"PASSOFF_PUBLIC_URL": ""} | env
        self.gateways.append(gateway := Gateway(self.folder, own, len(self.gateways)))
        self.http.base_url = self.url
        return gateway.wait_ready() if wait else gateway

    def worker(self, functions=HANDLERS, *options, wait=True, **env):
        self.workers.append(worker := Worker(self.folder, self.env | env, len(self.workers), functions, options))
        return worker.wait_ready() if wait else worker

    def up(self, functions=HANDLERS, *options):
        """Starts a gateway and a worker side by side, and returns the worker."""
        gateway = self.gateway(wait=False)
        worker = self.worker(functions, *options)
        gateway.wait_ready()
        return worker

    def write(self, name, source, file="handler.py", root="functions"):
        """Writes a function's file, and returns the functions folder."""
        path = self.folder / root / name / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))
        return self.folder / root

    def use_edited(self, file, old, new):
        """Has the processes from here on import a copy of `passoff/` with one change."""
        copy = shutil.copytree(ROOT / "passoff", self.folder / "edited/passoff")
        text = (copy / file).read_text()
        assert old in text
        (copy / file).write_text(text.replace(old, new))
        self.env["PYTHONPATH"] = f"{copy.parent}:{ROOT}"

    def post(self, function, params=None, /, **form):
        reply = self.http.post(f"/f/{function}", json=form, params=params)
        assert reply.status_code == 202, reply.text
        return reply.json()["id"]

    def checkup(self, job):
        return self.http.get(f"/checkup/{job}").raise_for_status().json()

    def until(self, job, condition, timeout=30):
        """Returns the first checkup that meets the condition."""
        seen = [None]

        def look():
            seen[0] = self.checkup(job)
            return condition(seen[0]) and seen[0]

        try:
            return wait_for(look, timeout)
        except AssertionError:
            raise AssertionError(f"The checkup stayed at {seen[0]}") from None

    def end(self, job, timeout=30):
        return self.until(job, lambda checkup: checkup["status"] in ENDS, timeout)

    def question(self, job, timeout=30):
        return self.until(job, lambda checkup: "question" in checkup, timeout)["question"]

    def run(self, function, /, **form):
        return self.end(self.post(function, **form))

    def cause(self, checkup):
        """What the operator is told of a failure that the visitor is not."""
        assert (checkup["status"], checkup["error"]) == ("failed", {"message": UNEXPECTED})
        return self.http.get(f"/jobs/{checkup['id']}/log").json()["traceback"].rstrip().splitlines()[-1]

    def stored_files(self):
        found = (Path(parent, name) for parent, _, names in os.walk(self.folder / "data/files") for name in names)
        return sorted(path for path in found if path.parent.name != MARKERS)

    def in_store(self, action, **options):
        """Runs `action(store)` to its end."""

        async def run():
            async with Store(self.settings, **options) as store:
                return await action(store)

        return asyncio.run(run())

    def stock_rq(self, *arguments):
        command = [sys.executable, "-m", "rq.cli", *arguments, "--url", self.redis.url]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def rq_queue(self, name):
        return Queue(name, connection=self.redis.client, serializer=JSONSerializer)

    def rq_job(self, job):
        return Job.fetch(job, self.redis.client, serializer=JSONSerializer)

    def log(self, job):
        return self.http.get(f"/jobs/{job}/log").json()["log"]

    def ledger(self, job=None):
        """What handlers wrote with `tests.support.ledger.mark`, outside Redis: all entries, or one job's marks."""
        lines = self.ledger_file.read_text().split("\n")[:-1]
        entries = [json.loads(line) for line in lines]
        return entries if job is None else [entry["mark"] for entry in entries if entry["job"] == job]

    def open_gate(self, name):
        """Lets `tests.support.ledger.gate(name)` return."""
        (self.folder / f"gate-{name}").touch()

    def freeze(self, process):
        process.signal(signal.SIGSTOP, children=True)

    def thaw(self, process):
        process.signal(signal.SIGCONT, children=True)
