"""Numbers, times and addresses, as the dashboard writes them. Times are in UTC, like the logs'."""

import re
from typing import get_args
from urllib.parse import urlencode

from pydantic_core import to_json

from passoff.model.checkup import Status
from passoff.model.times import iso

STATUSES: tuple[str, ...] = get_args(Status)

_LONGEST_TEXT = 50_000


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


def jobs_url(function: str | None, status: str | None = None, **more: str) -> str:
    query = {name: value for name, value in {"function": function, "status": status, **more}.items() if value}
    return f"/admin/jobs?{urlencode(query)}".removesuffix("?")
