"""`ctx.map`, on the parent's side: hand the items over, leave, and on replay gather the results."""

import hashlib
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from pydantic_core import from_json

from passoff.closing import split_undoable
from passoff.errors import ItemError, Misuse
from passoff.files import write_file
from passoff.model.options import MAX_FORKS
from passoff.model.origins import parse_origin
from passoff.model.record import ClaimedJob, ForkConfig, JobConfig, MapPlan
from passoff.model.secrets import FILE_KIND
from passoff.model.storage import KIB, MIB, FileRef
from passoff.runtime import failures, values
from passoff.runtime.journal import Journal
from passoff.runtime.steps import Steps, field_of
from passoff.runtime.storage import Storage
from passoff.runtime.tasks import item_shape, name_task
from passoff.runtime.waits import Pause
from passoff.store import maps
from passoff.store.operation import Action
from passoff.store.posting import new_job

MAX_ITEMS = 1_000_000
MAX_ITEMS_SIZE = 128 * MIB
_CHUNK_ITEMS, _CHUNK_SIZE = 2000, 128 * KIB
_READ_AT_ONCE = 50
# All that matters of a fork is in its parent.
_KEEP_FORKS = 60_000


@dataclass(frozen=True)
class Maps:
    handler: Callable[..., Any]
    job: ClaimedJob
    journal: Journal
    storage: Storage
    steps: Steps

    async def run(self, name: str, fn: Callable[..., Any], items: Iterable[Any], forks: int, errors: str) -> list[Any]:
        journal, steps = self.journal, self.steps
        record = steps.enter(name, "map")
        if not isinstance(forks, int) or not 1 <= forks <= MAX_FORKS or errors not in ("raise", "collect"):
            raise Misuse(f'The map {name!r} needs forks from 1 to {MAX_FORKS}, and errors="raise" or "collect".')
        if split_undoable(fn)[1]:
            raise Misuse(f"The map {name!r} cannot undo its items. Use steps, or undo them all from an earlier step.")
        task = name_task(fn, self.handler)
        await steps.await_cancel(field_of(name))
        encoded = await journal.bridge.call(_encode, (name, fn, items), {})
        plain = hashlib.sha256(b"\n".join(encoded)).hexdigest()[:32]
        digest = journal.secrets.seal(plain)
        # The records of format 1 are not sealed.
        if record and record[0]["digest"] not in (digest, plain) and not steps.is_trusted(record[0]):
            raise Misuse(
                f"The items of the map {name!r} differ from those of the earlier attempt. Make the list in a step. "
                "To go on with the earlier items, resume the job with `passoff retry --force`."
            )
        count = record[0]["count"] if record else len(encoded)
        key = hashlib.sha256(failures.printable(name).encode()).hexdigest()[:12]
        mapped, failed, stored = f"mapped:{key}", f"failed:{key}", journal.stored
        with journal.lock:
            journal.progress.expect(count)

        def count_items() -> None:
            with journal.lock:
                journal.progress.advance(int(stored.get(mapped, 0)))

        if (left := count - int(stored.get(mapped, 0))) and failed not in stored:
            await steps.begin(name)
            if not record:
                began = time.time()
                await self._hand_over(name, key, encoded)
                steps.put(name, {"kind": "map", "digest": digest, "count": count}, began)
            job = self.job
            fork: ForkConfig = {
                "parent": job.id,
                "uid": job.uid,
                "task": task,
                "key": key,
                "collect": errors == "collect",
                "forks": min(job.config.get("forks", forks), left),
            }
            del encoded
            secrets = None
            if journal.has_later_secrets:
                secrets = await self.storage.write(FILE_KIND, journal.secrets.to_file())
            start = partial(self._start, fork, count, secrets, f"Spreading {left:,} items over {fork['forks']} forks.")
            await steps.wait(field_of(name), Pause(start, reads=(mapped, failed), on_wake=count_items, is_map=True))
        else:
            count_items()
            steps.replayed()
        if steps.branches.are_several:
            if f"at:{key}" not in stored:
                journal.mark(f"at:{key}", str(steps.order.stamp()))
            await steps.take_turn(float(stored[f"at:{key}"]))
        if failed in stored:
            error = _exception(name, from_json(await self.storage.get(stored[failed])))
            raise steps.culprits.raised(error, failed, name)
        return await self._gather(name, fn, key, count)

    def _start(self, fork: ForkConfig, count: int, secrets: FileRef | None, note: str) -> Action[object]:
        own, progress = self.job.config, self.journal.progress
        config: JobConfig = {
            "keep": min(own["keep"], _KEEP_FORKS),
            "timeout": own["timeout"],
            "retries": self.steps.retries,
            "fork": fork,
        }
        for name in ("secrets", "owner", "trace", "reports"):
            if name in own:
                config[name] = own[name]
        if secrets:
            config["secrets"] = str(secrets)
        fork_job = new_job(parse_origin(self.job.origin)._replace(forks=True), config, b"{}", self.journal.link.now())
        base, shown = progress.current, progress.shown()[0]
        plan: MapPlan = {"key": fork["key"], "count": count, "forks": fork["forks"], "base": base, "shown": shown}
        return maps.start_map(plan, fork_job, progress.meta_tail(), note)

    async def _hand_over(self, name: str, key: str, encoded: list[bytes]) -> None:
        self.storage.check_room(f"The map {name!r}", sum(map(len, encoded)))
        stored = await self._spill(encoded)
        first = size = 0
        for last, item in enumerate(stored, 1):
            size += len(item)
            if last - first == _CHUNK_ITEMS or size > _CHUNK_SIZE or last == len(stored):
                await self.journal.write(maps.put_items(key, first, stored[first:last]))
                first, size = last, 0

    async def _spill(self, encoded: list[bytes]) -> list[bytes]:
        """The items that are not for Redis share one file."""
        usage, storage = self.journal.usage, self.storage
        stored, packed, name = [], bytearray(), ""
        is_secret = bool(secrets := self.journal.secrets) and secrets.occur_in(b"\n".join(encoded))
        for item in encoded:
            if is_secret or not usage.fits_inline(len(item)):
                name = name or await storage.new_name(FILE_KIND if is_secret else "items")
                packed += item
                item = str(FileRef(name, len(packed) - len(item), len(item))).encode()
            stored.append(item)
            usage.inline += len(item)
        if name:
            await storage.insist(write_file, storage.files, storage.uid, name, packed)
            usage.spilled += len(packed)
        return stored

    async def _gather(self, name: str, fn: Callable[..., Any], key: str, count: int) -> list[Any]:
        restore = partial(values.restore, f"A result of the map {name!r}", values.result_shape(fn))
        results: list[Any] = []
        while len(results) < count:
            page = await self.journal.write(maps.results(key, len(results), count), even_if_ended=True)
            for start in range(0, len(page), _READ_AT_ONCE):
                part = page[start : start + _READ_AT_ONCE]
                for stored, raw in zip(part, await self.storage.get_all([each[1:] for each in part]), strict=True):
                    results.append(_item_error(raw) if stored[0] == "e" else restore(raw))
        return results


def _encode(name: str, fn: Callable[..., Any], items: Iterable[Any]) -> list[bytes]:
    listed = list(islice(items, MAX_ITEMS + 1))
    if len(listed) > MAX_ITEMS:
        raise Misuse(f"The map {name!r} has more than {MAX_ITEMS:,} items. Put several in each item.")
    shape, what = item_shape(fn), f"An item of the map {name!r}"
    encoded, size = [], 0
    for item in listed:
        encoded.append(values.round_trip(what, shape, item)[0])
        if (size := size + len(encoded[-1])) > MAX_ITEMS_SIZE:
            raise Misuse(
                f"The items of the map {name!r} take over {MAX_ITEMS_SIZE:,} bytes. Pass on where the data is."
            )
    return encoded


def _exception(name: str, record: dict[str, Any]) -> Exception:
    error = failures.rebuild(record)
    error.add_note(f"Raised for item {record['item']} of the map {name!r}.\n{record.get('trace', '')}")
    return error


def _item_error(raw: str | bytes) -> ItemError:
    record = from_json(raw)
    return ItemError(record["text"] or record["types"][0].rpartition(":")[2])
