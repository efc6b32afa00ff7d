"""From format 1, which kept its own indexes beside RQ's and every value in Redis.

The format is 1.5 meanwhile, which shuts out the processes of both versions. Each job is converted by a write that also
marks it as converted, and each piece of a large job by a write that replaces it, so a new start goes on from there.
"""

import logging
import secrets
import time
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, cast

from pydantic_core import from_json, to_json
from redis import Redis

from passoff.files import Files, write_file
from passoff.model.checkup import ENDS
from passoff.model.origins import Origin
from passoff.model.places import ANYTHING, Place
from passoff.model.record import (
    PROGRESS_KEYS,
    JobConfig,
    JobState,
    error_summary,
    read_form,
    read_meta,
    step_field,
    write_call,
)
from passoff.model.storage import LARGEST_INLINE, FileRef, Usage
from passoff.model.times import iso
from passoff.store.files import check_marker, make_marker
from passoff.store.forms import store_form
from passoff.store.migrations.session import Command, NotOurTurn, Session
from passoff.store.operation import pack, unpack
from passoff.store.results import placeholder, write_value
from passoff.upload import upload_name

log = logging.getLogger("passoff.store")

Old = dict[str, Any]
"""A job's state in format 1: the JSON in its field `passoff`."""

_SET_ASIDE = "passoff:migration:queues"
_REGISTRIES = ("scheduled", "deferred", "finished", "failed", "canceled")
_ATTACHMENTS = ("steps", "log", "items", "map", "later")
_DROPPED = "index line lines backlog due expiry leases holder held revoked lingering serves limit shares"
_SAME_IN_CONFIG = ("keep", "timeout", "retries", "expires", "forks", "callback", "redirect")
_SAME_IN_STATE = "status since attempt why request stale started first_step crashes own_crashes timeouts reached"
_SAME_IN_STATE += " alone round item"


def migrate(client: Redis, files: Files) -> bool:
    """Blocks. Returns whether this process finished the migration."""
    # Before taking the turn, so that a process with the wrong files keeps no other from it.
    _check_files(client, files)
    try:
        _Migration(Session(client, 2), files).run()
    except NotOurTurn:
        return False
    return True


def _check_files(client: Any, files: Files) -> None:
    """Raises unless these are the installation's files. Format 1 has no marker, so its jobs' own files must tell."""
    if marker := client.hget("passoff:files-store", "id"):
        return check_marker(files, marker.decode())
    sample = list(islice(_stored_files(client), 20))
    for job_id, name in sample:
        with suppress(FileNotFoundError):
            return files.open(job_id, name).close()
    if sample:
        check_marker(files, "format1")


def _stored_files(client: Any) -> Iterator[tuple[str, str]]:
    """For each job that has files, the name of one."""
    cursor = None
    while cursor != 0:
        cursor, keys = client.scan(cursor or 0, "rq:job:*", 1000, _type="hash")
        pipeline = client.pipeline(transaction=False)
        for key in keys:
            pipeline.hget(key, "passoff")
        for old in map(from_json, filter(None, pipeline.execute())):
            if old.get("files"):
                outputs = client.hscan_iter(f"passoff:steps:{old['id']}", "file:*", 1000)
                yield old["id"], next((name.decode() for _, name in outputs), upload_name(1))


class _Migration:
    def __init__(self, session: Session, files: Files) -> None:
        self._session, self._redis, self._files = session, session.client, files
        self._set_aside: set[str] = {name.decode() for name in self._redis.smembers(_SET_ASIDE)}
        specs = (from_json(text) for _, text in self._redis.hscan_iter("passoff:catalog"))
        self._forms = {spec["name"]: Place.of(spec["form_schema"]) for spec in specs}

    def run(self) -> None:
        log.info("Migrating the stored data from format 1")
        self._begin()
        seen = set()
        for key in self._session.keys("rq:job:*"):
            if key.count(":") == 2 and key not in seen:
                seen.add(key)
                self._convert_job(key.removeprefix("rq:job:"))
        self._session.flush()
        for origin in self._set_aside:
            self._refill_queues(origin)
        for key in self._session.keys("passoff:callback:*"):
            self._convert_callback(key)
        self._clear_up()
        self._session.finish(_SET_ASIDE)

    def _begin(self) -> None:
        commands: list[Command] = [("SET", "passoff:format", "1.5")]
        if marker := self._redis.hget("passoff:files-store", "id"):
            check_marker(self._files, marker.decode())
        else:
            commands.append(("HSET", "passoff:files-store", "id", make_marker(self._files), "seen", 0))
        self._session.write(commands)
        self._session.write([("RENAME", "passoff:trash", "passoff:files")], if_exists="passoff:trash")
        self._session.flush()

    def _convert_job(self, job_id: str) -> None:
        key = f"rq:job:{job_id}"
        text, converted, told, call = self._redis.hmget(key, "passoff", "passoff:state", "status", "data")
        if not text or converted:
            return
        old: Old = from_json(text)
        config, state, origin = _config(old), _state(old), _origin(old)
        self._set_queue_aside(old["origin"])
        commands = self._leave_old_places(old)
        commands += self._convert_form(old, call, config)
        if old["status"] == "finished":
            commands += self._convert_result(job_id, state)
        if "map" in old:
            commands += self._convert_map(old, state)
        usage, attachments = Usage(), [f"passoff:{kind}:{job_id}" for kind in _ATTACHMENTS]
        has_attachments = self._redis.exists(*attachments)
        if has_attachments:
            self._convert_steps(job_id, usage)
            self._convert_items(job_id, usage)
            state["inline"], state["spilled"] = usage.inline, usage.spilled
        has_files = old.get("files") or usage.spilled or config.keys() & {"form", "secrets"} or "result" in state
        if has_files:
            commands.append(("ZADD", "passoff:files", "+inf", job_id))
        commands += self._keep_repeats(old, has_secrets="secrets" in config)
        is_plain = old["status"] in ("queued", "scheduled", "started", "finished") and told.decode() == old["status"]
        if has_attachments or has_files or old.get("repeats") or "stale" in old or not is_plain:
            state["attached"] = True
            over = old["since"] + old["keep"] if old["status"] in ENDS else "+inf"
            commands.append(("ZADD", "passoff:attached", over, job_id))
            commands += [("PERSIST", each) for each in (key, f"rq:results:{job_id}", *attachments)]
        commands.append(("HSET", key, "origin", origin.name, "passoff", to_json(config), "passoff:state", pack(state)))
        self._session.write(commands + _register(origin) + _take_place(old, origin.name, told.decode()), if_exists=key)

    def _convert_form(self, old: Old, call: bytes, config: JobConfig) -> list[Command]:
        job_id, form = old["id"], None
        with suppress(ValueError, LookupError, TypeError):
            form = read_form(call.decode(errors="surrogateescape"))
        if not isinstance(form, dict):
            return []
        stored = store_form(job_id, form, self._forms.get(old["fn"], ANYTHING))
        if not stored.files:
            return []
        stored.write(self._files, [job_id])
        config.update(stored.config)
        commands: list[Command] = [("HSET", f"rq:job:{job_id}", "data", write_call(old["fn"], stored.inline))]
        if "secrets" in config:
            # It was accepted as one that can be retried for as long as it is kept.
            config["secrets_keep"] = old["keep"]
            commands += [("ZADD", "passoff:secrets", 0, job_id)] * (old["status"] in ("finished", "skipped"))
        return commands

    def _set_queue_aside(self, name: str) -> None:
        """An old RQ queue can mix functions. It is emptied into their own once all jobs have been converted."""
        if name not in self._set_aside:
            self._set_aside.add(name)
            commands: list[Command] = [("SADD", _SET_ASIDE, name), ("ZREMRANGEBYSCORE", f"rq:wip:{name}", "inf", "inf")]
            if self._redis.exists(f"rq:queue:{name}"):
                commands.insert(0, ("RENAME", f"rq:queue:{name}", f"{_SET_ASIDE}:{name}"))
            self._session.write(commands)
            self._session.flush()

    def _leave_old_places(self, old: Old) -> list[Command]:
        job_id = old["id"]
        commands: list[Command] = [("ZREM", f"rq:{kind}:{old['origin']}", job_id) for kind in _REGISTRIES]
        if execution := old.get("execution"):
            commands.append(("DEL", f"rq:execution:{job_id}:{execution}", f"rq:executions:{job_id}"))
            commands.append(("SREM", f"rq:worker:{old['worker']}:executions", f"{job_id}:{execution}"))
        return commands

    def _refill_queues(self, name: str) -> None:
        key = f"{_SET_ASIDE}:{name}"
        while job_ids := self._redis.lrange(key, 0, 499):
            pipeline = self._redis.pipeline(transaction=False)
            for job_id in job_ids:
                pipeline.hget(b"rq:job:" + job_id, "origin")
            homes = zip(job_ids, pipeline.execute(), strict=True)
            moves = [("RPUSH", b"rq:queue:" + origin, job_id) for job_id, origin in homes if origin]
            self._session.write([*moves, ("LTRIM", key, len(job_ids), -1)])
            self._session.flush()

    def _store(self, job_id: str, kind: str, content: bytes) -> FileRef:
        file = FileRef(f"{kind}-{secrets.token_hex(8)}", 0, len(content))
        write_file(self._files, job_id, file.name, content)
        return file

    def _convert_result(self, job_id: str, state: JobState) -> list[Command]:
        key = f"rq:results:{job_id}"
        entries = self._redis.xrange(key)
        value = b64decode(entries[-1][1].get(b"return_value", b"")) if entries else b""
        if len(value) <= LARGEST_INLINE:
            return []
        file = self._store(job_id, "result", value)
        state["result"] = str(file)
        entries[-1][1][b"return_value"] = write_value(placeholder(job_id, file))
        additions = [("XADD", key, at, *(part for pair in fields.items() for part in pair)) for at, fields in entries]
        return [("DEL", key), *additions]

    def _convert_map(self, old: Old, state: JobState) -> list[Command]:
        plan, key = old["map"], f"passoff:map:{old['id']}"
        stored = self._redis.hget(f"rq:job:{old['id']}", "meta")
        meta = read_meta(stored and stored.decode(errors="surrogateescape"), None)
        del plan["collect"]
        state["map"] = plan | {"shown": meta["current_step"]}
        tail = to_json({name: value for name, value in meta.items() if name not in PROGRESS_KEYS[:2]})[1:]
        commands: list[Command] = [("HSET", key, "meta", tail)]
        may_have_expired = old["since"] + old["keep"] < time.time() * 1000
        for number in range(plan["forks"]):
            status = self._redis.hget(f"rq:job:{old['id']}-{old['round']}-{number}", "status")
            if status == b"finished" or (not status and may_have_expired):
                commands.append(("HSET", key, f"left:{number}", 1))
        return commands

    def _convert_steps(self, job_id: str, usage: Usage) -> None:
        key = f"passoff:steps:{job_id}"
        for page in self._session.pages(key):
            commands: list[Command] = []
            for field, record in page.items():
                new_field, new_record = _rename_field(field.decode()).encode(), record
                if field.startswith(b"step:"):
                    head, _, value = record.partition(b"\n")
                    facts = from_json(head)
                    if isinstance(error := facts.get("error"), dict):
                        head, value = to_json(facts | {"error": error_summary(error)}), to_json(error)
                    if not value.startswith(b"@") and not usage.fits_inline(len(value)):
                        value = str(self._store(job_id, "value", value)).encode()
                    usage.spilled += _spilled_size(value)
                    new_record = head + b"\n" + value
                usage.inline += len(new_field) + len(new_record)
                if (new_field, new_record) != (field, record):
                    commands += [("HSET", key, new_field, new_record), *[("HDEL", key, field)] * (new_field != field)]
            self._session.write(commands, if_exists=key)

    def _convert_items(self, job_id: str, usage: Usage) -> None:
        """KEY:iN and KEY:rN become KEY:N, in which the result takes the item's place."""
        key, so_far = f"passoff:items:{job_id}", Usage(usage.inline)
        if not self._redis.exists(key):
            return
        for page in self._session.pages(key):
            commands: list[Command] = []
            name, packed = f"items-{secrets.token_hex(8)}", bytearray()
            for field, value in page.items():
                map_key, _, rest = field.partition(b":")
                if (kind := rest[:1]) not in (b"i", b"r"):
                    continue
                if kind == b"r" and value.startswith(b"!"):
                    kind, value = b"e", value[1:]
                if not so_far.fits_inline(len(value)):
                    packed += value
                    value = str(FileRef(name, len(packed) - len(value), len(value))).encode()
                so_far.inline += len(value)
                write = "HSETNX" if kind == b"i" else "HSET"
                commands += [(write, key, map_key + b":" + rest[1:], kind + value), ("HDEL", key, field)]
            if packed:
                write_file(self._files, job_id, name, bytes(packed))
            self._session.write(commands, if_exists=key)
        self._session.flush()
        for page in self._session.pages(key):
            usage.inline += sum(map(len, page.values()))
            usage.spilled += sum(_spilled_size(value[1:]) for value in page.values())
            self._session.write([])

    def _keep_repeats(self, old: Old, *, has_secrets: bool) -> list[Command]:
        """A repeat key used to expire with its job. Now it is deleted with it, and has no plain digest of a secret."""
        digests = old.get("repeats") or []
        commands: list[Command] = []
        for digest in digests:
            post = from_json(self._redis.get(f"passoff:repeat:{digest}") or "null")
            if not post or post["ids"][0] != old["id"]:
                continue
            if has_secrets and post.get("lasts"):
                commands.append(("DEL", f"passoff:repeat:{digest}"))
                digests = [other for other in digests if other != digest]
            elif has_secrets:
                commands.append(("SET", f"passoff:repeat:{digest}", to_json({"ids": post["ids"]})))
            elif not post.get("lasts"):
                commands.append(("PERSIST", f"passoff:repeat:{digest}"))
        return [*commands, ("HSET", f"passoff:steps:{old['id']}", "repeats", " ".join(digests))] if digests else []

    def _convert_callback(self, key: str) -> None:
        packed = self._redis.hget(key, "facts")
        if not packed or "job" not in (facts := unpack(packed)):
            return
        old, commands = facts["job"], list[Command]()
        state = _state(old)
        new = {"id": old["id"], "origin": _origin(old).name, "config": to_json(_config(old)), "state": state}
        new["created_at"] = iso(old["posted"] / 1000)
        new |= {name: facts[name] for name in ("meta", "data", "error", "result") if facts.get(name)}
        if len(value := b64decode(new.get("result", ""))) > LARGEST_INLINE:
            del new["result"]
            state["result"] = str(self._store(old["id"], "result", value))
            is_kept = self._redis.exists(f"rq:job:{old['id']}")
            commands.append(("ZADD", "passoff:files", "NX", "+inf" if is_kept else 0, old["id"]))
            commands.append(("SET", f"passoff:pinned:{old['id']}", key.removeprefix("passoff:callback:"), "EX", 172800))
        self._session.write([*commands, ("HSET", key, "facts", pack(new))], if_exists=key)

    def _clear_up(self) -> None:
        """Drops the old indexes, and hands what deleted or expired jobs left behind to maintenance."""
        write = self._session.write
        for entry, _ in self._redis.zscan_iter("passoff:expiry", match="* files", count=1000):
            write([("ZADD", "passoff:files", "NX", 0, entry.split()[0])])
        for _, text in self._redis.hscan_iter("passoff:catalog"):
            if (spec := from_json(text))["queue"] != spec["name"]:
                write([("HSET", "passoff:inboxes", spec["name"], spec["queue"])])
        self._session.flush()
        for key in self._session.keys("passoff:*"):
            kind, _, name = key.removeprefix("passoff:").partition(":")
            if kind in _DROPPED.split():
                write([("UNLINK", key)])
            elif kind in _ATTACHMENTS:
                write([("ZADD", "passoff:attached", "NX", 0, name)])
            elif kind == "repeat" and (post := self._redis.get(key)):
                write([] if self._redis.exists(f"rq:job:{from_json(post)['ids'][0]}") else [("DEL", key)])


def _origin(old: Old) -> Origin:
    return Origin(old["fn"], old["queue"], old["level"], "parent" in old)


def _config(old: Old) -> JobConfig:
    config = {name: old[name] for name in _SAME_IN_CONFIG if old.get(name)}
    if parent := old.get("parent"):
        config["fork"] = old["task"] | {"parent": parent, "uid": parent, "forks": config.pop("forks")}
    return cast(JobConfig, config)


def _state(old: Old) -> JobState:
    state = {name: old[name] for name in _SAME_IN_STATE.split() if name in old}
    if old["status"] == "started":
        # Its worker has been shut out.
        state |= {"status": "queued", "why": "restart"}
    if "parent" in old:
        state["number"] = old["fork"]
    if old.get("culprits"):
        state["culprits"] = [*map(_rename_field, old["culprits"])]
    return cast(JobState, state)


def _register(origin: Origin) -> list[Command]:
    return [
        ("SADD", "rq:queues", f"rq:queue:{origin.name}"),
        ("SADD", "passoff:origins", f"rq:queue:{origin.name}"),
        ("SADD", f"passoff:origins:function:{origin.function}", origin.name),
        ("SADD", f"passoff:origins:queue:{origin.queue}", origin.name),
    ]


def _take_place(old: Old, origin: str, told: str) -> list[Command]:
    """`told` is RQ's status. What RQ's own tools have half done is left for the store to notice."""
    job_id, status, over = old["id"], old["status"], old["since"] + old["keep"]
    if told == "canceled" and status not in ("canceled", "skipped"):
        return [("ZADD", f"rq:canceled:{origin}", 0, job_id)]
    if status == "started":
        return [("HSET", f"rq:job:{job_id}", "status", "queued"), ("LPUSH", f"rq:queue:{origin}", job_id)]
    if status == "queued":
        return []
    if status == "skipped":
        return [("ZADD", f"rq:canceled:{origin}", over, job_id)]
    score = old["due"] if status == "scheduled" else old["since"] if status == "deferred" else over
    return [("ZADD", f"rq:{status}:{origin}", f"{score / 1000:.3f}", job_id)]


def _rename_field(field: str) -> str:
    prefix, found, name = field.partition("step:")
    return prefix + step_field(name) if found and prefix in ("", "tries:", "canceled:") else field


def _spilled_size(value: bytes) -> int:
    return FileRef.parse(value.decode()).size if value.startswith(b"@") else 0
