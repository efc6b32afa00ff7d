"""Files in an S3 bucket: `s3://[KEY:SECRET@]BUCKET[/PREFIX][?endpoint=URL&region=NAME]`."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import IO, Any
from urllib.parse import parse_qsl, unquote, urlsplit

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

# The smallest part that S3 takes.
_PART = 5 * 1024 * 1024


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except BaseError as error:
        raise OSError(str(error)) from error


class _NewFile:
    def __init__(self, store: S3Store, path: str) -> None:
        self._writer = obstore.open_writer(store, path, buffer_size=_PART, max_concurrency=1)
        self.write, self.commit = _as_os_errors()(self._writer.write), _as_os_errors()(self._writer.close)

    def close(self) -> None:
        # An upload cannot be abandoned, and an unfinished one is billed. Finished, it is deleted with its job's files.
        with suppress(OSError, BaseError):
            if not self._writer.closed():
                self._writer.close()


class _Reader(io.RawIOBase):
    def __init__(self, store: S3Store, path: str) -> None:
        self._store, self._path, self._position = store, path, 0
        self._size = store.head(path)["size"]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._take(self._size)

    def _take(self, most: int) -> bytes:
        start, end = self._position, min(self._position + most, self._size)
        if end <= start:
            return b""
        data = bytes(self._store.get_range(self._path, start=start, end=end))
        self._position = end
        return data


class Bucket:
    def __init__(self, url: str) -> None:
        """What the URL leaves out comes from the usual `AWS_*` variables."""
        parts = urlsplit(url)
        config: dict[str, Any] = dict(parse_qsl(parts.query))
        if parts.username:
            config |= {"access_key_id": unquote(parts.username), "secret_access_key": unquote(parts.password or "")}
        self._name = f"s3://{parts.hostname}{parts.path}"
        self._store = S3Store(
            parts.hostname,
            prefix=parts.path.strip("/") or None,
            client_options={"allow_http": True},
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=15)},
            **config,
        )

    def __str__(self) -> str:
        return self._name

    def create(self, job_id: str, name: str) -> _NewFile:
        return _NewFile(self._store, f"{job_id}/{name}")

    @_as_os_errors()
    def open(self, job_id: str, name: str) -> IO[bytes]:
        return io.BufferedReader(_Reader(self._store, f"{job_id}/{name}"), 1024 * 1024)

    @_as_os_errors()
    def read(self, job_id: str, name: str, offset: int, size: int) -> bytes:
        return bytes(self._store.get_range(f"{job_id}/{name}", start=offset, length=size))

    @_as_os_errors()
    def sizes(self, job_id: str) -> dict[str, int]:
        return {found["path"].rpartition("/")[2]: found["size"] for found in self._store.list(job_id).collect()}

    @_as_os_errors()
    def delete(self, job_id: str, name: str | None = None) -> None:
        paths = [f"{job_id}/{name}"] if name else [found["path"] for found in self._store.list(job_id).collect()]
        if paths:
            self._store.delete(paths)

    @_as_os_errors()
    def delete_kind(self, job_id: str, kind: str) -> None:
        paths = [found["path"] for found in self._store.list(job_id).collect()]
        if wanted := [path for path in paths if path.startswith(f"{job_id}/{kind}-")]:
            self._store.delete(wanted)
