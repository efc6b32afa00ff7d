"""The senders: they post until they get a 202, and watch every bar."""

import http.client
import json
import random
import time
from contextlib import closing, suppress
from math import inf

from passoff.model.checkup import ENDS
from tests.support.stack import AUTH


class Visitors:
    def __init__(self, stack, seed):
        self._ports = [gateway.port for gateway in stack.gateways]
        self._random = random.Random(seed)
        self.allowed = 0
        """How many jobs may have been posted by now."""
        self.accepted, self.open, self.ended = {}, {}, {}
        self.not_before = {}
        self.orders, self.crashing, self._cancel_at = set(), set(), {}
        self.moved_back = self.missing = self.changed = self.second_jobs = 0
        self._posts = {}
        self.waiting, self._signal_at, self.replies = set(), {}, {}
        """`replies` has what each job's signal was answered in the end: it is sent until there is an answer."""
        self.done = False

    def post(self):
        while not self.done:
            number = len(self.accepted)
            if number >= self.allowed:
                time.sleep(0.01)
                continue
            function, form = self._job(number)
            delay = self._random.choice([0] * 9 + [1])
            self.not_before[number] = time.time() + delay
            self._posts[number] = f"/f/{function}?delay={delay}", form, {"Idempotency-Key": str(number)}
            while not (checkup := self._ask("POST", *self._posts[number])):
                if self.done:
                    return
            if "crashes" in form:
                self.crashing.add(checkup["id"])
            if "timeout" in form:
                self.waiting.add(checkup["id"])
                self._signal_at[checkup["id"]] = time.time() + self._random.uniform(0, 2)
            if "fate" in form:
                self.orders.add(checkup["id"])
            if form.get("fate") == "cancel":
                self._cancel_at[checkup["id"]] = (
                    time.time() + delay + self._random.uniform(0, 0.3 + 5 * form["seconds"])
                )
            self.open[checkup["id"]] = checkup
            self.accepted[checkup["id"]] = number

    def watch(self):
        while not self.done:
            for job, last in list(self.open.items()):
                if self._cancel_at.get(job, inf) < time.time():
                    self._ask("POST", f"/jobs/{job}/cancel")
                if job not in self.replies and self._signal_at.get(job, inf) < time.time():
                    self._signal(job)
                if not (checkup := self._ask("GET", f"/checkup/{job}")):
                    continue
                self.moved_back += any((checkup[key] or 0) < (last[key] or 0) for key in ("percent", "current_step"))
                self.open[job] = checkup
                if checkup["status"] in ENDS and checkup.get("undo") != "running":
                    self.ended[job] = self.open.pop(job)
            time.sleep(0.05)

    def _signal(self, job):
        if reply := self._ask("POST", f"/jobs/{job}/signals/go", {"word": "somebody"}):
            self.replies[job] = "late" if reply["status"] == 410 else "acknowledged"

    def come_back(self):
        """To jobs that have ended: looks again, or sends the same post."""
        while not self.done:
            for job, last in random.sample([*self.ended.items()], min(len(self.ended), 5)):
                if checkup := self._ask("GET", f"/checkup/{job}"):
                    self.changed += any(checkup[key] != last[key] for key in ("status", "result", "error"))
                if random.random() < 0.1 and (checkup := self._ask("POST", *self._posts[self.accepted[job]])):
                    self.second_jobs += checkup["id"] != job
            time.sleep(0.1)

    def _job(self, number):
        form = {"number": number, "seconds": self._random.uniform(0, 0.4), "sleep_after": self._random.randrange(30)}
        if number % 200 == 101:
            return "crashing", form | {"crashes": True}
        if number % 5 == 2:
            return "waiting", {"timeout": self._random.choice([0.5, 1, 600])}
        if number % 5 == 0:
            form["fate"] = self._random.choice(["finish", "finish", "cancel", "cancel", "cancel", "fail", "hang"])
            return "hasty_order" if form["fate"] == "hang" else self._random.choice(["order", "async_order"]), form
        return self._random.choice(["threaded", "awaiting"] * 4 + ["mapping", "mapping", "isolated"]), form

    def _ask(self, method, path, form=None, headers=()):
        gateway = http.client.HTTPConnection("127.0.0.1", random.choice(self._ports), timeout=10)
        with closing(gateway), suppress(OSError, http.client.HTTPException):
            gateway.request(
                method, path, form and json.dumps(form), {**AUTH, "Content-Type": "application/json", **dict(headers)}
            )
            reply = gateway.getresponse()
            self.missing += reply.status == 404 and not path.startswith("/f/")
            if reply.status in (200, 202, 410):
                return json.loads(reply.read())
        time.sleep(0.02)
        return None
