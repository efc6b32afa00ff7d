"""Recognises the paths that `ctx.save` returns, among a job's results."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

_QUOTED_NAME = re.compile(r"[A-Za-z0-9_.~%-]+")


def download_name(value: object, job_id: str) -> str | None:
    """Only this job's own files count, so that text from a visitor cannot become a link to elsewhere."""
    prefix = f"/jobs/{job_id}/files/"
    if isinstance(value, str) and value.startswith(prefix) and _QUOTED_NAME.fullmatch(value, len(prefix)):
        return unquote(value.removeprefix(prefix))
    return None


def downloads_in(value: object, job_id: str) -> Iterator[object]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from downloads_in(inner, job_id)
    elif download_name(value, job_id):
        yield value
