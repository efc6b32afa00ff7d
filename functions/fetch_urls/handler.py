"""Fetches a list of URLs over many workers. It is private because it reaches whatever the workers can reach."""

import time

from fetching import Request, fetch
from pydantic import BaseModel, Field
from report import write_report

from passoff import Context, Fail, function


class Urls(BaseModel):
    urls: list[str] = Field(max_length=200_000, title="URLs", description="One per line.")
    per_host: int = Field(4, ge=1, le=1000, description="The most requests to one host at once.")
    seconds: float = Field(30, gt=0, le=300, description="The time that one request may take.")
    max_bytes: int = Field(10_000_000, ge=1, description="The most to read of one page.")


def clean(lines: list[str]) -> list[str]:
    """Each URL once, in order, less comments and the quotes that a spreadsheet adds."""
    urls = (unquoted(line.strip().strip("\ufeff\u200b")) for line in lines)
    return list(dict.fromkeys(with_scheme(url) for url in urls if url and not url.startswith("#")))


def unquoted(line: str) -> str:
    return line[1:-1].replace('""', '"').strip() if len(line) > 1 and line[0] + line[-1] in ('""', "<>") else line


def with_scheme(url: str) -> str:
    host = url.partition("/")[0]
    return f"https://{url}" if "." in host and host[0].isalnum() and "@" not in host and " " not in host else url


def begin(count: int) -> float:
    if not count:
        raise Fail("The list holds no URL.")
    return time.time()


@function(max_body=20 * 1024 * 1024)
def fetch_urls(form: Urls, ctx: Context) -> dict[str, object]:
    """Fetch every URL in a list, and get a report."""
    urls = clean(form.urls)
    ctx.progress(total=len(urls) + 2)
    began = ctx.step("Checking the list", begin, len(urls))
    requests = [Request(url, form.per_host, form.seconds, form.max_bytes) for url in urls]
    outcomes = ctx.map("Fetching", fetch, requests, errors="collect")
    return ctx.step("Writing the report", write_report, ctx, urls, outcomes, began)
