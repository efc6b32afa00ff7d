"""Adopts the jobs that stock RQ's `enqueue` makes. Until then one is a stray, which no operation runs or changes."""

import asyncio
import re
import secrets
from collections.abc import Awaitable, Callable, Iterable
from functools import cache
from typing import Any, Literal, TypedDict

from pydantic_core import to_json

from passoff.model.origins import Origin, parse_origin
from passoff.model.record import MAX_META, JobConfig, config_of, read_call, write_call
from passoff.model.spec import TEN_YEARS, FunctionSpec
from passoff.model.storage import MIB
from passoff.store import files
from passoff.store.errors import FilesAway
from passoff.store.forms import store_form
from passoff.store.operation import operation
from passoff.store.results import Cause, cause_of
from passoff.store.store import Store

MAX_CALL = 16 * MIB

_RQ_DEFAULT_TIMEOUT = "180"
_RQ_MADE_ID = re.compile("[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}")
_HANDLER_PATH = re.compile(r"(?:(?:[\w-]+\.)*handler\.)?([\w-]{1,100})", re.ASCII)

# By the field that RQ sets. Each would name code to run, or needs a stock worker to act when the job ends.
_UNSUPPORTED = {
    "success_callback_name": "on_success",
    "failure_callback_name": "on_failure",
    "stopped_callback_name": "on_stopped",
    "webhooks": "webhooks",
    "repeats_left": "repeat",
    "rate_limit_key": "rate_limit",
    "dependency_ids": "depends_on",
}
_FIELDS = ["created_at", "origin", "timeout", "result_ttl", "failure_ttl", "ttl", "retries_left", *_UNSUPPORTED]


class _Stray(TypedDict):
    fields: dict[str, str]
    data: str | Literal[False]
    size: int
    meta_size: int
    is_damaged: bool


class _Unrunnable(Exception):
    """The message is the job's error."""


@operation
def _read(id: str, names: list[str], most_bytes: int) -> _Stray | Literal[False]: ...
@operation
def _adopt(
    id: str, created_at: str, origin_name: str, config: bytes, refusal: Cause | None, data: bytes | None
) -> bool:
    """`data` takes the place of a call whose form, or whose secrets, are now in a file."""


async def adopt(store: Store, job_ids: Iterable[str]) -> bool:
    """Makes each a job of its function, or fails it with the reason why it cannot be. Returns whether any was."""
    spec_of = cache(lambda name: asyncio.ensure_future(store.catalog.fetch(name)))
    return any(await asyncio.gather(*(_adopt_one(store, job_id, spec_of) for job_id in dict.fromkeys(job_ids))))


async def _adopt_one(store: Store, job_id: str, spec_of: Callable[[str], Awaitable[FunctionSpec | None]]) -> bool:
    if not (stray := await store.call(_read(job_id, _FIELDS, MAX_CALL))):
        return False
    fields, refusal, data = stray["fields"], None, None
    origin = parse_origin(fields["origin"])
    try:
        name, form = _read_call(stray)
        if not (spec := await spec_of(name)):
            raise _Unrunnable(f"No worker has published a function named {name}.")
        if spec.form_schema.get("type") == "object" and not isinstance(form, dict):
            raise _as_one_argument(name)
        origin = Origin(name, origin.queue, origin.level)
    except _Unrunnable as reason:
        spec, form = FunctionSpec(name="-", queue="-", form_schema={}), {}
        refusal = cause_of(f"This job was made with RQ's enqueue, and cannot run. {reason}")
    config = _config(job_id, spec, origin, fields)
    uid = config["uid"]
    if refusal:
        config["unread"] = True
    elif (stored := store_form(uid, form, spec.form)).files:
        await store.call(files.expect([uid]))
        try:
            await store.files.run(stored.write, store.files.backend, [uid])
            config, data = config | stored.config, write_call(spec.name, stored.inline)
        except FilesAway:  # It can run from Redis too.
            config["unread"] = "secrets" in stored.config
    is_adopted = await store.call(_adopt(job_id, fields["created_at"], origin.name, to_json(config), refusal, data))
    if data and not is_adopted:
        await store.call(files.discard([uid]))
    return is_adopted


def _as_one_argument(name: str) -> _Unrunnable:
    return _Unrunnable(f'Give the form as one dict: enqueue("{name}", {{"field": "value"}}).')


def _read_call(stray: _Stray) -> tuple[str, Any]:
    """The function's name and the form."""
    if stray["is_damaged"]:
        raise _Unrunnable("Its record has been damaged.")
    if unsupported := [option for name, option in _UNSUPPORTED.items() if name in stray["fields"]]:
        raise _Unrunnable(
            f"A function takes no {unsupported[0]}. The manual's page on moving from RQ has its equivalent."
        )
    if stray["meta_size"] > MAX_META:
        raise _Unrunnable(f"Its meta is over {MAX_META:,} bytes.")
    try:
        if stray["size"] > MAX_CALL:
            raise OverflowError
        call = read_call(stray["data"] or "", MAX_CALL)
    except OverflowError:
        raise _Unrunnable(f"Its form is over {MAX_CALL:,} bytes.") from None
    except ValueError as error:
        remedy = "The queue needs serializer=JSONSerializer, and text must be valid Unicode."
        raise _Unrunnable(f"Its data is not JSON ({error}). {remedy}") from None
    match call:
        case [str(path), None, list(args), dict(kwargs)] if found := _HANDLER_PATH.fullmatch(path):
            if kwargs or len(args) > 1:
                raise _as_one_argument(found[1])
            return found[1], args[0] if args else {}
    raise _Unrunnable("It names no function that is marked with @function.")


def _config(job_id: str, spec: FunctionSpec, origin: Origin, fields: dict[str, str]) -> JobConfig:
    """The function's options, but for those that the caller gave in RQ's terms."""

    def given(name: str) -> int | None:
        """RQ's -1 is for ever."""
        number = int(fields[name]) if re.fullmatch("-?[0-9]{1,18}", fields.get(name, "")) else None
        return None if number is None else TEN_YEARS if number < 0 else min(number, TEN_YEARS)

    config = config_of(spec, origin.level)
    config["uid"], config["created_at"] = secrets.token_hex(16), fields["created_at"]
    if origin.name != fields["origin"]:
        config["moved"] = fields["origin"], origin.name
    if not _RQ_MADE_ID.fullmatch(job_id):
        config["private"] = True
    if fields.get("timeout") != _RQ_DEFAULT_TIMEOUT and (timeout := given("timeout")):
        config["timeout"] = timeout * 1000
    config["keep_failed"] = config["keep"] if (seconds := given("failure_ttl")) is None else max(seconds, 1) * 1000
    if (seconds := given("result_ttl")) is not None:
        config["keep"] = max(seconds, 1) * 1000
    if expires := given("ttl"):
        config["expires"] = expires * 1000
    if retries := given("retries_left"):
        config["retries"] = retries
    return config
