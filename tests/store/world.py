"""A store on a real Redis, with no gateway or worker: tests act as both."""

import asyncio

from passoff.model.origins import parse_origin
from passoff.model.spec import FunctionSpec
from passoff.store import leases
from passoff.store.attempts import Writer
from passoff.store.claims import Claimer

NEVER_LAPSES = 10**8
TERMS = {"slots": 10**6, "processes": None, "suspects": 0, "among": 10**6}


def spec_of(name, **options):
    return FunctionSpec(**{"name": name, "queue": name, "form_schema": {}} | options)


class Process:
    """Stands for a job process and its supervisor."""

    def __init__(self, store, name, specs):
        self.store, self.name, self._specs = store, name, {spec.name: spec for spec in specs}
        self._claimer = Claimer(store, name, "worker", specs)

    async def renew(self):
        await self.store.call(leases.renew(self.name, "worker", NEVER_LAPSES, ["type", "2"], []))

    async def claim(self, room, *origins):
        caps = {origin: self._specs[parse_origin(origin).function].concurrency for origin in origins}
        sources = [{"origin": origin, "concurrency": cap, "isolate": False} for origin, cap in caps.items()]
        return await self._claimer.claim([{"sources": sources, "most": room}] if room else [], room, TERMS)


class Attempt:
    def __init__(self, link, job):
        self.job, self._writer = job, Writer(link, job)

    def write(self, action, **changes):
        """Sends at once, and returns a future."""
        reply = asyncio.get_running_loop().create_future()
        if "steps" in changes:
            changes = {"inline": 0, "spilled": 0} | changes
        self._writer.send(action, changes or None, reply.set_result)
        return reply

    def repeat(self, action, **changes):
        """As after a reply that was lost."""
        self._writer._writes -= 1
        return self.write(action, **changes)
