"""`AsyncClient`, which holds the logic of both clients."""

import time
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping
from contextlib import aclosing
from datetime import datetime
from typing import IO, Any, Self
from urllib.parse import quote
from uuid import UUID

import httpx
from pydantic import BaseModel
from pydantic_core import from_json, to_json

from passoff.client.wires import AsyncWire
from passoff.errors import ClientError
from passoff.integrations import tracing
from passoff.model.checkup import ENDS, Checkup, JobRow, Question
from passoff.model.options import JobOptions, owner_name
from passoff.model.posted import JSON_PART, as_posted
from passoff.model.tickets import looks_like_ticket, write_ticket

File = IO[bytes] | tuple[str, IO[bytes] | bytes] | tuple[str, IO[bytes] | bytes, str]
"""An open binary file, or a file name with the content and optionally its type."""

_PATIENCE = 60


class AsyncClient:
    """`url` may have a path, for a gateway that is mounted at one. A ticket may stand in for the token."""

    _make_wire: type[AsyncWire] = AsyncWire

    def __init__(self, url: str, token: str | None = None, *, timeout: float = 30) -> None:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._url, self._token, self._timeout = httpx.URL(url), token, timeout
        self._wire = self._make_wire(base_url=url, headers=headers, timeout=timeout)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._wire.close()

    def ticket(self, owner: str | int | UUID, *, functions: Iterable[str] = (), expires: float = 900) -> str:
        """Opens this owner's jobs for so many seconds, and posts to these functions as that owner. Makes no request."""
        if not self._token or looks_like_ticket(self._token):
            raise TypeError("A ticket is signed with the token, so give the client that.")
        names = [functions] if isinstance(functions, str) else functions
        return write_ticket(self._token, owner_name(owner), names, expires)

    async def submit(
        self,
        /,
        function: str,
        form: Any = None,
        *,
        files: Mapping[str, File | list[File]] | None = None,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Checkup:
        """Returns once the job is accepted. `options` are job options, such as `delay=30`.

        With `files`, even an empty one, a dict is sent as text and read as an HTML form is.
        """
        if options.get("owner") is not None:
            options["owner"] = owner_name(options["owner"])
        request = _body(form, files) | {"params": _query(options)}
        if idempotency_key:
            request["headers"]["Idempotency-Key"] = idempotency_key
        return await self._checkup("POST", f"/f/{quote(function, safe='')}", **request)

    async def signal(
        self, job_id: str, name: str, data: Any = None, *, files: Mapping[str, File | list[File]] | None = None
    ) -> bool:
        """Delivers a signal, or answers the job's own question of that name. Returns False for a repeat."""
        return await self._deliver(f"/jobs/{quote(job_id, safe='')}/signals/{quote(name, safe='')}", data, files)

    async def answer(
        self, question: Question, form: Any = None, *, files: Mapping[str, File | list[File]] | None = None
    ) -> bool:
        """Answers the `question` of a checkup. Returns False if it has been answered already."""
        return await self._deliver(_from_the_root(question["url"]), form, files)

    async def _deliver(self, path: str, form: Any, files: Mapping[str, File | list[File]] | None) -> bool:
        reply: Any = await self._checkup("POST", path, **_body(form, files))
        return bool(reply["status"] == "accepted")

    async def checkup(self, job_id: str) -> Checkup:
        return await self._checkup("GET", f"/checkup/{quote(job_id, safe='')}")

    async def cancel(self, job_id: str) -> Checkup:
        return await self._checkup("POST", f"/jobs/{quote(job_id, safe='')}/cancel")

    async def retry(self, job_id: str, *, force: bool = False) -> Checkup:
        """`force` resumes a job that was undone, ran steps after its failure, or met other inputs on replay."""
        params = {"force": "true"} if force else {}
        return await self._checkup("POST", f"/jobs/{quote(job_id, safe='')}/retry", params=params)

    async def again(self, job_id: str) -> Checkup:
        """Makes a new job with the same form and files."""
        return await self._checkup("POST", f"/jobs/{quote(job_id, safe='')}/again")

    async def jobs(self, /, **filters: Any) -> AsyncGenerator[JobRow, None]:
        """The jobs that match, latest first, fetched a page at a time.

        The filters are `function`, `status`, `owner`, `q`, `failure`, `since` and `until`.
        """
        page: Any = {"next": ""}
        while page["next"] is not None:
            params = {name: _text(value) for name, value in filters.items() if value is not None}
            page = await self._checkup("GET", "/jobs", params=params | {"after": page["next"], "limit": 100})
            for job in page["jobs"]:
                yield job

    async def delete(self, /, job_id: str | None = None, **filters: Any) -> int:
        """Erases one job, or all that match the filters, and returns how many. Those that have not ended are canceled.

        A filter that is None is refused, so that a missing value cannot widen the deletion.
        """
        if job_id is not None and filters:
            raise TypeError("Give a job's id or filters, not both.")
        path = "/jobs" if job_id is None else f"/jobs/{quote(job_id, safe='')}"
        params = {name: "" if value is None else _text(value) for name, value in filters.items()}
        done: Any = await self._checkup("DELETE", path, params=params, timeout=httpx.Timeout(30, read=None))
        if done["closing"]:
            left = f"{done['closing']:,} more are still being undone. Try again once that is done."
            raise ClientError(409, f"Deleted {done['deleted']:,}, but {left}")
        return int(done["deleted"])

    async def wait(self, job_id: str, timeout: float | None = None) -> Checkup:
        """Returns the checkup once the job has ended, in any way. Raises `TimeoutError`."""
        async for checkup in self.follow(job_id, timeout):
            last = checkup
        return last

    async def follow(self, job_id: str, timeout: float | None = None) -> AsyncGenerator[Checkup, None]:
        """Yields each checkup until the job ends. It outlasts a gateway that is away for up to a minute."""
        heard = time.monotonic()
        deadline = heard + (float("inf") if timeout is None else timeout)
        while (left := deadline - time.monotonic()) > 0:
            try:
                async with aclosing(self._events(job_id, min(left, 30))) as events:
                    async for checkup in events:
                        yield checkup
                        if checkup["status"] in ENDS:
                            return
                        # A new stream is the only way to shorten the time for which a read may block.
                        if deadline - (heard := time.monotonic()) < min(left, 30) - 0.5:
                            break
                    else:
                        await self._wire.sleep(0.2)
            except ClientError as error:
                if (error.status or 500) < 500 or time.monotonic() - heard > _PATIENCE:
                    raise
                await self._wire.sleep(max(0, min(0.5, deadline - time.monotonic())))
        raise TimeoutError(f"The job has not ended after {timeout} s. It goes on.")

    async def get(self, path: str) -> Any:
        """The JSON at one of the gateway's paths, such as `/status`."""
        return await self._checkup("GET", path)

    async def download(self, path: str, into: IO[bytes]) -> None:
        """Writes the file at a path from `ctx.save`."""
        async for chunk in self._stream(_from_the_root(path) if "/files/" in path else path, self._timeout):
            into.write(chunk)

    async def _events(self, job_id: str, timeout: float) -> AsyncGenerator[Checkup, None]:
        pending = bytearray()
        async with aclosing(self._stream(f"/checkup/{quote(job_id, safe='')}/events", timeout)) as chunks:
            async for chunk in chunks:
                pending += chunk
                if b"\n" in chunk:
                    # Not iter_lines, which also splits at separators that JSON leaves unescaped.
                    *lines, pending = pending.split(b"\n")
                    for line in (line for line in lines if line.startswith(b"data:")):
                        yield from_json(line[5:])

    async def _stream(self, path: str, timeout: float) -> AsyncGenerator[bytes, None]:
        try:
            async with aclosing(self._wire.stream(path, timeout)) as pieces:
                async for piece in pieces:
                    yield piece if isinstance(piece, bytes) else _accepted(piece).content
        except httpx.TransportError as error:
            raise self._unreachable(error) from error

    async def _checkup(self, method: str, path: str, **request: Any) -> Checkup:
        try:
            checkup: Checkup = from_json(_accepted(await self._wire.request(method, path, **request)).content)
        except httpx.TransportError as error:
            raise self._unreachable(error) from error
        return checkup

    def _unreachable(self, error: Exception) -> ClientError:
        return ClientError(None, f"No answer from the gateway at {self._url.netloc.decode()}: {error}")


def _from_the_root(path: str) -> str:
    """It starts with the gateway's public prefix, which a client's address may or may not have."""
    return "/" + "/".join(path.split("/")[-4:])


def _body(form: Any, files: Mapping[str, File | list[File]] | None) -> dict[str, Any]:
    is_a_model = isinstance(form, BaseModel)
    form = as_posted(dict(form or {}) if form is None or isinstance(form, Mapping) else form)
    if files is None:
        return {"content": to_json(form), "headers": tracing.headers() | {"Content-Type": "application/json"}}
    fields = [(JSON_PART, to_json(form).decode())] if is_a_model else _flat(form)
    parts: list[Any] = [(name, (None, text)) for name, text in fields]
    for name, given in files.items():
        parts += (
            [(f"{name.removesuffix('[]')}[]", file) for file in given] if isinstance(given, list) else [(name, given)]
        )
    # Unlike a browser, this sender leaves a field out to get its default.
    return {"files": parts, "headers": tracing.headers() | {"Passoff-Absent": "default"}}


def _accepted(reply: httpx.Response) -> httpx.Response:
    if reply.is_success:
        return reply
    is_ours = reply.headers.get("content-type") == "application/problem+json"
    problem: Any = from_json(reply.content) if is_ours else {"detail": f"The gateway answered {reply.status_code}."}
    raise ClientError(reply.status_code, problem["detail"], problem.get("errors"))


def _query(options: dict[str, Any]) -> dict[str, str]:
    # The gateway ignores what it does not know, so a misspelt option would pass unnoticed.
    if unknown := options.keys() - JobOptions.model_fields.keys():
        raise TypeError(f"There is no option {min(unknown)}. The options are {', '.join(JobOptions.model_fields)}.")
    return {name: _text(value) for name, value in options.items() if value is not None}


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return value.isoformat() if isinstance(value, datetime) else str(value)


def _flat(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flat(inner, f"{name}[{key}]" if name else key)
    elif isinstance(value, list):
        for n, inner in enumerate(value):
            yield from _flat(inner, f"{name}[{n}]" if isinstance(inner, dict | list) else f"{name}[]")
    elif value is not None:
        yield name, value if isinstance(value, str) else to_json(value).decode()
