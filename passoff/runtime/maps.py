"""`ctx.map`, on the parent's side: hand the items over, leave, and on replay gather the results."""

import hashlib
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pydantic_core import from_json

from passoff.errors import ItemError, Misuse
from passoff.model.options import MAX_FORKS
from passoff.model.spec import FunctionSpec
from passoff.runtime import failures, values
from passoff.runtime.journal import Journal
from passoff.runtime.steps import Steps
from passoff.runtime.tasks import item_shape, name_task
from passoff.store.holder import ClaimedJob

MAX_ITEMS = 1_000_000
MAX_ITEMS_SIZE = 128 * 1024 * 1024
_CHUNK_ITEMS, _CHUNK_SIZE = 2000, 1024 * 1024


@dataclass(frozen=True)
class Maps:
    spec: FunctionSpec
    handler: Callable[..., Any]
    job: ClaimedJob
    journal: Journal
    steps: Steps

    async def run(self, name: str, fn: Callable[..., Any], items: Iterable[Any], forks: int, errors: str) -> list[Any]:
        try:
            return await self._run(name, fn, items, forks, errors)
        except Misuse as misuse:
            self.journal.refuse(misuse)

    async def _run(self, name: str, fn: Callable[..., Any], items: Iterable[Any], forks: int, errors: str) -> list[Any]:
        journal, steps = self.journal, self.steps
        record = steps.enter(name, "map")
        if not isinstance(forks, int) or not 1 <= forks <= MAX_FORKS or errors not in ("raise", "collect"):
            raise Misuse(f'The map {name!r} needs forks from 1 to {MAX_FORKS}, and errors="raise" or "collect".')
        task = name_task(fn, self.handler)
        encoded = await journal.bridge.call(_encode, (name, fn, items), {})
        digest = hashlib.sha256(b"\n".join(encoded)).hexdigest()[:32]
        if record and record[0]["digest"] != digest:
            raise Misuse(
                f"The items of the map {name!r} differ from those of the earlier attempt. "
                "Make the list in a step, or sort it if it comes from a set."
            )
        count, key = len(encoded), hashlib.sha256(failures.printable(name).encode()).hexdigest()[:12]
        done, failure = int(self.job.steps.get(f"mapped:{key}", 0)), self.job.steps.get(f"failed:{key}")
        with journal.lock:
            journal.progress.expect(count)
            base = journal.progress.current
            if done == count or failure:
                journal.progress.advance(done)

        if done == count or failure:
            steps.replayed()
            if failure:
                raise steps.raised(_exception(name, from_json(failure)), f"failed:{key}")
            return await self._gather(name, fn, key, count)
        steps.begin(name)
        if not record:
            began = time.time()
            await self._hand_over(key, encoded)
            steps.put(name, {"kind": "map", "digest": digest, "count": count}, began)
        forks = min(self.job.forks or forks, count - done)
        plan = {"key": key, "count": count, "base": base, "forks": forks, "collect": errors == "collect"}
        journal.leave(
            journal.writer.fork(self.spec, task, plan, f"Spreading {count - done:,} items over {forks} forks.")
        )

    async def _hand_over(self, key: str, encoded: list[bytes]) -> None:
        first = size = 0
        for last, item in enumerate(encoded, 1):
            size += len(item)
            if last - first == _CHUNK_ITEMS or size > _CHUNK_SIZE or last == len(encoded):
                await self.journal.write(self.journal.writer.put_items(key, first, encoded[first:last]))
                first, size = last, 0

    async def _gather(self, name: str, fn: Callable[..., Any], key: str, count: int) -> list[Any]:
        shape, what = values.result_shape(fn), f"A result of the map {name!r}"
        results: list[Any] = []
        while len(results) < count:
            page = await self.journal.write(self.journal.writer.results(key, len(results), count))
            results += (_item_error(raw) if raw[0] == "!" else values.restore(what, shape, raw) for raw in page)
        return results


def _encode(name: str, fn: Callable[..., Any], items: Iterable[Any]) -> list[bytes]:
    listed = list(islice(items, MAX_ITEMS + 1))
    if len(listed) > MAX_ITEMS:
        raise Misuse(f"The map {name!r} has more than {MAX_ITEMS:,} items. Put several in each item.")
    shape, what = item_shape(fn), f"An item of the map {name!r}"
    encoded, size = [], 0
    for item in listed:
        encoded.append(values.keep(what, shape, item)[0])
        if (size := size + len(encoded[-1])) > MAX_ITEMS_SIZE:
            raise Misuse(
                f"The items of the map {name!r} take over {MAX_ITEMS_SIZE:,} bytes. Pass on where the data is."
            )
    return encoded


def _exception(name: str, record: dict[str, Any]) -> Exception:
    error = failures.rebuild(record)
    error.add_note(f"Raised for item {record['item']} of the map {name!r}.\n{record.get('trace', '')}")
    return error


def _item_error(raw: str) -> ItemError:
    record = from_json(raw[1:])
    return ItemError(record["text"] or record["types"][0].rpartition(":")[2])
