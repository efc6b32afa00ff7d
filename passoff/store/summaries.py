"""What a search can know of a job: its text, with nothing secret in it, and the kind of its failure."""

import re
import zlib
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic_core import from_json

from passoff.files import Files
from passoff.model.checkup import read_error
from passoff.model.masking import MASK, masked
from passoff.model.places import ANYTHING, Place
from passoff.model.record import read_form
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


def has_text_in_files(facts: Facts) -> bool:
    return "form" in config_in(facts) or "result" in facts["state"]


async def summarize(
    store: Store, job: Snapshot, facts: Facts | None = None, *, with_text: bool = True, with_files: bool = True
) -> Summary:
    facts = facts or facts_of(job)
    function, exception, owner, text = job.function, exception_of(job), facts.get("owner"), ""
    if with_text:
        spec = await store.catalog.known(function)
        make = partial(_text, job, facts, spec.form if spec else ANYTHING, exception)
        if with_files and has_text_in_files(facts):
            text = await store.files.run(make, store.files.backend)
        else:
            text = make(None)
    failure = exception and failure_of(exception)
    return Summary(job.id, function, status_in(facts), changed_at(facts), owner and storable(owner), failure, text)


def _text(job: Snapshot, facts: Facts, place: Place, exception: str | None, files: Files | None) -> str:
    config, texts = config_in(facts), list[str]()

    def from_file(stored: str) -> Any:
        name, offset, size = FileRef.parse(stored)
        start = files.read(job.uid, name, offset, min(size, SEARCHED)) if files else b"null"
        return from_json(start.decode(errors="ignore"), allow_partial="trailing-strings")

    with suppress(*_UNREADABLE):
        if not config.get("unread"):
            _gather(
                masked(from_file(config["form"]) if "form" in config else read_form(job.fields["data"]), place), texts
            )
    with suppress(*_UNREADABLE):
        file = facts["state"].get("result")
        _gather(masked(from_file(file) if file else from_json(read_value(facts["result"]))), texts)
    _gather([facts.get("owner"), exception, read_error(facts["error"]) if "error" in facts else None], texts)
    # No word of a search has a line break, so none matches across two values.
    return searchable("\n".join(" ".join(each.split()) for each in dict.fromkeys(texts) if each != MASK))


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
