"""Numbers, times and addresses, as the dashboard writes them. Times are in UTC, like the logs'."""

import re
from collections.abc import Mapping
from typing import get_args
from urllib.parse import urlencode

from pydantic_core import from_json, to_json

from passoff.model.checkup import Status
from passoff.model.masking import masked
from passoff.model.secrets import FILE_KIND
from passoff.model.storage import FileRef, is_file_ref
from passoff.model.times import iso
from passoff_gateway.links import link

STATUSES: tuple[str, ...] = get_args(Status)

_LONGEST_TEXT, _LONGEST_RESULT = 50_000, 500


def number(count: float) -> str:
    return f"{count:,.0f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{seconds:.1f}".removesuffix(".0") + " s"


def clock(seconds: float) -> str:
    return iso(seconds)[11:23]


def moment(at: str | float) -> str:
    return (at if isinstance(at, str) else iso(at))[:19].replace("T", " ")


def indented(value: object) -> str:
    text = to_json(value, indent=2).decode()
    if len(text) <= _LONGEST_TEXT:
        return text
    return f"{text[:_LONGEST_TEXT]}\n… and {counted(len(text) - _LONGEST_TEXT, 'more character')}"


def short_id(job_id: str) -> str:
    """The start of a random id tells it from others, and that of a chosen one may not."""
    if re.fullmatch("[0-9a-f-]{32,36}", job_id):
        return job_id[:8]
    return job_id if len(job_id) <= 24 else f"{job_id[:11]}…{job_id[-12:]}"


def step_result(stored: str) -> str:
    """On one line, and masked like a form."""
    if is_file_ref(stored):
        file = FileRef.parse(stored)
        is_secret = file.name.startswith(f"{FILE_KIND}-")
        return "Not shown: it holds a secret." if is_secret else f"{counted(file.size, 'byte')}, in the files store."
    try:
        text = to_json(masked(from_json(stored))).decode()
    except (ValueError, RecursionError):
        return ""
    return "" if text == "null" else text if len(text) <= _LONGEST_RESULT else text[:_LONGEST_RESULT] + "…"


def with_query(path: str, given: Mapping[str, object] | None = None, **more: object) -> str:
    query = {name: value for name, value in {**(given or {}), **more}.items() if value not in (None, "")}
    return f"{path}?{urlencode(query)}".removesuffix("?")


def jobs_url(function: str | None, status: str | None = None, **more: object) -> str:
    return with_query(link("/admin/jobs"), {"function": function, "status": status, **more})
