"""A job's result and early results, laid out for reading: any JSON value, a page at a time."""

import asyncio
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal
from urllib.parse import quote, unquote, urlencode

from passoff.model.checkup import Checkup
from passoff.model.messages import _
from passoff.store import Store, checkups
from passoff.store.errors import FilesAway
from passoff_gateway.forms.shape import as_text
from passoff_gateway.language import Language
from passoff_gateway.links import link
from passoff_gateway.pages.formatting import file_size, label

PAGE = 200

_QUOTED_NAME = re.compile(r"[A-Za-z0-9_.~%-]+")
_ADDRESS = re.compile(r"https?://[^\s/?#\\]+\S*", re.IGNORECASE)
_PICTURES = (".png", ".jpg", ".jpeg", ".webp")
_MOST_COLUMNS, _DEEPEST, _LONGEST_CODE = 20, 3, 1000


@dataclass(slots=True)
class Pager:
    anchor: str
    words: str
    previous: str | None
    next: str | None


@dataclass(slots=True)
class Shown:
    kind: Literal["none", "text", "link", "file", "picture", "code", "record", "table", "chips", "stack"]
    text: str = ""
    href: str = ""
    size: str = ""
    labels: list[str] = field(default_factory=list)
    """Of a record's values, or a table's columns."""
    inner: list["Shown"] = field(default_factory=list)
    pager: Pager | None = None


class Results:
    def __init__(self, job: Checkup, language: Language, query: Mapping[str, str], files_at: str) -> None:
        self._id, self._language, self._files_at = job["id"], language, link(files_at)
        self._pages = {
            key: int(page)
            for key, page in query.items()
            if key.startswith("page/") and re.fullmatch("[0-9]{1,9}", page)
        }
        # /passoff.js on another site has no cookie to go by.
        self._ticket = {"ticket": query["ticket"]} if "ticket" in query else {}
        self._query = f"?{urlencode(self._ticket)}" if self._ticket else ""
        self.files: list[Shown] = []
        result = job["result"] if isinstance(job["result"], dict) else {}
        early = {key: value for key, value in job["data"].items() if key not in result or result[key] != value}
        self.result = None if job["result"] is None else self._show(job["result"], "page/result", 0)
        self.early = self._show(early, "page/data", 0) if early else None
        has_several = len([*islice(downloads_of(job), 2)]) > 1
        self.zip = f"{self._files_at}/jobs/{self._id}/files.zip{self._query}" if has_several else None

    def _show(self, value: Any, key: str, depth: int) -> Shown:
        say = self._language.say
        if value is None or value in ("", [], {}):
            return Shown("none", say(_("None")))
        if isinstance(value, bool):
            return Shown("text", say(_("Yes") if value else _("No")))
        if isinstance(value, int | float):
            return Shown("text", self._language.number(value))
        if name := _download_name(value, self._id):
            kind: Any = "picture" if name.lower().endswith(_PICTURES) else "file"
            self.files.append(Shown(kind, name, self._files_at + value + self._query))
            return self.files[-1]
        if isinstance(value, str):
            return Shown("link" if value.isprintable() and _ADDRESS.fullmatch(value) else "text", value, value)
        if depth > _DEEPEST:
            text = as_text(value)
            files = [self._show(path, key, depth) for path in islice(_downloads_in(value, self._id), PAGE)]
            return Shown("code", text[:_LONGEST_CODE] + "…" * (len(text) > _LONGEST_CODE), inner=files)
        start, pager = self._page(key, len(value))
        every: Any = value.items() if isinstance(value, dict) else enumerate(value)
        entries = [*islice(every, start, start + PAGE)]
        if isinstance(value, list) and (columns := _columns([row for _n, row in entries])):
            rows = [Shown("record", inner=self._each(row, columns, f"{key}/{n}", depth + 2)) for n, row in entries]
            return Shown("table", labels=[say(label(name)) for name in columns], inner=rows, pager=pager)
        inner = self._each(dict(entries), [name for name, _inner in entries], key, depth + 1)
        if isinstance(value, dict):
            return Shown("record", labels=[say(label(name)) for name, _inner in entries], inner=inner, pager=pager)
        is_flat = not any(isinstance(each, dict | list) for _n, each in entries)
        return Shown("chips" if is_flat else "stack", inner=inner, pager=pager)

    def _each(self, values: dict[Any, Any], names: list[Any], key: str, depth: int) -> list[Shown]:
        def key_of(name: object, value: object) -> str:
            return f"{key}/{quote(str(name), safe='')}" if isinstance(value, dict | list) else key

        return [self._show(value := values.get(name), key_of(name, value), depth) for name in names]

    def _page(self, key: str, count: int) -> tuple[int, Pager | None]:
        if count <= PAGE:
            return 0, None
        last = (count - 1) // PAGE + 1
        page = max(1, min(self._pages.get(key, 1), last))
        start = (page - 1) * PAGE
        links = [
            f"?{urlencode({**self._ticket, **self._pages, key: to}, safe='/')}#{key}" if 1 <= to <= last else None
            for to in (page - 1, page + 1)
        ]
        words = _("{first:,} to {last:,} of {total:,}", first=start + 1, last=min(start + PAGE, count), total=count)
        return start, Pager(key, self._language.say(words), *links)


async def lay_out(
    store: Store, facts: checkups.Facts, job: Checkup, language: Language, query: Mapping[str, str], files_at: str = ""
) -> Results:
    """With the size of each file that is shown."""
    arguments = (job, language, query, files_at)
    results = await asyncio.to_thread(Results, *arguments) if "result" in facts["state"] else Results(*arguments)
    if results.files:
        stored = await checkups.find_outputs(store, facts, {file.text for file in results.files})
        with suppress(FilesAway):
            sizes = await store.files.run(store.files.backend.sizes, checkups.uid_in(facts))
            for file in results.files:
                if (size := sizes.get(stored.get(file.text, ""))) is not None:
                    file.size = file_size(size, language)
    return results


def downloads_of(job: Checkup) -> Iterator[str]:
    """The names of the files that its result and its data link to, each once."""
    seen = set()
    for path in _downloads_in([job["result"], job["data"]], job["id"]):
        if (name := _download_name(path, job["id"])) and name not in seen:
            seen.add(name)
            yield name


def _download_name(value: object, job_id: str) -> str | None:
    """Only this job's own files count, so that text from a visitor cannot pass for one."""
    prefix = f"/jobs/{job_id}/files/"
    if isinstance(value, str) and value.startswith(prefix) and _QUOTED_NAME.fullmatch(value, len(prefix)):
        return unquote(value.removeprefix(prefix))
    return None


def _downloads_in(value: object, job_id: str) -> Iterator[object]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _downloads_in(inner, job_id)
    elif _download_name(value, job_id):
        yield value


def _columns(rows: list[Any]) -> list[str]:
    """None unless the rows are records that mostly share their keys."""
    if not all(isinstance(row, dict) for row in rows):
        return []
    columns = [*dict.fromkeys(name for row in rows for name in row)]
    return columns if len(columns) <= _MOST_COLUMNS and 2 * sum(map(len, rows)) > len(rows) * len(columns) else []
