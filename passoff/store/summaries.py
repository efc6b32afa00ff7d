"""What a search can know of a job: its text, with nothing secret in it, and the kind of its failure."""

import re
import zlib
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from passoff.model.masking import MASK, masked
from passoff.model.origins import parse_origin
from passoff.model.record import JobConfig, read_form
from passoff.model.schema import ANYTHING
from passoff.model.search import Summary, searchable, storable
from passoff.model.storage import MIB, FileRef
from passoff.store.checkups import Facts, changed_at, config_in, facts_of, status_in
from passoff.store.results import read_traceback, read_value
from passoff.store.snapshots import Snapshot
from passoff.store.store import Store

SEARCHED = MIB
"""How much of a form or a result."""

_UNREADABLE = (ValueError, LookupError, TypeError, RecursionError, FileNotFoundError, zlib.error)
_GROUP_MARGIN = re.compile(r"^ +\| ?", re.MULTILINE)
_AFTER_FRAME = re.compile(r'^  File ".*\n(?: .*\n)*(\S.*)', re.MULTILINE)
_TYPE = re.compile(r"[\w.<>]+: ")
_QUOTED = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)""")
_VARYING = re.compile(r"(?:\w+:(?=//))?[^\s'\"(),:;=\[\]]*[\d@/][^\s'\"(),;=\[\]]*(?<![.:])")
# In these, what is quoted is a name in the code.
_NAME_ERRORS = ("AttributeError", "KeyError", "NameError", "ImportError", "ModuleNotFoundError", "TypeError")


def exception_of(job: Snapshot) -> str | None:
    """The line of a failed job's traceback that says what went wrong."""
    if job.fields.get("status") not in ("failed", "stopped"):
        return None
    trace = ""
    with suppress(*_UNREADABLE):
        trace = _GROUP_MARGIN.sub("", read_traceback(job.latest_result["exc_string"]))
    lines = _AFTER_FRAME.findall(trace) or [trace.partition("\n")[0]]
    line: str = lines[-1] or from_json(job.fields.get("passoff:error", "{}")).get("message", "Failed.")
    return storable(line.removeprefix("passoff.errors.")[:1000])


def failure_of(exception: str) -> str:
    """The same for the jobs that failed in the same way."""
    kind = found[0] if (found := _TYPE.match(exception)) else ""
    message = exception[len(kind) : len(kind) + 300]
    message = message if kind.startswith(_NAME_ERRORS) else _QUOTED.sub("…", message)
    return (kind + _VARYING.sub("…", message))[:200].strip()


async def summarize(store: Store, job: Snapshot, facts: Facts | None = None, *, with_text: bool = True) -> Summary:
    facts = facts or facts_of(job)
    function, exception = parse_origin(facts["origin"]).function, exception_of(job)
    owner, texts = facts.get("owner"), list[str]()
    if with_text:
        spec, config = await store.catalog.known(function), config_in(facts)
        with suppress(*_UNREADABLE):
            _gather(masked(await _form(store, job, config), spec.form if spec else ANYTHING), texts)
        with suppress(*_UNREADABLE):
            _gather(masked(await _result(store, job, facts)), texts)
        _gather([owner, exception, from_json(facts.get("error", "null"))], texts)
    # No word of a search has a line break, so none matches across two values.
    text = searchable("\n".join(" ".join(each.split()) for each in dict.fromkeys(texts) if each != MASK))
    failure = exception and failure_of(exception)
    return Summary(job.id, function, status_in(facts), changed_at(facts), owner and storable(owner), failure, text)


async def _form(store: Store, job: Snapshot, config: JobConfig) -> Any:
    if config.get("unread"):
        return None
    return await _from_file(store, job, config["form"]) if "form" in config else read_form(job.fields["data"])


async def _result(store: Store, job: Snapshot, facts: Facts) -> Any:
    if file := facts["state"].get("result"):
        return await _from_file(store, job, file)
    return from_json(read_value(facts["result"])) if "result" in facts else None


async def _from_file(store: Store, job: Snapshot, stored: str) -> Any:
    file = FileRef.parse(stored)
    start = await store.files.read(job.uid, str(file._replace(size=min(file.size, SEARCHED))))
    return from_json(start.decode(errors="ignore"), allow_partial="trailing-strings")


def _gather(value: Any, texts: list[str]) -> None:
    if isinstance(value, dict):
        # A field's name is in every job, but a key may be data, such as an address.
        texts += (key for key in value if not key.isidentifier())
        value = [*value.values()]
    if isinstance(value, list):
        for inner in value:
            _gather(inner, texts)
    elif value is not None and not isinstance(value, bool):
        texts.append(str(value))
