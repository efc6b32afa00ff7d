"""Checks a URL after 1, 10 and 20 seconds. The checks are urgent but not important: a late one is no use."""

import httpx
from pydantic import BaseModel, HttpUrl

from passoff import Context, function


class Target(BaseModel):
    url: HttpUrl


def status_of(url: str) -> int | str:
    try:
        with httpx.stream("GET", url, timeout=5) as reply:
            return reply.status_code
    except httpx.HTTPError as error:
        return type(error).__name__


@function(ignorable=True, expires=5, keep=3600)
def check_url(form: Target, ctx: Context) -> dict[str, object]:
    """Check a URL once, if there is room."""
    return {"status": ctx.step("Checking", status_of, str(form.url))}


@function(keep=3600)
def recheck(form: Target, ctx: Context) -> dict[str, object]:
    """Check a URL after 1, 10 and 20 seconds."""
    return {"checks": [ctx.submit(f"Planning the check at {s} s", check_url, form, delay=s) for s in (1, 10, 20)]}
