"""Posts and follows jobs from another program, such as a Django or Flask app."""

import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import IO, Any, Self
from urllib.parse import quote

import httpx
from pydantic_core import from_json, to_json, to_jsonable_python

from passoff.errors import ClientError
from passoff.model.checkup import ENDS, Checkup, JobRow
from passoff.model.options import JobOptions

File = IO[bytes] | tuple[str, IO[bytes] | bytes] | tuple[str, IO[bytes] | bytes, str]
"""An open binary file, or a file name with the content and optionally its type."""

_PATIENCE = 60


class Client:
    """Safe to share between threads."""

    def __init__(self, url: str, token: str | None = None, *, timeout: float = 30) -> None:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = httpx.Client(base_url=url, headers=headers, timeout=timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def submit(
        self,
        function: str,
        form: Any = None,
        *,
        files: Mapping[str, File | list[File]] | None = None,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Checkup:
        """Returns once the job is accepted. `options` are job options, such as `delay=30`.

        With `files`, even an empty one, the form is sent as text and read as an HTML form is.
        """
        request: dict[str, Any] = {"params": _query(options), "headers": {}}
        form = dict(form or {}) if form is None or isinstance(form, Mapping) else form
        if idempotency_key:
            request["headers"]["Idempotency-Key"] = idempotency_key
        if files is None:
            request["content"] = to_json(form)
            request["headers"]["Content-Type"] = "application/json"
        else:
            # Unlike a browser, this sender leaves a field out to get its default.
            request["headers"]["Passoff-Absent"] = "default"
            request["files"] = [(name, (None, text)) for name, text in _flat(to_jsonable_python(form))]
            for name, given in files.items():
                request["files"] += [(name, file) for file in (given if isinstance(given, list) else [given])]
        return self._checkup("POST", f"/f/{quote(function, safe='')}", **request)

    def checkup(self, job_id: str) -> Checkup:
        return self._checkup("GET", f"/checkup/{quote(job_id, safe='')}")

    def cancel(self, job_id: str) -> Checkup:
        return self._checkup("POST", f"/jobs/{quote(job_id, safe='')}/cancel")

    def retry(self, job_id: str, *, force: bool = False) -> Checkup:
        """`force` resumes a job that was undone, ran steps after its failure, or met other inputs on replay."""
        params = {"force": "true"} if force else {}
        return self._checkup("POST", f"/jobs/{quote(job_id, safe='')}/retry", params=params)

    def again(self, job_id: str) -> Checkup:
        """Makes a new job with the same form and files."""
        return self._checkup("POST", f"/jobs/{quote(job_id, safe='')}/again")

    def jobs(self, **filters: Any) -> Iterator[JobRow]:
        """The jobs that match, latest first, fetched a page at a time.

        The filters are `function`, `status`, `owner`, `q`, `failure`, `since` and `until`.
        """
        page: Any = {"next": ""}
        while page["next"] is not None:
            params = {name: _text(value) for name, value in filters.items() if value is not None}
            page = self._checkup("GET", "/jobs", params=params | {"after": page["next"], "limit": 100})
            yield from page["jobs"]

    def delete(self, job_id: str | None = None, **filters: Any) -> int:
        """Erases one job, or all that match the filters, and returns how many. Those that have not ended are canceled.

        A filter that is None is refused, so that a missing value cannot widen the deletion.
        """
        if job_id is not None and filters:
            raise TypeError("Give a job's id or filters, not both.")
        path = "/jobs" if job_id is None else f"/jobs/{quote(job_id, safe='')}"
        params = {name: "" if value is None else _text(value) for name, value in filters.items()}
        done: Any = self._checkup("DELETE", path, params=params, timeout=httpx.Timeout(30, read=None))
        if done["closing"]:
            left = f"{done['closing']:,} more are still being undone. Try again once that is done."
            raise ClientError(409, f"Deleted {done['deleted']:,}, but {left}")
        return int(done["deleted"])

    def wait(self, job_id: str, timeout: float | None = None) -> Checkup:
        """Returns the checkup once the job has ended, in any way. Raises `TimeoutError`."""
        return next(checkup for checkup in self.follow(job_id, timeout) if checkup["status"] in ENDS)

    def follow(self, job_id: str, timeout: float | None = None) -> Iterator[Checkup]:
        """Yields each checkup until the job ends. It outlasts a gateway that is away for up to a minute."""
        heard = time.monotonic()
        deadline = heard + (float("inf") if timeout is None else timeout)
        while (left := deadline - time.monotonic()) > 0:
            try:
                for checkup in self._events(job_id, min(left, 30)):
                    yield checkup
                    if checkup["status"] in ENDS:
                        return
                    # A new stream is the only way to shorten the time for which a read may block.
                    if deadline - (heard := time.monotonic()) < min(left, 30) - 0.5:
                        break
                else:
                    time.sleep(0.2)
            except ClientError as error:
                if (error.status or 500) < 500 or time.monotonic() - heard > _PATIENCE:
                    raise
                time.sleep(max(0, min(0.5, deadline - time.monotonic())))
        raise TimeoutError(f"The job has not ended after {timeout} s. It goes on.")

    def get(self, path: str) -> Any:
        """The JSON at one of the gateway's paths, such as `/status`."""
        return self._checkup("GET", path)

    def download(self, path: str, into: IO[bytes]) -> None:
        """Writes the file at a path from `ctx.save`."""
        for chunk in self._stream(path, self._http.timeout):
            into.write(chunk)

    def _events(self, job_id: str, timeout: float) -> Iterator[Checkup]:
        pending = bytearray()
        for chunk in self._stream(f"/checkup/{quote(job_id, safe='')}/events", timeout):
            pending += chunk
            if b"\n" in chunk:
                # Not iter_lines, which also splits at separators that JSON leaves unescaped.
                *lines, pending = pending.split(b"\n")
                yield from (from_json(line[5:]) for line in lines if line.startswith(b"data:"))

    def _stream(self, path: str, timeout: httpx.Timeout | float) -> Iterator[bytes]:
        try:
            with self._http.stream("GET", path, timeout=timeout) as reply:
                yield from _accepted(reply).iter_bytes()
        except httpx.TransportError as error:
            raise self._unreachable(error) from error

    def _checkup(self, method: str, path: str, **request: Any) -> Checkup:
        try:
            checkup: Checkup = from_json(_accepted(self._http.request(method, path, **request)).content)
        except httpx.TransportError as error:
            raise self._unreachable(error) from error
        return checkup

    def _unreachable(self, error: Exception) -> ClientError:
        return ClientError(None, f"No answer from the gateway at {self._http.base_url.netloc.decode()}: {error}")


def _accepted(reply: httpx.Response) -> httpx.Response:
    if reply.is_success:
        return reply
    is_ours = reply.headers.get("content-type") == "application/problem+json"
    problem: Any = from_json(reply.read()) if is_ours else {"detail": f"The gateway answered {reply.status_code}."}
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
